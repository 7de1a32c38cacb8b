import sys

import click

from libtrace.cli import completion
from libtrace.cli.format_option import format_option
from libtrace.cli.gpu_option import gpu_option
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar


@click.command()
@click.argument("packages", nargs=-1, metavar="[PACKAGE]...")
@click.option(
    "--python",
    metavar="PATH",
    shell_complete=completion.files,
    help="Name the environment by its Python or its folder. The default is the active environment, or else "
    "the python on PATH.",
)
@gpu_option
@format_option
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "note"]),
    default="error",
    show_default=True,
    help="Exit with 1 if libtrace finds a problem that is at least this severe.",
)
def check(
    packages: tuple[str, ...], python: str | None, gpus: list[tuple[int, int]], format_: str, fail_on: str
) -> None:
    """Find installed packages that cannot load or that clash.

    \b
    Examples:
      libtrace check
      libtrace check --python .venv torch torchvision

    libtrace reads the packages' native libraries, and imports none of them. It checks the whole environment, unless you
    name some packages.
    """
    from libtrace.findings import SEVERITIES
    from libtrace.inspection.check import check_environment
    from libtrace.render.check import render_check
    from libtrace.render.json import render_json

    with progress_bar("Checking") as advance:
        report = check_environment(python, packages, gpus, advance)
    if format_ == "json":
        write_document(render_json(report), None)
    else:
        write_document(
            render_check(report, style_for(sys.stdout), with_notes=bool(packages) or fail_on == "note"), None
        )
    severe = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    sys.exit(int(any(finding.severity in severe for finding in report.findings)))
