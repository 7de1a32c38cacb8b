"""file-changed: a library's file was replaced or written over while it was mapped."""

from collections.abc import Iterator

from libtrace import events
from libtrace.findings import Detail, Finding, Step
from libtrace.model import Crash, Lifetime, Process, Run
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import Access, FileChange
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import describe
from libtrace.wording.faults import add_fault
from libtrace.wording.fields import new_finding, set_library
from libtrace.wording.ownership import copy_of, copy_words, owner_name, package_words

CLOCK_LAG = 10_000_000  # of a file's times, which the kernel takes from its last tick
WORDS: dict[str, str] = {
    FileChange.REPLACED: "replaced",
    FileChange.TRUNCATED: "truncated",
    FileChange.REWRITTEN: "written over",
    FileChange.TOUCHED: "written over",
}


def file_changed(run: Run) -> Iterator[Verdict]:
    for process in run.processes if run.file_changes else ():
        by_owner: dict[str, list[tuple[Lifetime, events.FileChanged]]] = {}
        for library in process.lifetimes:
            change = run.file_changes.get(library.file)
            if change is None or not _was_mapped(process, library, change):
                continue
            if (
                (crash := process.fatal_crash)
                and change.how != FileChange.REPLACED
                and _is_over(crash, library, change)
            ):
                finding = _finding(run, process, library, change)
                finding.severity, finding.message = "error", f"{finding.message}, and the process crashed in it"
                add_fault(finding, run, process, crash)
                yield Verdict(finding, crash)
            elif change.how != FileChange.TOUCHED:
                by_owner.setdefault(owner_name(copy_of(run, library)), []).append((library, change))
        for changed in by_owner.values():
            finding = _finding(run, process, *changed[0])
            if len(changed) > 1:
                finding.details.append(Detail("and", f"{len(changed) - 1} more of its libraries"))
            yield Verdict(finding)


def _was_mapped(process: Process, library: Lifetime, change: events.FileChanged) -> bool:
    """A JIT writes the next file just after it has unloaded the last."""
    if (gone := library.unload_time or library.exec_time) is not None:
        return library.load_time - CLOCK_LAG < change.at and change.at + CLOCK_LAG < gone
    if process.lost_records and change.at > process.lost_records.t and not process.fatal_crash:
        return False  # its unload may be among those
    end = process.end_time or process.detach_time
    lag = 0 if process.deadly_fault else CLOCK_LAG
    return library.load_time - CLOCK_LAG < change.at and (end is None or change.at + lag < end)


def _is_over(crash: Crash, library: Lifetime, change: events.FileChanged) -> bool:
    """Its pages are then the new file's, without the loader's relocations: so a call out of it goes astray too."""
    places = [crash.target, *crash.moment.native[:2], *crash.moment.native_callers[:1]]
    is_there = any(place and place.library and place.library.file == library.file for place in places)
    is_astray = (
        crash.fault.access == Access.EXECUTE
        and crash.fault.address is not None
        and crash.fault.address < library.end - library.start
    )
    return change.at < crash.moment.time and crash.fault.sender is None and (is_there or is_astray)


def _finding(run: Run, process: Process, library: Lifetime, change: events.FileChanged) -> Finding:
    message = f"the file of {library.name} was {WORDS.get(change.how, 'changed')} while it was loaded"
    finding = new_finding(run, process, Rule.FILE_CHANGED, "warning", message)
    finding.cause = Cause.REWRITTEN if change.how == FileChange.TOUCHED else change.how
    set_library(finding, run, library)
    finding.time, finding.details = describe.seconds(change.at), [Detail("loaded", copy_words(copy_of(run, library)))]
    if change.package:
        finding.details.append(Detail("now", package_words(change.package)))
    finding.history = describe.lifetime_steps(run, library, process.pid)[:1]
    finding.history.append(Step(time=finding.time, event="changed", where="on the disk"))
    if change.how == FileChange.REPLACED:
        finding.fix = "The process may mix this old code with new files. Restart it, and install only between runs."
    else:
        finding.fix = "That changes the code as it runs. Let the run end first, or rename a new file into place."
    return finding
