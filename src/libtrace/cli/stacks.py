import sys

import click

from libtrace.cli.format_option import format_option
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar
from libtrace.errors import CannotTrace


@click.command()
@click.argument("pid", type=click.IntRange(min=1))
@format_option
def stacks(pid: int, format_: str) -> None:
    """Show where each thread of a stuck job is waiting.

    \b
    Example:
      libtrace stacks 4312

    libtrace prints the Python and native stacks of the process PID and of all that it has started, and names any
    deadlock. The job keeps running. This works for any job, traced or not.
    """
    from libtrace.render.json import json_pieces
    from libtrace.render.stacks import render_stacks
    from libtrace.snapshots.stacks import report_stacks

    try:
        with progress_bar("Reading"):
            report = report_stacks(pid)
    except CannotTrace as refusal:
        raise CannotTrace(f"cannot read the stacks of {pid}: {refusal}", remedy=refusal.remedy) from None
    write_document(json_pieces(report) if format_ == "json" else render_stacks(report, style_for(sys.stdout)), None)
