"""oversubscription: pools that were really started have more threads than the job has CPUs.

It is always a note: a pool that sleeps costs nothing, and the trace does not show which were busy at once.
"""

import collections
import functools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

from libtrace.findings import Detail, Finding
from libtrace.model import Process, Run
from libtrace.model.runtimes import Runtime, runtimes_of
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import describe
from libtrace.wording.grammar import counted
from libtrace.wording.runtimes import named, runtime_finding


class _Pool(NamedTuple):
    process: Process
    runtime: Runtime
    cpus: int  # a mask
    end: float
    size: int = 0


class _Excess(NamedTuple):
    threads: int
    cpus: int
    bound: Cause
    time: int
    pools: list[_Pool]


def _pools(run: Run) -> Iterator[tuple[int, _Pool]]:
    """Each size of each, with its time."""
    for process in run.processes:
        with_pools = (image for image in process.images if image.pools.by_routine)
        for runtime in (runtime for image in with_pools for runtime in runtimes_of(run, image)):
            ends = (runtime.library.unload_time, runtime.image.space.exec_time, process.end_time, math.inf)
            cpus = functools.reduce(operator.or_, (pool.cpus for pool in runtime.pools), 0)
            for time, size in runtime.sizes if cpus else ():
                yield time, _Pool(process, runtime, cpus, next(end for end in ends if end is not None), size)


def _excesses(pools: list[_Pool], time: int) -> Iterator[_Excess]:
    """Those that are confined to some CPUs are counted against these, and all against the quota."""

    def threads(some: list[_Pool]) -> int:
        return sum(pool.size for pool in some) + len({pool.process for pool in some})  # the callers work too

    masks = {pool.cpus for pool in pools}
    for mask in masks | {functools.reduce(operator.or_, masks)}:
        confined = [pool for pool in pools if pool.cpus & ~mask == 0]
        yield _Excess(threads(confined), mask.bit_count(), Cause.AFFINITY, time, confined)
    if all(quotas := [pool.process.cpu_quota or 0 for pool in pools]):
        yield _Excess(threads(pools), math.ceil(max(quotas)), Cause.QUOTA, time, pools)


def oversubscription(run: Run) -> Iterator[Verdict]:
    alive: dict[Runtime, _Pool] = {}
    worst: _Excess | None = None
    for time, changed in sorted(_pools(run), key=lambda change: change[0]):
        alive[changed.runtime] = changed
        alive = {runtime: pool for runtime, pool in alive.items() if pool.size and pool.end > time}
        for excess in _excesses(list(alive.values()), time) if alive else ():
            if excess.threads / excess.cpus > (worst.threads / worst.cpus if worst else 1):
                worst = excess
    if worst:
        yield Verdict(_finding(run, worst))


def _finding(run: Run, excess: _Excess) -> Finding:
    by_runtime: dict[str, list[_Pool]] = collections.defaultdict(list)
    for pool in excess.pools:
        by_runtime[named(pool.runtime)].append(pool)
    groups = sorted(by_runtime.values(), key=lambda group: -sum(pool.size for pool in group))
    processes = list(dict.fromkeys(pool.process for pool in excess.pools))
    cpus = counted(excess.cpus, "CPU")
    bound = f"a cgroup quota of only {cpus}" if excess.bound == Cause.QUOTA else f"only {cpus} to run on"
    where = f" in {len(processes)} processes" if len(processes) > 1 else ""
    message = f"thread pools{where} have {excess.threads} threads, counting their callers, and {bound}"
    finding = runtime_finding(run, processes[0], Rule.OVERSUBSCRIPTION, "note", message, groups[0][0].runtime)
    finding.processes = [process.id for process in processes]
    finding.cause, finding.time = excess.bound, describe.seconds(excess.time)
    finding.details = [
        Detail("pool", f"{counted(sum(pool.size for pool in group), 'thread')} of {named(group[0].runtime)}")
        for group in groups
    ]
    governing = dict.fromkeys(_governing(group[0].runtime) for group in groups)
    each = max(1, (excess.cpus - len(processes)) // len(excess.pools) + 1)
    settings = " ".join(f"{name}={each}" for name in governing)
    finding.fix = f"This costs time only if they work at once. If so, start Python with {settings}."
    return finding


def _governing(runtime: Runtime) -> str:
    return next((name for name in runtime.variables if name in runtime.limits), "OMP_NUM_THREADS")
