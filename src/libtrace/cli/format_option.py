"""The choice between text and JSON, which several commands share."""

import click

format_option = click.option(
    "--format",
    "format_",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="Print the report as text, or as JSON for a script.",
)
