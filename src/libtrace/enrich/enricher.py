"""Looks up addresses and Python lines: at once those that a report usually needs, while their files are still there."""

import collections
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from libtrace import events
from libtrace.binaries import Binary
from libtrace.deferred import Log
from libtrace.enrich.files import LibraryFiles
from libtrace.knowledge.cuda import ERRORS, NO_IMAGE, PROBED_FOR, SHUT_DOWN, STICKY
from libtrace.knowledge.processors import X86_64
from libtrace.knowledge.runtimes import MKL, Vendor, vendors_with
from libtrace.model import Crash, ExitHandler, FailedLoad, Lifetime, Location, Moment, Process, Reference, Run
from libtrace.model.diagnoses import is_of_a_runtime
from libtrace.model.endings import ExitCall, NotableMoment, Refusal, main_thread_of
from libtrace.model.exit_handlers import HandlerRow
from libtrace.model.gpu import CudaFailure
from libtrace.model.kills import Killed
from libtrace.model.run import Outcome
from libtrace.model.threads import Pool, ThreadState, VariableChange
from libtrace.tracefile.masking import mask_source

log = Log(__name__)
CALLERS_NAMED = 3
HANDLERS_NAMED_PER_LIBRARY = 16
LARGEST_LIBRARY_WITH_NAMED_HANDLERS = 512 * 1024
LARGEST_LIBRARY_WITH_NAMED_POOLS = 64 * 1024 * 1024
LONGEST_SOURCE_LINE = 200
SLOW_LOAD = 2_000_000


