"""Follows a trace while its command runs, so that little is left to do when it ends."""

import time
import traceback

from libtrace import events
from libtrace.analysis import analyze_runs
from libtrace.capture import Capture
from libtrace.cli.output import tell, write_stderr
from libtrace.enrich import Enricher, LibraryFiles
from libtrace.findings import Report
from libtrace.model import Run
from libtrace.privacy import readable
from libtrace.tracefile import TraceFile

FOLLOW_INTERVAL_SECONDS = 0.1
# Helpers such as multiprocessing's resource tracker end just after the command does: they are no survivors.
STRAGGLER_SECONDS = 0.5


class _Follower:
    def __init__(self, trace: TraceFile, files: LibraryFiles) -> None:
        self.run = Run(readable(str(trace.path)))
        self._trace = trace
        self._enricher = Enricher(self.run, files, reads_sources=True)

    def catch_up(self, *, final: bool = False) -> None:
        for event in self._trace.follow():
            self._enricher.observe(self.run.apply(event))
        for fact in self._enricher.facts(final=final):
            self._trace.append(fact)

    def unended_pids(self) -> list[int]:
        return [pid for pid, process in self.run.by_pid.items() if process.end_time is None and not process.is_command]


def _follow_to_end(capture: Capture, follower: _Follower) -> None:
    while not capture.wait(FOLLOW_INTERVAL_SECONDS):
        follower.catch_up()
    deadline = time.monotonic() + STRAGGLER_SECONDS
    follower.catch_up()
    while capture.still_running(follower.unended_pids()) and time.monotonic() < deadline:
        time.sleep(0.01)
        follower.catch_up()


def supervise(capture: Capture, trace: TraceFile) -> Report | None:
    """Return once the command has ended. A fault of libtrace's own costs the report, and nothing else."""
    try:
        files = LibraryFiles()
        capture.serve(files)
        follower = _Follower(trace, files)
        _follow_to_end(capture, follower)
        capture.stop()
        follower.catch_up(final=True)
        trace.append(events.End(survivors=tuple(capture.still_running(follower.unended_pids()))))
        follower.catch_up(final=True)
        return analyze_runs([follower.run])
    except Exception:
        tell(f"an internal error cost the summary; the program is not affected. Please report it, with {trace.path}:")
        write_stderr(traceback.format_exc())
        while not capture.wait(FOLLOW_INTERVAL_SECONDS):
            pass
        capture.stop()
        return None
