"""Stays with a recording, on a thread of its own, until it is over."""

import functools
import math
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from libtrace import events
from libtrace.capture import Parent, RunSession, Session
from libtrace.capture.survival import survived
from libtrace.deferred import Log
from libtrace.enrich.files import LibraryFiles
from libtrace.errors import LibtraceError
from libtrace.recording.hangs import HangWatch
from libtrace.recording.listener import Listener
from libtrace.tracefile import TraceFile
from libtrace.vocabulary.records import HangSign, Platform

if TYPE_CHECKING:
    from libtrace.findings import Report
    from libtrace.recording.follower import Follower
    from libtrace.recording.resource_watch import ResourceWatch

log = Log(__name__)

FOLLOW_INTERVAL_SECONDS, POLL_SECONDS = 0.1, 0.01
REHEARSAL_ROUNDS = (1, 4, 8, 16, 32)  # each library may need patterns of its own
# Helpers such as multiprocessing's resource tracker end just after the command does: they are no survivors.
STRAGGLER_SECONDS = 0.5
# On Windows a waiting thread takes no Ctrl-C, and elsewhere no signal that another thread was given.
SIGNAL_SECONDS = 0.05


class Result(NamedTuple):
    report: "Report | None"  # None after an internal error, which the listener was given
    trace: Path  # as it was named, so perhaps relative to the folder that was current then
    write_error: str | None  # why the trace lacks records
    returncode: int | None = None  # as in subprocess; None for an attach, or if the status went elsewhere
    timed_out: bool = False


class Recording:
    """A run or an attach in progress. Any thread may use it."""

    def __init__(
        self, session: Session, trace: TraceFile, files: LibraryFiles, listener: Listener, *, is_brief: bool
    ) -> None:
        self.pid, self.trace = session.pid, trace.path
        self._session, self._trace_file, self._files = session, trace, files
        self._listener, self._is_brief = listener, is_brief
        self._lock = threading.RLock()  # over the follower, and the end
        self._outcome: Result | Exception | None = None
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name=f"libtrace-{self.pid}", daemon=True)
        self._thread.start()

    def report(self) -> "Report":
        """Of what has happened so far; it is `complete` only after the end. Raises LibtraceError if it was lost."""
        with self._lock:
            if self._outcome is None:
                self._follower.catch_up()
                self._follower.name_what_is_left()
                return self._follower.report(is_brief=self._is_brief)
        if isinstance(self._outcome, Result) and self._outcome.report:
            return self._outcome.report
        raise LibtraceError("an internal error cost the report", remedy=f"Please report it, with {self.trace}.")

    def wait(self, seconds: float | None = None) -> Result:
        """Raises TimeoutError if it is not over by then; the recording goes on."""
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        while not self._is_over.wait(max(0, min(SIGNAL_SECONDS, deadline - time.monotonic()))):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the recording of process {self.pid} is not over")
        self._thread.join()
        if isinstance(self._outcome, Result):
            return self._outcome
        raise self._outcome or RuntimeError("the recording's thread was ended")

    @functools.cached_property
    def _follower(self) -> "Follower":
        from libtrace.recording.follower import Follower  # with all of the analysis, while the program runs

        return Follower(self._trace_file, self._files)

    @functools.cached_property
    def _resource_watch(self) -> "ResourceWatch":
        from libtrace.recording.resource_watch import ResourceWatch

        return ResourceWatch(self._trace_file, self._running_pids)

    def _supervise(self) -> None:
        outcome: Result | Exception | None = None
        try:
            outcome = self._result(self._report_at_end())
        except Exception as error:  # `wait` raises it
            log.debug("The recording of process %d has failed", self.pid, exc_info=True)
            outcome = error
        finally:
            with self._lock:
                self._outcome = outcome
            self._close()
            log.debug("The recording of process %d is over, after %.3f s", self.pid, self._trace_file.now() / 1e9)
            self._is_over.set()

    def _close(self) -> None:
        for part in (self._session, self._files, self._trace_file):
            try:
                part.close()
            except Exception:
                log.debug("%s could not be closed", type(part).__name__, exc_info=True)

    def _report_at_end(self) -> "Report | None":
        """A fault of libtrace's own costs the report, and nothing else."""
        try:
            self._follow_to_end()
            self._session.stop(self._unended_pids())
            self._catch_up(final=True)
            self._trace_file.append(events.End(survivors=tuple(self._running_pids())))
            self._catch_up(final=True)
            with self._lock:
                return self._follower.report(is_brief=self._is_brief)
        except Exception as error:
            log.debug("An internal error costs the report", exc_info=True)
            with survived(log, "The listener could not tell of the error", Exception):
                self._listener.on_error(error, self.trace)
            while not self._wait_a_little():
                self._tend_blindly()
            self._session.stop(())
            return None

    def _follow_to_end(self) -> None:
        self._catch_up()
        rounds = 0
        while not self._wait_a_little():
            self._catch_up()
            self._tend()
            if (rounds := rounds + 1) in REHEARSAL_ROUNDS:
                with self._lock, survived(log, "A report could not be rehearsed", Exception):
                    self._follower.rehearse_report(is_last=rounds == REHEARSAL_ROUNDS[-1])
        log.debug("Process %d has ended, or is to be left", self.pid)
        self._catch_up()
        self._tend_survivors()
        if self._session.still_running([self.pid]):
            return  # an attach is leaving
        deadline = time.monotonic() + STRAGGLER_SECONDS
        while self._running_pids() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            self._catch_up()

    def _catch_up(self, *, final: bool = False) -> None:
        with self._lock:
            self._follower.catch_up(final=final)
            run, news = self._follower.run, self._follower.take_news()
            if run.header.platform == Platform.LINUX:
                self._resource_watch.update(run, news)
            self._listener.on_progress(run, news)

    def _unended_pids(self) -> list[int]:
        with self._lock:
            return self._follower.unended_pids()

    def _running_pids(self) -> list[int]:
        return self._session.still_running(self._unended_pids())

    def _wait_a_little(self) -> bool:
        """Return whether it is over."""
        return self._session.wait(FOLLOW_INTERVAL_SECONDS)

    def _tend(self) -> None:
        """Called again and again while the root process runs."""

    def _tend_blindly(self) -> None:
        """The same, once the trace cannot be followed."""

    def _tend_survivors(self) -> None:
        """Called once, at the root's end."""

    def _result(self, report: "Report | None") -> Result:
        return Result(report, self.trace, self._trace_file.write_error)


