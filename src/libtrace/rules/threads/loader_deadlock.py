"""loader-deadlock: a thread holds the loader's lock, and waits for one that needs it."""

from collections.abc import Iterator
from typing import NamedTuple

from libtrace.deferred import regex
from libtrace.findings import Detail
from libtrace.knowledge.processors import ARM64
from libtrace.model import Location, Process, Run
from libtrace.model.threads import Stall, ThreadState
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import Role
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import describe, waits
from libtrace.wording.fields import new_finding, set_library

# Where Windows shows no lock: the ways into its loader, which a thread also takes as it starts and as it ends.
LOADER_ENTRIES = ("LdrLoadDll", "LdrUnloadDll", "LdrInitializeThunk", "LdrShutdownThread", "LdrGetProcedureAddress")
WAITS = ("WaitFor", "SleepCondition", "RtlSleepCondition", "RtlWaitOnAddress", "RtlEnterCriticalSection")
_TIMED_WAIT = regex("(sem|mutex)_(timed|clock)")
GIL_ENTRIES = ("take_gil", "PyGILState_Ensure", "PyEval_RestoreThread", "PyEval_AcquireThread")
LOADER_DATA_REACH = 3 * 65536


class Deadlock(NamedTuple):
    process: Process
    holder: ThreadState
    waiter: ThreadState
    code: Location  # that the loader has called
    is_proven: bool


def _is_under(run: Run, frames: list[Location], prefixes: tuple[str, ...]) -> bool:
    return any((run.symbol_name(frame) or "").startswith(prefixes) for frame in frames)


def _is_behind_loader(process: Process, lock: Location) -> bool:
    """On arm64 the loader's variables lie behind a gap, at which its range ends."""
    ends = (each.end for each in process.image.lifetimes if each.role == Role.LOADER)
    return not lock.library and any(0 <= (lock.address or 0) - end < LOADER_DATA_REACH for end in ends)


def _needs_loader(run: Run, process: Process, thread: ThreadState) -> bool:
    if thread.lock:
        is_owned = thread.waits_for is not None  # unlike a semaphore that is mapped in that gap
        return thread.lock.is_in_loader or (
            run.processor is ARM64 and is_owned and _is_behind_loader(process, thread.lock)
        )
    return not thread.is_running and _is_under(run, waits.system_frames(thread), LOADER_ENTRIES)


def _leads_to(stall: Stall, thread: ThreadState, goal: ThreadState) -> bool:
    for _ in stall.threads:
        if thread.waits_for not in stall.threads:
            return False
        thread = stall.threads[thread.waits_for]
        if thread is goal:
            return True
    return False


def _called_by_loader(thread: ThreadState) -> Location | None:
    return thread.moment.called_by_loader if thread.moment else None


def _candidates(run: Run, process: Process, stall: Stall) -> Iterator[Deadlock]:
    waiters = [thread for thread in stall.threads.values() if _needs_loader(run, process, thread)]
    for holder in (thread for thread in stall.threads.values() if thread not in waiters):
        for waiter in (waiter for waiter in waiters if waiter.waits_for in (None, holder.id)):
            code = _called_by_loader(holder) or (_tail_caller(run, process, holder) if waiter.waits_for else None)
            if code is None:
                continue
            # A constructor that is only slow also keeps others waiting.
            is_blocked = holder.lock is not None or _is_under(run, waits.system_frames(holder), WAITS)
            is_blocked &= not any(map(_TIMED_WAIT.search, waits.system_calls(run, holder)))
            is_its_own = waiter.moment is not None and any(
                frame.library is code.library for frame in waiter.moment.native
            )
            if (is_proven := _leads_to(stall, holder, waiter)) or is_its_own or (is_blocked and not holder.waits_for):
                yield Deadlock(process, holder, waiter, code, is_proven)


def _tail_caller(run: Run, process: Process, holder: ThreadState) -> Location | None:
    """One that ends in a tail call has no frame. It is put down to the library that is being opened or closed."""
    entries = {*waits.system_calls(run, holder)}
    library = process.image.loader_calls.last_closed_by(holder.id) if "dlclose" in entries else None
    if entries & {"dlopen", "dlmopen"}:
        asked_for = (each for each in reversed(process.image.lifetimes) if not each.requested)
        library = next((each for each in asked_for if each.load and each.load.thread == holder.id), None)
        if not run.source.has_history:  # the loader lists them in the order of their loads
            library = next((each for each in reversed(process.image.lifetimes) if not each.is_system), None)
    return Location(library.start, library) if library else None


def _deadlocks(run: Run) -> Iterator[Deadlock]:
    for process in run.processes:
        if process.stall and process.is_stuck:
            yield from sorted(_candidates(run, process, process.stall), key=lambda found: not found.is_proven)[:1]


def loader_deadlock(run: Run) -> Iterator[Verdict]:
    for process, holder, waiter, code, is_proven in _deadlocks(run):
        if (library := code.library) is None:
            continue
        message = f"{library.name} holds the loader's lock, and waits for a thread that needs it"
        finding = new_finding(run, process, Rule.LOADER_DEADLOCK, "error", message)
        set_library(finding, run, library)
        finding.details = [
            Detail("holder", f"thread {holder.id} {waits.whereabouts(run, holder)}"),
            Detail("needs it", f"thread {waiter.id} {waits.whereabouts(run, waiter)}"),
        ]
        if code.address != library.start:
            finding.symbol, finding.offset = run.symbol_name(code), code.offset
            finding.details.insert(0, Detail("under", f"{describe.code(run, code)}, which the loader called"))
        elif not run.source.has_history:
            finding.details.append(Detail("inferred", "the library is not on the stack, but it was loaded last"))
        finding.fix = (
            "Move the wait out of the constructor, destructor or DllMain, to a function that the program calls."
        )
        if holder.awaits_gil or (holder.moment and _is_under(run, list(holder.moment.native), GIL_ENTRIES)):
            finding.cause = Cause.GIL
            finding.details.append(Detail("waits for", "the GIL, which a thread keeps while it loads an extension"))
            finding.fix = "Do not call Python from a constructor or destructor, or load it before other threads start."
        elif not is_proven:
            finding.cause = Cause.INFERRED
            finding.message = f"{library.name} holds the loader's lock, and seems to wait for a thread that needs it"
            finding.details.append(Detail("inferred", "the wait does not show what it is for, so it may only be slow"))
        waits.add_wait(finding, run, process, holder, says_where=False)
        yield Verdict(finding, holder, also_explains=run)
