import sys

import click

from libtrace.cli.output import style_for, write_document


def _checked_limit(context: click.Context, option: click.Parameter, limit: float) -> float:
    if not limit > 0:
        raise click.BadParameter("give a number of GiB above 0, such as 16")
    return limit


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="FILE|WHEEL|FOLDER...")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option(
    "--unpack-limit",
    metavar="GIB",
    type=float,
    default=8,
    show_default=True,
    callback=_checked_limit,
    help="Refuse a wheel that unpacks to more than this.",
)
def inspect(paths: tuple[str, ...], format_: str, unpack_limit: float) -> None:
    """Read ELF, PE and Mach-O libraries without running them: what they need, and their BLAS and OpenMP.

    Given several, it says which runtimes would meet in one process.
    """
    from libtrace.inspection import inspect_paths
    from libtrace.render.inspection import render_inspection
    from libtrace.render.json import render_json

    report = inspect_paths(paths, unpack_limit)
    write_document(render_json(report) if format_ == "json" else render_inspection(report, style_for(sys.stdout)), None)
