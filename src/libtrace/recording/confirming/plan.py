"""Decides whether a run is to be repeated, and how."""

from typing import NamedTuple

from msgspec.structs import replace

from libtrace.capture import RunOptions
from libtrace.findings import Experiment, Finding, Report
from libtrace.knowledge.launchers import is_launcher, seat_in
from libtrace.loader.search import PRELOAD
from libtrace.recording.supervisor import Result
from libtrace.vocabulary.records import Children
from libtrace.vocabulary.verdicts import ExperimentKind
from libtrace.wording.experiments import exact_pattern

VALGRIND_SLOWDOWN = 50


class Plan(NamedTuple):
    first: Result
    finding: Finding
    kind: ExperimentKind
    options: RunOptions  # of the second run
    change: str  # for people: how that differs


def _testable(report: Report) -> tuple[Finding, Experiment] | None:
    """Beside an error, a lesser finding is not why the run failed."""
    errors = [each for each in report.findings if each.severity == "error"]
    return next(((each, each.experiment) for each in errors or report.findings if each.experiment), None)


def _changed(options: RunOptions, finding: Finding, experiment: Experiment) -> tuple[RunOptions, str]:
    """It starts from the caller's options, since the experiment's own command has its secrets masked."""
    environment, added = options.environment(), dict(experiment.environment)
    settings = " ".join(f"{name}={value}" for name, value in added.items())
    if PRELOAD in added and environment.get(PRELOAD):
        added[PRELOAD] += f":{environment[PRELOAD]}"
    options = replace(options, env=environment | added)
    match ExperimentKind(experiment.kind):
        case ExperimentKind.KEEP_LOADED:
            pattern = exact_pattern(finding.library or "")
            return replace(options, keep_loaded=(*options.keep_loaded, pattern)), f"--keep-loaded {pattern}"
        case ExperimentKind.QUARANTINE:
            return replace(options, quarantine=True), "--quarantine"
        case ExperimentKind.BLAS:
            return replace(options, blas=True), "--blas"
        case ExperimentKind.CUDA:
            return replace(options, cuda=True), "--cuda"
        case ExperimentKind.ALL_CHILDREN:
            return replace(options, children=Children.ALL), "--children all"
        case ExperimentKind.MEMORY_CHECK:
            timeout = options.timeout and options.timeout * VALGRIND_SLOWDOWN
            return replace(options, timeout=timeout), f"valgrind and {settings}, which is far slower"
        case ExperimentKind.BLOCKING_LAUNCHES | ExperimentKind.LOAD_ORDER | ExperimentKind.ONE_THREAD:
            return options, settings


def plan_rerun(options: RunOptions, first: Result) -> Plan | str | None:
    """None for a run that has passed. For one that has failed and is not to be repeated, the reason."""
    if not (first.returncode or first.timed_out):
        return None
    if options.parent.was_told_to_stop:
        return "it was interrupted"
    if (found := _testable(first.report) if first.report else None) is None:
        return "no finding has an experiment"
    seat = None if is_launcher(options.command) else seat_in(options.environment())
    if seat and seat.size != 1:
        return "it is one rank of a job, and cannot run without the others"
    finding, experiment = found
    return Plan(first, finding, ExperimentKind(experiment.kind), *_changed(options, finding, experiment))
