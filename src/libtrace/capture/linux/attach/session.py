"""One attach, from joining a process and its children to leaving them."""

import functools
import logging
import math
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import psutil

from libtrace.capture.header import begin_trace
from libtrace.capture.interface import AttachOptions, FileSink
from libtrace.capture.linux import procfs
from libtrace.capture.linux.admission import Admission, describe_start
from libtrace.capture.linux.attach.ending import Ending
from libtrace.capture.linux.attach.obstacles import has_python, require_attachable
from libtrace.capture.linux.attach.ptrace import NotNow
from libtrace.capture.linux.attach.remote_calls import RemoteCall, RemoteCalls
from libtrace.capture.linux.preload import preloadable_recorder
from libtrace.capture.linux.probe_writer import ProbeWriter
from libtrace.capture.linux.protocol import Ticket, listen
from libtrace.capture.linux.server import Server
from libtrace.capture.survival import survived
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile
from libtrace.vocabulary.records import Children

log = logging.getLogger(__name__)

SAFE_MOMENT_SECONDS = 5
LEAVING_SECONDS = 0.5
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.005, 0.25
CHILD_SEARCHES = 2
THREADS_ADOPTED = 256  # as many as there are signal stacks

Result = TypeVar("Result")


def _at_a_safe_moment(attempt: Callable[[], Result], seconds: float, gives_up: Callable[[], bool] = bool) -> Result:
    """The pauses grow, so that a process which has no such moment is not held for most of the time."""
    start = time.monotonic()
    while True:
        try:
            return attempt()
        except NotNow as reason:
            log.debug("This is no safe moment: %s", reason)
            if gives_up():
                raise CannotTrace("libtrace was interrupted", remedy="The process was left as it was.") from None
            if time.monotonic() > start + seconds:
                problem = f"no safe moment came within {seconds:.2g} s: {reason}"
                raise CannotTrace(problem, remedy="Try again later, or start it with `libtrace run`.") from None
        time.sleep(max(RETRY_SECONDS, min((time.monotonic() - start) / 4, LONGEST_RETRY_SECONDS)))


