import re
import sys

import click

from libtrace.cli import completion
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar


def _checked_limit(context: click.Context, option: click.Parameter, limit: float) -> float:
    if not limit > 0:
        raise click.BadParameter("give a number of GiB above 0, such as 16")
    return limit


def _capabilities(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[tuple[int, int]]:
    found = [re.fullmatch(r"(?:sm_)?([1-9]\d?)\.?(\d)", each) for each in given]
    if not all(found):
        raise click.BadParameter("give a compute capability, such as 8.6; `nvidia-smi --query-gpu=compute_cap` has it")
    return [(int(each[1]), int(each[2])) for each in found if each]


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="FILE|WHEEL|FOLDER...", shell_complete=completion.files)
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--gpu",
    "gpus",
    metavar="X.Y",
    multiple=True,
    callback=_capabilities,
    help="Check the kernels against this compute capability; may be repeated. By default, this machine's GPUs.",
)
@click.option(
    "--unpack-limit",
    metavar="GIB",
    type=float,
    default=8,
    show_default=True,
    callback=_checked_limit,
    help="Refuse a wheel that unpacks to more than this.",
)
def inspect(paths: tuple[str, ...], format_: str, gpus: list[tuple[int, int]], unpack_limit: float) -> None:
    """Read ELF, PE and Mach-O libraries without running them: their needs, BLAS, OpenMP and GPU targets.

    Given several, it says which runtimes would meet in one process.
    """
    from libtrace.inspection import inspect_paths
    from libtrace.render.inspection import render_inspection
    from libtrace.render.json import render_json

    with progress_bar("Reading"):
        report = inspect_paths(paths, unpack_limit, gpus)
    write_document(render_json(report) if format_ == "json" else render_inspection(report, style_for(sys.stdout)), None)
