"""incomplete-trace: something that should have been recorded was not, so silence proves nothing."""

from collections.abc import Iterator

from libtrace.findings import Finding
from libtrace.model import Process, Run
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import AuditGap
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording.grammar import counted, first_few

NEVER_REACHED = "it never loaded libtrace's recorder"
NEVER_REACHED_REMEDY = (
    "A static, setuid or 32-bit program cannot be traced, nor one that starts after libtrace has ended "
    "or in a network namespace of its own. Where there is a dynamically linked build, trace that."
)
LEFT_OUT = "and later records were left out"
FREE_SPACE = (
    "Make room on the disk, lift a limit on the size of files, or write the trace elsewhere with -o, and run it again."
)
NAMES_SHOWN = 4
REPORT_REBINDING = (
    "Loads, unloads and crashes are still recorded; exit handlers, keys, threads and children may be missing. "
    "Please report this, with the output of `libtrace doctor`."
)
AUDIT_GAPS: dict[str, str] = {
    AuditGap.TIME: "it ran out of its 5 s",
    AuditGap.CAPACITY: "it found more than it can follow",
    AuditGap.ALLOCATOR: "it cannot read this malloc, only glibc's",
    AuditGap.CHANGING_HEAP: "a part of the heap changed as it was read, or is damaged",
    AuditGap.PYTHON: "it cannot read the objects of this Python, such as a free-threaded one",
}


def _note(cause: Cause, message: str, fix: str | None, process: Process | None = None) -> Verdict:
    finding = Finding(rule=Rule.INCOMPLETE_TRACE, severity="note", cause=cause, message=message, fix=fix)
    finding.processes = [process.id] if process else []
    return Verdict(finding)


def incomplete_trace(run: Run) -> Iterator[Verdict]:
    if run.end is None and run.source.has_history:
        fix = "The run is still going, libtrace was killed, or the file was cut. What it holds is reported."
        yield _note(Cause.CUT, "the trace stops before the end of the run", fix)
    if count := run.damaged_records:
        fix = "A process died as it wrote, the disk was full, or the file was edited. Every other record was read."
        yield _note(Cause.DAMAGED_RECORDS, f"{counted(count, 'damaged record')} could not be read", fix)
    for process in run.processes:
        yield from _process_notes(process)


def _process_notes(process: Process) -> Iterator[Verdict]:
    if process.lost_records and (size := process.lost_records.system_limit):
        message = f"the trace came near the limit of {size:,} bytes on the size of a file, {LEFT_OUT}"
        yield _note(Cause.SIZE_LIMIT, message, "Raise that limit with `ulimit -f`.", process)
    elif process.lost_records and process.lost_records.at_limit:
        fix = "Give a larger --size-limit, or attach shortly before the part of interest."
        yield _note(Cause.SIZE_LIMIT, f"the trace reached its size limit, {LEFT_OUT}", fix, process)
    elif process.lost_records:
        yield _note(Cause.LOST_RECORDS, "records could not be written to the trace", FREE_SPACE, process)
    for gap in (*process.gaps, *process.untraced_children):
        remedy = gap.remedy if gap.reason else NEVER_REACHED_REMEDY
        yield _note(Cause.UNTRACED, f"{gap.program} was not traced: {gap.reason or NEVER_REACHED}", remedy, process)
    if unseen := list(
        dict.fromkeys(each.name for each in process.lifetimes if each.not_rebound and not each.inherited)
    ):
        message = f"macOS would not let the recorder see the calls that {first_few(unseen, NAMES_SHOWN)} made"
        yield _note(Cause.NOT_REBOUND, message, REPORT_REBINDING, process)
    for image in process.images:
        if image.references.truncated:
            fix = "Clear the references that are reported, and run it again to see the rest."
            yield _note(Cause.TOO_MANY_REFERENCES, "more references were found than can be watched", fix, process)
        if gaps := [AUDIT_GAPS.get(gap, gap) for gap in image.references.audit_gaps]:
            fix = "What it did find is reported, but it may have missed some pointers."
            yield _note(
                Cause.PARTIAL_AUDIT, f"the deep audit did not cover everything: {'; '.join(gaps)}", fix, process
            )
        if image.python and not image.python.readable:
            python = f"Python {image.python.version}" if image.python.version else "this Python"
            fix = "Libraries and crashes are still traced. For Python lines, use a usual build of CPython 3.8 to 3.15."
            yield _note(Cause.PYTHON_FRAMES, f"the frames of {python} cannot be read", fix, process)
