"""From traces to a report: runs the rules, and keeps one finding for each fault."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from libtrace import findings
from libtrace.analysis.jobs import add_job
from libtrace.analysis.processes import describe_process, describe_run, ranks_in
from libtrace.enrich.enricher import Enricher
from libtrace.enrich.files import LibraryFiles
from libtrace.model import Run
from libtrace.privacy import readable
from libtrace.rules import RULES
from libtrace.tracefile import find_traces, read_trace


def load_run(path: Path) -> Run:
    """Replay a stored trace. Symbols that it lacks, as a cut one does, come from files with the same build ID."""
    run = Run(readable(str(path)))
    enricher = Enricher(run, LibraryFiles(is_own_run=False), reads_sources=False)
    for event in read_trace(path):
        enricher.observe(run.apply(event))
    for fact in enricher.facts(final=True):
        run.apply(fact)
    return run


def analyze_paths(
    paths: Iterable[str | os.PathLike[str]], *, with_stacks: bool = False, advance: Callable[[float], object] = float
) -> findings.Report:
    """`advance` is told what share of the work is done."""
    traces = find_traces(paths)

    def runs() -> Iterator[Run]:
        for done, path in enumerate(traces, 1):
            yield load_run(path)
            advance(done / len(traces))

    return analyze_runs(runs(), with_stacks=with_stacks)


def analyze_runs(runs: Iterable[Run], *, with_stacks: bool = False) -> findings.Report:
    report = findings.Report(complete=True, processes=[], findings=[], runs=[])
    ids: set[str] = set()
    for run in runs:
        run.settle()
        for process in run.processes:
            candidates = (f"{process.pid}-{n}" if n > 1 else str(process.pid) for n in itertools.count(1))
            process.id = next(candidate for candidate in candidates if candidate not in ids)
            ids.add(process.id)
        ranks = ranks_in(run)
        report.processes += [
            describe_process(run, process, ranks.get(process), with_stacks=with_stacks) for process in run.processes
        ]
        report.runs.append(describe_run(run))
        report.findings += _most_specific(finding for rule in RULES for finding in rule(run))
    report.findings = _merged(report.findings)
    add_job(report)
    report.complete = all(run.complete for run in report.runs)
    first = report.job.first_process if report.job else None
    report.findings.sort(key=lambda f: (findings.SEVERITIES.index(f.severity), first not in f.processes, f.time or 0))
    return report


def _most_specific(found: Iterable[findings.Finding]) -> list[findings.Finding]:
    kept: dict[object, findings.Finding] = {}
    for finding in found:
        fault = (tuple(finding.processes), finding.time) if finding.signal else id(finding)
        kept.setdefault(fault, finding)
    return list(kept.values())


def _merged(found: Iterable[findings.Finding]) -> list[findings.Finding]:
    """The same fault, again or in several processes, is one finding that lists them."""
    kept: dict[object, findings.Finding] = {}
    for finding in sorted(found, key=lambda finding: finding.time or 0):
        caller = finding.caller and (finding.caller.library, finding.caller.offset)
        key = (
            finding.rule,
            finding.severity,
            finding.message,
            finding.path,
            finding.offset,
            finding.unload_site,
            caller,
            finding.holder,
        )
        first = kept.setdefault(key, finding)
        first.processes += [process for process in finding.processes if process not in first.processes]
    return list(kept.values())
