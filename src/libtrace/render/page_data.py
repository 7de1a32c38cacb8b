"""What the page's script draws. Each trace counts from its own start; here, those of one host are on one clock."""

import functools
import re

from libtrace.events import PythonFrame
from libtrace.findings import Finding, Library, Process, PythonLine, Report, Run, Stacks, StayedLibrary
from libtrace.knowledge.paths import file_name, folded
from libtrace.model import Moment
from libtrace.render import verdicts, words
from libtrace.render.words import printable
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording.describe import size

Record = dict[str, object]
StackLines = tuple[tuple[str, tuple[str, ...]], ...]


def _stack_lines(owner: Finding | Stacks) -> StackLines:
    """Python's come first: they are the ones that a user can change."""
    stacks = words.stack_lines(owner)
    return tuple((label, tuple(map(printable, stacks[label]))) for label in ("Python", "native") if stacks[label])


def _python_folders(process: Process) -> tuple[str, ...]:
    """On Windows, the standard library is known only by the place of Python's DLL."""
    paths = (folded(each.path or "") for each in process.libraries if re.fullmatch(r"(?i)python3\d+t?\.dll", each.name))
    return tuple(path.removesuffix(file_name(path)) for path in paths)


def _own_line(stack: list[PythonLine], process: Process, run: Run) -> Record | None:
    """The innermost outside the standard library and installed packages."""
    lines = {PythonFrame(line.path, line.line, line.function): line for line in stack}
    folders = _python_folders(process) if run.platform == "win32" else ()
    if not (own := Moment(python=tuple(lines), python_folders=folders).own_frames):
        return None
    line = lines[own[0]]
    return {
        "site": printable(words.short_site(f"{line.path}:{line.line}", run)),
        "source": printable(line.source or ""),
    }


def _is_only_inherited(library: Library) -> bool:
    return library.inherited and library.unload_time is None


