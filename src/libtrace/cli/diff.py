import sys

import click

from libtrace.cli import completion
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar


@click.command()
@click.argument("good", shell_complete=completion.files)
@click.argument("bad", shell_complete=completion.files)
def diff(good: str, bad: str) -> None:
    """Compare a run that works with a run that fails.

    \b
    Example:
      libtrace diff good.jsonl bad.jsonl

    GOOD and BAD are traces that `run` or `attach` saved. A folder stands for the newest trace in it. libtrace lists how
    their libraries, versions and environment variables differ, with the most telling differences first.
    """
    from libtrace.analysis import analyze_runs, load_run
    from libtrace.queries.diff import Side, differences
    from libtrace.render.answers import render_differences
    from libtrace.tracefile import newest_trace

    with progress_bar("Reading"):
        runs = [load_run(newest_trace(path)) for path in (good, bad)]
        good_side, bad_side = (Side(run, analyze_runs([run])) for run in runs)
    write_document(render_differences(list(differences(good_side, bad_side)), style_for(sys.stdout)), None)
