"""rank-mismatch: some ranks loaded another build of a library than the others."""

import collections
import functools
import re
from collections.abc import Iterator

from libtrace.findings import Detail, Finding, Library, Process
from libtrace.knowledge.launchers import rank_words
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording.grammar import and_more

LIBRARIES_SHOWN = 5
FIX = "Give every host the same environment. `libtrace diff` on two of the traces shows all that differs."


@functools.lru_cache(maxsize=4096)
def _family(name: str) -> str:
    """Without its version, or the hash that a wheel adds."""
    return re.sub(r"-[0-9a-f]{8,}|(?<=\.so)(\.\d+)+$", "", name)


def _label(library: Library) -> str:
    version = (library.package and f"{library.package} {library.package_version}") or library.file_version
    return " ".join(
        filter(None, (library.name, version and f"of {version}", f"(build {(library.build_id or '')[:12]})"))
    )


def rank_mismatch(ranks: dict[str, tuple[int, list[Process]]]) -> Iterator[Finding]:
    """Takes each rank's number and processes, by the id of its leader.

    Ranks load different sets by design, as rank 0 often writes the logs. So a copy more or less is no mismatch.
    """
    holders: dict[str, dict[frozenset[str], list[str]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    examples: dict[str, Library] = {}
    for leader, (_, members) in ranks.items():
        builds: dict[str, set[str]] = collections.defaultdict(set)
        for library in (library for process in members for library in process.libraries):
            if library.build_id:
                builds[_family(library.name)].add(library.build_id)
                examples.setdefault(library.build_id, library)
        for family, found in builds.items():
            holders[family][frozenset(found)].append(leader)
    odd: dict[tuple[str, ...], list[tuple[Library, Library]]] = collections.defaultdict(list)
    for by_builds in holders.values():
        usual, *others = sorted(by_builds, key=lambda each: -len(by_builds[each]))
        for other in (other for other in others if other - usual and usual - other):
            odd[tuple(by_builds[other])].append((examples[min(other - usual)], examples[min(usual - other)]))
    for leaders, pairs in odd.items():
        name, more = pairs[0][0].name, and_more(len(pairs) - 1)
        who = rank_words([ranks[each][0] for each in leaders])
        message = f"{who} loaded a different build of {name}{more} than the other ranks"
        finding = Finding(rule=Rule.RANK_MISMATCH, severity="note", message=message, library=name, fix=FIX)
        finding.processes = list(leaders)
        finding.details = [
            Detail("library", f"{_label(own)}, instead of {_label(common)}") for own, common in pairs[:LIBRARIES_SHOWN]
        ]
        yield finding
