"""Tells a message that a program has printed from a sentence that only speaks of it."""

import re

NEARBY = 300
_QUOTE = "[\"'`*]*"
_WRITERS_WORDS = re.compile(
    r"(?:[-*#>\d.) ]+|[A-Z][\w ]{0,20}: )?(?:[A-Za-z][\w'-]*[,.;]? ){0,30}?"
    r"(?i:I|we|you|they|users?|people|if|when|such as|like|about|known as|fix(?:ed|es)?|avoids?|see|says|prints"
    r"|mentions?"
    r"|means|whether|between|how|what|why|a|an|no longer|errors|messages?)[, ]"
)
_FIRST_WORD = re.compile(r"(?:[-*#] )?(?:I|We|You|If|When|This|It|Hi|In|Note|To|For|Some\w*|Our|My|An?)[ ,']")
_ENTRY_OF_A_LIST = re.compile(
    r"\s*(?:[-*+] )?(?:Fix|Avoid|Prevent|Resolve|Handle|Work.?around)\w* "
    r"|\s*[-*+] (?:Raise|Report|Improve|Add|Document)\w* "
)  # as in a changelog
_OF_A_FAQ = re.compile(r"\**Q: ")
_GOES_ON = re.compile(rf"{_QUOTE}\)?(?:[,;]? (?:\(?[a-z']+,? ){{2}}|,? (?:and|or) )")
_ENDS_SENTENCE = re.compile(rf"{_QUOTE}\)?(?:[.,;?](?: |$)| \w+\.?$)")
_AS_SUBJECT = re.compile(
    rf"{_QUOTE}(?: error| message| warning)? (?:is|are|means?|usually|often|can|comes?|happens?|tells?|indicates?) "
)
_OF_A_PROGRAM = re.compile(
    r"(?:An? )?(?i:(?:\w+ )?(?:error|exception) (?:has |was )?(?:occurred|raised|caught))[^:]{0,60}: "
    r"|[\w.]+(?:Error|Exception): "
)
_SOURCE_CODE = re.compile(
    r"""(?:-*> ?)?\d*\s*(?:if|elif|raise|assert|return|except|print)\b.*["'(]|.*\bmatch=r?["']"""
    r"""|[\w.]+ = |# [A-Za-z]+ [a-z]"""
    r"""|\S+::\w+\[|case $"""
)


def begins_as_prose(line: str) -> bool:
    """A stricter test, for words that are common in sentences. An exception that the line quotes still counts."""
    if re.match(r"[-*] `?[0-9a-f]{7,}", line):  # a commit, in a list of changes
        return True
    return bool(_FIRST_WORD.match(line)) and not re.search(r"\w(?:Error|Exception): ", line)


def is_in_prose(text: str, start: int, end: int) -> bool:
    before = text[max(start - NEARBY, 0) : start].rpartition("\n")[2]
    after = text[end : end + NEARBY].partition("\n")[0]
    if _SOURCE_CODE.match(before) or _OF_A_FAQ.match(before):
        return True
    if _OF_A_PROGRAM.match(before):
        return False
    if _AS_SUBJECT.match(after) and not re.search(r"Error: |\]", before):
        return True
    if _ENTRY_OF_A_LIST.match(before):
        return True
    return bool(_WRITERS_WORDS.match(before) and (_GOES_ON.match(after) or _ENDS_SENTENCE.match(after)))


def has_marks_of_a_program(line: str) -> bool:
    """For a line with no exception's name: it has a path, an identifier or a label, and nobody speaks in it."""
    speaks = re.search(r"\b(?:I|[Ww]e|[Mm]y|[Oo]ur)\b|\?$", line) or _SOURCE_CODE.match(line)
    return not speaks and bool(re.search(r"\w[_/\\]\w|\w\.(?:so|dll|dylib)\b|\w: \S|\w\(|'[\w.]+'", line))
