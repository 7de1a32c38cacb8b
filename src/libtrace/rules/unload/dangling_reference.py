"""dangling-reference: something pointed into a library at its unload, has caused no fault, and still does."""

import collections
from collections.abc import Iterator

from libtrace.findings import Detail, Finding
from libtrace.knowledge.demangling import is_vtable
from libtrace.model import Image, Location, Process, Reference, Run
from libtrace.model.stale_uses import stale_uses, unseen_stale_thread
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import Access, HolderKind, Pending, Use
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import deep_holders, describe, holders
from libtrace.wording.fields import new_finding, set_unloaded_place

# Past this many, the variables of one library are a table of imports, and one finding.
SEPARATE_VARIABLES = 3
OTHERS_NAMED = 4
ONE_FINDING_FOR_EACH_FUNCTION = (
    HolderKind.KEY_DESTRUCTOR,
    HolderKind.SIGNAL_HANDLER,
    HolderKind.FLS_CALLBACK,
    HolderKind.EXCEPTION_HANDLER,
    HolderKind.TIMER_CALLBACK,
)
CONSEQUENCES: dict[str, str] = {
    HolderKind.KEY_DESTRUCTOR: "a thread that has a value for the key crashes as it ends",
    HolderKind.SIGNAL_HANDLER: "the next such signal crashes the process",
    HolderKind.EXIT_HANDLER: "the process crashes when it comes to run the handler",
    HolderKind.FORK_HANDLER: "the next fork crashes",
    HolderKind.THREAD: "the thread crashes as soon as it runs there",
    HolderKind.FLS_CALLBACK: "a thread that has a value in the slot crashes as it ends",
    HolderKind.EXCEPTION_HANDLER: "the next exception that reaches the handler crashes the process, "
    "even one that is harmless",
    HolderKind.CONSOLE_HANDLER: "the next Ctrl-C crashes the process",
    HolderKind.TIMER_CALLBACK: "the process crashes when the pool next calls it",
}
FILTER_IS_SKIPPED = (
    "Windows skips such a filter, so a crash reaches neither it nor the one that it replaced; "
    "a later filter that calls it faults, and so does Wine"
)


def dangling_reference(run: Run) -> Iterator[Verdict]:
    uses = list(stale_uses(run))
    unseen = [thread for process in run.processes if (thread := unseen_stale_thread(process))]
    faulted = {reference for use in uses for reference in use.references} | set(unseen)
    # One thread of a pool crashes first; the others are the same fault.
    crashed_pools = {use.library for use in uses if use.access in (Access.RETURN, Access.EXECUTE)}
    for process in run.processes:
        for image in process.images:
            # What a child inherited is its parent's to clear, and to be told of.
            own = [found for found in image.references.still_open() if found.pid == process.pid]
            for group in _grouped(run, [found for found in own if found in faulted or _is_hazard(run, image, found)]):
                if faulted.isdisjoint(group) and not (
                    group[0].kind == HolderKind.THREAD and group[0].library in crashed_pools
                ):
                    yield Verdict(_finding(run, process, image, group))


def _is_hazard(run: Run, image: Image, reference: Reference) -> bool:
    if reference.library.rolled_back or reference.pending == Pending.UNSEEN:
        return False
    now_there = image.space.library_at(reference.address)
    if now_there and (now_there.file, now_there.base) == (reference.library.file, reference.library.base):
        return False  # loaded again in the same place, so the pointer is right again
    # A variable that points into the middle of a function holds an old return address, which nobody calls.
    symbol = run.symbol(reference.target)
    if reference.held and reference.held.use == Use.FUNCTION:
        return symbol is None or symbol.function_start
    return not (reference.variable and symbol and symbol.inside_function)


def _grouped(run: Run, references: list[Reference]) -> Iterator[list[Reference]]:
    by_owner: dict[object, list[Reference]] = collections.defaultdict(list)
    for reference in references:
        owner = reference.variable.library if reference.variable else None
        function = reference.address if reference.kind in ONE_FINDING_FOR_EACH_FUNCTION else None
        alike = reference.held and (reference.held.use, reference.held.object_type, reference.held.doubt)
        by_owner[reference.library, reference.kind, owner, function, alike].append(reference)
    for group in by_owner.values():
        by_name: dict[str | None, list[Reference]] = collections.defaultdict(list)
        for reference in group:
            by_name[run.symbol_name(reference.variable) if reference.variable else None].append(reference)
        yield from by_name.values() if len(by_name) <= SEPARATE_VARIABLES else [group]


