"""The commands, as click reads them."""

import functools
import sys
from typing import Any

import click

from libtrace import __version__
from libtrace.cli.attach import attach
from libtrace.cli.check import check
from libtrace.cli.diff import diff
from libtrace.cli.doctor import doctor
from libtrace.cli.explain import explain
from libtrace.cli.export import export
from libtrace.cli.failures import explained, hide_unraisable_memory_errors
from libtrace.cli.inspect import inspect
from libtrace.cli.report import report
from libtrace.cli.run import run
from libtrace.cli.stacks import stacks
from libtrace.cli.why import why


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click expands wildcards and variables, which would change the traced command's arguments.
        command = next((word for word in sys.argv[1:] if word != "--debug"), None)
        takes_files = command in ("report", "export", "inspect")
        return super().main(*args, **{"windows_expand_args": takes_files, **options})

    def invoke(self, ctx: click.Context) -> Any:
        return explained(functools.partial(super().invoke, ctx), ctx.exit)


@click.group(
    cls=_Commands,
    commands=[run, attach, stacks, check, report, why, diff, export, inspect, explain, doctor],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="libtrace")
@click.option(
    "--debug",
    is_flag=True,
    help="Log on stderr what libtrace itself does, for a report of a bug in libtrace. Put it before the command.",
)
def main(debug: bool) -> None:
    """Explain crashes, hangs and import errors that come from native libraries.

    A native library is compiled code, such as the .so files inside PyTorch or NumPy. libtrace records each one that a
    program loads and unloads, in a file called a trace. It then reports the problems that it finds.

    \b
    Examples:
      libtrace run python train.py   explain a crash or an ImportError
      libtrace stacks 4312           see where a stuck job is waiting
      libtrace check                 find the packages that cannot load
      libtrace explain crash.log     diagnose a failure from its log

    `libtrace COMMAND --help` describes a command.
    """
    hide_unraisable_memory_errors()
    if debug:
        from libtrace.cli.debug import start_log

        start_log()
