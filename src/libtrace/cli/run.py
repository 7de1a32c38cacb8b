import click

from libtrace.cli.output import tell
from libtrace.cli.recording import exit_if_failing, recording_options, summarize, trace_label
from libtrace.errors import LibtraceError


@click.command(context_settings={"allow_interspersed_args": False})
@recording_options
@click.argument("command", nargs=-1, required=True, metavar="COMMAND...")
def run(
    output: str | None,
    force: bool,
    quiet: bool,
    children: str,
    fail_on: str | None,
    quarantine: bool,
    keep_loaded: tuple[str, ...],
    command: tuple[str, ...],
) -> None:
    """Trace a program and its children; print a summary on stderr.

    Options end at the command's first word. libtrace exits as the program did.
    """
    from libtrace.capture import RunOptions, choose_backend
    from libtrace.enrich.files import LibraryFiles
    from libtrace.tracefile import TraceFile

    backend, files = choose_backend(), LibraryFiles()
    options = RunOptions(command=command, warn=tell, children=children, quarantine=quarantine, keep_loaded=keep_loaded)
    trace = TraceFile(output, trace_label(command), overwrite=force)
    try:
        capture = backend.start(options, trace, files)
    except LibtraceError:
        trace.discard()
        raise

    from libtrace.cli.supervise import supervise

    report = supervise(capture, trace, files)
    summarize(report, trace, quiet=quiet)
    if fail_on and capture.succeeded:
        exit_if_failing(report, fail_on)
    capture.exit_like_command()
