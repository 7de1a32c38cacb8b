"""Decides what becomes of each process that arrives at the gate, and records it."""

import contextlib
import os
from collections.abc import Callable

import psutil

from libtrace import events
from libtrace.capture.interface import RunOptions
from libtrace.capture.linux.protocol import Arrival, GateFlags
from libtrace.capture.linux.ptrace import require_ptrace
from libtrace.errors import CannotTrace
from libtrace.privacy import mask_arguments, readable, recorded_environment
from libtrace.tracefile import TraceFile

# On its way to the real program, the command may exec many of these: a pyenv shim does. Each would cost an injection.
WRAPPERS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "busybox", "env", "nice", "nohup", "taskset", "numactl"})


class Admission:
    def __init__(self, options: RunOptions, trace: TraceFile, command_pid: int) -> None:
        self._options = options
        self._trace = trace
        self._trace_path = os.path.realpath(trace.path)
        self._command_pid = command_pid
        self._command_has_arrived = False

    def admit(self, arrival: Arrival, is_waiting: Callable[[], bool]) -> int:
        """Return the address that starts its recorder, or 0 to let it go on untraced."""
        pid = arrival.pid
        # A process that dies meanwhile needs no record: it ran none of its own code.
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            process = psutil.Process(pid)
            wanted = self._is_wanted(arrival, process)
            if wanted or pid == self._command_pid:
                self._trace.append(_describe(process, skipped=not wanted))
            try:
                return self._inject(arrival, is_waiting) if wanted else 0
            except CannotTrace as refusal:
                if process.status() != psutil.STATUS_ZOMBIE:
                    self._trace.append(events.Untraced(pid=pid, reason=readable(str(refusal)), remedy=refusal.remedy))
                    if pid == self._command_pid:
                        self._options.warn(f"the command runs untraced: {refusal}. {refusal.remedy}")
        return 0

    def _is_wanted(self, arrival: Arrival, process: psutil.Process) -> bool:
        children, is_python = self._options.children, GateFlags.PYTHON in arrival.flags
        if arrival.pid != self._command_pid:
            return children == "all" or (children == "python" and is_python)
        is_first, self._command_has_arrived = not self._command_has_arrived, True
        return is_first or is_python or children == "all" or _program_name(process) not in WRAPPERS

    def _inject(self, arrival: Arrival, is_waiting: Callable[[], bool]) -> int:
        if GateFlags.GLIBC not in arrival.flags:
            raise CannotTrace("it does not use glibc", remedy="Trace a build for glibc; musl is not supported.")
        if GateFlags.SANITIZER in arrival.flags:
            raise CannotTrace("it runs under a sanitizer", remedy="Trace a build without -fsanitize=address or thread.")
        require_ptrace(arrival.pid)
        try:
            from libtrace.capture.linux.inject import inject
        except ImportError as error:
            raise CannotTrace(f"Frida cannot be loaded ({error})", remedy="Install libtrace again.") from error
        # An injection into a process that is running again could kill it.
        if not is_waiting():
            raise CannotTrace("it gave up waiting for libtrace", remedy="Start fewer programs at once.")
        return inject(arrival, self._options, self._trace, self._trace_path)


def _program_name(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.AccessDenied):
        return os.path.basename(process.exe())
    return None


def _describe(process: psutil.Process, *, skipped: bool) -> events.Start:
    start = events.Start(pid=process.pid, skipped=skipped)
    with contextlib.suppress(psutil.AccessDenied):
        ancestors = [parent.pid for parent in process.parents()]
        start.ancestors = tuple(ancestors[: ancestors.index(os.getpid())] if os.getpid() in ancestors else ())
        # In ticks since boot: psutil's own start time moves when the clock is set.
        with open(f"/proc/{process.pid}/stat", "rb") as stat:
            start.born = int(stat.read().rpartition(b")")[2].split()[19])
        start.argv = tuple(mask_arguments(process.cmdline()))
        start.cwd = readable(process.cwd())
        start.environment = recorded_environment(_without_gate(process.environ()))
    return start


def _without_gate(environment: dict[str, str]) -> dict[str, str]:
    preloads = environment.pop("LD_PRELOAD", "").split(":")
    if own := [entry for entry in preloads if entry and not os.path.basename(entry).startswith("libtrace-gate")]:
        environment["LD_PRELOAD"] = ":".join(own)
    return environment
