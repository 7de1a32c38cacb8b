"""The options that `run` and `attach` share."""

from collections.abc import Callable
from typing import TypeVar

import click

from libtrace.cli import completion
from libtrace.errors import LibtraceError
from libtrace.vocabulary.records import AuditDepth, Children

Command = TypeVar("Command", bound=Callable[..., None])


def _checked_patterns(context: click.Context, option: click.Parameter, patterns: tuple[str, ...]) -> tuple[str, ...]:
    from libtrace.capture.interface import check_patterns

    try:
        check_patterns(patterns)
    except LibtraceError as error:
        raise click.BadParameter(f"{error}. {error.remedy}") from None
    return patterns


_OPTIONS = (
    click.option(
        "-o",
        "--output",
        shell_complete=completion.files,
        metavar="FILE|DIR",
        help="Write the trace to this file, or into this folder. The default is a new file in the current folder.",
    ),
    click.option("--force", is_flag=True, help="Overwrite the file that -o names, if it exists."),
    click.option(
        "--size-limit",
        metavar="MIB",
        type=click.IntRange(1, 2**30),
        default=1024,
        show_default=True,
        help="Once the trace has this size, record only failures, in at most 32 MiB more. The program goes on.",
    ),
    click.option("-q", "--quiet", is_flag=True, help="Do not print the summary."),
    click.option(
        "--children",
        type=click.Choice([each.value for each in Children]),
        default=Children.PYTHON.value,
        show_default=True,
        help="Choose which child processes to trace. 'python' traces forks and other Python programs, and 'all' "
        "also traces tools such as sh and gcc.",
    ),
    click.option(
        "--fail-on",
        type=click.Choice(["error", "warning", "note"]),
        help="Exit with 1 instead of 0 if libtrace finds a problem that is at least this severe. Use it in CI.",
    ),
    click.option(
        "--audit",
        type=click.Choice([each.value for each in AuditDepth]),
        default=AuditDepth.BASIC.value,
        show_default=True,
        help="Choose where to search for pointers into an unloaded library. 'basic' searches global variables, "
        "callbacks and threads. 'deep' adds the heap, thread-local variables and Python's objects, and is slower.",
    ),
    click.option(
        "--quarantine",
        is_flag=True,
        help="Keep an unloaded library's addresses from being reused, so that any later use of it crashes at once. "
        "Try this for a crash that comes and goes.",
    ),
    click.option(
        "--keep-loaded",
        metavar="NAME",
        multiple=True,
        callback=_checked_patterns,
        help="Never unload the libraries with this name, to test or avoid a crash after an unload. NAME may have "
        "wildcards, and you may repeat the option.",
    ),
)


def recording_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
