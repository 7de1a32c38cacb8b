import os
import re
import sys

import click

from libtrace.cli.output import style_for, tell, write_stderr
from libtrace.errors import LibtraceError


def _label(command: tuple[str, ...]) -> str:
    """What the trace is named after: the script or module, else the program."""
    script = next((word for word in command if word.endswith(".py")), None)
    if script is None and re.match(r"python", os.path.basename(command[0])) and "-m" in command[:-1]:
        return command[command.index("-m") + 1]
    return os.path.basename(script or command[0]).removesuffix(".py")


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", metavar="FILE|DIR", help="Where the trace goes. By default, a new file here.")
@click.option("--force", is_flag=True, help="Overwrite the file that -o names.")
@click.option("-q", "--quiet", is_flag=True, help="Print no summary.")
@click.option(
    "--children",
    type=click.Choice(["none", "python", "all"]),
    default="python",
    show_default=True,
    help="Which of the programs that the command starts are traced. Forks are, unless this is none.",
)
@click.argument("command", nargs=-1, required=True, metavar="COMMAND...")
def run(output: str | None, force: bool, quiet: bool, children: str, command: tuple[str, ...]) -> None:
    """Trace a program and its children; print a summary on stderr.

    Options end at the command's first word. libtrace exits as the program did.
    """
    from libtrace.capture import RunOptions, choose_backend
    from libtrace.tracefile import TraceFile

    backend = choose_backend()
    trace = TraceFile(output, _label(command), overwrite=force)
    try:
        capture = backend.start(RunOptions(command, children, warn=tell), trace)
    except LibtraceError:
        trace.discard()
        raise

    from libtrace.cli.supervise import supervise

    report = supervise(capture, trace)
    if report and not quiet:
        from libtrace.render.text import render_summary

        write_stderr(render_summary(report, style_for(sys.stderr)))
    if trace.write_error:
        tell(f"{trace.path} is incomplete: {trace.write_error}. Make room, or write the trace elsewhere with -o.")
    capture.exit_like_command()
