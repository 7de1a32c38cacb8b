"""Undoes what happens to a log on its way to a maintainer."""

import html
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import charset_normalizer

SHORTEST_WRAP, USUAL_WIDTHS = 38, (72, 80, 100, 120, 132)
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
LONGEST_LINE = 20_000
_COLOUR = re.compile(r"(?:\x1b|\^\[|\\u001b|\\x1b|\\033|\u241b)\[[\d;?]*[A-Za-z]")
_ENDLESS_NUMBER = re.compile(r"(\d{40})\d+")  # Python refuses to convert one
_SPACED = re.compile(r"(?:\S (?:  )?){40,}")  # UTF-16 on a console, which shows each NUL as a space
_ESCAPE = re.compile(r'\\(?:u([0-9a-fA-F]{4})|(["\\/nrt]))')
_BREAKING_TAG = re.compile(r"<br ?/?>|</?(?:p|pre|div|li|blockquote)(?: [^<>]*)?>", re.IGNORECASE)
_INLINE_TAG = re.compile(r"</?(?:code|span|a|b|em|strong|font)(?: [\w-]+=[^<>]*)?>", re.IGNORECASE)
_BOLD = re.compile(r"(?<![^\s])\*\*(?=[A-Za-z/])(?!kw)|(?<=[^\s*])\*\*$", re.MULTILINE)
_FENCE = re.compile(r"(?<=[^`\n])```(?!`)|^```(?=[^`\n]*[ :])", re.MULTILINE)  # that shares a line with the log
_AS_CODE = re.compile(r"""^([`"'])((?:(?!\1).)+)\1[ \r]*$""", re.MULTILINE)
# In IPython's form, Python's prompt is not taken for the marks of a quotation.
_PROMPT = re.compile(r"^`? *>>> (?=import |from \S+ import |(?:\w+ = )?[\w.]+\()", re.MULTILINE)
_ESCAPED_STAR = re.compile(r"(?<=\*)\\\*")
_LINK = re.compile(r"\[([^\[\]\n]+)\]\((?:https?|file|vscode)[^)\s]*\)")
# Outside a block of code, Markdown joins lines. These begin one wherever they stand.
_JOINED = re.compile(
    r'(?<=\S)(?<!frame)(?<!PC:) *(?=#\d+ +0x|(?<=\s)(?:\* )?frame #\d|File "|Traceback \(most|(?:PC: )?@ +0x|\[bt\] '
    r"|(?<=\s)[A-Z]\w+Error: |(?<=\s)\d+ +\S+\s+0x[0-9a-f]{8,} \S|Current thread 0x|Thread 0x\w+ \(most|\[ ?\d+\] /"
    r'|(?<=\s)#\d+ +(?:[\w:]+ \((?:\w+=|\))|Object ")|(?<=\] )/\S+\(\S*\+0x|(?<=\s)KeyboardInterrupt:?$)'
)
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|nbsp|#\d+|#x[0-9a-fA-F]+);")
_QUOTES = str.maketrans({"\u201c": '"', "\u201d": '"', "\u2018": "'", "\u2019": "'", "\xa0": " ", "\ufeff": ""})
_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d\d? )?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_SOURCE = (
    r"\[(?:[Rr]ank|default) ?\d+\]:?|\[\d+,\d+\]<std\w+>:|\((?:[\w. ]{1,60} )?pid=\w+[^)]*\)|\(raylet[^)]*\)"
    r"|(?:[\w.-]+-\d+|[a-z][\w.-]+) +\||\[[\w.-]+:\d+\]"
    r"|\d{1,4}:(?=$| (?! *(?:0x\w+ - |<?\w+::|_*rust_|<unknown>|_?Py\w+$)))"  # and not the number of a frame of Rust's
)
_PREFIX = re.compile(
    rf"\s*(?:(?P<source>{_SOURCE})|>|\[{_TIME}\]|{_TIME}(?: \S+ \S+\[\d+\]:| std(?:err|out) F)?|\[ *\d+\.\d+\]|E  "
    r"|(?P<level>\[?(?:INFO|WARNING|DEBUG)\]?(?: -|:)?(?= ))|(?P<error>\[?ERROR\]?(?: -|:)?(?= ))"
    rf"|I\d{{4}} {_TIME} \d+ \w+\.py:\d+\]"  # which passes on a child's line
    rf"(?= (?:{_TIME}|[IWEF]\d{{4}} |File \"|Traceback|[\w.]+Error: ))"
    r"|==\d+==|#\d+ \d+\.\d+ "
    r"|\d\d-\d\d [\d:]{8} \[?[\w./]+:\d+\]|\[[^\]\n]{20,50}\] logging\.cc:\d+:)"
)
# How a line of some format begins. Any other that follows a long line may be the rest of that.
_START = re.compile(
    r'(?:\* )?(?:frame|thread) #\d|#\d+\s|=====|\[bt\]|(?:Binary f|F)ile "|Traceback|Thread |Program |Current thread'
    r"|\(\w+db\)|\w+(?:Error|Exception):|[A-Z][A-Z_]{5,}:|[\w.]+!\S|<Unloaded_|(?:\w\w )?[0-9a-f`]{16,17} [0-9a-f]{8}"
    r"|\d+\s+\S+\s+0x|\S+\.cuh?:\d+:|Fatal |Stack |Extension modules|\[\d+\] Failed to|In \[\d+\]: "
    r"|\*\*\* |0x[0-9a-f]{12,16} in |zsh: |Intel MKL |terminate called |Aborted|Abort trap|Segmentation fault"
)
_MAY_BE_HARMLESS = re.compile(r"shared object|undefined symbol|not found|not loaded|DLL load|(?i:cuda)")


