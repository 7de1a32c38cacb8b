import sys

import click

import libtrace
from libtrace.cli.output import style_for, write_document


@click.command()
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...")
@click.option("--format", "format_", type=click.Choice(["text", "json", "markdown"]), default="text", show_default=True)
@click.option("-o", "--output", metavar="FILE", help="Write to this file instead of stdout.")
def report(traces: tuple[str, ...], format_: str, output: str | None) -> None:
    """Print the findings and libraries of traces, or of folders of them."""
    from libtrace.render.json import render_json
    from libtrace.render.markdown import render_markdown
    from libtrace.render.text import render_text

    result = libtrace.analyze(*traces)
    if format_ == "text":
        text = render_text(result, style_for(None if output else sys.stdout))
    else:
        text = render_json(result) if format_ == "json" else render_markdown(result)
    write_document(text, output)
