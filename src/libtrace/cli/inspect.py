import sys

import click

from libtrace.cli import completion
from libtrace.cli.format_option import format_option
from libtrace.cli.gpu_option import gpu_option
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar


def _checked_limit(context: click.Context, option: click.Parameter, limit: float) -> float:
    if not limit > 0:
        raise click.BadParameter("give a number of GiB above 0, such as 16")
    return limit


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="FILE|WHEEL|FOLDER...", shell_complete=completion.files)
@format_option
@gpu_option
@click.option(
    "--unpack-limit",
    metavar="GIB",
    type=float,
    default=8,
    show_default=True,
    callback=_checked_limit,
    help="Refuse a wheel that would unpack to more than this size.",
)
def inspect(paths: tuple[str, ...], format_: str, gpus: list[tuple[int, int]], unpack_limit: float) -> None:
    """Describe libraries and wheels without running them.

    \b
    Example:
      libtrace inspect numpy-*.whl torch-*.whl

    libtrace shows what each library needs, which BLAS and OpenMP it uses, and which GPUs it supports. It reads the
    libraries of Linux (ELF), Windows (PE) and macOS (Mach-O) on any system. If you give several arguments, it also says
    which copies of BLAS or OpenMP would meet in one process.
    """
    from libtrace.inspection import inspect_paths
    from libtrace.render.inspection import render_inspection
    from libtrace.render.json import render_json

    with progress_bar("Reading"):
        report = inspect_paths(paths, unpack_limit, gpus)
    write_document(render_json(report) if format_ == "json" else render_inspection(report, style_for(sys.stdout)), None)
