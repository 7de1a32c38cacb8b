import sys
from collections.abc import Callable, Iterable

import click

from libtrace.cli import completion
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar


@click.command()
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...", shell_complete=completion.files)
@click.option(
    "--format",
    "format_",
    type=click.Choice(["text", "json", "markdown", "html"]),
    default="text",
    show_default=True,
    help="Use markdown for a bug tracker, html for a page with a timeline, and json for a script.",
)
@click.option(
    "-o", "--output", shell_complete=completion.files, metavar="FILE", help="Write to this file instead of stdout."
)
def report(traces: tuple[str, ...], format_: str, output: str | None) -> None:
    """Print the full report of a saved trace.

    \b
    Examples:
      libtrace report libtrace-train-4312.jsonl
      libtrace report traces/ --format html -o report.html

    The report has every finding with its stacks, and each process with its libraries. TRACE is a file that `run` or
    `attach` saved, or a folder of such files. Several traces, such as those of a job's ranks, give one report.
    """
    from libtrace.analysis import analyze_paths
    from libtrace.findings import Report
    from libtrace.render.html import render_html
    from libtrace.render.json import json_pieces
    from libtrace.render.markdown import render_markdown
    from libtrace.render.text import render_text

    renderers: dict[str, Callable[[Report], str | Iterable[str]]] = {
        "json": json_pieces,
        "markdown": render_markdown,
        "html": render_html,
    }
    with progress_bar("Reading") as advance:
        result = analyze_paths(traces, with_stacks=format_ == "html", advance=advance)
        text = (
            renderers[format_](result)
            if format_ in renderers
            else render_text(result, style_for(None if output else sys.stdout))
        )
    write_document(text, output)
