"""An attach to a process that has asked for it, and starts the recorder itself. No process is ever stopped."""

import atexit
import time
from collections.abc import Callable, Iterable

import psutil

from libtrace.capture.header import begin_trace
from libtrace.capture.interface import AttachOptions, FileSink
from libtrace.capture.linux import procfs
from libtrace.capture.linux.admission import Admission
from libtrace.capture.linux.attach.ending import Ending
from libtrace.capture.linux.attach.outcomes import OBSTACLES, Outcome
from libtrace.capture.linux.preload import preloadable_recorder
from libtrace.capture.linux.probe_writer import ProbeWriter
from libtrace.capture.linux.protocol import Ticket, cannot_set_up, listen
from libtrace.capture.linux.server import Server
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile

POLL_SECONDS = 0.02


class LinuxInvitation:
    """Raises CannotTrace."""

    def __init__(
        self, options: AttachOptions, invite: Callable[[str, str], int], trace: TraceFile, files: FileSink
    ) -> None:
        self.pid, self._is_interrupted, self._trace = options.pid, options.is_interrupted, trace
        if not procfs.is_of_own_namespace():
            raise procfs.foreign_namespace()
        ticket, recorder = Ticket(options.children, attached_pid=self.pid), preloadable_recorder()
        self._probes = ProbeWriter()
        self._admission = Admission(options, trace, recorder, self.pid, self._probes)
        try:
            process = psutil.Process(self.pid)
            command, folder = process.cmdline(), process.cwd()
            self._server = Server(listen(ticket.socket_name), ticket, trace, files, self._admission)
        except psutil.Error:
            remedy = "It has changed its user, or made itself undumpable. Record it before it does."
            raise CannotTrace("its files in /proc cannot be read", remedy=remedy) from None
        except OSError as error:
            raise cannot_set_up(error) from None
        self._ending = Ending(self.pid)
        try:
            self._probes.load()  # the process keeps the GIL and the loader's list while it waits for its probes
            begin_trace(trace, options, self.pid, command, folder)
            self._require_start(Outcome(invite(str(recorder), ticket.encode().decode())))
        except BaseException:
            self._server.stop()
            self.close()
            raise

    def _require_start(self, outcome: Outcome) -> None:
        if outcome == Outcome.NOT_NOW:
            raise CannotTrace(str(OBSTACLES[outcome]()), remedy="Record it before it starts its threads.")
        if outcome in OBSTACLES:
            raise OBSTACLES[outcome]()
        if outcome != Outcome.DONE:
            remedy = "A security policy may forbid it Unix sockets."
            raise self._admission.root_refusal or CannotTrace("it could not reach libtrace", remedy=remedy)

    def wait(self, seconds: float) -> bool:
        self._probes.end_if_idle()
        deadline = time.monotonic() + seconds
        while not (self._server.ending or self._is_interrupted() or self._ending.wait(POLL_SECONDS)):
            if time.monotonic() >= deadline:
                return False
        return True

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return self._server.members.running(pid for pid in pids if pid != self.pid or not self._server.ending)

    def stop(self, recorded: Iterable[int]) -> None:
        """The process leaves by itself, and its children go quiet once the server has stopped."""
        self._server.stop()
        if self._server.ending:
            atexit.register(self._server.ending.close)  # the summary is still to be printed
        elif self._ending.wait(0):
            self._trace.append(self._ending.describe())

    def close(self) -> None:
        self._ending.close()
        self._probes.close()
