"""Decides what becomes of each process whose recorder reports to the host, and records it."""

import os
import time
from pathlib import Path

from libtrace import events
from libtrace.capture.interface import AttachOptions, TraceOptions
from libtrace.capture.linux import arrivals, procfs
from libtrace.capture.linux.cgroups import cpu_quota
from libtrace.capture.linux.probe_writer import ProbeWriter
from libtrace.capture.linux.protocol import ArrivalFlags
from libtrace.capture.posix.admission import PosixAdmission, add_invocation
from libtrace.capture.survival import survived
from libtrace.capture.watchlist import watchlist
from libtrace.deferred import Log
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile
from libtrace.vocabulary.records import AuditDepth

log = Log(__name__)


class Admission(PosixAdmission):
    """An empty answer lets a process go on untraced."""

    def __init__(self, options: TraceOptions, trace: TraceFile, recorder: Path, root: int, probes: ProbeWriter) -> None:
        super().__init__(options, trace, root)
        self._recorder, self._probes = recorder, probes

    def admit(self, pid: int, flags: int) -> bytes:
        """Return the settings for its recorder."""
        # A process that dies meanwhile needs no record: it ran none of its own code.
        with survived(log, f"Process {pid} ended at the gate", OSError):
            by_attach = bool(flags & ArrivalFlags.BY_ATTACH)
            wanted = self._is_wanted(pid, is_python=bool(flags & ArrivalFlags.PYTHON), by_attach=by_attach)
            if wanted or pid == self.root:
                self._note_start(describe_start(pid, self.root, skipped=not wanted, is_running=by_attach))
            if wanted and (refusal := arrivals.obstacle(pid, flags)):
                self.refuse(pid, refusal)
            elif wanted:
                return self._settings(pid)
        return b""

    def _settings(self, pid: int) -> bytes:
        options, settings = self._options, arrivals.settings_for(pid, self._trace.opened, self._recorder)
        return settings._replace(
            size_limit=self._trace.size_limit,
            quarantine=options.quarantine,
            audits_deeply=options.audit == AuditDepth.DEEP,
            ends_with_host=isinstance(options, AttachOptions),
            probes_cuda=options.cuda,
            keep_loaded=[os.fsencode(pattern) for pattern in options.keep_loaded],
            watched=watchlist(with_routines=options.blas),
        ).encode()

    def write_probes(self, pid: int, sites: bytes) -> bytes:
        started = time.monotonic()
        try:
            probes = self._probes.write(sites)
        except CannotTrace as refusal:
            log.debug("Frida wrote no probes for process %d", pid, exc_info=True)
            self.refuse(pid, refusal)
            return b""
        log.debug("Wrote the probes of process %d in %.3f s", pid, time.monotonic() - started)
        return probes


def describe_start(pid: int, root: int, *, skipped: bool = False, is_running: bool = False) -> events.Start:
    """Raises OSError if it is gone. One that has run may have changed its title, or lost its main thread."""
    if not is_running:
        return events.Start(skipped=skipped, **arrivals.start_facts(pid, root))
    import psutil

    start = events.Start(pid=pid, skipped=skipped)
    try:
        with survived(log, f"Process {pid} hides how it was started", psutil.AccessDenied, PermissionError):
            start.ancestors = procfs.ancestors_up_to(root, pid)
            start.born = procfs.birth(pid)
            start.cpu_quota = cpu_quota(f"/proc/{pid}")
            add_invocation(start, psutil.Process(procfs.live_thread(pid)), "LD_PRELOAD")
    except psutil.NoSuchProcess as error:
        raise ProcessLookupError(pid) from error
    return start
