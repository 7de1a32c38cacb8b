"""Pieces that several formats share."""

import re
from collections.abc import Iterable

from libtrace.events import PythonFrame
from libtrace.logs.sightings import Frame

HEX = "0x[0-9a-fA-F]+"
_PYTHON_LINE = re.compile(r'^File "(.+?)", line (\d+),? in (<\w+>|[\w.]+)', re.MULTILINE)
_BACKTRACE = re.compile(
    rf"^\[bt\] ?\((\d+)\) ?(?P<module>[^\s(]+) ?(?:\((?P<symbol>.*?)\+(?P<offset>{HEX})\))? ?\[(?P<address>{HEX})\]",
    re.MULTILINE,
)
_C10_FRAME = re.compile(
    rf"^frame #(\d+): (?P<symbol>.+?) \+ (?P<offset>{HEX}) \((?P<address>{HEX}) in (?P<module>[^\n]+?)\)", re.MULTILINE
)


def number(text: str | None) -> int | None:
    return int(text.replace("`", ""), 16) if text else None


def python_lines(text: str) -> list[PythonFrame]:
    return [
        PythonFrame(path, int(line), function)
        for path, line, function in _PYTHON_LINE.findall(text)
        if "importlib" not in path
    ]


def traceback_before(text: str, position: int) -> list[PythonFrame]:
    start = text.rfind("Traceback (most recent call last)", 0, position)
    return python_lines(text[start:position])[::-1] if start >= 0 else []


def traceback_near(text: str, position: int) -> list[PythonFrame]:
    """Native code prints its part before Python prints the exception."""
    later = re.compile(
        r"Traceback \(most recent call last\).*?^\S*(Error|Exception)\b", re.DOTALL | re.MULTILINE
    ).search(text, position)
    return traceback_before(text, position) or (python_lines(later[0])[::-1] if later else [])


def runs_of(matches: Iterable[re.Match[str]]) -> list[list[re.Match[str]]]:
    """Splits frames into stacks, by the number in their first group."""
    runs: list[list[re.Match[str]]] = []
    for match in matches:
        if not runs or int(match[1]) <= int(runs[-1][-1][1]):
            runs.append([])
        runs[-1].append(match)
    return runs


def cpp_trace(text: str, start: int = 0) -> tuple[str, list[Frame]] | None:
    """The format and the frames of the first stack that a library has printed by itself."""
    for name, pattern in (("DGL", _BACKTRACE), ("PyTorch", _C10_FRAME)):
        for run in runs_of(pattern.finditer(text, start))[:1]:
            return name, [_printed_frame(each) for each in run]
    return None


def _printed_frame(found: re.Match[str]) -> Frame:
    symbol = None if found["symbol"] == "<unknown function>" else found["symbol"] or None
    offset = None if symbol else number(found["offset"])  # otherwise it counts from the symbol
    return Frame(module=found["module"], symbol=symbol, offset=offset, address=number(found["address"]))