class Reading(NamedTuple):
    text: str
    is_guess: bool  # it joins lines that show no sign of having been one


def decode(content: bytes) -> str:
    """Any bytes give some text. UTF-16 that is cut, or has no mark, comes out with NULs, which no log needs."""
    # A log is no prose: among more encodings, or with a limit on oddness, its colours and frames mislead the choice.
    return str(charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf).best() or "").replace(
        "\0", ""
    )


def _unescaped(line: str) -> str:
    """Only a line in which every backslash is one of JSON's: a Windows path may have \\n in it too."""
    if re.search(r"\b[A-Za-z]:\\(?![\\n\"])", line) or "\\" in _ESCAPE.sub("", line):
        return line
    line = re.sub(r'^\s*\{.{0,200}?"(?:log|message|msg)": ?"(.*?)(?:\\n)?(?<!\\)"(?:,.*)?\}$', r"\1", line)
    line = re.sub(r'(?<!\\)"\}+$', "", line) if "\\n" in line else line
    plain = {"n": "\n", "r": "", "t": "\t"}
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else plain.get(found[2], found[2]), line)


def _without_markup(text: str) -> str:
    if not (_ENTITY.search(text) or _BREAKING_TAG.search(text)):
        return text
    text = _INLINE_TAG.sub("", re.sub(f"(?i)(?:{_BREAKING_TAG.pattern})\\n?", "\n", text))
    for _ in range(2):  # a page may have escaped it again
        text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    return text


def _without_prefixes(text: str, *, keeps_levels: bool = False) -> list[str]:
    """The lines of ranks that wrote at the same time are put together again."""
    by_source: dict[str, list[str]] = {}
    source = ""
    for line in text.translate(_QUOTES).splitlines():
        at, level = 0, ""
        while found := _PREFIX.match(line, at):
            at, source, level = found.end(), found["source"] or source, found["level"] or level
            level = found["error"] if keeps_levels and found["error"] else level
        rest = line[at : at + LONGEST_LINE]
        # A logger may pass on a whole traceback as a warning. On any other line, its level says how much that matters.
        is_plain = level and (keeps_levels or _MAY_BE_HARMLESS.search(rest)) and not _START.match(rest.lstrip())
        by_source.setdefault(source, []).append(f"{level} {rest.lstrip()}" if is_plain else rest)
    return [line for lines in by_source.values() for line in lines]


