"""symbol-capture: a library's symbols were bound to an unrelated library that was loaded globally before it."""

from collections.abc import Iterator

from libtrace import events
from libtrace.findings import Detail, Finding
from libtrace.model import Crash, Image, Lifetime, Process, Run
from libtrace.model.linkage import Linkage
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording import describe
from libtrace.wording.crashes import add_crash
from libtrace.wording.experiments import propose_first
from libtrace.wording.faults import add_fault
from libtrace.wording.fields import new_finding, set_library
from libtrace.wording.grammar import counted_with_commas
from libtrace.wording.ownership import copy_of, copy_words, owner_name, reorder


def symbol_capture(run: Run) -> Iterator[Verdict]:
    for process in run.processes if run.interposed_symbols else ():
        for image in process.images:
            if process.fatal_crash or image.has_own_libraries:
                yield from _of_image(run, process, image)


def _of_image(run: Run, process: Process, image: Image) -> Iterator[Verdict]:
    """One for each winner and package: a package's modules are all captured alike."""
    linkage = Linkage(run, image)
    groups: dict[tuple[Lifetime, str], list[tuple[Lifetime, events.Capture]]] = {}
    for library in (
        each for each in image.lifetimes if each.file in run.interposed_symbols and each.load and not each.rolled_back
    ):
        for winner, request in linkage.global_scope(library.load_time).items():
            if request and (capture := run.interposed_symbols[library.file].get(winner.file or 0)):
                groups.setdefault((winner, owner_name(copy_of(run, library))), []).append((library, capture))
    crash = process.fatal_crash if image is process.image else None
    for (winner, _), captured in groups.items():
        harmed = [pair for pair in captured if crash and crash.is_in_call(pair[0], winner)]
        innermost = next((frame.library for frame in crash.moment.native_callers), None) if crash else None
        near = [pair for pair in captured if pair[0].is_same(innermost) and pair[1].owner == pair[1].file]
        if crash and near and not harmed and _is_in_constructor(crash, near[0][0]) and not near[0][1].weak:
            library, capture = near[0]
            finding = _finding(run, process, linkage, library, winner, capture)
            finding.severity, finding.message = "error", f"{finding.message}, and crashed as it was loaded"
            add_crash(finding, run, process, crash)
            doubt = (
                "no call to those symbols is on the stack; "
                f"if {library.name} also crashes when loaded alone, they are not the cause"
            )
            finding.details.append(Detail("inferred", doubt))
            propose_first(finding, run, library.path)
            yield Verdict(finding, crash)
            continue
        if not harmed and all(capture.weak for _, capture in captured):
            continue
        library, capture = (harmed or near or [max(captured, key=lambda pair: pair[1].count)])[0]
        if harmed or near or not library.inherited:
            finding = _finding(run, process, linkage, library, winner, capture)
            if crash and harmed:
                finding.severity, finding.symbol = "error", run.symbol_name(crash.moment.native_callers[0])
                finding.message += ", and crashed there"
                add_fault(finding, run, process, crash)
                propose_first(finding, run, _owner(linkage, library, capture).path)
            elif near:
                finding.severity = "warning"
            else:
                finding.history, finding.fix = [], None
            yield Verdict(finding, crash if harmed else None)


def _is_in_constructor(crash: Crash, library: Lifetime) -> bool:
    """It has had no input yet, so what it was bound to is nearly all that can differ from a run that works."""
    entry = crash.moment.called_by_loader
    return not crash.is_sent and not crash.moment.phase and entry is not None and library.is_same(entry.library)


def _owner(linkage: Linkage, library: Lifetime, capture: events.Capture) -> Lifetime:
    return next((each for each in linkage.closure(library) if each.file == capture.owner), library)


def _finding(
    run: Run, process: Process, linkage: Linkage, library: Lifetime, winner: Lifetime, capture: events.Capture
) -> Finding:
    user, taker = copy_of(run, library), copy_of(run, winner)
    owner = _owner(linkage, library, capture)
    whose = "its own" if owner is library else f"{owner.name}'s"
    count = counted_with_commas(capture.count, "symbol")
    package = f" (of {owner_name(taker)})" if taker.package else ""
    message = f"{library.name} got {count} from {winner.name}{package} instead of {whose}"
    finding = new_finding(run, process, Rule.SYMBOL_CAPTURE, "note", message)
    set_library(finding, run, winner)
    finding.time = describe.seconds(library.load_time)
    finding.details = [
        Detail("such as", ", ".join(capture.examples)),
        Detail("meant", copy_words(copy_of(run, owner))),
        Detail("bound to", f"{copy_words(taker)}, which was loaded with RTLD_GLOBAL"),
    ]
    if request := linkage.global_scope(library.load_time).get(winner):
        finding.history.append(describe.python_step(run, "global", request.moment, request.moment.time))
    finding.history += describe.lifetime_steps(run, library, process.pid)[:1]
    finding.fix = (
        f"{reorder(run, user, winner)} Or keep them in separate processes. "
        "The lasting fix is for one of them to hide these symbols."
    )
    return finding
