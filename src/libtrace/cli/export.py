import click

from libtrace.cli import completion
from libtrace.cli.output import write_document
from libtrace.cli.progress_bar import progress_bar


@click.command()
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...", shell_complete=completion.files)
@click.option(
    "-o",
    "--output",
    shell_complete=completion.files,
    metavar="FILE",
    required=True,
    help="Write the timeline to this file. Give - for stdout.",
)
def export(traces: tuple[str, ...], output: str) -> None:
    """Write a trace's timeline for the Perfetto viewer.

    \b
    Example:
      libtrace export libtrace-train-4312.jsonl -o timeline.json

    TRACE is a file that `run` or `attach` saved, or a folder of such files. The timeline is in Trace Event JSON format.
    """
    from libtrace.analysis import analyze_paths
    from libtrace.render.timeline import timeline_pieces

    with progress_bar("Reading") as advance:
        result = analyze_paths(traces, advance=advance)
    write_document(timeline_pieces(result), output)
