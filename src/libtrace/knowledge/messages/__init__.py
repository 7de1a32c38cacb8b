"""The table of known messages, and the search for them. A new message is a new row; the first that fits wins."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from libtrace.knowledge.messages.crashes import CRASHES
from libtrace.knowledge.messages.endings import ENDINGS
from libtrace.knowledge.messages.gpus import GPUS
from libtrace.knowledge.messages.libraries import LIBRARIES
from libtrace.knowledge.messages.loading import LOADING
from libtrace.knowledge.messages.notices import NOTICES
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.knowledge.messages.threads import THREADS
from libtrace.knowledge.prose import is_in_prose

MESSAGES = (*THREADS, *LOADING, *LIBRARIES, *GPUS, *CRASHES, *ENDINGS, *NOTICES)
BEFORE, AFTER = 400, 1500  # characters around its fixed text, in which a pattern must match
SURROUNDINGS = 4000
PLACES_TRIED = 200
LONGEST_QUOTE = 240


class Mention(NamedTuple):
    row: KnownMessage
    start: int
    end: int
    parties: dict[str, str]


@functools.cache
def fixed_text(pattern: str) -> str:
    """The longest that every match has. Looking for it is far quicker than trying the pattern everywhere."""
    runs, depth = [""], 0
    for token, repeat in re.findall(r"(\\u....|\\.|\[(?:\\.|[^\]])+\]|.)([*+?]\??|\{[\d,]+\}\??)?", pattern):
        depth += (token == "(") - (token == ")")
        is_plain = re.fullmatch(r"\\\W|[^\\\[().^$]", token) and not depth and not repeat
        runs[-1:] = [runs[-1] + token[-1]] if is_plain else [runs[-1], ""]
    return max(runs, key=len)


def places_of(words: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(words, place + 1)) >= 0:
        yield place


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    words = fixed_text(pattern)
    for place in itertools.islice(places_of(words, text), PLACES_TRIED):
        nearby = re.compile(pattern, re.MULTILINE).finditer(text, max(place - BEFORE, 0), place + AFTER)
        found = next((each for each in nearby if each.end() > place), None)
        if found and found.start() <= place and not is_in_prose(text, *found.span()):
            yield found


def quoted(line: str) -> str:
    """A long line often has its reason at the end."""
    end = LONGEST_QUOTE // 3
    return line if len(line) <= LONGEST_QUOTE else f"{line[: LONGEST_QUOTE - end - 5]} ... {line[-end:]}"


def named_groups(found: re.Match[str] | None) -> dict[str, str]:
    return {name: words.strip() for name, words in (found.groupdict() if found else {}).items() if words}


def _mention(row: KnownMessage, found: re.Match[str]) -> Mention | None:
    text, start = found.string, found.start() + found[0].startswith("\n")
    line_start = text.rfind("\n", 0, start) + 1
    views = text[max(line_start, start - BEFORE) : start + SURROUNDINGS], text[max(start - SURROUNDINGS, 0) : start]
    if row.needs and not any(re.search(row.needs, view) for view in views):
        return None
    parties = named_groups(found)
    for pattern in row.parties:
        others = (re.search(pattern, view, re.MULTILINE) for view in views)
        parties = named_groups(next(filter(None, others), None)) | parties
    if row.weight is not Weight.NOTICE:
        cut_word = re.sub(r"(?s).*\W", "", text[max(start - 40, 0) : start]) if found[0][:1].isalpha() else ""
        line = " ".join((cut_word + found[0] + text[found.end() : found.end() + AFTER].partition("\n")[0]).split())
        parties.setdefault("said", quoted(line))
    return Mention(row, start, found.end(), parties)


def mentions(text: str, most: int = 1) -> Iterator[Mention]:
    """In the order of the table, and at most that many for each pattern."""
    for row in MESSAGES:
        for pattern in row.patterns:
            found = (_mention(row, each) for each in _matches(pattern, text))
            yield from itertools.islice(filter(None, found), most)
