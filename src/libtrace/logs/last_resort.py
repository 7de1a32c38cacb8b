"""Looks for a line of one of the families of messages, in a log that has no other failure."""

import itertools
import re
from collections.abc import Iterator

from libtrace.knowledge.messages import PLACES_TRIED, Mention, named_groups
from libtrace.knowledge.messages.families import FAMILIES
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.knowledge.prose import begins_as_prose, has_marks_of_a_program, is_in_prose
from libtrace.logs.observations import Message
from libtrace.logs.tracebacks import NO_KINDS, is_logged_for_debugging, is_warning, line_at, traceback_before
from libtrace.vocabulary.verdicts import Rule

AROUND = 400  # characters of a line, on each side of a match
SHORT_PASTE = 3  # lines
_OF_A_BUILD_OR_TEST = re.compile(
    r"\b(?:ld|lld|gcc|g\+\+|clang|cc1\w*|collect2|nvcc|CMake)(?:\.exe)?(?::| Error)|PASSED|XFAIL|SKIPPED"
    r"|^-- |^checking "
)
# These quote names and addresses that users choose, and so may hold the words of any family.
_OF_DATA_OR_A_SERVICE = re.compile(
    r"""KeyError: '(?!__)[\w.-]+'$|AssertionError: assert |HTTP(?:Status)?Error: |"(?:GET|POST|PUT|HEAD|DELETE) /"""
    r"|\bNot Found: /|(?:Programming|Integrity)Error: |SQLSTATE|\bORA-\d{5}|botocore\.|jinja2\."
    r"|server closed the connection unexpectedly|Could not find a version that satisfies|Failed building wheel"
)
_GOES_ON_WITHOUT = re.compile(r"(?i)[,;.] (?:skipping|retrying|continuing|ignoring|disabling|using)\b")
_FOUND_ANOTHER = "Successfully loaded "


def _is_of_something_else(line: str) -> bool:
    return bool(_OF_A_BUILD_OR_TEST.search(line) or _OF_DATA_OR_A_SERVICE.search(line)) or begins_as_prose(line)


def _mentions(row: KnownMessage, text: str, assumed: str) -> Iterator[Mention]:
    """`assumed` is taken to stand before each line."""
    for pattern in row.patterns:
        for found in itertools.islice(re.finditer(pattern, text, re.MULTILINE), PLACES_TRIED):
            start, end = found.span()
            before = text[max(start - AROUND, 0) : start].rpartition("\n")[2]
            line = before + found[0] + text[end : end + AROUND].partition("\n")[0]
            if not re.search(row.needs, assumed + line) or _is_of_something_else(line):
                continue
            if is_in_prose(text, start, end) or is_logged_for_debugging(text, start):
                continue
            if assumed and (not has_marks_of_a_program(line) or _GOES_ON_WITHOUT.search(line)):
                continue
            if row.weight is Weight.WARNING or not is_warning(line if assumed else before + found[0]):
                parties = {"said": line}
                for each in row.parties:
                    parties |= named_groups(re.search(each, line))
                yield Mention(row, start, end, parties | named_groups(found))


def _message(text: str, mention: Mention | None) -> Message | None:
    if mention is None:
        return None
    message = Message(format=mention.row.source, position=mention.start, told=[mention])
    message.is_serious = mention.row.weight is not Weight.WARNING
    message.python = traceback_before(text, mention.start, NO_KINDS)
    if mention.row.rule is Rule.LOAD_FAILURE and not message.python:  # faiss, for one, tries its builds in turn
        message.is_serious &= _FOUND_ANOTHER not in text[mention.end : mention.end + AROUND]
    return message


def last_resort(text: str) -> Message | None:
    return _message(text, next((each for row in FAMILIES for each in _mentions(row, text, "")), None))


def unmarked_failure(text: str) -> Message | None:
    """On a line that names no exception and no level. Among many lines, nothing shows that it ended the program."""
    rows = (row for row in FAMILIES if row.needs and row.weight is not Weight.WARNING)
    found = (each for row in rows for each in _mentions(row, text, "RuntimeError: "))
    message = _message(text, max(found, key=lambda each: text.rfind("\n", 0, each.start), default=None))  # the last
    if message:
        is_last = text.rstrip().endswith(line_at(text, message.position))
        message.is_serious = is_last and len(text.split("\n")) <= SHORT_PASTE
    return message
