"""`libtrace.run`."""

import dataclasses
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from libtrace.api.arguments import (
    DEFAULT_SIZE_LIMIT,
    AuditChoice,
    ChildrenChoice,
    Output,
    checked_choices,
    remedy_for_python,
)
from libtrace.errors import LibtraceError

if TYPE_CHECKING:
    from libtrace.findings import Report
    from libtrace.recording import Result, RunOptions

Stream = int | IO[Any] | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompletedRun:
    """What `run` returns."""

    returncode: int | None  # as in subprocess; None if the status went elsewhere, as where SIGCHLD is ignored
    report: "Report" = dataclasses.field(repr=False)
    trace: Path
    timed_out: bool = False


def _checked_command(command: Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    if isinstance(command, str | bytes | os.PathLike):
        raise LibtraceError("the command is not a list", remedy="Give its words apart, as in ['python', 'train.py'].")
    return tuple(os.fspath(word) if isinstance(word, os.PathLike) else word for word in command)


def _check_streams(*streams: Stream) -> None:
    import subprocess

    if subprocess.PIPE in streams:
        raise LibtraceError("nothing would read the command's pipe", remedy="Give an open file, or a descriptor.")


def _descriptor(stdin: Stream) -> int:
    return 0 if stdin is None else stdin if isinstance(stdin, int) else stdin.fileno()


def _input_offset(stdin: Stream) -> int | None:
    """None unless it can be read again."""
    try:
        return os.lseek(_descriptor(stdin), 0, os.SEEK_CUR)
    except OSError:
        return None


def _confirm(options: "RunOptions", first: "Result", input_offset: int | None, size_limit: int) -> None:
    """As with the flag, stdout stays the first run's alone."""
    import subprocess

    from msgspec.structs import replace

    from libtrace.recording.confirming import Plan, confirm, plan_rerun

    stdin = subprocess.DEVNULL if input_offset is None else options.stdin
    if isinstance(plan := plan_rerun(replace(options, stdin=stdin, stdout=subprocess.DEVNULL), first), Plan):
        if input_offset is not None:
            os.lseek(_descriptor(stdin), input_offset, os.SEEK_SET)
        confirm(plan, size_limit=size_limit)


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    output: Output = None,
    force: bool = False,
    quiet: bool = False,
    children: ChildrenChoice = "python",
    audit: AuditChoice = "basic",
    quarantine: bool = False,
    keep_loaded: str | Sequence[str] = (),
    blas: bool = False,
    cuda: bool = False,
    size_limit: int = DEFAULT_SIZE_LIMIT,
    confirm: bool = False,
) -> CompletedRun:
    """Trace a command to its end, as `libtrace run` does. Raises LibtraceError if it cannot be started.

    `env`, `cwd` and the streams are as for subprocess.run, and the rest as the flags of the same names. An exception
    in the caller, such as KeyboardInterrupt, ends the command and all that it has started.

    With `confirm`, the outcome of the second run is the finding's `confirmed`; the rest of the result is the first's.
    """
    from libtrace.recording import RunOptions, start_run

    with remedy_for_python():
        if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise LibtraceError(f"{timeout!r} is no timeout", remedy="Give a number of seconds above 0, such as 600.")
        _check_streams(stdin, stdout, stderr)
        options = RunOptions(
            command=_checked_command(command),
            env=env,
            cwd=cwd,
            timeout=timeout,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            blas=blas,
            cuda=cuda,
            **checked_choices(children, audit, quarantine, keep_loaded, size_limit),
        )
        input_offset = _input_offset(stdin) if confirm else None
        recording = start_run(options, output=output, overwrite=force, size_limit=size_limit)
        trace = recording.trace.absolute()
        result = recording.wait_or_kill()
        report = recording.report()
        if confirm:
            _confirm(options, result, input_offset, size_limit)
    if not quiet and sys.stderr:
        from libtrace.render.text import Style, render_summary

        sys.stderr.write(render_summary(report, Style()))
    return CompletedRun(returncode=result.returncode, report=report, trace=trace, timed_out=result.timed_out)
