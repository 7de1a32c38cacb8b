"""Words from the table of known messages: all that a log has, and further advice for a recorded run."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from libtrace.findings import Detail, Finding

if TYPE_CHECKING:
    from libtrace.knowledge.messages import Mention

LABELS = {
    "who": "process",
    "program": "program",
    "said": "message",
    "reason": "reason",
    "function": "check in",
    "source": "at",
    "freed": "freed in",
}


class _Fields(dict[str, str]):
    def __missing__(self, name: str) -> str:
        of_package = {"name": self.get("package", "PACKAGE"), "owner": self.get("package", "the package")}
        return (of_package | {"package": "a package", "place": "native code"}).get(name, "?")


def worded(template: str, mention: "Mention", **known: str | None) -> str:
    """What the message itself names comes before what is `known` from around it."""
    return template.format_map(_Fields({name: words for name, words in known.items() if words} | mention.parties))


def details_of(told: Iterable["Mention"]) -> list[Detail]:
    """One for each label."""
    parties: dict[str, str] = {}
    for mention in told:
        parties = mention.parties | parties
    if "reason" in parties and (start := parties.get("said", "").find(parties["reason"][:40])) > 0:
        parties["said"] = parties["said"][:start] if len(parties["reason"]) > 100 else parties["said"]
    return [
        Detail(label, " ".join(re.sub(r"^rank\s*:", "rank", parties[name]).split()))
        for name, label in LABELS.items()
        if name in parties and (name != "reason" or parties[name] not in parties.get("said", ""))
    ]


def add_advice(finding: Finding, text: str | None) -> None:
    """For the words of an abort or an exception that a run has recorded, unless they only repeat its diagnosis."""
    from libtrace.knowledge.messages import mentions  # late: a healthy run needs no table
    from libtrace.knowledge.messages.row import Weight

    found = (each for each in mentions(text or "") if each.row.weight is not Weight.NOTICE and each.row.fix)
    mention = next(found, None)
    if mention and (mention.row.diagnosis is None or mention.row.diagnosis != finding.diagnosis):
        row, known = mention.row, {"package": finding.package, "place": finding.library}
        finding.details.append(Detail("known as", worded(row.message, mention, **known)))
        finding.fix = " ".join(
            worded(each, mention, **known) for each in (row.likely and f"Likely: {row.likely}", row.fix) if each
        )
