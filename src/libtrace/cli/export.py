import click

import libtrace
from libtrace.cli.output import write_document


@click.command()
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...")
@click.option("-o", "--output", metavar="FILE", required=True, help="The timeline's file, or - for stdout.")
def export(traces: tuple[str, ...], output: str) -> None:
    """Write a timeline as Trace Event JSON, for Perfetto."""
    from libtrace.render.timeline import render_timeline

    write_document(render_timeline(libtrace.analyze(*traces)), output)
