"""Decides what becomes of each process whose recorder reports to the host, and records it."""

import contextlib
import os
from pathlib import Path

import psutil

from libtrace import events
from libtrace.capture.interface import AttachOptions, RunOptions, TraceOptions
from libtrace.capture.linux import procfs
from libtrace.capture.linux.cgroups import cpu_quota
from libtrace.capture.linux.protocol import SETTINGS, ArrivalFlags
from libtrace.capture.probe_writer import ProbeWriter
from libtrace.capture.watchlist import watchlist
from libtrace.errors import CannotTrace
from libtrace.privacy import mask_arguments, readable, recorded_environment
from libtrace.tracefile import TraceFile

# On its way to the real program, the command may exec many of these: a pyenv shim does. They would crowd the report.
WRAPPERS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "busybox", "env", "nice", "nohup", "taskset", "numactl"})


class Admission:
    """An empty answer lets a process go on untraced."""

    def __init__(self, options: TraceOptions, trace: TraceFile, recorder: Path, root: int, probes: ProbeWriter) -> None:
        self._options, self._trace, self._recorder, self._root = options, trace, recorder, root
        self._root_has_arrived = False
        self._probes = probes
        self.root_refusal: CannotTrace | None = None

    def admit(self, pid: int, flags: ArrivalFlags) -> bytes:
        """Return the settings for its recorder."""
        # A process that dies meanwhile needs no record: it ran none of its own code.
        with contextlib.suppress(psutil.NoSuchProcess, OSError):
            process = psutil.Process(pid)
            wanted = self._is_wanted(process, flags)
            if wanted or pid == self._root:
                self._trace.append(describe_start(process, self._root, skipped=not wanted))
            if wanted and (refusal := _obstacle(pid, flags)):
                self.refuse(pid, refusal)
            elif wanted:
                return self._settings()
        return b""

    def _settings(self) -> bytes:
        trace, options = self._trace, self._options
        return SETTINGS.pack(
            *(trace.status.st_dev, trace.status.st_ino, trace.origin),
            *(options.quarantine, isinstance(options, AttachOptions)),
            os.fsencode(os.path.realpath(trace.path)),
            bytes(self._recorder),
            b"\0".join(map(os.fsencode, options.keep_loaded)),
            watchlist(with_routines=options.blas),
        )

    def write_probes(self, pid: int, sites: bytes) -> bytes:
        try:
            return self._probes.write(sites)
        except CannotTrace as refusal:
            self.refuse(pid, refusal)
            return b""

    def refuse(self, pid: int, refusal: CannotTrace) -> None:
        self._trace.append(events.Untraced(pid=pid, reason=readable(str(refusal)), remedy=refusal.remedy))
        if pid == self._root:
            self.root_refusal = refusal
            if isinstance(self._options, RunOptions):
                self._options.warn(f"the command runs untraced: {refusal}. {refusal.remedy}")

    def _is_wanted(self, process: psutil.Process, flags: ArrivalFlags) -> bool:
        children, is_python = self._options.children, ArrivalFlags.PYTHON in flags
        if process.pid != self._root:
            return children == "all" or (children == "python" and is_python) or ArrivalFlags.BY_ATTACH in flags
        is_first, self._root_has_arrived = not self._root_has_arrived, True
        return is_first or is_python or children == "all" or _program_name(process) not in WRAPPERS


def _obstacle(pid: int, flags: ArrivalFlags) -> CannotTrace | None:
    if ArrivalFlags.GLIBC not in flags:
        return CannotTrace("it does not use glibc", remedy="Trace a build for glibc; musl is not supported.")
    # A debugger's breakpoints and the probes would overwrite each other. strace sets none.
    if (tracer := procfs.tracer(pid)) and tracer.name != "strace":
        return CannotTrace(f"{tracer} is already tracing it", remedy="Run it without the debugger.")
    return None


def _program_name(process: psutil.Process) -> str | None:
    with contextlib.suppress(psutil.AccessDenied):
        return os.path.basename(process.exe())
    return None


def describe_start(process: psutil.Process, root: int, *, skipped: bool = False) -> events.Start:
    start = events.Start(pid=process.pid, skipped=skipped)
    with contextlib.suppress(psutil.AccessDenied):
        ancestors = [parent.pid for parent in process.parents()]
        start.ancestors = tuple(ancestors[: ancestors.index(root) + 1] if root in ancestors else ())
        start.born = procfs.birth(process.pid)
        start.cpu_quota = cpu_quota(Path(f"/proc/{process.pid}"))
        thread = psutil.Process(procfs.live_thread(process.pid))
        start.argv = tuple(mask_arguments(thread.cmdline()))
        start.cwd = readable(thread.cwd())
        start.environment = recorded_environment(_without_gate(thread.environ()))
    return start


def _without_gate(environment: dict[str, str]) -> dict[str, str]:
    preloads = environment.pop("LD_PRELOAD", "").split(":")
    if own := [entry for entry in preloads if entry and not os.path.basename(entry).startswith("libtrace-recorder")]:
        environment["LD_PRELOAD"] = ":".join(own)
    return environment
