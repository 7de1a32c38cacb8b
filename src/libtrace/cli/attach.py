import contextlib
import math
import os
import sys

import click

from libtrace.cli.output import terminal_width
from libtrace.cli.recording import exit_if_failing, recording_options, summarize, trace_label
from libtrace.errors import CannotTrace


def _checked_duration(context: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and (math.isnan(seconds) or seconds < 0):
        raise click.BadParameter("give a number of seconds, such as 30")
    return seconds


def _label(pid: int) -> str:
    import psutil

    with contextlib.suppress(psutil.Error, IndexError, OverflowError, OSError):
        return trace_label(psutil.Process(pid).cmdline())
    return "process"


@click.command()
@click.option(
    "--duration",
    metavar="SECONDS",
    type=float,
    callback=_checked_duration,
    help="Leave this long after recording has started. By default, stay until the process ends or Ctrl-C.",
)
@recording_options
@click.argument("pid", type=click.IntRange(min=1))
def attach(
    duration: float | None,
    output: str | None,
    force: bool,
    size_limit: int,
    quiet: bool,
    children: str,
    fail_on: str | None,
    quarantine: bool,
    keep_loaded: tuple[str, ...],
    pid: int,
) -> None:
    """Trace a running process and its children; print a summary on stderr.

    The process runs on when libtrace leaves. libtrace exits 0, whatever became of the process.
    """
    from libtrace.capture import AttachOptions, choose_backend
    from libtrace.cli.live import LiveView
    from libtrace.cli.supervise import supervise
    from libtrace.enrich.files import LibraryFiles
    from libtrace.tracefile import TraceFile

    backend, files = choose_backend(), LibraryFiles()
    options = AttachOptions(
        pid=pid, duration=duration, children=children, quarantine=quarantine, keep_loaded=keep_loaded
    )
    trace = TraceFile(output, _label(pid), overwrite=force, most_mebibytes=size_limit)
    try:
        capture = backend.attach(options, trace, files)
    except CannotTrace as refusal:
        trace.discard()
        raise CannotTrace(f"cannot attach to {pid}: {refusal}", remedy=refusal.remedy) from None
    is_watched = not quiet and terminal_width(sys.stderr) is not None
    report = supervise(capture, trace, files, LiveView().show if is_watched else None)
    summarize(report, trace, quiet=quiet)
    if fail_on:
        exit_if_failing(report, fail_on)
    os._exit(0)  # Frida's own shutdown is slow, and has nothing to tidy
