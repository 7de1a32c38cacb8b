"""`run --confirm`: the streams of the second run, and what is said of it."""

import logging
import os
import stat

from msgspec.structs import replace

from libtrace.capture.survival import survived
from libtrace.cli.output import tell
from libtrace.cli.summary import Announcer, summarize
from libtrace.recording import Result, RunOptions

log = logging.getLogger(__name__)

STDIN, STDERR = 0, 2


class Input:
    """Made before the first run, when libtrace gives up its own. A pipe is not kept: its writer must see it close."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self._offset: int | None = None
        self.is_lost = False
        with survived(log, "There is no input", OSError):
            mode = os.fstat(STDIN).st_mode
            self.is_lost = not (stat.S_ISREG(mode) or stat.S_ISCHR(mode))
            self._offset = os.lseek(STDIN, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None
            self._descriptor = None if self.is_lost else os.dup(STDIN)

    def again(self) -> int:
        if self._descriptor is not None and self._offset is not None:
            os.lseek(self._descriptor, self._offset, os.SEEK_SET)
        return os.open(os.devnull, os.O_RDONLY) if self._descriptor is None else self._descriptor


def _confirm(options: RunOptions, first: Result, given: Input, size_limit: int, *, quiet: bool) -> None:
    from libtrace.recording.confirming import Plan, confirm, plan_rerun

    plan = plan_rerun(options, first)
    if not isinstance(plan, Plan):
        if plan:
            tell(f"the command is not run again, as {plan}.")
        return
    lack = " Its input was a pipe, so this time it gets none." if given.is_lost else ""
    tell(f"to confirm the {plan.finding.rule}, running the command again with {plan.change}.{lack}")
    # stdout stays the first run's alone.
    plan = plan._replace(options=replace(plan.options, stdin=given.again(), stdout=STDERR))
    outcome = confirm(plan, size_limit=size_limit, listener=Announcer(quiet=quiet))
    if outcome.second:
        summarize(outcome.second, quiet=quiet)
    # With nothing to work on, a run may pass without coming to the fault.
    has_passed = outcome.second.returncode == 0 if outcome.second else outcome.confirmed is False
    caveat = " It had no input: if the fault needs that, give it from a file." if given.is_lost and has_passed else ""
    tell(f"{'confirmed' if outcome.confirmed else 'not confirmed'}: {outcome.reason}.{caveat}")
    if outcome.write_error:
        tell(f"{first.trace} lacks this outcome: {outcome.write_error}.")


def confirm_failure(options: RunOptions, first: Result, given: Input, size_limit: int, *, quiet: bool) -> None:
    """Whatever goes wrong here, libtrace must still exit as the first run did."""
    try:
        _confirm(options, first, given, size_limit, quiet=quiet)
    except Exception as error:
        log.debug("The second run has failed in libtrace", exc_info=True)
        tell(f"not confirmed: libtrace cannot go on: {error or type(error).__name__}.")
