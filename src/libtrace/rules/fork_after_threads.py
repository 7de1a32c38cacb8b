"""fork-after-threads: a child of fork used a runtime whose threads did not survive it. The fork alone is a note."""

from collections.abc import Iterator

from libtrace.findings import Detail, Finding
from libtrace.model import Process, Run
from libtrace.model.runtimes import Runtime, runtimes_of
from libtrace.model.threads import ThreadState
from libtrace.rules import describe, waits
from libtrace.rules.faults import add_fault
from libtrace.rules.runtime_words import counted_threads, named, runs_in, runtime_finding, step_at

START_AFRESH = 'Start the child with multiprocessing.get_context("spawn"), or fork before any parallel work.'


def _endangered(run: Run, process: Process) -> list[Runtime]:
    if process.fork is None or process.started_program or process.pending_exec:
        return []
    inherited = (runtime for runtime in runtimes_of(run, process.image) if runtime.library.inherited)
    return [
        each for each in inherited if not each.vendor.survives_fork and (each.lost_pools or each.vendor.has_hidden_pool)
    ]


def _stuck_thread(run: Run, process: Process, runtime: Runtime) -> ThreadState | None:
    """The pool belongs to the thread that forked. With workers of its own at work, it only waits for these."""
    stall = process.stall
    thread = stall.threads.get(process.fork.thread) if stall and process.fork and process.is_stuck else None
    if not (stall and thread and thread.moment and runs_in(run, runtime, thread.moment.native)):
        return None
    others_run = any(other.is_running for other in stall.threads.values() if other is not thread)
    return None if runtime.threads and others_run else thread


def fork_hangs(run: Run) -> Iterator[tuple[Process, Runtime, ThreadState]]:
    for process in run.processes:
        for runtime in _endangered(run, process) if process.stall else ():
            if thread := _stuck_thread(run, process, runtime):
                yield process, runtime, thread


def fork_after_threads(run: Run) -> Iterator[Finding]:
    harmed = set()
    for process, runtime, thread in fork_hangs(run):
        harmed.add(runtime.library.path)
        message = f"a forked child waits for ever in {runtime.library.name}, for threads that only its parent has"
        finding = _finding(run, process, runtime, message, "hang")
        yield waits.add_wait(finding, run, process, thread)
    endangered = [(process, runtime) for process in run.processes for runtime in _endangered(run, process)]
    for process, runtime in endangered:
        crash = process.fatal_crash
        if crash and crash.fault.sender in (None, process.pid) and _crashed_over_it(run, process, runtime):
            harmed.add(runtime.library.path)
            message = f"a forked child crashed in {runtime.library.name}, whose threads only its parent has"
            yield add_fault(_finding(run, process, runtime, message, "crash"), run, process, crash)
    for process, runtime in endangered:
        if runtime.library.path not in harmed and runtime.lost_pools:
            message = f"the program forked while {named(runtime)} had threads; parallel work in the child would hang"
            finding = _finding(run, process, runtime, message, None)
            finding.details = []
            finding.fix = (
                "Nothing, while the child keeps to one thread, as a DataLoader's workers do. Otherwise use spawn."
            )
            yield finding


def _crashed_over_it(run: Run, process: Process, runtime: Runtime) -> bool:
    """The system's own pool refuses to work in a child, and crashes on purpose under the runtime's call."""
    frames = process.fatal_crash.moment.native if process.fatal_crash else ()
    if not runtime.vendor.has_hidden_pool:
        return (
            runs_in(run, runtime, frames)
            and process.fatal_crash is not None
            and process.fatal_crash.fault.sender is None
        )
    depth = next((depth for depth, frame in enumerate(frames) if runtime.is_in(frame.library)), 0)
    return any(frame.library and frame.library.name.startswith("libdispatch") for frame in frames[:depth])


def _finding(run: Run, process: Process, runtime: Runtime, message: str, cause: str | None) -> Finding:
    finding = runtime_finding(run, "fork-after-threads", "error" if cause else "note", message, runtime, process)
    finding.cause, finding.time = cause, describe.seconds(process.start_time)
    limit = next(iter(runtime.variables[-1:]), None)
    finding.fix = f"{START_AFRESH} Or keep to one thread: start Python with {limit}=1."
    if lost := runtime.lost_pools:
        finding.details.append(Detail("lost", f"{counted_threads(sum(pool.threads for pool in lost))}, at the fork"))
        finding.history.append(step_at(run, "threads", lost[0].started, lost[0].time))
    finding.history.append(step_at(run, "forked", process.fork, process.start_time))
    return finding
