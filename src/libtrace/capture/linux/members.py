"""Which processes are proved to be the job's. libtrace signals, stops and reads no other.

A pid in the trace proves nothing: its process may have ended unseen, and a stranger may have the number by now.
"""

import math
import os
import select
import socket
import threading
from collections.abc import Iterable

from libtrace.capture.linux import procfs
from libtrace.capture.linux.greetings import Greetings
from libtrace.capture.linux.protocol import Ticket, peer_of
from libtrace.capture.survival import survived
from libtrace.deferred import Log

log = Log(__name__)

SO_PEERPIDFD = 77  # from Linux 6.5
NANOSECONDS_PER_TICK = 10**9 // os.sysconf("SC_CLK_TCK")


def _peer_has_ended(connection: socket.socket) -> bool:
    """False where the kernel cannot tell."""
    try:
        pidfd = connection.getsockopt(socket.SOL_SOCKET, SO_PEERPIDFD)
    except OSError:
        log.debug("The peer has no pidfd", exc_info=True)
        return False
    try:
        watch = select.poll()
        watch.register(pidfd, select.POLLIN)
        return bool(watch.poll(0))
    finally:
        os.close(pidfd)


class Members:
    """Safe from any thread. A pid and the time of its birth name one process for good."""

    def __init__(self, ticket: Ticket) -> None:
        self._births: dict[int, int] = {}
        self._greetings, self._greetings_lock = Greetings(ticket), threading.Lock()

    def add(self, pid: int, connection: socket.socket | None = None, greeted_at: float = math.inf) -> None:
        """It is the command; or the kernel gives it as the peer of a connection that has shown the ticket."""
        try:
            birth = procfs.birth(pid)
        except OSError:  # many a child ends at once
            return
        if birth * NANOSECONDS_PER_TICK > greeted_at and not procfs.has_own_clock(pid):
            return  # the peer has ended, and a stranger has its number
        if connection is None or not _peer_has_ended(connection):
            self._births[pid] = birth

    def take_greetings(self) -> None:
        with self._greetings_lock:
            for connection, greeted_at in self._greetings.take():
                self.add(peer_of(connection), connection, greeted_at)

    def close(self) -> None:
        """Those that have greeted by now stay members."""
        self.take_greetings()
        with self._greetings_lock:
            self._greetings.close()

    def has(self, pid: int) -> bool:
        """A child that cannot reach the host, as in a network namespace, is proved by its descent."""
        self.take_greetings()
        with survived(log, f"Process {pid} is gone", OSError):
            birth, parent = procfs.birth_and_parent(pid)
            while self._births.get(pid) != birth:
                if not parent:
                    return False
                pid, childs_birth, (birth, parent) = parent, birth, procfs.birth_and_parent(parent)
                if birth > childs_birth:  # the real parent has just ended
                    return False
            return True
        return False

    def running(self, pids: Iterable[int]) -> list[int]:
        return [pid for pid in pids if self.has(pid) and procfs.is_running(pid)]
