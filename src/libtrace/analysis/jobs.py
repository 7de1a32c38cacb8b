"""The ranks of a job, taken together: which of them failed first."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from libtrace.findings import Finding, Job, Process, Report, Run
from libtrace.knowledge.launchers import Seat
from libtrace.vocabulary.verdicts import Cause

FROM_OUTSIDE = ("SIGTERM", "SIGKILL", "SIGINT", "SIGHUP")
OBEYED = (128 + 15, 128 + 2)  # the statuses of a handler that ends the process as the signal would


class _Rank(NamedTuple):
    seat: Seat
    process: Process  # that stands for it
    members: list[Process]
    run: Run

    @property
    def end(self) -> float:
        """By its host's clock. Its peers notice as soon as it begins to shut down, and may be gone before it is."""
        time = next((phase.time for phase in self.process.phases), self.process.end_time or self.run.duration)
        return (self.run.epoch or 0) + time


def _leader(members: list[Process]) -> Process:
    """A script may wrap the program, and run other Pythons before and after it."""
    pythons = {each.id: each for each in members if each.python}
    outermost = [each for each in pythons.values() if each.parent not in pythons] or members[:1]
    return next((each for each in reversed(outermost) if each.exit != 0), outermost[-1])


def _attempts(report: Report, seats: dict[str, Seat]) -> Iterator[tuple[int, _Rank]]:
    """The ranks of each trace's last attempt, oldest trace first; each with the restarts before it."""
    processes = {process.id: process for process in report.processes}
    for run in sorted(report.runs, key=lambda run: run.epoch or 0):
        members: dict[Seat, list[Process]] = collections.defaultdict(list)
        for process_id in filter(seats.__contains__, run.processes):
            members[seats[process_id]].append(processes[process_id])
        last = max((seat.restarts for seat in members), default=0)
        yield from (
            (last, _Rank(seat, _leader(own), own, run)) for seat, own in members.items() if seat.restarts == last
        )


def _last_job(report: Report, seats: dict[str, Seat]) -> tuple[list[_Rank], int]:
    """Its ranks, and how many attempts came before it."""
    found = list(_attempts(report, seats))
    jobs = [(rank.seat.job, rank.seat.size) for _, rank in found]
    own = [pair for pair, job in zip(found, jobs, strict=True) if job == jobs[-1]]
    latest = {rank.seat.rank: rank for _, rank in own}
    reruns = max(collections.Counter(rank.seat.rank for _, rank in own).values(), default=1) - 1
    restarts = max((count for count, _ in own), default=0)
    return [latest[number] for number in sorted(latest)], len(set(jobs)) - 1 + reruns + restarts


def _early_kills(ranks: list[_Rank]) -> list[_Rank]:
    """A launcher begins with SIGTERM. So a SIGKILL before every other end is the kernel's, as when memory runs out."""
    hard = [rank for rank in ranks if rank.process.signal == "SIGKILL" and not rank.run.timed_out]
    other_ends: dict[str | None, list[float]] = collections.defaultdict(list)
    for rank in (rank for rank in ranks if rank.process.signal != "SIGKILL" and rank.process.exit != 0):
        other_ends[rank.process.host].append(rank.end)
    return [
        rank for rank in hard if (rank.end < min(ends) if (ends := other_ends[rank.process.host]) else len(hard) == 1)
    ]


def _has_failed(process: Process, errors: list[Finding]) -> bool:
    is_killed = (
        process.signal in FROM_OUTSIDE or process.exit in OBEYED or any(each.cause == Cause.SENT for each in errors)
    )
    return bool(process.signal or process.exit) and not is_killed


def _first(failed: list[_Rank], errors: dict[str, list[Finding]]) -> list[_Rank]:
    """Two hosts' clocks may differ by more than a failure takes to spread. Peers only abort, or exit with a status."""
    earliest: dict[str | None, _Rank] = {}
    for rank in sorted(failed, key=lambda each: each.end):
        earliest.setdefault(rank.process.host, rank)
    with_cause = [
        rank for rank in earliest.values() if any(each.cause != Cause.ABORT for each in errors[rank.process.id])
    ]
    killed = [rank for rank in earliest.values() if rank.process.signal == "SIGKILL"]
    return sorted(with_cause or killed or earliest.values(), key=lambda rank: rank.seat.rank)


def _job(report: Report, ranks: list[_Rank], earlier_attempts: int) -> Job:
    errors: dict[str, list[Finding]] = collections.defaultdict(list)
    for finding in (finding for finding in report.findings if finding.severity == "error"):
        for process_id in finding.processes:
            errors[process_id].append(finding)
    failures = [*(rank for rank in ranks if _has_failed(rank.process, errors[rank.process.id])), *_early_kills(ranks)]
    first, failed = _first(failures, errors), {rank.seat.rank for rank in failures}
    others = {rank.seat.rank: rank.process for rank in ranks if rank.seat.rank not in failed}
    numbers = [rank.seat.rank for rank in ranks]
    return Job(
        ranks=numbers,
        first_failed=[rank.seat.rank for rank in first],
        first_process=first[0].process.id if first else None,
        failed_later=sorted(failed - {rank.seat.rank for rank in first}),
        killed=[number for number, each in others.items() if each.signal or each.exit],
        unseen=[number for number, each in others.items() if each.end_time is None and each.detach_time is None],
        missing=sorted(set(range(ranks[0].seat.size or numbers[-1])) - set(numbers)),
        earlier_attempts=earlier_attempts,
    )


def align_clocks(report: Report, seats: dict[str, Seat]) -> dict[str, float]:
    """Sets the `offset` of each of the job's runs. Gives every process's, by its id."""
    ranks, _ = _last_job(report, seats)
    starts: dict[str | None, float] = {}
    for rank in sorted(ranks, key=lambda each: each.run.epoch or 0):
        if epoch := rank.run.epoch:
            rank.run.offset = round(epoch - starts.setdefault(rank.process.host, epoch), 6)
    return {process_id: run.offset for run in report.runs for process_id in run.processes}


def add_job(report: Report, seats: dict[str, Seat]) -> None:
    """`seats` is by the id of a process."""
    ranks, earlier_attempts = _last_job(report, seats)
    if len(ranks) > 1:
        report.job = _job(report, ranks, earlier_attempts)
        from libtrace.rules.loading.rank_mismatch import rank_mismatch

        report.findings += rank_mismatch({rank.process.id: (rank.seat.rank, rank.members) for rank in ranks})
    for finding in report.findings:
        finding.ranks = sorted({seats[each].rank for each in finding.processes if each in seats})
