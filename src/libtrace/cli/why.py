import sys

import click

from libtrace.cli import completion
from libtrace.cli.output import style_for, tell, write_document
from libtrace.cli.progress_bar import progress_bar


@click.command()
@click.argument("name")
@click.argument("trace", required=False, shell_complete=completion.files)
def why(name: str, trace: str | None) -> None:
    """Say who loaded a library, and why this copy was chosen.

    \b
    Example:
      libtrace why gomp

    libtrace shows the Python line that loaded the library, how its file was found, and who unloaded it. NAME may have
    wildcards, or be short: gomp matches libgomp.so.1. TRACE is a file that `run` or `attach` saved. The default is the
    newest trace in the current folder.
    """
    from libtrace.analysis import analyze_runs, load_run
    from libtrace.queries.why import explain_library
    from libtrace.render.answers import render_accounts
    from libtrace.tracefile import newest_trace

    path = newest_trace(trace or ".")
    if str(path) != trace:
        tell(f"reading {path}")
    with progress_bar("Reading"):
        run = load_run(path)
        report = analyze_runs([run])
    write_document(render_accounts(*explain_library(run, name), report, style_for(sys.stdout)), None)
