"""The form of a known message."""

from enum import Enum, auto
from typing import NamedTuple

from libtrace.vocabulary.records import Platform
from libtrace.vocabulary.verdicts import Cause, Diagnosis, Rule

HEX = "0x[0-9a-fA-F]+"
# At the start of a line, or behind a log's prefix or a progress bar; and so not inside a sentence.
START = r"(?:^|(?<=[\]|:`)])\s?)"


class Weight(Enum):
    """The most telling come first."""

    CAUSE = auto()
    SYMPTOM = auto()  # often follows from something else, so it is given only if the log has nothing more
    NOTICE = auto()  # says that a process died, and how
    WARNING = auto()  # the program goes on


class KnownMessage(NamedTuple):
    """One row.

    Each pattern needs a fixed text outside its groups, by which it is found. Named groups
    are the parties: `message`, `likely` and `fix` may use them as {fields}. So may they use {package}, which is the
    traceback's unless a group names it; {name}, which is that for a command;
    {owner}, which is that for advice; and {place}, where a crash was.

    These groups become details: who, program, reason, function, source, freed and said (by default, the line).
    These describe a crash: signal (a name, a phrase or a number), status, shifted, code, address, access, unmapped,
    library, path, offset and thread; and the kernel's ip and flags.

    A row of the rule `crash` may leave its message or its fix empty, and then has that rule's.
    """

    source: str  # who prints it
    patterns: tuple[str, ...]
    rule: Rule = Rule.CRASH
    cause: Cause | None = None
    message: str = ""
    fix: str = ""
    likely: str = ""
    weight: Weight = Weight.CAUSE
    diagnosis: Diagnosis | None = None
    parties: tuple[str, ...] = ()  # patterns for more groups, in the lines around it
    needs: str = ""  # a pattern that must be in those lines too
    platform: Platform | None = None
    signal: str = "SIGABRT"  # that follows it, unless a group says; empty for any
    leads_a_stack: bool = False  # of Python, with its innermost frame first
    is_catch_all: bool = False  # for words that no other row knows; on a line that only informs, it is a note
    follows_its_reason: bool = False  # which is on a line before it
    is_raised: bool = False  # as an exception, by the very process that crashed, and not by its parent
    provider: str = ""  # a package that is never the one at fault


def load_failure(source: str, cause: Cause, *patterns: str, message: str, fix: str, likely: str = "") -> KnownMessage:
    return KnownMessage(source, patterns, Rule.LOAD_FAILURE, cause, message, fix, likely)
