"""Decides when a run counts as hung: --timeout has passed, or it has outlived a Ctrl-C."""

import contextlib
import math
import sys
import time

from libtrace.analysis import analyze_paths
from libtrace.capture.interface import CommandCapture
from libtrace.cli.follower import Follower
from libtrace.cli.output import style_for, write_stderr
from libtrace.errors import LibtraceError
from libtrace.tracefile import TraceFile

INTERRUPT_SECONDS = 2
HANG_RULES = ("hang", "loader-deadlock", "fork-after-threads")


class HangWatch:
    def __init__(self, capture: CommandCapture, timeout: float | None, trace: TraceFile, *, quiet: bool) -> None:
        self.timed_out = False
        self._capture, self._quiet = capture, quiet
        self._deadline = time.monotonic() - trace.now() / 1e9 + (math.inf if timeout is None else timeout)
        self._last_diagnosis = -math.inf
        self._shown: set[str] = set()

    @property
    def _interrupt_deadline(self) -> float:
        """Of the first Ctrl-C since the last diagnosis: pressing it again must not put that off."""
        later = (moment for moment in self._capture.interrupts if moment > self._last_diagnosis)
        return next(later, math.inf) + INTERRUPT_SECONDS

    def _diagnose(self, follower: Follower, cause: str) -> None:
        processes = (follower.run.by_pid[pid] for pid in self._capture.still_running(follower.unended_pids()))
        self._capture.record_stacks([each.pid for each in processes if each.is_recording], cause)
        self._last_diagnosis = time.monotonic()

    def end_if_late(self, pids: list[int]) -> None:
        if time.monotonic() >= self._deadline and not self.timed_out:
            self.timed_out = True
            self._capture.end_all(pids)

    def check(self, follower: Follower) -> None:
        """While the command runs."""
        if time.monotonic() >= self._deadline and not self.timed_out:
            self._diagnose(follower, "timeout")
            self.end_if_late(self._capture.still_running(follower.unended_pids()))
        elif time.monotonic() >= self._interrupt_deadline:
            self._diagnose(follower, "interrupt")
            follower.catch_up()
            self._show(follower)

    def check_survivors(self, follower: Follower) -> None:
        """A Ctrl-C often ends the command, and leaves the child that it was waiting for."""
        while self._interrupt_deadline < math.inf and self._capture.still_running(follower.unended_pids()):
            if time.monotonic() >= self._interrupt_deadline:
                self._diagnose(follower, "interrupt")
            time.sleep(0.01)
            follower.catch_up()

    def _show(self, follower: Follower) -> None:
        """Each finding once: at an interactive prompt, Ctrl-C is an everyday key."""
        from libtrace.render.text import render_diagnosis

        with contextlib.suppress(LibtraceError):  # the trace cannot be read back
            report = analyze_paths([follower.trace.path])
            found = [each for each in report.findings if each.rule in HANG_RULES and each.severity == "error"]
            if (news := [each for each in found if each.message not in self._shown]) and not self._quiet:
                write_stderr(render_diagnosis(report, news, style_for(sys.stderr)))
            self._shown |= {each.message for each in found}
