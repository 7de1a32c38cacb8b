"""shadowed-library: a library was served another copy of a dependency than its own search path names."""

from collections.abc import Iterator

from libtrace.events import Copy
from libtrace.findings import Detail, Finding
from libtrace.knowledge.runtimes import vendors_with
from libtrace.loader.search import LIBRARY_PATH, SearchRule
from libtrace.model import Image, Lifetime, Process, Run
from libtrace.model.linkage import Linkage
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.records import Role
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording import describe
from libtrace.wording.experiments import propose_first
from libtrace.wording.faults import add_fault
from libtrace.wording.fields import new_finding, set_library
from libtrace.wording.ownership import copy_of, copy_words, loader_words, owner_name, reorder
from libtrace.wording.search import place_words


def shadowed_library(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        for image in process.images:
            if process.fatal_crash or image.has_own_libraries:
                yield from _misserved(run, process, image)
                yield from _twins(run, process, image)


def _programs_libraries(image: Image) -> list[Lifetime]:
    """An auditor has copies of its own by design."""
    return [each for each in image.lifetimes if not each.rolled_back and each.role != Role.AUDITOR]


def _differs(copy: Copy, library: Lifetime) -> bool:
    return copy.path != library.path and not (copy.build_id and copy.build_id == library.build_id)


def _finding(run: Run, process: Process, winner: Lifetime, cause: Cause, message: str) -> Finding:
    finding = new_finding(run, process, Rule.SHADOWED_LIBRARY, "note", message, cause)
    set_library(finding, run, winner)
    return finding


def _misserved(run: Run, process: Process, image: Image) -> Iterator[Verdict]:
    """One for each copy that won, and each that lost to it."""
    by_file = {each.file: each for each in _programs_libraries(image)}
    if not (with_own_copies := [each for each in by_file.values() if run.facts_of(each).own_copies]):
        return
    linkage = Linkage(run, image)
    users: dict[tuple[Lifetime, Copy], list[Lifetime]] = {}
    for user in with_own_copies:
        for name, own in run.facts_of(user).own_copies.items():
            if (winner := linkage.served(user, name)) and not winner.is_system and _differs(own, winner):
                users.setdefault((winner, own), []).append(user)
    crash = process.fatal_crash if image is process.image else None
    for (winner, own), served in users.items():
        harmed = next((user for user in served if crash and crash.is_in_call(user, winner)), None)
        if not harmed and served[0].inherited:
            continue
        victim, origin = copy_of(run, harmed or served[0]), linkage.origin(winner)
        words = "crashed in" if harmed else "got"
        finding = _finding(
            run,
            process,
            winner,
            Cause.SERVED_ANOTHER,
            f"{owner_name(victim)} {words} another copy of {winner.name} than its own",
        )
        by = f", from {place_words(origin.found)}" if origin.found and origin.found.folder else ""
        used = f"{copy_words(copy_of(run, winner))}, {loader_words(run, linkage, winner)}{by}"
        finding.details = [Detail("used", used), Detail("its own", copy_words(own))]
        finding.time = describe.seconds(served[0].load_time)
        if origin.found and origin.found.rule is SearchRule.LIBRARY_PATH:
            finding.fix = f"Remove {origin.found.folder} from {LIBRARY_PATH}."
        elif harmed and winner.load and winner.load is not harmed.load:
            finding.fix = reorder(run, victim, linkage.chain(winner)[-1])
        if crash and harmed:
            finding.severity, finding.symbol = "error", run.symbol_name(crash.moment.native_callers[0])
            add_fault(finding, run, process, crash)
            # The loader takes a preloaded copy for a name only by its soname; without one, its user must bring it.
            propose_first(finding, run, own.path if run.facts_of(winner).own_name else victim.path)
        yield Verdict(finding, crash if harmed else None)


def _twins(run: Run, process: Process, image: Image) -> Iterator[Verdict]:
    """Two runtimes have a rule of their own. Extension modules often share a name, and nothing looks for them by it."""
    first: dict[str, Lifetime] = {}
    for library in (each for each in _programs_libraries(image) if not vendors_with(each.exports)):
        name = library.name.lower() if run.is_windows else run.facts_of(library).own_name
        if name is None or ".cpython-" in name or name.endswith((".pyd", ".abi3.so", ".exe")):
            continue
        earlier = first.get(name)
        if earlier is None or not earlier.is_mapped_at(library.load_time):
            first[name] = library
        elif _differs(copy_of(run, library), earlier) and not library.inherited:
            finding = _finding(run, process, earlier, Cause.TWO_COPIES, f"two copies of {earlier.name} are loaded")
            linkage, finding.time = Linkage(run, image), describe.seconds(library.load_time)
            for label, each in (("first", earlier), ("second", library)):
                finding.details.append(
                    Detail(label, f"{copy_words(copy_of(run, each))}, {loader_words(run, linkage, each)}")
                )
            yield Verdict(finding)