def _unwrapped(lines: list[str], joint: str) -> str:
    parts: list[str] = []
    for before, line in zip(["", *lines], lines, strict=False):
        is_rest = len(before.strip()) >= SHORTEST_WRAP and line.strip() and not _START.match(line.lstrip())
        if is_rest and joint:
            parts[-1:] = [parts[-1].rstrip(), joint + line.lstrip()]
        else:
            gap = " " if before.endswith(",") else ""
            parts.append((gap if is_rest else "\n") + line)
    return "".join(parts)


def _starts_anew(line: str, after: str) -> bool:
    is_new_sentence = line.endswith("!") and after[:1].isupper()
    return bool(_START.match(after.lstrip())) or after[:8] == line[:8] or after.startswith("   ") or is_new_sentence


def _uncut(lines: list[str]) -> list[str]:
    """A terminal cuts every long line at the same column, and then nothing need be guessed."""
    width = max(map(len, lines), default=0)
    if width < SHORTEST_WRAP or (width not in USUAL_WIDTHS and sum(len(line) == width for line in lines) < 3):
        return []
    ends = (
        "" if len(line) == width and not _starts_anew(line, after) else "\n"
        for line, after in itertools.pairwise([*lines, ""])
    )
    return ["".join(line + end for line, end in zip(lines, ends, strict=True))]


def unfolded(text: str) -> str:
    """Joins each line to the next if that one's first word would not have fitted on it."""
    lines = text.split("\n")
    width = max(map(len, lines))
    if not SHORTEST_WRAP <= width <= max(USUAL_WIDTHS):
        return text
    ends = (
        " " if after and len(line) + len(after.split(" ")[0]) >= width and not _START.match(after) else "\n"
        for line, after in itertools.pairwise([*lines, ""])
    )
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def _stripped(text: str) -> str:
    return "\n".join(line.strip()[:LONGEST_LINE] for line in text.split("\n"))


def readings(text: str, *, keeps_levels: bool = False) -> Iterator[Reading]:
    """Each way in which it may be meant, the likeliest first. Every line is stripped."""
    text = _SPACED.sub(lambda found: found[0][::2], text)
    text = _ENDLESS_NUMBER.sub(r"\1", _LINK.sub(r"\1", _BOLD.sub("", _COLOUR.sub("", text))))
    text = _PROMPT.sub("In [0]: ", _AS_CODE.sub(r"\2", _FENCE.sub("\n", _ESCAPED_STAR.sub("*", text))))
    text = re.sub(r"(?m)^(?=Python error: (?:Segm|Abort|Bus|Illegal|Float))", "Fatal ", text)  # the paste began late
    text = re.sub(r"(?<=Symbol not found:) *\n+(?=_\w+$)", " ", text, flags=re.MULTILINE)
    text = re.sub(r"(?<=\w:) *\n *(?=undefined symbol: |cannot open shared object)", " ", text)
    if len(lines := text.split("\n")) > 3 and all(re.match(r"\d+\.\d\d+(?: |$)|$", line) for line in lines[1:-1]):
        text = re.sub(r"(?m)^\d+\.\d+ ?", "", text)  # the seconds of a step, from Docker's builder
    unescaped = "\n".join(map(_unescaped, text.splitlines()))
    unescaped = unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON escapes half characters
    joined: list[Reading] = []  # they come last, as they may put a space into a name that a terminal has cut
    for each in dict.fromkeys([unescaped, text]):
        bare = _without_markup(each)
        lines = _without_prefixes(bare, keeps_levels=keeps_levels)
        uncut = [*("\n".join(_without_prefixes(whole)) for whole in _uncut(bare.splitlines())), *_uncut(lines)]
        plain = "\n".join(lines)
        divided = [_JOINED.sub("\n", plain)] if each == unescaped else []
        for reading in (*uncut, plain, *divided):
            yield Reading(_stripped(reading), is_guess=False)
        joined.append(Reading(unfolded(plain), is_guess=False))
        joined += [Reading(_unwrapped(lines, joint), is_guess=True) for joint in ("", " ")]
    yield from (reading._replace(text=_stripped(reading.text)) for reading in joined)