def _descendants(pid: int) -> Iterator[tuple[int, int]]:
    """Each with its parent, and after it."""
    with survived(log, f"The children of process {pid} cannot be listed", psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with survived(log, f"The parent of process {child.pid} is unknown", psutil.Error):
                yield child.pid, child.ppid()


class LinuxAttachment:
    """Raises CannotTrace if the process itself cannot be joined. A child that cannot is noted in the trace."""

    def __init__(self, options: AttachOptions, trace: TraceFile, files: FileSink) -> None:
        self._options, self._trace = options, trace
        self.pid, self._is_interrupted = options.pid, options.is_interrupted
        self._has_begun = False
        if not procfs.is_of_own_namespace():
            raise procfs.foreign_namespace()
        _at_a_safe_moment(functools.partial(require_attachable, options.pid), LEAVING_SECONDS)
        ticket = Ticket(options.children, attached_pid=options.pid)
        self._probes = ProbeWriter()
        self._admission = Admission(options, trace, preloadable_recorder(), options.pid, self._probes)
        self._remote_calls = RemoteCalls(ticket)
        self._server = Server(listen(ticket.socket_name), ticket, trace, files, self._admission)
        self._ending = Ending(options.pid)
        try:
            self._probes.load()  # no process is held for this
            self._join_root()
        except BaseException:
            self._server.stop()
            self.close()
            raise
        self._deadline = time.monotonic() + (math.inf if options.duration is None else options.duration)
        for pid in self._join_children():
            self._adopt_threads(pid)

    def _join(self, pid: int, seconds: float, before_start: Callable[[], None] = lambda: None) -> bool:
        def attempt() -> bool:
            require_attachable(pid)
            try:
                return self._remote_calls.start(pid, before_start)
            except OSError as error:  # the next attempt tells whether it has ended, or what has changed
                raise NotNow(f"ptrace failed ({error.strerror or 'it was starting another program'})") from None

        return _at_a_safe_moment(attempt, seconds, self._is_interrupted)

    def _join_root(self) -> None:
        try:
            has_started = self._join(self._options.pid, SAFE_MOMENT_SECONDS, self._begin_trace)
        except CannotTrace:
            if self._has_begun and self._ending.wait(RETRY_SECONDS):
                log.debug("The process ended just as it was joined, which the trace shows", exc_info=True)
                return
            raise
        if not has_started:
            unreached = CannotTrace(
                "it could not reach libtrace", remedy="A security policy may forbid it Unix sockets."
            )
            raise self._admission.root_refusal or unreached

    def _begin_trace(self) -> None:
        """Left until the last moment, so that a refusal overwrites no file."""
        if not self._has_begun:
            try:
                process = psutil.Process(procfs.live_thread(self._options.pid))
                begin_trace(self._trace, self._options, self._options.pid, process.cmdline(), process.cwd())
            except psutil.Error:
                raise ProcessLookupError from None
            self._has_begun = True

    def _join_children(self) -> list[int]:
        """Parents come first, so that what they fork from then on has the recorder. The tree is then read again."""
        joined, seen = [self._options.pid], {os.getpid()}
        for _ in range(0 if self._options.children == Children.NONE else CHILD_SEARCHES):
            for child, parent in _descendants(self._options.pid):
                if child not in seen and not self._is_interrupted():
                    seen.add(child)
                    is_fork = parent in joined and procfs.same_program(child, parent)
                    if (is_fork or self._options.children == Children.ALL or has_python(child)) and self._join_child(
                        child
                    ):
                        joined.append(child)
        return joined

    def _join_child(self, pid: int) -> bool:
        try:
            return self._join(pid, max(LEAVING_SECONDS, min(SAFE_MOMENT_SECONDS, self._deadline - time.monotonic())))
        except CannotTrace as refusal:
            log.debug("Process %d cannot be joined", pid, exc_info=True)
            with survived(log, f"Process {pid} is gone", psutil.NoSuchProcess, OSError):
                if procfs.is_running(pid) and not self._is_interrupted():
                    self._trace.append(describe_start(pid, self._options.pid, is_running=True))
                    self._admission.refuse(pid, refusal)
            return False

    def _adopt_threads(self, pid: int) -> None:
        """Each gets a signal stack, and has its start routine noted. A thread can only do these for itself."""
        with survived(log, f"The threads of process {pid} are not adopted", OSError):
            layout = self._remote_calls.find_recorder(pid)
            for tid in procfs.live_threads(pid)[:THREADS_ADOPTED]:
                if layout and tid != pid and not self._must_leave():
                    with survived(log, f"Thread {tid} is not adopted", NotNow, CannotTrace, OSError):
                        self._remote_calls.call_on_thread(pid, tid, layout, RemoteCall.ADOPT_THREAD)

    def _must_leave(self) -> bool:
        return self._is_interrupted() or time.monotonic() >= self._deadline

    def wait(self, seconds: float) -> bool:
        self._probes.end_if_idle()
        return self._ending.wait(max(0, min(seconds, self._deadline - time.monotonic()))) or self._must_leave()

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return self._server.members.running(pids)

    def stop(self, recorded: Iterable[int]) -> None:
        # One that cannot be visited goes quiet by itself once the server has stopped, but without a last check.
        for pid in self.still_running({self._options.pid, *recorded}):
            with survived(log, f"Process {pid} was not told of the end", CannotTrace, OSError):
                _at_a_safe_moment(functools.partial(self._leave, pid), LEAVING_SECONDS)
        self._server.stop()
        if self._ending.wait(0):
            self._trace.append(self._ending.describe())

    def close(self) -> None:
        self._ending.close()
        self._probes.close()

    def _leave(self, pid: int) -> None:
        # Not on the main thread, whose signals another thread would take meanwhile.
        tid = random.choice([tid for tid in procfs.threads(pid) if tid != pid] or [pid])
        try:
            if layout := self._remote_calls.find_recorder(pid):
                self._remote_calls.call_on_thread(pid, tid, layout, RemoteCall.LEAVE)
        except (ProcessLookupError, FileNotFoundError):
            if procfs.is_running(pid):
                raise NotNow("its threads kept ending") from None
            log.debug("Process %d ended as it was left", pid, exc_info=True)
