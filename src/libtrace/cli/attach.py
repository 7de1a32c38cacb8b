import math
import sys

import click

from libtrace.cli.output import terminal_width
from libtrace.cli.recording_options import recording_options
from libtrace.errors import CannotTrace
from libtrace.vocabulary.records import Children


def _checked_duration(context: click.Context, option: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and (math.isnan(seconds) or seconds < 0):
        raise click.BadParameter("give a number of seconds, such as 30")
    return seconds


@click.command()
@click.option(
    "--duration",
    metavar="SECONDS",
    type=float,
    callback=_checked_duration,
    help="Stop after recording for this long. By default, record until the process ends or you press Ctrl-C.",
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
    audit: str,
    quarantine: bool,
    keep_loaded: tuple[str, ...],
    pid: int,
) -> None:
    """Trace a process that is already running.

    \b
    Example:
      libtrace attach 4312 --duration 60

    libtrace traces the process PID and its children, saves the trace in a file, and prints a summary on stderr. The
    process keeps running when libtrace stops. Unless you give --fail-on, libtrace then exits with 0, even if the
    process has crashed.
    """
    from libtrace.cli.live import LiveView
    from libtrace.cli.own_process import own_process
    from libtrace.cli.summary import Announcer, judge, summarize
    from libtrace.recording import AttachOptions, start_attach

    own = own_process()
    options = AttachOptions(
        pid=pid,
        duration=duration,
        children=Children(children),
        audit=audit,
        quarantine=quarantine,
        keep_loaded=keep_loaded,
        fail_on=fail_on,
        is_interrupted=own.must_leave,
    )
    is_watched = not quiet and terminal_width(sys.stderr) is not None
    listener = LiveView() if is_watched else Announcer(quiet=quiet)
    own.before_attach()
    try:
        recording = start_attach(
            options, output=output, overwrite=force, size_limit=size_limit, listener=listener, is_brief=True
        )
    except CannotTrace as refusal:
        raise CannotTrace(f"cannot attach to {pid}: {refusal}", remedy=refusal.remedy) from None
    result = recording.wait()
    summarize(result, quiet=quiet)
    own.exit(judge(result.report, fail_on) if fail_on else 0)
