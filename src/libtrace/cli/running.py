"""What `run` does, once its options are read."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator

from libtrace.cli.output import tell
from libtrace.cli.own_process import own_process
from libtrace.cli.own_process.base import OwnProcess
from libtrace.deferred import Log
from libtrace.errors import CannotTrace, LibtraceError
from libtrace.vocabulary.trace_format import DEFAULT_SIZE_LIMIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from libtrace.capture.linux.head_start import HeadStart

log = Log(__name__)

TIMED_OUT = 124


def _failure_words(error: Exception) -> str:
    why = "it ran out of memory" if isinstance(error, MemoryError) else error
    return (
        f"the command runs on with no summary and no timeout, as libtrace cannot go on: {why}. "
        "Check the limits on memory, processes and files (ulimit -a)."
    )


def _import_msgspec() -> None:
    """It takes typing_extensions if that is installed, and so `inspect` too: 7% of a short run, for no use here."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import msgspec  # noqa: F401
        finally:
            del sys.modules["typing_extensions"]


@contextlib.contextmanager
def _outlasting_failure(own: OwnProcess, fail_on: str | None, head_start: "HeadStart | None") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # as where a limit leaves libtrace no thread
        log.debug("libtrace cannot go on", exc_info=True)
        if head_start:
            head_start.abandon()
        status = own.outlast_command(functools.partial(tell, _failure_words(error)))
        if status is None:
            raise
        if fail_on and not status:
            tell(f"failing, as --fail-on {fail_on} asks: the command was not recorded in full")
            status = CannotTrace.exit_status
        own.exit(status)


def run_plainly(
    command: tuple[str, ...], *, output: str | None, force: bool, quiet: bool, **options: "Any"
) -> "NoReturn":
    """With a head start, where that is possible. `options` are `children` and `fail_on`."""
    run = functools.partial(run_command, command, output=output, force=force, quiet=quiet, **options)
    if sys.platform == "linux" and sys.stdin and sys.stdout and sys.stderr:
        from libtrace.capture.labels import command_label
        from libtrace.capture.linux import head_start
        from libtrace.cli.own_process.linux import LinuxProcess
        from libtrace.tracefile.opening import NewTrace

        if head_start.is_possible():
            own = LinuxProcess()
            environment = own.given_environment()
            label = command_label(command, {os.fsdecode(name): os.fsdecode(text) for name, text in environment.items()})
            trace, started = NewTrace(output, label, overwrite=force), None
            try:
                started = head_start.HeadStart(trace, options["children"])
                with _outlasting_failure(own, options["fail_on"], started):
                    started.start(command, environment, own, options["fail_on"])
            except LibtraceError:
                trace.discard()
                raise
            run(own=own, head_start=started)
    run()


def run_command(
    command: tuple[str, ...],
    *,
    output: str | None,
    force: bool,
    quiet: bool,
    children: str,
    fail_on: str | None,
    size_limit: int = DEFAULT_SIZE_LIMIT,
    confirm: bool = False,
    own: OwnProcess | None = None,
    head_start: "HeadStart | None" = None,
    **trace_options: "Any",
) -> "NoReturn":
    own = own or own_process()
    with _outlasting_failure(own, fail_on, head_start):
        _import_msgspec()
        from libtrace.cli.summary import Announcer, judge, summarize
        from libtrace.recording import RunOptions, start_run
        from libtrace.vocabulary.records import Children

        options = RunOptions(
            command=command,
            env=own.given_environment(),
            parent=own,
            warn=tell,
            children=Children(children),
            fail_on=fail_on,
            head_start=head_start,
            **trace_options,
        )
        if confirm:
            from libtrace.cli.confirm import Input, confirm_failure

            given = Input()
        listener = Announcer(quiet=quiet)
        result = start_run(
            options, output=output, overwrite=force, size_limit=size_limit, listener=listener, is_brief=True
        ).wait()
    try:
        summarize(result, quiet=quiet)
    except MemoryError:  # the status must still be the program's
        tell(f"there is no memory left for the summary. Read the trace with: libtrace report {result.trace}")
    if confirm:
        confirm_failure(options, result, given, size_limit, quiet=quiet)
    if result.timed_out:
        own.exit(TIMED_OUT)
    own.exit(result.returncode or (judge(result.report, fail_on) if fail_on else 0))