def _others(run: Run, others: list[Reference]) -> Detail:
    names = [
        holders.variable_name(run, found.variable) if found.variable else holders.holder_words(run, found)
        for found in others
    ]
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(distinct[:OTHERS_NAMED]) + (", ..." if len(distinct) > OTHERS_NAMED else "")
    return Detail("also", f"{len(others)} more like it: {listed}")


def _finding(run: Run, process: Process, image: Image, group: list[Reference]) -> Finding:
    reference, name = min(group, key=lambda each: each.pending == Pending.PERHAPS), group[0].library.name
    others = [each for each in group if each is not reference]
    holder = holders.holder_words(run, reference)
    if reference.kind == HolderKind.THREAD:
        message = f"a thread was still in {name} when it was unloaded"
    else:
        comma = "," if reference.variable or (reference.kind == HolderKind.THREAD_LOCAL and "," in holder) else ""
        message = f"{holder}{comma} still points into {name} after it was unloaded"
    finding = new_finding(run, process, Rule.DANGLING_REFERENCE, "warning", message)
    set_unloaded_place(finding, run, process, reference.target)
    holders.set_fix(finding, run, holders.holder_remedy(run, reference), reference.library)
    finding.holder = holders.holder(run, reference)
    finding.time = describe.seconds(reference.time)
    finding.address = reference.address
    finding.thread = reference.holder if reference.kind == HolderKind.THREAD else None
    finding.details = [
        Detail("target", describe.exact_place(run, reference.target)),
        *([Detail("thread", str(reference.holder))] if reference.kind == HolderKind.THREAD else []),
        *holders.registration_details(run, reference),
        *([_others(run, others)] if others else []),
    ]
    if reference.is_last_filter:
        finding.details.append(Detail("danger", FILTER_IS_SKIPPED))
    elif (successor := image.successor(reference)) and successor.unload_time is None:
        place = describe.exact_place(run, Location(reference.address, successor))
        finding.cause = Cause.ADDRESS_REUSED
        finding.message += f", and {successor.name} has taken over the address"
        finding.details.append(Detail("danger", f"a use does not fault, but silently reaches {place}"))
    else:
        danger = deep_holders.DANGERS.get(reference.held.use) if reference.held else CONSEQUENCES.get(reference.kind)
        finding.details.append(Detail("danger", danger or "any use of the pointer crashes"))
    if doubt := _doubt(run, process, image, reference):
        finding.severity = "note"
        finding.details.append(Detail("unproven", doubt))
    return finding


def _doubt(run: Run, process: Process, image: Image, reference: Reference) -> str | None:
    """Why the hazard is not proven, which a warning must be."""
    if process.lost_records:
        return "records were lost, so it may have been cleared since"
    if reference.kind == HolderKind.THREAD and not reference.target.is_return:
        return "the thread was started in the library, but its stack could not be read"
    if reference.pending == Pending.PERHAPS:
        return "the pool calls it only once, and may have done so before the unload"
    if reference.held and reference.held.doubt:
        return deep_holders.DOUBTS.get(reference.held.doubt, reference.held.doubt)
    last_search = image.references.last_deep_audit
    if reference.held and not (last_search and last_search.t >= reference.time):
        return "the heap was not searched again at the end, so it may have been freed since"
    if reference.variable is None and reference.held is None:
        return None
    was_checked_last = process.exit_event or process.crashes or process.pending_exec or process.detach_time is not None
    was_just_checked = run.end is None and process.marks.last_check > reference.time
    if image is process.image and not (was_checked_last or was_just_checked or reference.held):
        return "the process was not seen to exit, and may have cleared the variable since"
    successor, name = image.successor(reference), run.symbol_name(reference.target)
    if reference.library.before_attach and not _is_no_accident(run, reference):
        return "the library was loaded before the attach, so this may point to older memory that was freed there"
    if successor and name and name == run.symbol_name(Location(reference.address, successor)):
        return f"{successor.name} has its own {name} there, so the variable may have been set anew"
    return None


def _is_no_accident(run: Run, reference: Reference) -> bool:
    """Freed memory starts at a page, and so does a library's first function."""
    symbol = run.symbol(reference.target)
    if symbol is None or reference.address % run.page_size == 0:
        return False
    return symbol.function_start or is_vtable(symbol.name) or reference.kind == HolderKind.PYTHON_OBJECT
