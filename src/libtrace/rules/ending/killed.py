"""killed: a process died of a SIGKILL that neither libtrace nor one of its traced ancestors sent."""

from collections.abc import Iterator

from libtrace.findings import Detail, Finding, Step
from libtrace.knowledge.fixes import HIGHER_MEMORY_LIMIT, LESS_MEMORY, MORE_MEMORY
from libtrace.model import Moment, Process, Run
from libtrace.model.stray_kills import is_stray_kill, sees_kills_of
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import describe
from libtrace.wording.fields import new_finding

NEAR_LIMIT = 0.8


def killed(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        if is_stray_kill(run, process):
            yield Verdict(_finding(run, process), process)


def _memory_details(process: Process) -> Iterator[Detail]:
    if (memory := process.ending.memory) is None:
        return
    limit = describe.size(memory.limit or 0)
    against = f"the cgroup's limit is {limit}" if memory.by_cgroup else f"the machine has {limit}"
    sizes = ["it ended before it was measured"]
    if memory.resident is not None:
        sizes = [describe.size(memory.resident)]
    sizes += [against] if memory.limit else []
    if memory.job and memory.job != memory.resident:
        sizes.append(f"the whole job had at most {describe.size(memory.job)}")
    yield Detail("last size", "; ".join(sizes))


def _last_seen(process: Process) -> Moment | None:
    """It could record nothing as it died."""
    loads = (each.load for each in reversed(process.image.lifetimes) if not each.inherited)
    return next((moment for moment in loads if moment and moment.user_frames), None)


def _history(run: Run, process: Process) -> Iterator[Step]:
    ending = process.ending
    if process.fork:
        yield describe.python_step(run, "forked", process.fork, process.start_time)
    if ending.killed_by:
        yield describe.python_step(run, "killed", ending.killed_by, ending.killed_by.time)
    elif not (ending.noticed and ending.noticed.user_frames) and (moment := _last_seen(process)):
        yield describe.python_step(run, "last seen", moment, moment.time)
    if (memory := ending.memory) and memory.resident is not None:
        yield Step(time=describe.time_of(run, memory.at), event="measured", where=describe.size(memory.resident))
    if ending.noticed and ending.noticed.user_frames:
        yield (step := describe.python_step(run, "noticed", ending.noticed, ending.noticed.time))
        step.context.append("(where its parent was, as it learned of the end)")


def _out_of_memory(finding: Finding, process: Process, who: str) -> None:
    finding.cause, finding.message = Cause.OUT_OF_MEMORY, f"the kernel killed {who} with SIGKILL, as memory ran out"
    finding.details.append(Detail("evidence", "the kernel's count of out-of-memory kills rose as it died"))
    finding.fix = MORE_MEMORY
    if process.ending.memory and process.ending.memory.by_cgroup:
        finding.fix = HIGHER_MEMORY_LIMIT


def _unknown_sender(finding: Finding, run: Run, process: Process) -> None:
    memory = process.ending.memory
    if not sees_kills_of(run, process):
        finding.severity = "note"
        finding.details.append(Detail("sender", "unknown; it may have been its own parent"))
    else:
        finding.details.append(Detail("sender", "no traced process"))
    finding.fix = "Look in the logs of whatever watches the job, such as a scheduler or a `timeout`."
    if memory and memory.oom_killed is False:
        finding.details.append(Detail("ruled out", "the kernel's out-of-memory killer, which killed nothing then"))
    else:
        finding.fix += " `dmesg` shows whether the kernel ran out of memory."
    if memory and memory.limit and (memory.job or 0) > NEAR_LIMIT * memory.limit:
        finding.fix = f"It was near its limit, and earlyoom or systemd-oomd may have acted first. If so, {LESS_MEMORY}."


def _finding(run: Run, process: Process) -> Finding:
    who, ending = "the program" if process.is_command else "a child process", process.ending
    finding = new_finding(run, process, Rule.KILLED, "error" if run.has_failed else "note", f"SIGKILL ended {who}")
    finding.signal, finding.time = process.signal, describe.time_of(run, process.end_time)
    if call := ending.killed_by:
        finding.message = (
            f"{who} sent itself SIGKILL"
            if call.pid == process.pid
            else f"another process of the job sent {who} SIGKILL"
        )
        finding.details.append(Detail("sender", f"process {call.pid}"))
        finding.fix = f"See why {describe.own_line(run, call) or 'that process'} calls kill."
    elif ending.memory and ending.memory.oom_killed:
        _out_of_memory(finding, process, who)
    else:
        _unknown_sender(finding, run, process)
    finding.details += _memory_details(process)
    finding.history = sorted(_history(run, process), key=lambda step: step.time or 0)
    if moment := ending.killed_by or ending.noticed or _last_seen(process):
        finding.python_stack = [describe.python_line(run, frame) for frame in moment.python]
    return finding
