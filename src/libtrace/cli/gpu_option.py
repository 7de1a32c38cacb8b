"""The option that `inspect` and `check` share."""

import re

import click


def _capabilities(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[tuple[int, int]]:
    found = [re.fullmatch(r"(?:sm_)?([1-9]\d?)\.?(\d)", each) for each in given]
    if not all(found):
        raise click.BadParameter("give a compute capability, such as 8.6; `nvidia-smi --query-gpu=compute_cap` has it")
    return [(int(each[1]), int(each[2])) for each in found if each]


gpu_option = click.option(
    "--gpu",
    "gpus",
    metavar="X.Y",
    multiple=True,
    callback=_capabilities,
    help="Check that CUDA kernels can run on a GPU of this compute capability, such as 8.6. You may repeat the "
    "option. The default is this machine's GPUs.",
)
