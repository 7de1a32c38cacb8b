"""A whole trace: sends each event to its process."""

from collections.abc import Callable
from typing import Any, cast

from msgspec.structs import replace

from libtrace import events
from libtrace.deferred import regex
from libtrace.knowledge.cuda import read_assertion
from libtrace.knowledge.paths import file_name
from libtrace.knowledge.processors import SMALLEST_PAGE, X86_64, Processor, processor_named
from libtrace.knowledge.signals import signal_name
from libtrace.knowledge.windows_codes import load_error
from libtrace.model.cells import Cells
from libtrace.model.crashes import Crash
from libtrace.model.endings import ENDING_EVENTS, ExitCall, NotableMoment, Refusal
from libtrace.model.exit_handlers import HandlerRow
from libtrace.model.gpu import CudaFailure, Launch
from libtrace.model.image import Image
from libtrace.model.kills import Killed, Kills
from libtrace.model.namespaces import PidNamespaces
from libtrace.model.process import FailedLoad, Gap, Process
from libtrace.model.references import Reference
from libtrace.model.settling import Circumstances, settled_process
from libtrace.model.source import RECORDING, Source
from libtrace.model.threads import BlasCall, Pool, Stall, ThreadState, VariableChange
from libtrace.model.types import ExitHandler, Lifetime, Location, Moment
from libtrace.tracefile.phrases import masked_arguments
from libtrace.vocabulary.records import Children, MarkKind, Platform

_RETYPED_NUMBER = regex(r"[0-9]{1,3}(\.0)?")

_NO_FACTS = events.LibraryFacts()

Outcome = (
    Moment
    | Lifetime
    | ExitHandler
    | HandlerRow
    | Reference
    | Crash
    | Pool
    | VariableChange
    | ThreadState
    | Process
    | FailedLoad
    | CudaFailure
    | list[Launch]
    | NotableMoment
    | Refusal
    | ExitCall
    | Killed
    | None
)


# Nearly every record is one of these, so they are looked up rather than matched in turn.
IMAGE_CHANGES: dict[type, Callable[[Image, Any], Outcome]] = {
    events.HandlerRegistered: Image.register_handler,
    events.HandlerRun: Image.run_handler,
    events.HandlersRegistered: Image.register_handlers,
    events.HandlersRun: Image.run_handlers,
    events.HandlerEnd: Image.end_handler,
    events.Map: Image.map,
    events.Unmap: Image.unmap,
    events.Opened: Image.end_load,
    events.InitFailed: Image.refuse,
    events.CloseRequest: Image.request_close,
    events.ThreadDestructor: Image.note_thread_destructor,
    events.Loading: Image.begin_load,
    events.Unloading: Image.begin_unload,
    events.CallbackRegistered: Image.register_callback,
    events.ReferenceFound: Image.add_reference,
    events.ReferenceCleared: Image.clear_reference,
    events.Audit: Image.end_audit,
    events.DeepAudit: Image.end_deep_audit,
    events.PoolSize: Image.resize_pool,
    events.Variable: Image.change_variable,
    events.RangeReused: Image.reuse_range,
    events.Phase: Image.enter_phase,
}

UNEVENTFUL_RECORDS = {
    *(events.Header, events.System, events.Launch, events.Start, events.Recording, events.Interpreter, events.Phase),
    *(events.OpenRequest, events.Loading, events.Map, events.Opened, events.LibraryFacts, events.RuntimeFacts),
    *(events.HandlerRegistered, events.HandlersRegistered, events.HandlerRun, events.HandlersRun),
    *(events.CallbackRegistered, events.Variable, events.PoolSize, events.Symbol, events.SourceLine),
    *(events.Exit, events.Reaped, events.End),
}


