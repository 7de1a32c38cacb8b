"""How launchers tell a process its rank."""

import re
from collections.abc import Mapping, Sequence

from libtrace.paths import file_name

# The innermost launcher's comes first: torchrun may run under mpirun, and that under Slurm.
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
_LAUNCHER = re.compile(r"torchrun|torch\.distributed\.(run|launch)|(mpirun|mpiexec|orterun|prterun|srun)(\.\w+)?")


def rank_setting(environment: Mapping[str, str]) -> tuple[str, int] | None:
    values = ((name, environment.get(name, "")) for name in RANK_VARIABLES)
    return next(((name, int(value)) for name, value in values if re.fullmatch(r"[0-9]{1,9}", value)), None)


def is_launcher(argv: Sequence[str]) -> bool:
    return any(_LAUNCHER.fullmatch(file_name(word)) for word in argv[:3])


def rank_words(ranks: Sequence[int]) -> str:
    """`ranks 0-2, 7`."""
    spans: list[list[int]] = []
    for rank in sorted(set(ranks)):
        if spans and spans[-1][1] == rank - 1:
            spans[-1][1] = rank
        else:
            spans.append([rank, rank])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
    return f"rank{'s' * (len(set(ranks)) > 1)} {listed}"
