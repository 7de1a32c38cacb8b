"""thread-limit-ignored: a limit was set too late, or in a variable that the runtime does not read."""

import collections
import re
from collections.abc import Iterator

from libtrace.findings import Detail, Finding
from libtrace.knowledge.launchers import is_launcher
from libtrace.model import Process, Run
from libtrace.model.runtimes import Runtime, runtimes_of
from libtrace.model.threads import VariableChange
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import describe
from libtrace.wording.grammar import and_more
from libtrace.wording.runtimes import named, runtime_finding


def thread_limit_ignored(run: Run) -> Iterator[Verdict]:
    """One note for each setting, with all the runtimes that it missed."""
    for process in (each for each in run.processes if not is_launcher(each.argv)):  # it sets them for its workers
        late: dict[VariableChange, list[Runtime]] = collections.defaultdict(list)
        unread: dict[str, list[Runtime]] = collections.defaultdict(list)
        for runtime in (runtime for image in process.images for runtime in runtimes_of(run, image)):
            if change := _late_change(runtime):
                late[change].append(runtime)
            elif settings := _unread_settings(runtime):
                unread[settings].append(runtime)
        yield from (Verdict(_too_late(run, process, change, runtimes)) for change, runtimes in late.items())
        yield from (Verdict(_not_read(run, process, settings, runtimes)) for settings, runtimes in unread.items())


def _is_exceeded(runtime: Runtime, value: str | None) -> bool:
    """Only a pool that is really larger shows that a limit had no effect. OpenMP takes a list, outermost first."""
    limit = re.match(r" *0*([1-9]\d{0,5})(?!\d)", value or "")
    return limit is not None and (runtime.threads + 1 > int(limit[1]) or runtime.vendor.has_hidden_pool)


def _late_change(runtime: Runtime) -> VariableChange | None:
    read_time, last = runtime.read_time, {change.name: change for change in runtime.later_changes}
    for change in (last[name] for name in runtime.variables if name in last):
        is_news = runtime.limits.get(change.name) != change.value
        if read_time is not None and change.moment.time > read_time and is_news and _is_exceeded(runtime, change.value):
            return change
    return None


def _unread_settings(runtime: Runtime) -> str | None:
    limits = runtime.limits
    if not runtime.variables or any(name in limits for name in runtime.variables):
        return None
    return " or ".join(f"{name}={value}" for name, value in limits.items() if _is_exceeded(runtime, value))


def _note(run: Run, process: Process, cause: Cause, message: str, runtimes: list[Runtime]) -> Finding:
    message = f"{message} {named(runtimes[0])}{and_more(len(runtimes) - 1)}"
    finding = runtime_finding(run, process, Rule.THREAD_LIMIT_IGNORED, "note", message, runtimes[0])
    finding.cause = cause
    finding.details = [
        Detail("ran", f"{each.threads + 1} threads in {named(each)}") for each in runtimes if each.threads
    ]
    return finding


def _too_late(run: Run, process: Process, change: VariableChange, runtimes: list[Runtime]) -> Finding:
    finding = _note(run, process, Cause.TOO_LATE, f"{change.name}={change.value} was set too late for", runtimes)
    finding.time = describe.seconds(change.moment.time)
    finding.history = describe.lifetime_steps(run, runtimes[0].library, process.pid)[:1]
    finding.history.append(describe.python_step(run, "set", change.moment, change.moment.time))
    finding.fix = (
        "The library reads it only once. Set it before Python starts, or before the first import. "
        "After that, use threadpoolctl."
    )
    return finding


def _not_read(run: Run, process: Process, settings: str, runtimes: list[Runtime]) -> Finding:
    finding = _note(run, process, Cause.NOT_READ, f"{settings} is not read by", runtimes)
    finding.time = describe.seconds(runtimes[0].library.load_time)
    finding.fix = f"Set {' and '.join(dict.fromkeys(runtime.variables[-1] for runtime in runtimes))} as well."
    return finding
