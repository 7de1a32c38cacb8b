"""Follows a trace as it grows, so that little is left to do at its end."""

import time
import traceback
from collections.abc import Callable

from libtrace import events
from libtrace.analysis import analyze_runs
from libtrace.capture import Capture
from libtrace.cli.output import tell, write_stderr
from libtrace.enrich.enricher import Enricher
from libtrace.enrich.files import LibraryFiles
from libtrace.findings import Report
from libtrace.model import Run
from libtrace.model.run import Outcome
from libtrace.privacy import readable
from libtrace.tracefile import TraceFile

FOLLOW_INTERVAL_SECONDS = 0.1
# Helpers such as multiprocessing's resource tracker end just after the command does: they are no survivors.
STRAGGLER_SECONDS = 0.5


Watcher = Callable[[Run, list[tuple[events.Event, Outcome]]], None]


class _Follower:
    def __init__(self, trace: TraceFile, files: LibraryFiles, watcher: Watcher | None) -> None:
        self.run = Run(readable(str(trace.path)))
        self._trace, self._watcher = trace, watcher
        self._enricher = Enricher(self.run, files, reads_sources=True)

    def catch_up(self, *, final: bool = False) -> None:
        applied = []
        for event in self._trace.follow():
            outcome = self.run.apply(event)
            self._enricher.observe(outcome)
            if self._watcher:
                applied.append((event, outcome))
        for fact in self._enricher.facts(final=final):
            self._trace.append(fact)
            self.run.apply(fact)  # the watcher needs the names now
        if self._watcher:
            self._watcher(self.run, applied)

    def unended_pids(self) -> list[int]:
        return [pid for pid, process in self.run.by_pid.items() if process.end_time is None]


def _follow_to_end(capture: Capture, follower: _Follower) -> None:
    while not capture.wait(FOLLOW_INTERVAL_SECONDS):
        follower.catch_up()
    follower.catch_up()
    if capture.still_running(process.pid for process in follower.run.processes[:1]):
        return  # an attach is leaving
    deadline = time.monotonic() + STRAGGLER_SECONDS
    while capture.still_running(follower.unended_pids()) and time.monotonic() < deadline:
        time.sleep(0.01)
        follower.catch_up()


def supervise(capture: Capture, trace: TraceFile, files: LibraryFiles, watcher: Watcher | None = None) -> Report | None:
    """Return once the recording is over. A fault of libtrace's own costs the report, and nothing else."""
    try:
        follower = _Follower(trace, files, watcher)
        _follow_to_end(capture, follower)
        capture.stop(follower.unended_pids())
        follower.catch_up(final=True)
        trace.append(events.End(survivors=tuple(capture.still_running(follower.unended_pids()))))
        follower.catch_up(final=True)
        return analyze_runs([follower.run])
    except Exception:
        tell(f"an internal error cost the summary; the program is not affected. Please report it, with {trace.path}:")
        write_stderr(traceback.format_exc())
        while not capture.wait(FOLLOW_INTERVAL_SECONDS):
            pass
        capture.stop(())
        return None
