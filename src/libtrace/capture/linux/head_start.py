"""Starts the command, and lets it through the gate, before most of libtrace is imported.

It is for the command line, and for the usual case alone. A LinuxRun takes over from it, and answers whatever it has
not. The program waits for all that this file imports; a test keeps the slow modules out.
"""

import _socket
import contextlib
import os
import resource
import select
from collections.abc import Callable, Iterator, Sequence

from libtrace.capture.built_files import LINUX_AGENT, built_path
from libtrace.capture.linux import procfs
from libtrace.capture.linux.preload import RECORDER, is_fit_for_preload, with_gate
from libtrace.capture.linux.protocol import (
    LONGEST_MESSAGE,
    Ticket,
    cannot_set_up,
    listen,
    peer_of,
)
from libtrace.capture.parent import Parent
from libtrace.capture.survival import survived
from libtrace.deferred import Log
from libtrace.deferred import plain_signal as signal
from libtrace.knowledge.processors import processor_named
from libtrace.tracefile.opening import NewTrace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


log = Log(__name__)

PATIENCE_MILLISECONDS = 20  # a static program never comes to the gate
FEWEST_DESCRIPTORS = 64
SIZE_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)


def is_possible() -> bool:
    """The usual start knows what to do under a limit, and in each of the other cases. Raises CannotTrace."""
    built_path(LINUX_AGENT)  # an installation that lacks it starts nothing
    return (
        processor_named(os.uname().machine) is not None
        and all(resource.getrlimit(limit)[0] == resource.RLIM_INFINITY for limit in SIZE_LIMITS)
        and resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= FEWEST_DESCRIPTORS
        and procfs.is_of_own_namespace()
        and is_fit_for_preload(built_path(RECORDER))
    )


def _become(
    command: Sequence[str], environment: dict[bytes, bytes], prepare: Callable[[], None] | None, complaints: int
) -> "NoReturn":
    try:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if prepare:
            prepare()
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        os.write(complaints, bytes([error.errno or 0]))
    finally:
        os._exit(127)


@contextlib.contextmanager
def _spawning(
    command: Sequence[str], environment: dict[bytes, bytes], prepare: Callable[[], None] | None
) -> Iterator[int]:
    """The block runs during the exec, and raises OSError at its end if that has failed.

    subprocess is slow to import, and posix_spawn would leave glibc's own signals ignored.
    """
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as complaints:
        try:
            pid = os.fork() or _become(command, environment, prepare, writer)
        finally:
            os.close(writer)
        yield pid
        if complaint := complaints.read(1):
            os.waitpid(pid, 0)
            raise OSError(complaint[0], os.strerror(complaint[0]))


def _leave_cpu_of(pid: int) -> None:
    """Two processes that wake each other are kept on one CPU, where the program would wait for libtrace's imports.

    That was a tenth of the time to its first line. Each keeps the CPUs that it was allowed.
    """
    allowed = os.sched_getaffinity(0)
    if others := allowed - {procfs.last_cpu(pid)}:
        os.sched_setaffinity(0, others)
        os.sched_setaffinity(0, allowed)


class HeadStart:
    pid: int

    def __init__(self, trace: NewTrace, children: str) -> None:
        """Raises CannotTrace."""
        self.trace, self.ticket, self.recorder = trace, Ticket(children), built_path(RECORDER)
        self.has_admitted = False
        self.unanswered: list[_socket.socket] = []  # their messages are still to be read
        try:
            self.listener = listen(self.ticket.socket_name)
        except OSError as error:
            raise cannot_set_up(error) from None

    def start(
        self, command: Sequence[str], environment: dict[bytes, bytes], parent: Parent, fail_on: str | None
    ) -> None:
        """Raises LibtraceError if the command has not started."""
        prepare = parent.before_start(may_time_out=False)
        try:
            with _spawning(command, with_gate(environment, self.recorder, self.ticket), prepare) as self.pid:
                from libtrace.capture.linux.first_answers import FirstAnswers
        except OSError as error:
            from libtrace.capture.posix.launch_errors import launch_error

            raise launch_error(command[0], "", error) from None
        try:
            parent.before_gate()
            answers = FirstAnswers(self.pid, self.trace, self.ticket, self.recorder)
            answers.open_trace(command, fail_on)
            with survived(log, "The head start is over", OSError):
                while self._answer_next(answers.answer_to):
                    pass
                _leave_cpu_of(self.pid)
            self.has_admitted = answers.has_admitted
        finally:
            parent.after_start(self.pid)

    def poll(self) -> None:
        """Reap the command, as Popen does."""
        with survived(log, "The command has been reaped", ChildProcessError):
            os.waitpid(self.pid, os.WNOHANG)

    def abandon(self) -> None:
        """No process waits for libtrace from now on."""
        for each in (self.listener, *self.unanswered):
            each.close()

    def _answer_next(self, answer_to: Callable[[bytes], bytes | None]) -> bool:
        """Return whether to go on."""
        if not _is_readable(self.listener):
            return False
        connection = _socket.socket(fileno=self.listener._accept()[0])  # type: ignore[attr-defined]
        self.unanswered.append(connection)
        if peer_of(connection) != self.pid or not _is_readable(connection):
            return False
        if not (answer := answer_to(connection.recv(LONGEST_MESSAGE, _socket.MSG_PEEK))):
            return False
        try:
            connection.recv(LONGEST_MESSAGE)  # or else closing it would reset it
            connection.send(answer, _socket.MSG_NOSIGNAL)
        finally:
            self.unanswered.pop().close()
        return True


def _is_readable(connection: _socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLIN)
    return bool(watch.poll(PATIENCE_MILLISECONDS))
