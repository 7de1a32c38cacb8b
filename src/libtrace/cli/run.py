import math
import os
import sys

import click

from libtrace.cli import completion
from libtrace.cli.output import tell
from libtrace.cli.recording import exit_if_failing, recording_options, summarize, trace_label
from libtrace.errors import CannotTrace, LibtraceError

TIMED_OUT = 124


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
    help="If it runs this long, say where each thread waits, kill it and all that it started, and exit 124.",
)
@click.option("--blas", is_flag=True, help="Keep the gemm, gemv and syrk calls in flight, to explain a crash in one.")
@click.option("--cuda", is_flag=True, help="Probe the CUDA driver, to explain the first error that it gives.")
@click.argument("command", nargs=-1, required=True, metavar="COMMAND...", shell_complete=completion.files)
def run(
    output: str | None,
    force: bool,
    size_limit: int,
    quiet: bool,
    children: str,
    fail_on: str | None,
    quarantine: bool,
    keep_loaded: tuple[str, ...],
    timeout: float | None,
    blas: bool,
    cuda: bool,
    command: tuple[str, ...],
) -> None:
    """Trace a program and its children; print a summary on stderr.

    Options end at the command's first word. libtrace exits as the program did.
    """
    from libtrace.capture import RunOptions, choose_backend
    from libtrace.enrich.files import LibraryFiles
    from libtrace.tracefile import TraceFile

    if cuda and sys.platform != "linux":
        raise CannotTrace("--cuda is only for Linux", remedy="Run without it, and give its log to `libtrace explain`.")
    backend, files = choose_backend(), LibraryFiles()
    options = RunOptions(
        command=command,
        warn=tell,
        children=children,
        quarantine=quarantine,
        keep_loaded=keep_loaded,
        blas=blas,
        cuda=cuda,
        timeout=timeout,
    )
    trace = TraceFile(output, trace_label(command), overwrite=force, most_mebibytes=size_limit)
    try:
        capture = backend.start(options, trace, files)
    except LibtraceError:
        trace.discard()
        raise

    from libtrace.cli.hangs import HangWatch
    from libtrace.cli.supervise import supervise

    hangs = HangWatch(capture, timeout, trace, quiet=quiet)
    report = supervise(capture, trace, files, hangs=hangs)
    summarize(report, trace, quiet=quiet)
    if hangs.timed_out:
        os._exit(TIMED_OUT)
    if fail_on and capture.succeeded:
        exit_if_failing(report, fail_on)
    capture.exit_like_command()
