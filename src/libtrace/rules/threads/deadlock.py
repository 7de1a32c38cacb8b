"""hang, in a process that was only looked at: its threads wait for each other. A wait alone proves nothing there."""

import re
from collections.abc import Iterator

from libtrace.findings import Detail, Finding
from libtrace.model import Process, Run
from libtrace.model.threads import ThreadState
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import HangSign
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import waits
from libtrace.wording.fields import new_finding

THREADS_SHOWN = 6
LOCKING_FUNCTIONS = ("acquire", "__enter__", "_acquireLock", "handle")  # where the standard library takes a plain lock
ONE_ORDER = "Take those locks in the same order on every thread, and wait for no thread while holding one."
_NAMES_A_LOCK, _IMPORTS = re.compile(r"\bwith\b|\.acquire\("), re.compile(r"(from \S+ )?import ")

Threads = dict[int, ThreadState]


def deadlock(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        if process.stall is None or process.stall.diagnosis.cause != HangSign.ASKED:
            continue
        threads = process.stall.threads
        if (circle := _circle(threads)) and not _may_have_released(run, circle):
            yield Verdict(_proven(run, process, circle), circle[0], is_last_resort=True)
        elif stuck := _stuck_on_locks(run, process, threads):
            yield Verdict(_inferred(run, process, stuck), stuck[0], is_last_resort=True)


def _circle(threads: Threads) -> list[ThreadState]:
    blocked = {number: each for number, each in threads.items() if each.is_wait_endless or each.awaits_gil}
    while blocked:
        way = [blocked.pop(next(iter(blocked)))]
        while way[-1].waits_for in blocked:
            way.append(blocked.pop(way[-1].waits_for))
        circle = next((way[at:] for at, each in enumerate(way) if each.id == way[-1].waits_for), [])
        if any(each.is_wait_endless for each in circle):
            return circle
    return []


def _source(run: Run, thread: ThreadState) -> str:
    """Of its innermost Python frame."""
    frames = thread.moment.python if thread.moment else ()
    return run.sources.get((frames[0].path, frames[0].line), "") if frames else ""


def _may_have_released(run: Run, circle: list[ThreadState]) -> bool:
    """Code that lets go of a lock within its `with` takes it back by a call."""
    return len(circle) == 1 and ".acquire(" in _source(run, circle[0])


def _awaits_queue(run: Run, thread: ThreadState) -> bool:
    """A SimpleQueue waits on a lock, and has no Python frame."""
    frames = thread.moment.native if thread.moment else ()
    return ".get(" in _source(run, thread) or any(
        (each.library and each.library.name.startswith("_queue.")) or "SimpleQueue" in (run.symbol_name(each) or "")
        for each in frames
    )


def _awaits_mutex(run: Run, thread: ThreadState) -> bool:
    return "pthread_mutex_lock" in waits.system_calls(run, thread)


def _takes_lock(run: Run, thread: ThreadState) -> bool:
    """An idle thread waits in the standard library, for an event, a queue or another thread."""
    if not (thread.is_wait_endless and thread.moment):
        return False
    if _awaits_mutex(run, thread):
        return True
    caller = next((frame for frame in thread.moment.native if not frame.is_system), None)
    if not (caller and caller.is_interpreter and thread.moment.python):
        return False
    frame = thread.moment.python[0]
    return (frame in thread.moment.user_frames or frame.function in LOCKING_FUNCTIONS) and not _awaits_queue(
        run, thread
    )


def _takes_programs_lock(run: Run, thread: ThreadState) -> bool:
    """Those of files, logs and imports are held for as long as a write or an import takes."""
    in_program = bool(thread.moment and set(thread.moment.python[:1]) & set(thread.moment.user_frames))
    return _awaits_mutex(run, thread) or (in_program and bool(_NAMES_A_LOCK.search(_source(run, thread))))


def _may_release(process: Process, thread: ThreadState) -> bool:
    """Neither the main thread, which often only outwaits the others, nor a package's daemon, is taken for a holder."""
    if thread.is_at_work or thread.moment is None:
        return True
    is_worker = thread.moment.python and not waits.is_main(process, thread)
    return bool(is_worker and (thread.moment.own_frames or not thread.is_daemon))


def _stuck_on_locks(run: Run, process: Process, threads: Threads) -> list[ThreadState]:
    """A lock that was taken without `with` does not show its holder. Then no thread may be left to release it."""
    stuck = [each for each in threads.values() if _takes_lock(run, each)]
    free = [each for each in threads.values() if not each.is_wait_endless]
    if not free:
        return stuck
    if any(_may_release(process, each) for each in free):
        return []
    free_ids = {each.id for each in free}
    stuck = [each for each in stuck if each.waits_for not in free_ids and _takes_programs_lock(run, each)]
    return stuck if len({each.lock for each in stuck}) > 1 else []


def _with_threads(finding: Finding, run: Run, process: Process, threads: list[ThreadState]) -> Finding:
    for thread in threads[:THREADS_SHOWN]:
        words = f"{waits.named_thread(thread)} {'holds the GIL, and ' * thread.holds_gil}"
        finding.details.append(Detail("thread", words + waits.whereabouts(run, thread)))
    if len(threads) > THREADS_SHOWN:
        finding.details.append(Detail("and", f"{len(threads) - THREADS_SHOWN} more"))
    waits.add_wait(finding, run, process, threads[0], says_where=False)
    return finding


def _proven(run: Run, process: Process, circle: list[ThreadState]) -> Finding:
    message, fix = f"{len(circle)} threads are in a deadlock: each waits for another of them", ONE_ORDER
    if len(circle) == 1:
        message = "a thread is in a deadlock with itself: it waits for a lock that it holds"
        fix = "Release the lock before the call that takes it again, or use one that is reentrant (threading.RLock)."
        fix += " If it was held at the fork, the child has its own copy: fork outside the `with`." * process.is_fork
    elif any(each.awaits_gil for each in circle):
        message = "there is a deadlock between the GIL and a wait in native code"
        fix = (
            "The native code must release the GIL before it waits (Py_BEGIN_ALLOW_THREADS, gil_scoped_release, or "
            "ctypes.CDLL in place of PyDLL). If it is not yours, send this report to its maintainers."
        )
    finding = new_finding(run, process, Rule.HANG, "error", message, Cause.DEADLOCK)
    finding.fix = fix
    return _with_threads(finding, run, process, circle)


def _inferred(run: Run, process: Process, stuck: list[ThreadState]) -> Finding:
    message, fix = f"{len(stuck)} threads seem to be in a deadlock: each waits for a lock", ONE_ORDER
    if len({each.lock for each in stuck}) == 1:
        message = "there seems to be a deadlock: no thread is left to release a lock"
        fix = "Find who took that lock last, and never released it. A `with` statement always does."
        if process.is_fork:
            message = "a forked child seems to be in a deadlock, on a lock that another thread held at the fork"
            fix = 'Start the child with multiprocessing.get_context("spawn"), or fork before any thread starts.'
        elif _IMPORTS.match(_source(run, stuck[0])):
            message = (
                "there seems to be a deadlock: a thread waits for a module that another has not finished importing"
            )
            fix = "Wait for no thread while a module is being imported: move that code into a function."
    finding = _with_threads(
        new_finding(run, process, Rule.HANG, "warning", message, Cause.INFERRED), run, process, stuck
    )
    finding.details.append(Detail("inferred", "the waits have no time limit, and nothing shows who could end them"))
    finding.fix = fix
    return finding
