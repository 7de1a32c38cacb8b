"""The socket on which each new child shows that it is the job's.

Nothing waits on it: waking a thread of libtrace's would cost every child a tenth of a millisecond. The kernel keeps
each connection, with its peer, until it is asked for.
"""

import contextlib
import socket
from collections.abc import Iterator

from libtrace.capture.linux.protocol import MESSAGE, WAITING_CONNECTIONS, Ticket, listen, unpack_message
from libtrace.capture.survival import survived
from libtrace.deferred import Log

log = Log(__name__)


class Greetings:
    """For one thread at a time."""

    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self._listener: socket.socket | None = None
        self._silent: list[socket.socket] = []  # their peers have connected, and not yet written
        with survived(log, "Children must greet on the main socket", OSError):
            self._listener = socket.socket(fileno=listen(ticket.greeting_socket_name).detach())
            self._listener.setblocking(False)

    def take(self) -> Iterator[tuple[socket.socket, int]]:
        """Each connection that has shown the ticket, open until the next, with its time in nanoseconds since boot."""
        for connection in self._waiting():
            try:
                data = connection.recv(MESSAGE.size, socket.MSG_DONTWAIT)
            except BlockingIOError:
                self._silent.append(connection)
                continue
            except OSError:
                log.debug("A greeting could not be received", exc_info=True)
                data = b""
            with connection:
                if message := unpack_message(data, self._ticket):
                    _, (_, greeted_at, _) = message
                    yield connection, greeted_at

    def _waiting(self) -> Iterator[socket.socket]:
        earlier, self._silent = self._silent, []
        yield from earlier
        if not self._listener:
            return
        with survived(log, "A greeting could not be taken", OSError), contextlib.suppress(BlockingIOError):
            # No more can have been there at the start, and children may come faster than they are taken.
            for _ in range(WAITING_CONNECTIONS + 1):
                yield self._listener.accept()[0]

    def close(self) -> None:
        for each in filter(None, (self._listener, *self._silent)):
            each.close()
        self._listener, self._silent = None, []
