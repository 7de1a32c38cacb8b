"""Whether a process failed over a failed load, or went on from it."""

import re

from libtrace.model import FailedLoad, Process, Run
from libtrace.paths import file_name
from libtrace.rules import describe

_FOREIGN_INTERFACE = re.compile(r"[/\\](ctypes|cffi)[/\\]")
PROBE_DEPTH = 2  # a catch-all this near the load is a probe's; one further out is a test runner's or a worker's


def _handling(run: Run, failed: FailedLoad) -> str:
    """One of a guard's words, for the whole stack; or `native`, where no exception need have been raised."""
    caller, frames = next(iter(failed.moment.native_callers), None), failed.moment.python
    is_foreign_call = bool(frames and _FOREIGN_INTERFACE.search(frames[0].path))
    if not (is_foreign_call or (frames and caller and describe.is_interpreter(caller))):
        return "native"
    found, user_frames, depth = "passes", failed.moment.user_frames, 0
    for frame in failed.moment.python:
        guard = run.guards.get((frame.path, frame.line))
        fate = guard and (guard.os_error if is_foreign_call else guard.import_error)
        depth += frame in user_frames
        if fate == "catches-all":
            return "swallows" if frame in user_frames and depth <= PROBE_DEPTH else found
        if fate in ("swallows", "keeps"):
            return fate
        if fate == "may-raise" or (not fate and frame in user_frames):
            found = "may-raise"
    return found


def _was_retried(failed: FailedLoad) -> bool:
    later = (each for each in failed.image.lifetimes if each.load_time > failed.moment.time and not each.rolled_back)
    return any(each.name == file_name(failed.name or "") and not each.failure for each in later)


def _went_on(process: Process, failed: FailedLoad) -> bool:
    """Whether its own code has loaded a library, from another statement than the one that failed."""
    later = (
        each.load for each in failed.image.lifetimes if each.load_time > failed.moment.time and not each.rolled_back
    )
    return failed.image is not process.image or any(
        moment
        and moment.user_frames[-1:] != failed.moment.user_frames[-1:]
        and (moment.user_frames or not moment.python)
        for moment in later
    )


def _ended_there(process: Process, failed: FailedLoad) -> bool:
    """Native code may print the reason, and end the process itself."""
    crash = process.fatal_crash
    end = crash.moment.python if crash else process.exit_event.python if process.exit_event else None
    return end is not None and bool(end) and end == failed.moment.python


def was_fatal(run: Run, process: Process, failed: FailedLoad, cause: str) -> bool:
    if not process.has_failed or _was_retried(failed):
        return False
    handling = _handling(run, failed)
    if handling == "native":
        is_last = not _went_on(process, failed) and not process.deadly_fault
        return (_ended_there(process, failed) and not process.deadly_fault) or (is_last and cause != "not-found")
    if process.deadly_fault or handling == "swallows":
        return False
    if handling == "passes":  # an exception ends only the thread that it is raised on
        return failed.moment.thread == (process.main_thread or process.pid) or not _went_on(process, failed)
    return process.status == 1 and not _went_on(process, failed)
