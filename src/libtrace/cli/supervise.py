"""Stays with a recording until it is over."""

import time
import traceback

from libtrace import events
from libtrace.analysis import analyze_runs
from libtrace.capture import Capture
from libtrace.cli.follower import Follower, Watcher
from libtrace.cli.hangs import HangWatch
from libtrace.cli.output import tell, write_stderr
from libtrace.enrich.files import LibraryFiles
from libtrace.findings import Report
from libtrace.tracefile import TraceFile

FOLLOW_INTERVAL_SECONDS = 0.1
# Helpers such as multiprocessing's resource tracker end just after the command does: they are no survivors.
STRAGGLER_SECONDS = 0.5


def _follow_to_end(capture: Capture, follower: Follower, hangs: HangWatch | None) -> None:
    while not capture.wait(FOLLOW_INTERVAL_SECONDS):
        follower.catch_up()
        if hangs:
            hangs.check(follower)
    follower.catch_up()
    if hangs:
        hangs.check_survivors(follower)
    if capture.still_running(process.pid for process in follower.run.processes[:1]):
        return  # an attach is leaving
    deadline = time.monotonic() + STRAGGLER_SECONDS
    while capture.still_running(follower.unended_pids()) and time.monotonic() < deadline:
        time.sleep(0.01)
        follower.catch_up()


def supervise(
    capture: Capture,
    trace: TraceFile,
    files: LibraryFiles,
    watcher: Watcher | None = None,
    hangs: HangWatch | None = None,
) -> Report | None:
    """Return once the recording is over. A fault of libtrace's own costs the report, and nothing else."""
    try:
        follower = Follower(trace, files, watcher)
        _follow_to_end(capture, follower, hangs)
        capture.stop(follower.unended_pids())
        follower.catch_up(final=True)
        trace.append(events.End(survivors=tuple(capture.still_running(follower.unended_pids()))))
        follower.catch_up(final=True)
        return analyze_runs([follower.run], is_brief=True)
    except Exception:
        tell(f"an internal error cost the summary; the program is not affected. Please report it, with {trace.path}:")
        write_stderr(traceback.format_exc())
        while not capture.wait(FOLLOW_INTERVAL_SECONDS):
            if hangs:
                hangs.end_if_late([])
        capture.stop(())
        return None
