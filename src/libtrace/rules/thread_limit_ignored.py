"""thread-limit-ignored: a limit was set too late, or in a variable that the runtime does not read."""

import re
from collections.abc import Iterator

from libtrace.findings import Finding
from libtrace.model import Process, Run
from libtrace.model.runtimes import Runtime, runtimes_of
from libtrace.model.threads import VariableChange
from libtrace.rules import describe
from libtrace.rules.runtime_words import named, runtime_finding, step_at


def thread_limit_ignored(run: Run) -> Iterator[Finding]:
    for process in run.processes:
        for runtime in (runtime for image in process.images for runtime in runtimes_of(run, image)):
            if finding := _too_late(run, process, runtime) or _not_read(run, process, runtime):
                yield finding


def _is_exceeded(runtime: Runtime, value: str | None) -> bool:
    """Only a pool that is really larger shows that a limit had no effect. OpenMP takes a list, outermost first."""
    limit = re.match(r" *0*([1-9]\d{0,5})(?!\d)", value or "")
    return limit is not None and (runtime.threads + 1 > int(limit[1]) or runtime.vendor.has_hidden_pool)


def _ran(runtime: Runtime) -> str:
    return f", and ran {runtime.threads + 1} threads" if runtime.threads else ""


def _too_late(run: Run, process: Process, runtime: Runtime) -> Finding | None:
    read_time = runtime.read_time
    last: dict[str, VariableChange] = {change.name: change for change in runtime.later_changes}
    for change in (last[name] for name in runtime.variables if name in last):
        is_news = runtime.limits.get(change.name) != change.value
        if read_time is None or change.moment.time < read_time or not (is_news and _is_exceeded(runtime, change.value)):
            continue
        when = "when it was loaded" if runtime.vendor.reads_at_load else "at its first use"
        message = f"{change.name}={change.value} was set too late: {named(runtime)} read it {when}{_ran(runtime)}"
        finding = runtime_finding(run, "thread-limit-ignored", "note", message, runtime, process)
        finding.cause, finding.time, finding.details = "too-late", describe.seconds(change.moment.time), []
        finding.history = describe.lifetime_steps(run, runtime.library, process.pid)[:1]
        finding.history.append(step_at(run, "set", change.moment, change.moment.time))
        finding.fix = "Set it before Python starts, or before the first import. Later on, use threadpoolctl."
        return finding
    return None


def _not_read(run: Run, process: Process, runtime: Runtime) -> Finding | None:
    limits = runtime.limits
    exceeded = [f"{name}={value}" for name, value in limits.items() if _is_exceeded(runtime, value)]
    if not exceeded or not runtime.variables or any(name in limits for name in runtime.variables):
        return None
    message = f"{named(runtime)} does not read {' or '.join(exceeded)}{_ran(runtime)}"
    finding = runtime_finding(run, "thread-limit-ignored", "note", message, runtime, process)
    finding.cause, finding.time, finding.details = "not-read", describe.seconds(runtime.library.load_time), []
    finding.fix = f"To limit it too, set {' or '.join(runtime.variables)}."
    return finding