class Enricher:
    def __init__(self, run: Run, files: LibraryFiles, *, reads_sources: bool) -> None:
        """`reads_sources` is for the time of the run alone: later, nothing shows that a file is unchanged."""
        self._run = run
        self._files = files
        self._reads_sources = reads_sources
        self._wanted_symbols: dict[tuple[int, int], Lifetime] = {}
        self._wanted_lines: dict[tuple[str, int], str | None] = {}
        self._handlers_named: collections.Counter[int | None] = collections.Counter()
        self._wanted_runtimes: list[tuple[int, Path, list[Vendor]]] = []
        self._wanted_coverage: dict[tuple[int, tuple[int, int]], str] = {}
        self._wanted_instructions: set[str] = set()
        self._runtimes_seen: set[int] = set()
        self._lines_seen: set[tuple[str, int]] = set()
        self._stacks_seen: dict[object, Moment] = {}  # equal stacks are one object; the moment keeps that alive
        self._symbols_seen: set[tuple[int, int]] = set()

    def observe(self, outcome: Outcome) -> None:
        """Take note of what `Run.apply` returned."""
        match outcome:
            case None:
                return
            case Moment():
                if not outcome.user_frame:
                    self.want_symbols(outcome.native_callers[:1])
            case Lifetime():
                self._observe_library(outcome)
            case FailedLoad():
                self._want_lines(outcome.moment)
                self.observe(outcome.moment)
            case ExitHandler() if self._is_worth_naming(outcome.function):
                self.want_symbols([outcome.function])
            case HandlerRow() if any(map(_has_named_handlers, outcome.libraries)):
                functions = map(outcome.locate, dict.fromkeys(outcome.functions))
                new = (each for each in functions if each.symbol_key not in self._symbols_seen)
                self.want_symbols(filter(self._is_worth_naming, new))
            case Reference():
                self.want_symbols(filter(None, (outcome.target, outcome.variable, outcome.routine, outcome.root)))
                self._want_moment(outcome.registered)
            case Pool() if len(outcome.sizes) == 1:
                self._want_pool(outcome)
            case VariableChange():
                self._want_lines(outcome.moment)
            case Process():
                self._want_lines(outcome.fork)
            case ThreadState(moment=Moment() as moment):
                self._want_stack(moment)
            case CudaFailure() if outcome.event.code in ERRORS and outcome.event.code not in PROBED_FOR:
                self._want_cuda(outcome)
            case list() if self._reads_sources:
                self._want_frames((each.line for each in outcome if each.line), outcome[0].moment.pid)
            case Crash():
                self._want_crash(outcome)
            case ExitCall():
                self._want_lines(outcome.moment if outcome.moment.python else main_thread_of(outcome.event))
            case NotableMoment() | Refusal():
                self._want_lines(outcome.moment)
            case Killed(process):
                last_loads = (each.load for each in process.image.lifetimes[-1:])
                for each in (process.ending.killed_by, process.ending.noticed, *last_loads):
                    self._want_lines(each)

    def _observe_library(self, library: Lifetime) -> None:
        if library.unload_time is not None:
            self._want_moment(library.load)
            self._want_moment(library.unload)
        elif library.load_duration is not None:
            self._want_lines(library.load if library.load_duration >= SLOW_LOAD else None)
        elif vendors := vendors_to_read(library):
            self._want_runtime(library, vendors)

    def _want_cuda(self, failure: CudaFailure) -> None:
        self._want_lines(failure.moment)
        # The others are often probes.
        if failure.event.code in STICKY or (failure.is_followed and failure.event.code in (SHUT_DOWN, NO_IMAGE)):
            self._want_stack(failure.moment)
        if failure.moment.handler:
            self._want_moment(failure.moment.handler.registered)
        if (
            self._reads_sources
            and failure.event.device
            and (owner := failure.kernel_owner)
            and owner.file
            and owner.path
        ):
            self._wanted_coverage[owner.file, failure.event.device] = owner.path

    def _want_runtime(self, library: Lifetime, vendors: list[Vendor]) -> None:
        self._want_lines(library.load)
        if self._reads_sources and library.file and library.path and library.file not in self._runtimes_seen:
            self._runtimes_seen.add(library.file)
            self._wanted_runtimes.append((library.file, Path(library.path), vendors))

    def _want_pool(self, pool: Pool) -> None:
        """The routine's name tells whose threads they are, unless the library is a runtime and nothing else."""
        library = pool.routine.library
        if library is None or library.end - library.start > LARGEST_LIBRARY_WITH_NAMED_POOLS:
            return
        if any(vendor.owns_file(library.name) for vendor in vendors_with(library.exports)):
            self._want_lines(pool.started)
        else:
            self.want_symbols([pool.routine])

    def _want_stack(self, moment: Moment) -> None:
        self._want_moment(moment)
        self.want_symbols(moment.native)
        if (started := moment.called_by_loader) and started.library:
            self._want_moment(started.library.load)

    def _is_worth_naming(self, handler: Location) -> bool:
        """For the order of shutdown."""
        library = handler.library
        if library is None or not _has_named_handlers(library):
            return False
        self._handlers_named[library.file] += 1
        return self._handlers_named[library.file] <= HANDLERS_NAMED_PER_LIBRARY

    def _want_successors(self) -> None:
        """What a stale pointer has come to point at."""
        for image in (image for process in self._run.processes for image in process.images):
            for reference in image.references.still_open():
                if successor := image.successor(reference):
                    self.want_symbols([Location(reference.target.address, successor)])

    def _want_closings(self) -> None:
        """Only at the end is it known which libraries have stayed."""
        for image in (image for process in self._run.processes for image in process.images):
            for closing in image.handles.closings.values():
                self._want_lines(closing.moment)
                self._want_lines(closing.closed.moment)
                self.observe(closing.moment)
                self.want_symbols([closing.destructor.function] if closing.destructor else [])

    def _want_terminations(self) -> None:
        """Only for a failed run: a healthy pool ends its workers with SIGTERM too."""
        for process in self._run.processes if self._run.has_failed else ():
            if termination := process.ending.termination:
                self.want_symbols(termination.moment.native)
                self._want_lines(termination.moment)

    def _want_crash(self, crash: Crash) -> None:
        self.want_symbols([crash.callee] if crash.callee else [])
        self._want_moment(crash.moment)
        self.want_symbols(crash.moment.native)
        self.want_symbols(
            place for _, target in crash.holders for place in (target, crash.image.space.locate(target.address or 0))
        )
        self.want_symbols(Location(each.target - 1, place.library) for each, place in crash.holders if each.is_type)
        self.want_symbols(place for static in crash.destroyed for place in static if place)
        self._want_lines(crash.last_python or main_thread_of(crash.fault))
        if crash.fault.instruction and self._reads_sources and self._run.processor is X86_64:
            self._wanted_instructions.add(crash.fault.instruction)
        for call in crash.calls:
            self._want_lines(call.moment)
        if crash.moment.handler:
            self._want_moment(crash.moment.handler.registered)
        if crash.target:
            self.want_symbols([crash.target])
            self.want_symbols(Location(crash.target.address, owner.library) for owner in crash.former_owners)
        for frame in crash.moment.native:
            if frame.library and not is_of_a_runtime(frame):
                self._want_moment(frame.library.load)
                break

    def _want_moment(self, moment: Moment | None) -> None:
        if moment is None or (stacks := (id(moment.native), id(moment.python), moment.handler)) in self._stacks_seen:
            return
        self._stacks_seen[stacks] = moment
        self.want_symbols(moment.native_callers[:CALLERS_NAMED])
        if moment.handler:
            self.want_symbols([moment.handler.function])
        if called := moment.called_by_loader:
            self.want_symbols([called])
        self._want_lines(moment)

    def _want_lines(self, moment: Moment | None) -> None:
        if moment and self._reads_sources:
            self._want_frames([*moment.user_frames[:CALLERS_NAMED], *moment.own_frames[:1]], moment.pid)

    def _want_frames(self, frames: Iterable[events.PythonFrame], pid: int) -> None:
        process = self._run.by_pid.get(pid)
        for frame in frames:
            if (frame.path, frame.line) not in self._lines_seen:
                self._lines_seen.add((frame.path, frame.line))
                self._wanted_lines[frame.path, frame.line] = process.cwd if process else None

    def want_symbols(self, locations: Iterable[Location]) -> None:
        for location in locations:
            key = location.symbol_key
            if key and location.library and key not in self._symbols_seen:
                self._symbols_seen.add(key)
                self._wanted_symbols[key] = location.library

    def _read_by_path(self, file: int, library: Lifetime) -> Binary | None:
        return (
            self._files.read_by_path(file, library.path, library.build_id)
            if library.path and library.build_id
            else None
        )

    def facts(self, *, final: bool) -> Iterator[events.Event]:
        """Yield what was found since the last call. A file's descriptor may still be on its way, unless `final`."""
        if final:
            self._want_successors()
            self._want_closings()
            self._want_terminations()
        for key, library in list(self._wanted_symbols.items()):
            file, offset = key
            if key in self._run.symbols:
                del self._wanted_symbols[key]
            elif binary := self._files.preserve(file) or (self._read_by_path(file, library) if final else None):
                del self._wanted_symbols[key]
                yield events.Symbol(
                    file=file,
                    offset=offset,
                    name=binary.symbol_at(offset),
                    function_start=binary.is_function_start(offset),
                    inside_function=binary.is_inside_function(offset),
                )
        while self._wanted_runtimes:
            from libtrace.enrich.runtime_facts import runtime_facts  # late, since most programs load none

            file, location, vendors = self._wanted_runtimes.pop()
            known = self._run.library_facts.get(file)
            yield from runtime_facts(file, location, vendors, known.package if known else None)
        while self._wanted_instructions:
            from libtrace.enrich.instructions import describe_instruction

            yield describe_instruction(self._wanted_instructions.pop())
        while self._wanted_coverage:
            from libtrace.enrich.device_code import gpu_coverage

            (file, device), path = self._wanted_coverage.popitem()
            yield from () if (file, device) in self._run.gpu_coverage else gpu_coverage(file, path, device)
        while self._wanted_lines:
            (path, line), cwd = self._wanted_lines.popitem()
            if text := source_line(self._run.cells.files.get(path) or os.path.join(cwd or "", path), line):
                yield events.SourceLine(path=path, line=line, text=text)


def _has_named_handlers(library: Lifetime) -> bool:
    """A large library's symbols take long to read, for thousands of dull names."""
    return not library.is_system and library.end - library.start <= LARGEST_LIBRARY_WITH_NAMED_HANDLERS


def vendors_to_read(library: Lifetime) -> list[Vendor]:
    """MKL has its version in a library that lacks its exports."""
    return vendors_with(library.exports) or ([MKL] if "mkl_core" in library.name else [])


def source_line(path: str, line: int) -> str | None:
    if line < 1 or not os.path.isfile(path):
        return None
    import tokenize  # late, as a short run needs no line

    try:
        with tokenize.open(path) as source:
            return mask_source(next(itertools.islice(source, line - 1, None), "").strip())[:LONGEST_SOURCE_LINE]
    except (OSError, SyntaxError, ValueError):
        log.debug("line %d of %s could not be read", line, path, exc_info=True)
        return None
