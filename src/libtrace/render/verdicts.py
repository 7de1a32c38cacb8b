"""What is said of a failed run that no error explains. It is never said to have no faults."""

from libtrace.findings import Process, Report, Run
from libtrace.render import words
from libtrace.vocabulary.verdicts import Cause, Rule


def _failed_command(report: Report) -> tuple[Run, Process] | None:
    runs = {run.processes[0]: run for run in report.runs if run.processes}
    failed = (each for each in report.processes if each.id in runs and (each.exit or each.signal))
    return next(((runs[root.id], root) for root in failed), None)


def has_failed(report: Report) -> bool:
    return _failed_command(report) is not None


def _unexplained(report: Report) -> tuple[Run, Process] | None:
    return None if any(finding.severity == "error" for finding in report.findings) else _failed_command(report)


def _first_rank_to_raise(report: Report) -> Process | None:
    first = report.job and report.job.first_process
    return next((each for each in report.processes if each.id == first and each.exception), None)


def _raiser(report: Report, run: Run, root: Process) -> Process:
    """A script passes on the status of the Python that it ran last. A launcher's exception only repeats a rank's."""
    if first := _first_rank_to_raise(report):
        return first
    own = set(run.processes)
    pythons = [each for each in report.processes if each.id in own and each.python and not each.forked]
    return root if root.python or root.exit != 1 else max(pythons, key=lambda each: each.end_time or 0, default=root)


def exception_words(report: Report) -> str | None:
    if (failed := _unexplained(report)) is None:
        return None
    raiser = _raiser(report, *failed)
    if (exception := raiser.exception) is None:
        return None
    who = f"Rank {raiser.rank}" if raiser is _first_rank_to_raise(report) else "It"
    place = f" at {words.short_site(exception.site, failed[0])}" if exception.site else ""
    return f"{who} failed in Python, with {exception.type}{place}"


def failure_verdict(report: Report) -> str | None:
    """How it ended, and what was ruled out."""
    if (failed := _unexplained(report)) is None:
        return None
    run, root = failed
    seen = "no native fault was seen" + ("" if run.complete and root.traced else " in what was recorded")
    if raised := exception_words(report):
        return f"{raised}, and {seen}"
    if not root.traced:
        return None
    return f"It was ended by a signal, and {seen}" if root.signal else f"It chose that status itself, and {seen}"


def possible_reasons(report: Report) -> list[str]:
    """What would be only a note in a run that passes."""
    if _unexplained(report) is None:
        return []
    notes = (each for each in report.findings if each.rule == Rule.KILLED or each.cause == Cause.THREAD_REFUSED)
    reasons = [f"{each.message}. {words.advice(each)}" for each in notes]
    reasons += [process.no_space for process in report.processes if process.no_space]
    return [f"This may be the reason: {reason}" for reason in reasons[:1]]


def termination_lines(report: Report) -> list[str]:
    """Where SIGTERM found the job. A launcher also sends it to the other ranks once one has failed."""
    if (failed := _failed_command(report)) is None or (termination := failed[0].termination) is None:
        return []
    root = failed[1]
    if root.signal != "SIGTERM" and (_unexplained(report) is None or (report.job and report.job.first_failed)):
        return []
    process = next(each for each in report.processes if each.id == termination.process)
    name = f"{words.command_line(process.argv)} (pid {process.pid})" if process is not root else "it"
    if report.job and process.rank is not None:
        name = f"rank {process.rank}"
    return [f"SIGTERM ended {name} {termination.summary}."]


def verdict_lines(report: Report) -> list[str]:
    verdict = failure_verdict(report)
    return [*([f"{verdict}."] if verdict else []), *termination_lines(report), *possible_reasons(report)]


def totals_line(report: Report) -> str:
    is_clean = not report.findings and not has_failed(report)
    return f"{words.totals(report)}.{' No findings.' if is_clean else ''}"
