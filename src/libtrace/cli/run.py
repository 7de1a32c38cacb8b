import math
from typing import Any

import click

from libtrace.cli import completion
from libtrace.cli.recording_options import recording_options


def _checked_timeout(context: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise click.BadParameter("give a number of seconds above 0, such as 600")
    return seconds


@click.command(context_settings={"allow_interspersed_args": False})
@recording_options
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    callback=_checked_timeout,
    help="Diagnose a hang. If the program runs this long, show where each thread waits, kill the program and all "
    "that it started, and exit with 124.",
)
@click.option(
    "--blas",
    is_flag=True,
    help="Record the matrix multiplications in progress (BLAS gemm, gemv and syrk), to explain a crash in one.",
)
@click.option(
    "--cuda", is_flag=True, help="Record the launches of CUDA kernels, to name the line that launched one that fails."
)
@click.option(
    "--confirm",
    is_flag=True,
    help="If the program fails, run it a second time with one thing changed, to test the diagnosis.",
)
@click.argument("command", nargs=-1, required=True, metavar="COMMAND...", shell_complete=completion.files)
def run(**options: Any) -> None:
    """Run a program, and explain why it crashes, hangs or fails.

    \b
    Example:
      libtrace run python train.py --epochs 3

    libtrace traces the program and its children, saves the trace in a file, and prints a summary on stderr. It exits
    with the program's own status. Put libtrace's options before COMMAND; everything from there on is the program's.
    """
    from libtrace.cli.running import run_command

    run_command(**options)