class AttachRecording(Recording):
    _must_leave = False

    def leave(self) -> None:
        """Stop recording soon; the process runs on. Safe in a signal handler."""
        self._must_leave = True

    def _wait_a_little(self) -> bool:
        return super()._wait_a_little() or self._must_leave


class RunRecording(Recording):
    _session: RunSession

    def __init__(
        self,
        session: RunSession,
        trace: TraceFile,
        files: LibraryFiles,
        listener: Listener,
        *,
        is_brief: bool,
        timeout: float | None,
        parent: Parent,
    ) -> None:
        started = time.monotonic() - trace.now() / 1e9
        self._hangs = HangWatch(started + (math.inf if timeout is None else timeout), parent)
        self._must_kill = False
        super().__init__(session, trace, files, listener, is_brief=is_brief)

    def kill(self) -> None:
        """Soon end the command and all that it has started, with no diagnosis. Safe in a signal handler."""
        self._must_kill = True

    def wait_or_kill(self) -> Result:
        """An exception meanwhile, such as KeyboardInterrupt, ends the command and all that it has started."""
        try:
            return self.wait()
        except BaseException:
            self.kill()
            self.wait()
            raise

    def _tend(self) -> None:
        if sign := self._hangs.sign():
            self._diagnose(sign)
        if sign == HangSign.TIMEOUT or self._must_kill:
            self._end_all(self._running_pids(), is_late=sign == HangSign.TIMEOUT)
        elif sign == HangSign.INTERRUPT and (news := self._hangs.news_in(report := self.report())):
            self._listener.on_hang(report, news)

    def _tend_blindly(self) -> None:
        is_late = self._hangs.sign() == HangSign.TIMEOUT
        if is_late or self._must_kill:
            self._end_all([], is_late=is_late)

    def _tend_survivors(self) -> None:
        """A Ctrl-C often ends the command, and leaves the child that it was waiting for."""
        while self._hangs.is_interrupted and self._running_pids():
            if self._hangs.has_outlived_interrupt:
                self._diagnose(HangSign.INTERRUPT)
            time.sleep(POLL_SECONDS)
            self._catch_up()

    def _diagnose(self, sign: HangSign) -> None:
        started = time.monotonic()
        with self._lock:
            pids = [pid for pid in self._running_pids() if self._follower.run.by_pid[pid].is_recording]
        self._session.record_stacks(pids, sign)
        self._hangs.note_diagnosis()
        log.debug("Diagnosed the processes %s in %.3f s; the sign: %s", pids, time.monotonic() - started, sign)

    def _end_all(self, pids: list[int], *, is_late: bool) -> None:
        log.debug("Killing process %d, and all that it has started", self.pid)
        self._hangs.timed_out |= is_late
        self._must_kill = False
        self._trace_file.append(events.EndAll())
        self._session.end_all(pids)

    def _result(self, report: "Report | None") -> Result:
        log.debug("The command's status is %s", self._session.returncode)
        return super()._result(report)._replace(returncode=self._session.returncode, timed_out=self._hangs.timed_out)
