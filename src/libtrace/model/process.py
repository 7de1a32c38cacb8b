"""One process, through its execs to its end."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from libtrace import events
from libtrace.knowledge.paths import file_name
from libtrace.knowledge.shells import POSIX_SHELLS
from libtrace.knowledge.signals import CRASH_SIGNALS, SHELL_STATUSES
from libtrace.knowledge.windows_codes import CRASH_STATUSES
from libtrace.model.crashes import Crash
from libtrace.model.endings import Ending, Termination, main_thread_of
from libtrace.model.gpu import CudaUse
from libtrace.model.image import Image
from libtrace.model.marks import Marks
from libtrace.model.threads import BlasCall, Stall, ThreadState
from libtrace.model.types import Lifetime, Moment, Request
from libtrace.vocabulary.records import FaultProgress, HangSign

LINUX_PID_LIMIT = 2**22


class FailedLoad(Struct, frozen=True):
    name: str | None
    message: str
    moment: Moment
    failure: events.OpenFailed
    dll_directories: tuple[str, ...]
    image: Image
    request: Request | None
    is_by_fault: bool = False  # the loader crashed, so `message` is not its own
    is_there: bool = False  # a log shows that what was asked for exists
    imported: str | None = None  # the package, by a log's import statement
    is_frozen: bool = False  # a log shows a program that PyInstaller or the like has packed

    @property
    def start_time(self) -> int:
        return (self.request.moment if self.request else self.moment).time


class Gap(Struct, frozen=True):
    """A program that should have been traced, and was not."""

    program: str
    reason: str | None = None
    remedy: str | None = None
    time: int = 0

    @classmethod
    def of_exec(cls, event: events.Exec) -> "Gap":
        """After which no program has reported."""
        if not event.other_host:
            return cls(file_name(event.path))
        remedy = "A process has one recorder at a time. Read the trace of the inner libtrace for this one."
        return cls(file_name(event.path), "an inner libtrace traces it instead", remedy)


class Process(Struct, eq=False):
    pid: int
    parent: "Process | None"
    argv: tuple[str, ...]
    start_time: int
    cwd: str | None = None
    born: int | None = None
    main_thread: int | None = None  # where its id is not the process's
    inner_pid: int | None = None  # in a PID namespace of its own
    dll_directories: dict[int, str] = {}  # by cookie
    id: str = ""
    images: list[Image] = field(default_factory=lambda: [Image()])
    is_command: bool = False
    is_helper: bool = False  # a child that only ran a program which is not followed
    is_above_crash: bool = False  # a descendant has crashed, so its own end may only pass that on
    shared_memory: bool = False  # made by vfork or a bare clone, as for an exec
    recorded: bool = False  # at any time
    started_program: bool = False  # the host saw one start here
    awaited: Gap | None = None  # the program at the gate, until its recording starts
    gaps: list[Gap] = []
    untraced_children: list[Gap] = []  # whose pids are unknown
    pending_exec: events.Exec | None = None  # until the new program reports, which one that is not followed never does
    lost_records: events.RecordsLost | None = None
    failed_loads: list[FailedLoad] = []
    crashes: list[Crash] = []
    calls: dict[int, list[BlasCall]] = {}  # by the thread whose fault is to follow
    fork: Moment | None = None
    cpu_quota: float | None = None
    cuda: CudaUse = field(default_factory=CudaUse)
    stall: Stall | None = None
    ending: Ending = field(default_factory=Ending)
    exit_event: events.Exit | None = None
    detach_time: int | None = None
    reaped: bool = False
    end_time: int | None = None
    status: int | None = None
    signal: str | None = None
    # Only a log has these two.
    is_said_to_fail: bool = False  # over the one thing that the log tells of it
    is_fork_inferred: bool = False
    marks: Marks = field(default_factory=Marks)

    @property
    def image(self) -> Image:
        return self.images[-1]

    @property
    def ancestors(self) -> "Iterator[Process]":
        process = self.parent
        while process:
            yield process
            process = process.parent

    @property
    def lifetimes(self) -> list[Lifetime]:
        """Leaves out what a failed load mapped, and what a child only inherited on its way to an exec."""
        return [
            library
            for image in self.images
            for library in image.lifetimes
            if not library.rolled_back
            and not (library.inherited and library.unload_time is None and image.space.exec_time is not None)
        ]

    def forked_image(self, as_of: int) -> Image:
        older = [image for image in self.images if image.lifetimes and image.lifetimes[0].load_time <= as_of]
        return (older[-1] if older else self.image).fork(as_of)

    def adopt_parent(self, parent: "Process") -> None:
        """A pid that was used again must not make a circle."""
        if parent is not self and self not in parent.ancestors:
            self.parent = parent

    def replace_image(self) -> None:
        self.images.append(Image())
        self.pending_exec = None

    def end(self, time: int, status: int | None, signal: str | None) -> None:
        self.end_time = time if self.end_time is None else self.end_time
        self.status, self.signal = status, signal

    def add_fault(self, event: events.Fault) -> Crash:
        crash = Crash.observe(event, self.image)
        crash.calls = self.calls.pop(event.tid, [])
        crash.last_python = dict(self.ending.daemons).get(event.handle or 0)
        self.crashes.append(crash)
        if not event.handled:
            self.end(event.t, None, event.signal)
        return crash

    def terminate(self, event: events.Terminated, sender: int | None) -> None:
        moment = main_thread_of(event) if event.main_thread else self.image.moment(event)
        self.ending.termination = Termination(moment, sender)
        self.end(event.t, None, "SIGTERM")

    @property
    def has_failed(self) -> bool:
        return bool(self.status or self.deadly_fault or self.is_said_to_fail)

    def fault_during(self, failed: FailedLoad) -> Crash | None:
        """On Windows, the loader catches a fault in a DllMain, and fails the load."""
        own = (crash for crash in reversed(self.crashes) if crash.fault.tid == failed.moment.thread)
        return next((crash for crash in own if failed.start_time <= crash.moment.time <= failed.moment.time), None)

    def explain_failed_load(self, event: events.LoadError) -> None:
        for index, failed in reversed(list(enumerate(self.failed_loads))):
            if failed.moment.thread == event.tid:
                self.failed_loads[index] = replace(failed, message=event.text)
                return

    def add_thread_stack(self, event: events.ThreadStack) -> ThreadState | None:
        if self.stall is None:
            return None
        number = event.tid if event.thread is None else event.thread
        thread = self.stall.threads.setdefault(number, ThreadState(number, is_running=event.running))
        thread.moment, thread.waits_for = self.image.moment(event), event.waits_for
        thread.moment.thread, thread.spins = number, event.spins
        thread.name, thread.interrupt, thread.has_own_handler = event.thread_name, event.interrupt, event.own_handler
        thread.holds_gil, thread.awaits_gil = event.holds_gil, event.awaits_gil
        thread.is_wait_endless, thread.is_daemon = event.endless, event.daemon
        thread.lock = None if event.lock is None else self.image.space.locate(event.lock)
        return thread

    @property
    def is_fork(self) -> bool:
        """With the program that it has inherited."""
        was_seen = self.fork is not None and not (self.started_program or self.pending_exec)
        return was_seen or (self.stall is not None and self.stall.is_fork)

    @property
    def is_blank(self) -> bool:
        """Nothing but its pid is known."""
        return not (self.recorded or self.started_program or self.is_command)

    @property
    def is_known_by_loss_alone(self) -> bool:
        """It began when the trace was full."""
        return self.lost_records is not None and self.is_blank

    @property
    def is_recording(self) -> bool:
        """Now, as far as the trace goes."""
        if self.is_known_by_loss_alone:
            return True
        return self.recorded and not (self.awaited or self.pending_exec) and bool(self.image.lifetimes)

    @property
    def is_stuck(self) -> bool:
        """Whether it was in a diagnosis, and did not go on to end by itself."""
        if self.stall is None:
            return False
        return self.stall.diagnosis.cause == HangSign.TIMEOUT or (self.exit_event is None and not self.fatal_crash)

    def follow_fault(self, event: events.FaultOutcome) -> None:
        if crash := next((crash for crash in reversed(self.crashes) if crash.fault.tid == event.tid), None):
            if (crash.outcome, event.outcome) == (FaultProgress.UNHANDLED, FaultProgress.CAUGHT):
                return  # the outermost frame catches it only to end the process
            crash.outcome = event.outcome
            if event.catcher is not None:
                crash.catcher = self.image.space.locate(event.catcher)

    @property
    def deadly_fault(self) -> str | None:
        """The crash signal or the exception that its end shows. A launcher that passes on a status exits by itself."""
        if self.signal in CRASH_SIGNALS:
            return self.signal
        return CRASH_STATUSES.get(self.status or 0) if self.exit_event is None else None

    @property
    def signal_told_by_shell(self) -> str | None:
        """An untraced shell's status is all that shows of a crash in the program that it ran last."""
        is_shell = self.exit_event is None and file_name(next(iter(self.argv), "")) in POSIX_SHELLS
        return SHELL_STATUSES.get(self.status or 0) if is_shell else None

    @property
    def shown_pid(self) -> int:
        """A process that could not learn its outer pid has recorded one that none can have."""
        return self.inner_pid if self.inner_pid and self.pid >= LINUX_PID_LIMIT else self.pid

    @property
    def fatal_crash(self) -> Crash | None:
        """The fault that ended the process."""
        if any(crash.outcome or crash.fault.code is not None for crash in self.crashes):
            return self._fatal_exception()
        return self._fatal_signal()

    @property
    def reported_crashes(self) -> list[Crash]:
        """On Windows those that were caught by code which did not expect them; and last, the fatal one."""
        fatal = self.fatal_crash

        def is_unexpected(crash: Crash) -> bool:
            # After an overflow, Wine ends only the thread.
            return bool(crash.swallower) or (crash.fault.stack_exhausted and crash.outcome == FaultProgress.PASSED_ON)

        survived = [crash for crash in self.crashes if crash is not fatal and is_unexpected(crash)]
        return [*survived, fatal] if fatal else survived

    def _fatal_exception(self) -> Crash | None:
        unhandled = [crash for crash in self.crashes if crash.outcome == FaultProgress.UNHANDLED]
        # With a second, the last filter has failed too, and Wine then ends only the thread.
        if self.status == 0 and len(unhandled) < 2:
            return None
        if not unhandled:  # Windows skips that filter where the heap is damaged, or no stack is left to call it on
            return next(
                (each for each in reversed(self.crashes) if self.status and each.fault.code == self.status), None
            )
        first = unhandled[0]
        before = [each for each in self.crashes[: self.crashes.index(first)] if each.fault.tid == first.fault.tid]
        is_echo = (
            first.fault.code is None and before and before[-1].outcome == FaultProgress.PASSED_ON
        )  # as of faulthandler
        return before[-1] if is_echo else first

    def _fatal_signal(self) -> Crash | None:
        """Past a handler such as faulthandler, it is the fault that the handler was handling."""
        last = next((crash for crash in self.crashes if not crash.fault.handled), None)
        if last:
            earlier = self.crashes[: self.crashes.index(last)]
            return self._being_handled(last.fault, earlier) or last
        if self.exit_event:
            return self._being_handled(self.exit_event, self.crashes) if self.exit_event.status else None
        # The handler restored the default action behind the C library's back, or faulted with the signal blocked.
        if self.crashes and self.crashes[-1].fault.signal == self.signal and self.crashes[-1].image is self.image:
            return self.crashes[-1]
        return None

    @staticmethod
    def _being_handled(event: events.StackEvent, earlier: list[Crash]) -> Crash | None:
        """The first of a chain of faults, each of which interrupted code that is still on the next one's stack."""
        found, stopped = None, {event.native[depth] for depth in event.interrupted if 0 <= depth < len(event.native)}
        for crash in reversed(earlier):
            native = crash.fault.native
            # A JVM's handler survives faults of its own, as it looks through memory for its report.
            if crash.fault.tid != event.tid or not native or native[0] not in stopped:
                continue
            found, stopped = crash, {native[depth] for depth in crash.fault.interrupted if 0 < depth < len(native)}
        return found
