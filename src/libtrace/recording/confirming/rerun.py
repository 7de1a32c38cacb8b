"""Carries out a plan, and notes the outcome in the first trace."""

import logging
import os
from typing import NamedTuple

from libtrace import events
from libtrace.analysis.confirmations import add_confirmation
from libtrace.errors import LibtraceError
from libtrace.knowledge.paths import readable
from libtrace.recording.confirming.judging import Judgement, judge
from libtrace.recording.confirming.plan import Plan
from libtrace.recording.listener import Listener
from libtrace.recording.start import start_run
from libtrace.recording.supervisor import Result
from libtrace.tracefile.writer import append_to_finished
from libtrace.vocabulary.verdicts import ExperimentKind

log = logging.getLogger(__name__)

# Beside the first, `report FOLDER` would take a second trace for a part of the same job.
FOLDER = "libtrace-confirm"


class Confirmation(NamedTuple):
    confirmed: bool | None  # None if the experiment could not run, or has shown nothing
    reason: str
    second: Result | None  # None if there was no traced run
    write_error: str | None  # why the first trace lacks the outcome


def _rerun(plan: Plan, size_limit: int, listener: Listener | None) -> tuple[Judgement, Result | None]:
    if plan.kind is ExperimentKind.MEMORY_CHECK:
        from libtrace.recording.confirming.memory_check import check_memory  # only for Linux

        return check_memory(plan.options), None
    first = plan.first.trace
    is_device = first.is_char_device()  # as with -o /dev/null
    output = first if is_device else f"{first.parent / FOLDER}{os.sep}"
    second = start_run(
        plan.options, output=output, overwrite=is_device, size_limit=size_limit, listener=listener, is_brief=True
    ).wait_or_kill()
    return judge(plan, second), second


def confirm(
    plan: Plan, *, size_limit: int = events.DEFAULT_SIZE_LIMIT, listener: Listener | None = None
) -> Confirmation:
    """It also sets `confirmed` in the plan's finding. The current folder must be that of the first run's start."""
    try:
        (confirmed, reason), second = _rerun(plan, size_limit, listener)
    except LibtraceError as error:
        log.debug("The second run did not start", exc_info=True)
        confirmed, reason, second = None, f"the second run did not start: {error}", None
    if plan.options.parent.was_told_to_stop:
        confirmed, reason = None, "the second run was interrupted"
    record = events.Confirmation(
        rule=plan.finding.rule,
        kind=plan.kind.value,
        finding_time=plan.finding.time,
        confirmed=confirmed,
        reason=readable(reason),
        trace=readable(os.path.abspath(second.trace)) if second else None,
    )
    add_confirmation([plan.finding], record)
    return Confirmation(confirmed, reason, second, append_to_finished(plan.first.trace, record))
