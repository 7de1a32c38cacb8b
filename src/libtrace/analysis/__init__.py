"""From traces to a report: runs the rules, and keeps one finding for each fault."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from libtrace import findings
from libtrace.analysis.confirmations import add_confirmation
from libtrace.analysis.jobs import add_job, align_clocks
from libtrace.analysis.marks import add_marks
from libtrace.analysis.notes import worth_telling
from libtrace.analysis.processes import describe_processes, describe_run, seats_in
from libtrace.analysis.terminations import describe_termination
from libtrace.deferred import Log
from libtrace.enrich.enricher import Enricher
from libtrace.enrich.files import LibraryFiles
from libtrace.errors import LibtraceError
from libtrace.knowledge.launchers import Seat
from libtrace.knowledge.paths import readable
from libtrace.model import Location, Run
from libtrace.rules import rules_for, verdicts
from libtrace.rules.verdict import most_specific, plain
from libtrace.vocabulary.verdicts import Cause, Rule

log = Log(__name__)


def load_run(path: Path, *, is_live: bool = False) -> Run:
    """Replay a stored trace. Symbols that it lacks, as a cut one does, come from files with the same build ID.

    For one that `is_live`, the lines of Python that it lacks as yet come from their files too.
    """
    from libtrace.tracefile import read_trace  # a recording follows its trace instead

    run = Run(readable(str(path)))
    enricher = Enricher(run, LibraryFiles(is_own_run=False), reads_sources=is_live)
    for event in read_trace(path):
        enricher.observe(run.apply(event))
    for fact in enricher.facts(final=True):
        run.apply(fact)
    return run.settled()


def analyze_paths(
    paths: Iterable[str | os.PathLike[str]], *, with_stacks: bool = False, advance: Callable[[float], object] = float
) -> findings.Report:
    """`advance` is told what share of the work is done."""
    from libtrace.tracefile import find_traces

    named = list(map(Path, paths))
    traces, unreadable = find_traces(named), list[LibtraceError]()

    def runs() -> Iterator[Run]:
        for done, path in enumerate(traces, 1):
            try:
                yield load_run(path)
            except LibtraceError as error:  # one rank's full disk must not cost the report on the others
                log.debug("%s could not be read", path, exc_info=True)
                unreadable.append(error)
                if path in named or len(unreadable) == len(traces):
                    raise
            advance(done / len(traces))

    report = analyze_runs(runs(), with_stacks=with_stacks)
    report.complete &= not unreadable
    report.findings += [
        findings.Finding(
            rule=Rule.INCOMPLETE_TRACE.value,
            severity="note",
            cause=Cause.UNREADABLE.value,
            message=str(each),
            fix=each.remedy,
        )
        for each in unreadable
    ]
    return report


def analyze_runs(runs: Iterable[Run], *, with_stacks: bool = False, is_brief: bool = False) -> findings.Report:
    """A brief report is for a summary, which someone is waiting for. It leaves out the exit handlers."""
    report = findings.Report(complete=True, processes=[], findings=[], runs=[])
    seats: dict[str, Seat] = {}
    namesakes: collections.Counter[int] = collections.Counter()
    for run in map(Run.settled, runs):
        for process in run.processes:
            pid = process.shown_pid
            count = namesakes[pid] = namesakes[pid] + 1
            process.id = f"{pid}-{count}" if count > 1 else str(pid)
        own_seats = seats_in(run)
        seats |= {process.id: seat for process, seat in own_seats.items()}
        report.processes += describe_processes(run, own_seats, with_stacks=with_stacks, is_brief=is_brief)
        report.runs.append(describe_run(run))
        report.runs[-1].termination = describe_termination(run, own_seats)
        found = worth_telling(run, most_specific(verdicts(run)))
        add_marks(run, found)
        add_confirmation(found, run.confirmation)
        report.findings += found
    offsets = align_clocks(report, seats)

    def when(finding: findings.Finding) -> float:
        """By the clock that its host's ranks share."""
        return 0 if finding.time is None else finding.time + offsets.get(next(iter(finding.processes), ""), 0)

    report.findings.sort(key=when)
    report.findings = _merged(report)
    add_job(report, seats)
    report.findings = list(map(plain, report.findings))
    report.complete = all(run.complete for run in report.runs)
    first = report.job.first_process if report.job else None
    report.findings.sort(key=lambda f: (findings.SEVERITIES.index(f.severity), first not in f.processes, when(f)))
    return report


def places_to_name(live: Run) -> list[Location]:
    """Those whose symbols a rule has missed on its way to an error or a warning."""
    run, places = live.settled(), list[Location]()
    for rule in rules_for(run):
        run.unnamed_places.clear()
        found = [verdict.finding for verdict in rule(run)]
        if any(finding.severity != "note" for finding in found):
            places += run.unnamed_places.values()
    return places


def _merged(report: findings.Report) -> list[findings.Finding]:
    """The same fault, again or in several processes, is one finding that lists them. It describes the first."""
    kept: dict[object, findings.Finding] = {}
    paths = {finding.path for finding in report.findings}
    builds = {  # one build may lie at another path on each host
        (process.id, each.path): each.build_id
        for process in report.processes
        if process.rank is not None
        for each in process.libraries
        if each.path in paths
    }
    for finding in report.findings:
        caller = finding.caller and (finding.caller.library, finding.caller.offset)
        key = (
            finding.rule,
            finding.severity,
            finding.message,
            builds.get((next(iter(finding.processes), ""), finding.path)) or finding.path,
            finding.offset,
            finding.unload_site,
            caller,
            finding.holder,
        )
        first = kept.setdefault(key, finding)
        first.processes += finding.processes if first is not finding else []
        first.confirmed = finding.confirmed if first.confirmed is None else first.confirmed
    for finding in kept.values():
        finding.processes = list(dict.fromkeys(finding.processes))
    return list(kept.values())