class _Page:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._runs = {process: run for run in report.runs for process in run.processes}
        self._processes = sorted(report.processes, key=lambda each: -1 if each.rank is None else each.rank)
        self._numbers = {process.id: number for number, process in enumerate(self._processes)}
        # A load's libraries share their stacks, and forks what they inherit. The page holds each of these once.
        self._stacks: list[Record] = []
        self._stack_numbers: dict[StackLines, int] = {}
        self._inherited: list[Record] = []
        self._inherited_numbers: dict[object, int] = {}
        self._inheritances: dict[tuple[int, ...], int] = {}

    @functools.cached_property
    def _load_stacks(self) -> dict[object, Stacks]:
        """An inherited library has none itself."""
        return {
            (self._runs[process.id].trace, each.path, each.load_time): each.load_stacks
            for process in self._processes
            for each in process.libraries
            if each.load_stacks
        }

    def _stack_number(self, stacks: Stacks | None, process: Process, run: Run) -> int | None:
        if stacks is None:
            return None
        if (lines := _stack_lines(stacks)) not in self._stack_numbers:
            self._stack_numbers[lines] = len(self._stacks)
            self._stacks.append({"lines": lines, "ownLine": _own_line(stacks.python_stack, process, run)})
        return self._stack_numbers[lines]

    def _library(self, library: Library, process: Process, run: Run) -> Record:
        """Without a `start` or an `end`, it has its process's."""
        stacks, site = library.load_stacks, words.short_site(library.load_site, run)
        record: Record = {
            "name": printable(library.name),
            "path": printable(library.path or ""),
            "package": printable(words.package_of(library)),
            "loadSite": printable("before the attach" if library.before_attach else site),
        }
        if library.inherited:
            stacks = self._load_stacks.get((run.trace, library.path, library.load_time))
            record["isInherited"] = True
        else:
            record["start"] = max(library.load_time or 0, process.start_time) + run.offset
            record["duration"] = library.load_duration
        record["loadStacks"] = self._stack_number(stacks, process, run)
        if library.unload_time is not None:
            record["end"], record["ending"] = library.unload_time + run.offset, "unload"
            record["unloadSite"] = printable(words.short_site(library.unload_site, run))
            record["unloadStacks"] = self._stack_number(library.unload_stacks, process, run)
        elif library.exec_time is not None:
            record["end"], record["ending"] = library.exec_time + run.offset, "exec"
        return record

    def _inherited_number(self, library: Library, process: Process, run: Run) -> int:
        if (key := (run.trace, library.path, library.name, library.load_time)) not in self._inherited_numbers:
            self._inherited_numbers[key] = len(self._inherited)
            self._inherited.append(self._library(library, process, run))
        return self._inherited_numbers[key]

    def _inheritance(self, process: Process, run: Run) -> int:
        inherited = filter(_is_only_inherited, process.libraries)
        numbers = tuple(self._inherited_number(each, process, run) for each in inherited)
        return self._inheritances.setdefault(numbers, len(self._inheritances))

    @staticmethod
    def _drawn_libraries(process: Process) -> list[Library]:
        """In the order by which the page numbers them."""
        return sorted(process.libraries, key=_is_only_inherited)

    def _stays(self, process: Process, run: Run) -> list[Record]:
        if not process.stayed:
            return []
        mapped: dict[str | None, list[tuple[int, float]]] = {}
        for number, each in enumerate(self._drawn_libraries(process)):
            if each.unload_time is None:
                mapped.setdefault(each.path, []).append((number, each.load_time or 0))

        def lifetime(stay: StayedLibrary) -> int | None:
            return max((number for number, time in mapped.get(stay.path, []) if time <= stay.close_time), default=None)

        return [
            {
                "library": lifetime(stay),
                "time": stay.close_time + run.offset,
                "site": printable(words.short_site(stay.close_site, run)),
                "reason": printable(stay.reason),
            }
            for stay in process.stayed
        ]

    def _process(self, process: Process, run: Run) -> Record:
        end = next(time for time in (process.end_time, process.detach_time, run.duration) if time is not None)
        rank, offset = "" if process.rank is None else f"rank {process.rank}: ", run.offset
        seat = "" if process.rank is None else f"rank {process.rank} on {process.host}, pid "
        is_copy = process.forked and any(each.inherited for each in process.libraries)  # an exec leaves it none
        name = f"fork {process.pid}" if is_copy else words.command_line(process.argv)
        return {
            "name": printable(rank + name),
            "title": printable(f"pid {process.pid}, {words.process_headline(process)}"),
            "pid": process.pid,
            "rank": process.rank,
            "host": printable(process.host or ""),
            "label": printable(seat + str(process.pid)),
            "start": process.start_time + offset,
            "end": end + offset,
            "forkedFrom": self._numbers.get(process.parent or "") if process.forked else None,
            "forkSite": printable(words.short_site(process.fork_site, run)),
            "phases": [(printable(phase.name), phase.time + offset) for phase in process.phases],
            "shutdown": [
                (time + offset, printable(what or phase)) for time, phase, what in words.shutdown_rows(process, run)
            ],
            "pools": [
                (printable(each.library or ""), [{"time": at.time + offset, "threads": at.threads} for at in each.pool])
                for each in process.runtimes
                if each.pool
            ],
            "marks": [
                {
                    "kind": printable(mark.kind),
                    "label": printable(mark.label),
                    "start": mark.start_time + offset,
                    "end": (end if mark.end_time is None else mark.end_time) + offset,
                }
                for mark in process.marks
            ],
            "memory": [
                {"time": each.time + offset, "bytes": each.resident, "label": size(each.resident)}
                for each in process.memory
            ],
            "memoryLimit": next((size(each.limit) for each in reversed(process.memory) if each.limit), None),
            "libraries": [self._library(library, process, run) for library in words.own_libraries(process)],
            "inheritance": self._inheritance(process, run),
            "stays": self._stays(process, run),
        }

    def _lifetime(self, finding: Finding, process: Process) -> int | None:
        """Of several with that path, the last that began before the finding; for an unload, the last that ended."""
        is_of_unload = finding.unload_site is not None and finding.stayed is None
        fitting = [
            (each.unload_time is not None and is_of_unload, each.load_time or 0, number)
            for number, each in enumerate(self._drawn_libraries(process))
            if each.path == finding.path and (finding.time is None or (each.load_time or 0) <= finding.time)
        ]
        return max(fitting)[-1] if fitting else None

    def _facts(self, finding: Finding, offset: float) -> list[tuple[str, str]]:
        rows = [(each.label, each.text) for each in finding.details]
        if affected := words.affected_processes(finding, self._report):
            rows.append(("process", affected))
        if offset and finding.time is not None:
            rows.append(("clock", f"its trace began at {words.moment(offset)}; the text report counts from there"))
        return [(printable(label), printable(text)) for label, text in rows]

    def _finding(self, finding: Finding) -> Record:
        number, experiment = next((self._numbers[each] for each in finding.processes), None), finding.experiment
        process = None if number is None else self._processes[number]
        offset = self._runs[process.id].offset if process else 0
        return {
            "title": f"{finding.severity}[{finding.rule}]",
            "severity": finding.severity,
            "message": printable(finding.message),
            "facts": self._facts(finding, offset),
            "history": [
                {
                    "time": words.moment(None if step.time is None else step.time + offset),
                    "event": printable(step.event),
                    "where": printable(step.where),
                    "source": printable(step.source or ""),
                    "context": list(map(printable, step.context)),
                }
                for step in finding.history
            ],
            "fix": printable(words.advice(finding)),
            "command": experiment and printable(experiment.command),
            "caveat": experiment and experiment.caveat and printable(experiment.caveat),
            "stacks": _stack_lines(finding),
            "ownLine": process and _own_line(finding.python_stack, process, self._runs[process.id]),
            "time": None if finding.time is None else finding.time + offset,
            "process": number,
            "library": process and self._lifetime(finding, process),
            "others": [self._numbers[each] for each in finding.processes[1:]],
            "isShown": finding.severity != "note" or finding.rule in (Rule.RANK_MISMATCH, Rule.INCOMPLETE_TRACE),
        }

    def data(self) -> Record:
        report = self._report
        lines = [*words.run_headlines(report), *words.job_lines(report), f"{words.totals(report)}."]
        lines += verdicts.verdict_lines(report)
        return {
            "summary": list(map(printable, lines)),
            "hasFailed": verdicts.has_failed(report),
            "processes": [self._process(process, self._runs[process.id]) for process in self._processes],
            "first": self._numbers.get(report.job.first_process or "") if report.job else None,
            "findings": list(map(self._finding, report.findings)),
            "stacks": self._stacks,
            "inherited": self._inherited,
            "inheritances": list(self._inheritances),
        }


def page_data(report: Report) -> Record:
    return _Page(report).data()