class Run:
    def __init__(self, trace: str, source: Source = RECORDING) -> None:
        self.trace, self.source = trace, source
        self.header = events.Header(format=events.FORMAT, version=events.FORMAT_VERSION)
        self.end: events.End | None = None
        self.processes: list[Process] = []
        self.last_time = 0
        self.damaged_records = 0
        self.symbols: dict[tuple[int, int], events.Symbol] = {}
        self.unnamed_places: dict[tuple[int, int], Location] = {}  # whose symbols were asked for, and are not here
        self.native_lines: dict[tuple[int, int], events.NativeLine] = {}
        self.instructions: dict[str | None, events.Instruction] = {}  # by their bytes
        self.system = events.System()
        self.end_all: events.EndAll | None = None
        self._kills = Kills()
        self.sources: dict[tuple[str, int], str] = {}
        self.cells = Cells()
        self.runtime_facts: dict[tuple[int | None, str], events.RuntimeFacts] = {}  # by file and kind
        self.library_facts: dict[int | None, events.LibraryFacts] = {}  # by file, as are the next two
        self.file_changes: dict[int | None, events.FileChanged] = {}
        self.interposed_symbols: dict[int | None, dict[int, events.Capture]] = {}  # and then by the winner
        self.failed_searches: dict[tuple[str, str], events.Inquiry] = {}
        self.misfits: dict[str, events.Misfit] = {}  # by path
        self.stay_facts: dict[tuple[int, int, int], events.StayFacts] = {}  # by process, start and file
        self.confirmation: events.Confirmation | None = None
        self.optional_tls: dict[int | None, int] = {}
        self.exception_handling: dict[tuple[str, int], events.Guard] = {}
        self.gpu_coverage: dict[tuple[int | None, tuple[int, int] | None], events.GpuCoverage] = {}
        self.diagnosis: events.Diagnosis | None = None  # the last
        self.by_pid: dict[int, Process] = {}  # the latest with each
        self.size_limit_reached: events.RecordsLost | None = None
        self._last_recorded = 0  # the time of the last record that a process wrote itself
        self._namespaces = PidNamespaces()
        self._is_settled = False
        self._kinds: set[type[events.Event]] = set()  # of the records so far

    @property
    def is_windows(self) -> bool:
        return self.header.platform == Platform.WINDOWS

    @property
    def is_macos(self) -> bool:
        return self.header.platform == Platform.MACOS

    @property
    def processor(self) -> Processor:
        """A trace that does not say is from x86-64, or from a Mac, for which nothing depends on it."""
        return processor_named(self.header.processor) or X86_64

    @property
    def page_size(self) -> int:
        return self.header.page_size or SMALLEST_PAGE

    def symbol_name(self, location: Location) -> str | None:
        if location.stated:
            return location.stated.symbol
        symbol = self.symbol(location)
        return symbol.name if symbol else None

    def starts_function(self, location: Location) -> bool:
        symbol = self.symbol(location)
        return symbol is not None and symbol.function_start

    def symbol(self, location: Location) -> events.Symbol | None:
        if (key := location.symbol_key) is None:
            return None
        if (symbol := self.symbols.get(key)) is None:
            self.unnamed_places[key] = location
        return symbol

    def native_line(self, location: Location) -> events.NativeLine | None:
        if (key := location.symbol_key) is None:
            return None
        if (line := self.native_lines.get(key)) is None:
            self.unnamed_places[key] = location
        return line

    @property
    def has_failed(self) -> bool:
        return any(process.status or process.signal for process in self.processes[:1])

    @property
    def is_uneventful(self) -> bool:
        """Programs have only started, loaded libraries and ended well. Most rules then have nothing to look at."""
        ends_well = not any(process.status or process.signal for process in self.processes)
        return self.source.has_history and self._kinds <= UNEVENTFUL_RECORDS and ends_well

    @property
    def masked_arguments(self) -> tuple[int, ...]:
        return masked_arguments(self.header)

    def facts_of(self, library: Lifetime) -> events.LibraryFacts:
        return self.library_facts.get(library.file, _NO_FACTS)

    def apply(self, event: events.Event) -> Outcome:
        """Return what the event added to the model, where that has addresses or lines to look up."""
        self._kinds.add(type(event))
        if event.t > self.last_time:
            self.last_time = event.t
        if self.cells.files and isinstance(event, events.StackEvent):
            self.cells.rename_frames(event)
        if change := IMAGE_CHANGES.get(type(event)):
            return change(self._process_for(cast("events.ProcessEvent", event)).image, event)
        match event:
            case events.Reaped():
                return self._reap(event)
            case events.Backlog():
                self._begin_backlog(event)
            case events.ProcessEvent():
                return self._apply_to_process(self._process_for(event), event)
            case events.Symbol():
                self.symbols[event.file, event.offset] = event
            case events.NativeLine():
                self.native_lines[event.file, event.offset] = event
            case events.Instruction():
                self.instructions[event.code] = event
            case events.System():
                self.system = event
            case events.EndAll():
                self.end_all = self.end_all or event
            case events.SourceLine():
                self.sources[event.path, event.line] = event.text
            case events.RuntimeFacts():
                self.runtime_facts[event.file, event.kind] = event
            case events.LibraryFacts():
                self.library_facts[event.file] = event
            case events.FileChanged():
                self.file_changes[event.file] = event
            case events.Capture():
                self.interposed_symbols.setdefault(event.file, {})[event.winner] = event
            case events.Inquiry():
                self.failed_searches[event.name, event.message] = event
            case events.Misfit():
                self.misfits[event.copy.path] = event
            case events.StayFacts():
                self.stay_facts[event.process, event.start, event.file] = event
            case events.Confirmation():
                self.confirmation = event
            case events.OptionalTls():
                self.optional_tls[event.file] = event.size
            case events.Guard():
                self.exception_handling[event.path, event.line] = event
            case events.GpuCoverage():
                self.gpu_coverage[event.file, event.device] = event
            case events.Diagnosis():
                self.diagnosis = event
            case events.Header():
                self.header = event
            case events.End():
                self.end = event
            case events.Damage():
                self.damaged_records += 1
        return None

    def _process_for(self, event: events.ProcessEvent) -> Process:
        if event.written_by is not None:
            return self.by_pid.get(event.written_by) or self._add(Process(event.written_by, None, (), event.t))
        if event.tid:
            self._last_recorded = event.t
        known = self.by_pid.get(event.pid)
        if isinstance(event, events.Start):
            if known and (event.late or (known.end_time is None and known.born in (None, event.born))):
                return known
            return self._add(Process(event.pid, self._nearest(event.ancestors), event.argv, event.t))
        is_new_child = event.forked_from is not None and (
            known is None or known.end_time is not None or isinstance(event, events.Fork)
        )
        if is_new_child and (parent := self.by_pid.get(event.forked_from or 0)):
            child = Process(event.pid, parent, parent.argv, event.t, parent.cwd, recorded=True)
            child.cpu_quota = parent.cpu_quota
            self._set_main_thread(child, None if event.tid in (0, event.pid) else event.tid)
            child.shared_memory = not isinstance(event, events.Fork)
            child.images = [parent.forked_image(event.as_of)]
            return self._add(child)
        return known or self._add(Process(event.pid, None, (), event.t))

    def _nearest(self, ancestors: tuple[int, ...]) -> Process | None:
        return next((self.by_pid[pid] for pid in ancestors if pid in self.by_pid), None)

    def _begin_backlog(self, event: events.Backlog) -> None:
        """Gives its process the state that its first record follows."""
        known, origin = self.by_pid.get(event.pid), self.by_pid.get(event.origin)
        if known and (known.is_blank or (known.end_time is None and event.origin == event.pid)):
            process = known
        elif known and event.origin == event.pid and event.written_until is not None:
            process = known  # another thread has crashed first
        else:
            process = self._add(Process(event.pid, None, (), event.t))
        if event.written_until is None:
            process.image.space.end_by_exec(process.pending_exec.t if process.pending_exec else self._last_recorded)
            process.replace_image()
        elif origin and origin is not process:
            process.images = [origin.forked_image(event.written_until)]
            process.argv, process.cwd, process.cpu_quota = origin.argv, origin.cwd, origin.cpu_quota
        if origin and origin is not process and not origin.is_blank:
            process.adopt_parent(origin)
        process.image.space.forgotten += event.forgotten
        process.recorded, process.awaited = True, None
        self._note_loss(process, self.size_limit_reached or events.RecordsLost(pid=event.pid))

    def _note_loss(self, process: Process, event: events.RecordsLost) -> None:
        """It gets the time up to which the trace is whole."""
        if process.lost_records is None or not process.lost_records.at_limit:
            process.lost_records = replace(event, t=self._last_recorded)

    def _fork_in_backlog(self, process: Process, event: events.Fork) -> None:
        process.images = [process.image.fork(event.t)]
        process.start_time = event.t
        if (parent := self.by_pid.get(event.forked_from or 0)) and not parent.is_blank:
            process.adopt_parent(parent)

    def _describe_late(self, process: Process, event: events.Start) -> None:
        process.argv, process.cwd, process.cpu_quota = event.argv, event.cwd, event.cpu_quota
        process.image.environment = event.environment
        known = tuple(pid for pid in event.ancestors if pid in self.by_pid and self.by_pid[pid].argv)
        if process.parent is None and not process.is_command and (parent := self._nearest(known)):
            process.adopt_parent(parent)
        if process.fork is None and not process.started_program:
            process.start_time = min([process.start_time, *(each.load_time for each in process.image.lifetimes[:1])])
            process.started_program = True

    def _add(self, process: Process) -> Process:
        self.processes.append(process)
        self.by_pid[process.pid] = process
        return process

    def _set_main_thread(self, process: Process, thread: int | None) -> None:
        process.main_thread = thread
        if thread and self.header.platform == Platform.LINUX:
            self._namespaces.add(process, inner_pid=thread)

    def _reap(self, event: events.Reaped) -> Killed | None:
        signal = event.signal
        if isinstance(signal, str) and _RETYPED_NUMBER.fullmatch(signal):
            signal = int(float(signal))
        if isinstance(signal, int):
            signal = signal_name(signal, is_macos=self.is_macos)
        parent = self.by_pid.get(event.pid)
        pid = self._namespaces.outer_pid(parent, event.child)
        child = self.by_pid.get(pid or 0)
        if child is None and pid and parent and parent.lost_records and signal == "SIGKILL":
            child = self._add(Process(pid, parent, (), event.t))  # it began past the size limit
        elif child and parent and child.parent is None and child.is_known_by_loss_alone:
            child.adopt_parent(parent)
        is_news = event.status is not None or signal is not None
        if child and not child.reaped and (is_news or child.end_time is None):
            child.end(event.t, event.status, signal)
            child.reaped = True
            if signal == "SIGKILL":
                return self._kills.explain(child, parent.image.moment(event) if parent else None)
        return None

    def _apply_to_process(self, process: Process, event: events.ProcessEvent) -> Outcome:
        match event:
            case events.OpenRequest():
                process.image.request_open(event, tuple(process.dll_directories.values()))
            case events.Mark(kind=MarkKind.CODE):
                self.cells.add(event.label)
            case events.Mark():
                process.marks.add(event)
            case events.Kill():
                sent, target = process.image.moment(event), self._namespaces.outer_pid(process, abs(event.target))
                if event.target <= 0:
                    self._kills.note_group(sent, self.by_pid.get(target or 0))
                elif target:
                    self._kills.note(sent, target)
            case _ if isinstance(event, ENDING_EVENTS):
                return process.ending.observe(event, process.image)
            case events.Launch():
                process.argv, process.cwd = self.header.command, self.header.cwd
                process.pending_exec = events.Exec(t=event.t, path=next(iter(process.argv), "?"))
                process.image.space.end_by_exec(event.t)
                process.is_command = True
            case events.Start(late=True):
                self._describe_late(process, event)
            case events.Start():
                self._start_program(process, event)
            case events.Interpreter():
                process.image.python = event
            case events.Recording():
                process.recorded, process.awaited = True, None
                self._set_main_thread(process, event.main_thread)
            case events.Detach():
                process.detach_time = event.t
            case events.Untraced(child=str(child)):
                process.untraced_children.append(Gap(child, event.reason, event.remedy, event.t))
            case events.Untraced():
                process.gaps.append(Gap(_program_name(process), event.reason, event.remedy, event.t))
                process.awaited = None
            case events.RecordsLost():
                self._note_loss(process, event)
                if event.at_limit and not self.size_limit_reached:
                    self.size_limit_reached = process.lost_records
            case events.Exec():
                process.pending_exec = event
                process.image.space.end_by_exec(event.t)
            case events.ExecFailed():
                process.pending_exec = None
                process.image.space.end_by_exec(None)
            case events.Exit():
                process.exit_event = event
                process.end(event.t, event.status, None)
            case events.Terminated():
                process.terminate(event, event.sender and self._namespaces.outer_pid(process, event.sender))
            case events.Exiting():
                process.end(event.t, None, None)
            case events.LoadError():
                process.explain_failed_load(event)
            case events.OpenFailed():
                return self._fail_load(process, event)
            case events.DllDirectory(path=None):
                process.dll_directories.pop(event.cookie, None)
            case events.DllDirectory(path=str(path)):
                process.dll_directories[event.cookie] = path
            case events.FaultOutcome():
                process.follow_fault(event)
            case events.Fault():
                if event.sender:
                    event = replace(event, sender=self._namespaces.outer_pid(process, event.sender) or event.sender)
                crash = process.add_fault(event)
                self._fail_load_by_fault(process, crash)
                return crash
            case events.CallInFlight():
                call = BlasCall(event, process.image.space.locate(event.function), process.image.moment(event))
                process.calls.setdefault(event.tid, []).append(call)
            case events.Fork():
                if event.written_by is not None:
                    self._fork_in_backlog(process, event)
                process.fork = process.image.moment(event)
                return process
            case events.Stall() if process.stall and process.stall.diagnosis is self.diagnosis:
                process.stall.obstacle = event.obstacle
            case events.Stall() if self.diagnosis:
                threads = {number: ThreadState(number, number in event.running) for number in event.threads}
                process.stall = Stall(event.t, self.diagnosis, threads, event.obstacle, event.stopped, event.detached)
                process.stall.is_fork = event.forked
            case events.CudaDriver():
                process.cuda.version = event.version
            case events.CudaEcho():
                process.cuda.echoes[event.code] += event.count
            case events.CudaLaunch():
                process.cuda.launches += (launches := Launch.observe(event, process.image.moment(event)))
                return launches
            case events.CudaAssert() if assertion := read_assertion(event.text):
                process.cuda.assertions.append(assertion)
            case events.CudaRecovery():
                process.cuda.recovered = len(process.cuda.failures)
            case events.CudaError():
                code = None if event.image is None else process.image.space.locate(event.image)
                process.cuda.failures.append(CudaFailure(event, process.image.moment(event), code))
                return process.cuda.failures[-1]
            case events.ThreadStack():
                return process.add_thread_stack(event)
        return None

    @staticmethod
    def _fail_load(process: Process, event: events.OpenFailed) -> FailedLoad:
        moment, request = process.image.moment(event), process.image.loader_calls.last_request_of(event.tid)
        process.image.handles.take_back(event.tid)
        if (name := event.name) is None:
            name = request.name if request else None
            process.image.loader_calls.roll_back(event.tid)
        else:
            process.image.loader_calls.note_failure(event.tid, failure_message(event))
        directories = tuple(process.dll_directories.values())
        if request and request.name != name:  # a DllMain has made one of its own since
            request = next(
                (
                    each.request
                    for each in reversed(process.image.lifetimes)
                    if each.request and each.request.name == name
                ),
                None,
            )
        failed = FailedLoad(name, failure_message(event), moment, event, directories, process.image, request)
        process.failed_loads.append(failed)
        return failed

    @staticmethod
    def _fail_load_by_fault(process: Process, crash: Crash) -> None:
        """glibc maps a file that is cut short without a check, and faults on it."""
        request, frames = process.image.loader_calls.last_request_of(crash.fault.tid), crash.moment.native
        is_in_loader = bool(frames) and frames[0].is_in_loader
        if crash.fault.signal == "SIGBUS" and is_in_loader and request and set(request.moment.native) & set(frames):
            failure = events.OpenFailed(text="SIGBUS in the loader, as on a file that is cut short")
            failed = FailedLoad(request.name, failure.message, crash.moment, failure, (), process.image, request)
            process.failed_loads.append(replace(failed, is_by_fault=True))

    @staticmethod
    def _start_program(process: Process, event: events.Start) -> None:
        if process.awaited:
            process.gaps.append(process.awaited)
        process.image.space.end_by_exec(process.pending_exec.t if process.pending_exec else event.t)
        process.replace_image()
        process.image.environment = event.environment
        process.argv, process.cwd, process.born = event.argv, event.cwd, event.born
        process.started_program, process.cpu_quota, process.stall = True, event.cpu_quota, None
        process.awaited = None if event.skipped else Gap(_program_name(process), "its recording did not start")

    def settle(self) -> None:
        """The same as `settled`, in place. No event may follow."""
        vars(self).update(vars(self.settled()))

    def settled(self) -> "Run":
        """The run as if it had ended here, with the conclusions that need a whole trace. This one can still go on."""
        if self._is_settled:
            return self
        above_crashes = {each for process in self.processes if process.deadly_fault for each in process.ancestors}
        follows_all = self.header.children == Children.ALL
        whole = Circumstances(self.size_limit_reached, self.is_windows, self.has_failed, follows_all)
        copies = {each: settled_process(each, whole, is_above_crash=each in above_crashes) for each in self.processes}
        for process in copies.values():
            parent = process.parent
            while parent and copies[parent].is_helper:
                parent = parent.parent
            process.parent = copies[parent] if parent else None
        run = object.__new__(Run)
        vars(run).update(vars(self))
        run.processes = [process for process in copies.values() if not process.is_helper]
        run.by_pid = {pid: copies[process] for pid, process in self.by_pid.items()}
        run._is_settled = True
        return run


def failure_message(event: events.OpenFailed) -> str:
    return event.message if event.name is None else load_error(event.name, event.code)


def _program_name(process: Process) -> str:
    return file_name(next(iter(process.argv), "?"))
