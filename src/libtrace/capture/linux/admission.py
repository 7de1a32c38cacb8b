"""Decides what becomes of each process whose recorder reports to the host, and records it."""

import contextlib
import os
from pathlib import Path

import psutil

from libtrace import events
from libtrace.capture.interface import RunOptions
from libtrace.capture.linux import procfs
from libtrace.capture.linux.probe_writer import ProbeWriter
from libtrace.capture.linux.protocol import SETTINGS, ArrivalFlags
from libtrace.errors import CannotTrace
from libtrace.privacy import mask_arguments, readable, recorded_environment
from libtrace.tracefile import TraceFile

# On its way to the real program, the command may exec many of these: a pyenv shim does. They would crowd the report.
WRAPPERS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "busybox", "env", "nice", "nohup", "taskset", "numactl"})


class Admission:
    """An empty answer lets a process go on untraced."""

    def __init__(self, options: RunOptions, trace: TraceFile, recorder: Path, command_pid: int) -> None:
        self._options = options
        self._trace = trace
        self._command_pid = command_pid
        self._command_has_arrived = False
        self._probes = ProbeWriter()
        self._settings = SETTINGS.pack(
            *(trace.status.st_dev, trace.status.st_ino, trace.origin, options.quarantine),
            os.fsencode(os.path.realpath(trace.path)),
            bytes(recorder),
            b"\0".join(map(os.fsencode, options.keep_loaded)),
        )

    def admit(self, pid: int, flags: ArrivalFlags) -> bytes:
        """Return the settings for its recorder."""
        # A process that dies meanwhile needs no record: it ran none of its own code.
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            process = psutil.Process(pid)
            wanted = self._is_wanted(process, ArrivalFlags.PYTHON in flags)
            if wanted or pid == self._command_pid:
                self._trace.append(_describe(process, skipped=not wanted))
            if wanted and (refusal := _obstacle(pid, flags)):
                self.refuse(pid, refusal)
            elif wanted:
                return self._settings
        return b""

    def write_probes(self, pid: int, sites: bytes) -> bytes:
        try:
            return self._probes.write(sites)
        except CannotTrace as refusal:
            self.refuse(pid, refusal)
            return b""

    def refuse(self, pid: int, refusal: CannotTrace) -> None:
        self._trace.append(events.Untraced(pid=pid, reason=readable(str(refusal)), remedy=refusal.remedy))
        if pid == self._command_pid:
            self._options.warn(f"the command runs untraced: {refusal}. {refusal.remedy}")

    def _is_wanted(self, process: psutil.Process, is_python: bool) -> bool:
        children = self._options.children
        if process.pid != self._command_pid:
            return children == "all" or (children == "python" and is_python)
        is_first, self._command_has_arrived = not self._command_has_arrived, True
        return is_first or is_python or children == "all" or _program_name(process) not in WRAPPERS


def _obstacle(pid: int, flags: ArrivalFlags) -> CannotTrace | None:
    if ArrivalFlags.GLIBC not in flags:
        return CannotTrace("it does not use glibc", remedy="Trace a build for glibc; musl is not supported.")
    # A debugger's breakpoints and the probes would overwrite each other. strace sets none.
    tracer = int(procfs.status(pid).get("TracerPid", 0))
    if tracer and procfs.status(tracer)["Name"] != "strace":
        return CannotTrace(f"process {tracer} is already tracing it", remedy="Run it without the debugger.")
    return None


def _program_name(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.AccessDenied):
        return os.path.basename(process.exe())
    return None


def _describe(process: psutil.Process, *, skipped: bool) -> events.Start:
    start = events.Start(pid=process.pid, skipped=skipped)
    with contextlib.suppress(psutil.AccessDenied):
        ancestors = [parent.pid for parent in process.parents()]
        start.ancestors = tuple(ancestors[: ancestors.index(os.getpid())] if os.getpid() in ancestors else ())
        start.born = procfs.birth(process.pid)
        start.argv = tuple(mask_arguments(process.cmdline()))
        start.cwd = readable(process.cwd())
        start.environment = recorded_environment(_without_gate(process.environ()))
    return start


def _without_gate(environment: dict[str, str]) -> dict[str, str]:
    preloads = environment.pop("LD_PRELOAD", "").split(":")
    if own := [entry for entry in preloads if entry and not os.path.basename(entry).startswith("libtrace-recorder")]:
        environment["LD_PRELOAD"] = ":".join(own)
    return environment
