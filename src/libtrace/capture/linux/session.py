"""One traced command, from its start to its end."""

import signal
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from libtrace import events
from libtrace.capture.header import begin_run
from libtrace.capture.interface import FileSink, RunOptions
from libtrace.capture.linux.command import Command
from libtrace.capture.linux.preload import preloadable_recorder, with_gate
from libtrace.capture.linux.probe_writer import ProbeWriter
from libtrace.capture.linux.protocol import Ticket, cannot_set_up, listen
from libtrace.capture.linux.server import Server
from libtrace.capture.posix.launch import reaped
from libtrace.tracefile import TraceFile
from libtrace.vocabulary.records import HangSign

if TYPE_CHECKING:
    import psutil

    from libtrace.capture.linux.head_start import HeadStart

FIRST_PROBES_SECONDS = 0.05  # enough for probes from the cache; a command that is not traced never asks


class LinuxRun:
    def __init__(self, options: RunOptions, trace: TraceFile, files: FileSink) -> None:
        self._options, self._trace = options, trace
        self._probes = ProbeWriter()
        self._head_start = head_start = cast("HeadStart | None", options.head_start)
        if head_start:
            self._ticket, self._recorder, self._listener = (
                head_start.ticket,
                Path(head_start.recorder),
                head_start.listener,
            )
        else:
            self._ticket = Ticket(options.children)
            try:
                self._recorder = preloadable_recorder()
                self._listener = listen(self._ticket.socket_name)
            except OSError as error:
                raise cannot_set_up(error) from None
        try:
            self._command = Command(options, with_gate(options.environment_bytes(), self._recorder, self._ticket))
            self.pid = self._command.pid
            if not head_start:
                begin_run(trace, options, self.pid)
            self._serve(files)
        except BaseException:
            self._listener.close()  # a command that has started then goes on untraced
            self._probes.close()
            raise

    def _serve(self, files: FileSink) -> None:
        """Returns once the command is under way, so that the caller's own set-up does not delay it."""
        from libtrace.capture.linux.admission import Admission

        admission = Admission(self._options, self._trace, self._recorder, self.pid, self._probes)
        if head_start := self._head_start:
            admission.root_has_arrived = head_start.has_admitted
            self._server = Server(self._listener, self._ticket, self._trace, files, admission, head_start.unanswered)
        else:
            self._server = Server(self._listener, self._ticket, self._trace, files, admission)
            self._probes.has_written.wait(FIRST_PROBES_SECONDS)

    def wait(self, seconds: float) -> bool:
        self._probes.end_if_idle()
        self._options.parent.reap_orphans(self._probes.pids)
        return self._command.ended.wait(seconds)

    def _job(self, traced: Iterable[int]) -> "list[psutil.Process]":
        from libtrace.capture.posix import tree

        if (job := self._options.parent.find_job(self._probes.pids)) is not None:
            return job
        root = [] if self._command.ended.is_set() else [self.pid]
        return tree.families([*root, *self.still_running(traced)])

    def record_stacks(self, pids: Sequence[int], sign: HangSign) -> None:
        from libtrace.capture.diagnosis import begin_diagnosis
        from libtrace.capture.linux import stalls
        from libtrace.capture.linux.attach.remote_calls import RemoteCalls

        begin_diagnosis(self._trace, sign, self._job(pids), pids)
        stalls.record_stacks(
            self._trace, RemoteCalls(self._ticket), self._server.members, pids, may_harm=sign == HangSign.TIMEOUT
        )

    def end_all(self, pids: Sequence[int]) -> None:
        from libtrace.capture.posix import tree

        tree.kill_all(lambda: self._job(pids), lambda: self._options.parent.reap_orphans(self._probes.pids))
        self._command.ended.wait(tree.DEATH_SECONDS)
        for pid in set(pids) - set(self.still_running(pids)):
            self._trace.append(events.Reaped(child=pid, signal=signal.SIGKILL))

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return self._server.members.running(pids)

    def stop(self, recorded: Iterable[int]) -> None:
        self._options.parent.before_reaping()
        self._server.stop()
        self._command.reap()
        self._trace.append(reaped(self.pid, self.returncode))

    def close(self) -> None:
        self._probes.close()

    @property
    def returncode(self) -> int | None:
        return self._command.status
