"""The ranks of a job, taken together: which failed first, and whose libraries differ."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from libtrace.findings import Detail, Finding, Job, Library, Process, Report, Run
from libtrace.ranks import rank_words

FROM_OUTSIDE = ("SIGTERM", "SIGKILL", "SIGINT", "SIGHUP")
OBEYED = (128 + 15, 128 + 2)  # the statuses of a handler that ends the process as the signal would
LIBRARIES_SHOWN = 5


class _Rank(NamedTuple):
    number: int
    process: Process
    run: Run


class _Failure(NamedTuple):
    weight: int  # lower for what a peer's death is less likely to bring about
    time: float  # by its host's clock
    rank: _Rank


def _ranks(report: Report) -> list[_Rank]:
    """The first process of each. Of several runs that share a folder, the latest counts."""
    processes = {process.id: process for process in report.processes}
    found: dict[int, _Rank] = {}
    for run in sorted(report.runs, key=lambda run: run.epoch or 0):
        own = [processes[each] for each in reversed(run.processes)]
        found |= {each.rank: _Rank(each.rank, each, run) for each in own if each.rank is not None}
    return [found[number] for number in sorted(found)]


def _failure(rank: _Rank, errors: list[Finding]) -> _Failure | None:
    process, start = rank.process, rank.run.epoch or 0
    is_killed = process.signal in FROM_OUTSIDE or process.exit in OBEYED
    if is_killed or not (process.signal or process.exit) or any(each.cause == "sent" for each in errors):
        return None
    # Its peers notice as soon as it begins to shut down, and may be gone before it is.
    time = next((phase.time for phase in process.phases), process.end_time or 0)
    has_own_cause = any(each.cause != "abort" for each in errors)
    return _Failure(0 if has_own_cause else 1 if process.signal else 2, start + time, rank)


def _first(failures: list[_Failure]) -> list[_Rank]:
    """Times are compared only within a host: two hosts' clocks may differ by more than a failure takes to spread."""
    earliest: dict[str | None, _Failure] = {}
    for failure in sorted(failures, key=lambda each: each.time):
        earliest.setdefault(failure.rank.process.host, failure)
    weight = min((each.weight for each in earliest.values()), default=0)
    return sorted((each.rank for each in earliest.values() if each.weight == weight), key=lambda rank: rank.number)


def _job(report: Report, ranks: list[_Rank]) -> Job:
    errors: dict[str, list[Finding]] = collections.defaultdict(list)
    for finding in (finding for finding in report.findings if finding.severity == "error"):
        for process_id in finding.processes:
            errors[process_id].append(finding)
    failures = [failure for rank in ranks if (failure := _failure(rank, errors[rank.process.id]))]
    failed = {failure.rank.number for failure in failures}
    killed = [
        rank
        for rank in ranks
        if rank.number not in failed and rank.process.exit != 0 and rank.process.detach_time is None
    ]
    first = _first(failures)
    # A launcher begins with SIGTERM. So a lone SIGKILL came before that, as when memory runs out.
    hard = [rank for rank in killed if rank.process.signal == "SIGKILL"]
    if (
        len(hard) == 1
        and not report.runs[0].timed_out
        and all(each.weight == 2 for each in failures)
        and not _is_later(hard[0], failures, killed)
    ):
        first = hard
    firsts = [rank.number for rank in first]
    return Job(
        ranks=[rank.number for rank in ranks],
        first_failed=firsts,
        first_process=first[0].process.id if first else None,
        failed_later=sorted(failed - set(firsts)),
        killed=[rank.number for rank in killed if rank.number not in firsts],
    )


def _is_later(rank: _Rank, failures: list[_Failure], killed: list[_Rank]) -> bool:
    def end(each: _Rank) -> float:
        return (each.run.epoch or 0) + (each.process.end_time or each.run.duration)

    neighbours = (
        each for each in (*killed, *(failure.rank for failure in failures)) if each.process.host == rank.process.host
    )
    return any(end(each) < end(rank) for each in neighbours)


def _version(library: Library) -> str | None:
    package = library.package and f"{library.package} {library.package_version}"
    return package or library.file_version or (library.build_id and f"build {library.build_id[:12]}")


def _mismatches(ranks: list[_Rank]) -> Iterator[Finding]:
    """Only copies of one name are compared. Ranks load different sets by design: rank 0 often writes the logs."""
    copies: dict[str, dict[str, list[int]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for rank in ranks:
        versions: dict[str, set[str]] = collections.defaultdict(set)
        for library in rank.process.libraries:
            if version := _version(library):
                versions[library.name].add(version)
        for name, found in versions.items():
            copies[name][" and ".join(sorted(found))].append(rank.number)
    odd: dict[tuple[int, ...], list[tuple[str, str, str]]] = collections.defaultdict(list)
    for name, by_version in copies.items():
        usual, *others = sorted(by_version, key=lambda version: -len(by_version[version]))
        for other in (other for other in others if not (other in usual or usual in other)):
            odd[tuple(by_version[other])].append((name, other, usual))
    by_number = {rank.number: rank.process for rank in ranks}
    for numbers, libraries in odd.items():
        more = f" and {len(libraries) - 1} more" * (len(libraries) > 1)
        message = f"{rank_words(numbers)} loaded another {libraries[0][0]}{more} than the others"
        finding = Finding(rule="rank-mismatch", severity="note", message=message, library=libraries[0][0])
        finding.processes = [by_number[number].id for number in numbers]
        finding.details = [
            Detail("library", "{}: {}, against {}".format(*each)) for each in libraries[:LIBRARIES_SHOWN]
        ]
        finding.fix = (
            "Give every host the same environment. `libtrace diff` on two of the traces shows all that differs."
        )
        yield finding


def add_job(report: Report) -> None:
    if len(ranks := _ranks(report)) > 1:
        report.job = _job(report, ranks)
        report.findings += _mismatches(ranks)
    by_id = {process.id: process.rank for process in report.processes}
    for finding in report.findings:
        finding.ranks = sorted({rank for each in finding.processes if (rank := by_id[each]) is not None})
