"""Shell completion."""

import click
from click.shell_completion import CompletionItem


def files(context: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    """Leaves it to the shell."""
    return [CompletionItem(begun, type="file")]
