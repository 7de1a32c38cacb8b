"""One traced command, from its start to its end."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NoReturn

import psutil

from libtrace import events
from libtrace.capture.darwin.admission import Admission
from libtrace.capture.darwin.obstacles import obstacle_to_run
from libtrace.capture.darwin.protocol import INSERT_VARIABLE, TICKET_VARIABLE
from libtrace.capture.darwin.server import Server
from libtrace.capture.diagnosis import begin_diagnosis
from libtrace.capture.header import begin_trace, own_folder
from libtrace.capture.interface import FileSink, RunOptions
from libtrace.capture.posix import tree
from libtrace.capture.posix.launch import inherited_descriptors, launch, let_go_of, reaped
from libtrace.errors import CannotTrace, LibtraceError
from libtrace.tracefile import TraceFile

FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
FORWARDED = (*FROM_TERMINAL, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
ANSWER_SECONDS = 0.5


def _given_environment() -> dict[bytes, bytes]:
    """Python adds LC_CTYPE to its own in a C locale."""
    environment = dict(os.environb)
    with contextlib.suppress(psutil.Error):
        if "LC_CTYPE" not in psutil.Process().environ():
            environment.pop(b"LC_CTYPE", None)
    return environment


def _with_gate(environment: dict[bytes, bytes], recorder: Path, address: str) -> dict[bytes, bytes]:
    inserted = b":".join(filter(None, (environment.get(INSERT_VARIABLE.encode()), bytes(recorder))))
    return {**environment, INSERT_VARIABLE.encode(): inserted, TICKET_VARIABLE.encode(): os.fsencode(address)}


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


class DarwinCapture:
    def __init__(self, options: RunOptions, trace: TraceFile, files: FileSink, recorder: Path) -> None:
        if ":" in str(recorder):
            raise CannotTrace(f"dyld cannot be given {recorder}", remedy="Install libtrace under a path with no colon.")
        self._trace, self._strangers = trace, tree.descendants(())
        self.interrupts: list[float] = []
        obstacle = obstacle_to_run(shutil.which(options.command[0]) or options.command[0])
        inherited, environment = inherited_descriptors("/dev/fd"), _given_environment()
        self._server = Server(trace, files)
        if not obstacle:
            environment = _with_gate(environment, recorder, self._server.address)
        try:
            self._command = launch(options.command, environment, signal.pthread_sigmask(signal.SIG_BLOCK, ()))
        except LibtraceError:
            self._server.stop()
            raise
        for number in (number for number in FORWARDED if signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, self._forward)
        let_go_of(inherited)
        begin_trace(trace, options, self._command.pid, options.command, own_folder())
        admission = Admission(options, trace, recorder, self._command.pid)
        if obstacle:
            admission.refuse_program(self._command.pid, options.command[0], obstacle)
        self._server.serve(admission)

    def _forward(self, number: int, _: object) -> None:
        """Python is not told who sent it. The terminal's go to the whole job, so the command has those already."""
        if number == signal.SIGINT:
            self.interrupts.append(time.monotonic())
        if not (number in FROM_TERMINAL and _is_in_foreground()):
            self._command.send_signal(number)

    def wait(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._command.wait(seconds)
        return self._command.returncode is not None

    def record_stacks(self, pids: Sequence[int], cause: str) -> None:
        """The recorder answers a signal, and that would cut short a wait of a program which is to go on."""
        begin_diagnosis(self._trace, cause, tree.descendants(self._strangers), pids)
        obstacle = None if cause == "timeout" else "on macOS, only --timeout takes them"
        for pid in pids:
            with contextlib.suppress(psutil.Error, OSError):
                is_stopped = psutil.Process(pid).status() == psutil.STATUS_STOPPED
                is_detached = os.getpgid(pid) != os.getpgrp()
                self._trace.append(events.Stall(pid=pid, stopped=is_stopped, detached=is_detached, obstacle=obstacle))
                if not obstacle:
                    os.kill(pid, signal.SIGSYS)
        time.sleep(0 if obstacle else ANSWER_SECONDS)

    def end_all(self, pids: Sequence[int]) -> None:
        """An orphan goes to launchd, so only one that is traced can be found."""
        tree.kill_descendants(self._strangers)
        for pid in self.still_running(pids):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self.wait(tree.DEATH_SECONDS)
        for pid in pids:
            self._trace.append(reaped(pid, -signal.SIGKILL))

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return list(filter(tree.is_running, pids))

    def stop(self, recorded: Iterable[int]) -> None:
        self._server.stop()
        self._trace.append(reaped(self._command.pid, self._command.returncode))

    @property
    def succeeded(self) -> bool:
        return self._command.returncode == 0

    def exit_like_command(self) -> NoReturn:
        if (status := self._command.returncode) < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with contextlib.suppress(OSError):  # SIGKILL has no action to set
                signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
        os._exit(status if status >= 0 else 128 - status)
