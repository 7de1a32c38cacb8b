"""What can be concluded of a process only from a whole trace: what was missed, and whether it is worth listing."""

from typing import NamedTuple

from msgspec.structs import replace

from libtrace import events
from libtrace.deferred import regex
from libtrace.knowledge.paths import file_name
from libtrace.model.process import Gap, Process

_PYTHON_EXECUTABLE = regex(r"python(\d(\.\d+)?[dmt]*)?|Python")


class Circumstances(NamedTuple):
    """Of the whole run."""

    size_limit_reached: events.RecordsLost | None
    is_windows: bool
    has_failed: bool
    follows_all: bool  # children, and not only Pythons


def settled_process(live: Process, run: Circumstances, *, is_above_crash: bool) -> Process:
    process = replace(live, gaps=list(live.gaps), images=list(live.images), is_above_crash=is_above_crash)
    # The host tells only of the first process to reach the limit.
    if (limit := run.size_limit_reached) and process.recorded:
        was_whole = process.exit_event or (process.end_time is not None and process.end_time <= limit.t)
        if process.lost_records or not was_whole:
            process.lost_records = limit
    if limit and live.is_known_by_loss_alone and not live.stall and live.signal != "SIGKILL":
        process.is_helper = True
        return process
    # One that is killed on its way to the gate has run none of its own code, so nothing was missed.
    was_killed = process.reaped if run.is_windows else process.signal is not None
    cut_off = was_killed and not process.deadly_fault and not process.is_command
    if process.awaited and not cut_off:
        process.gaps.append(process.awaited)
    if pending := process.pending_exec:
        is_followed = process.is_command or run.follows_all or _PYTHON_EXECUTABLE.fullmatch(file_name(pending.path))
        if not cut_off and is_followed:
            process.gaps.append(Gap.of_exec(pending))
        if not process.is_command or process.started_program:
            process.argv = (pending.path,)
        process.replace_image()
        has_crashed = process.crashes or (not is_above_crash and (process.deadly_fault or process.signal_told_by_shell))
        process.is_helper = not (process.is_command or process.gaps or process.lifetimes or has_crashed)
        # A launcher that is not traced often ends its own group so.
        process.is_helper &= not (process.signal == "SIGKILL" and run.has_failed and not process.ending.killed_by)
    elif process.shared_memory and not process.started_program and not process.crashes:
        process.is_helper = all(library.inherited for library in process.lifetimes)  # its exec failed
    return process
