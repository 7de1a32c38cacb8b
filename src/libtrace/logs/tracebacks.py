"""Python's stacks, as Python, IPython, pytest, rich and py-spy print them."""

import re
import sys

from libtrace.events import PythonFrame
from libtrace.knowledge.packages import package_at_fault

HEADING = "Traceback (most recent call last)"
LONGEST = 40_000
NO_KINDS = "(?!)"  # for a message that is on its exception's own line
_LAYOUTS = (
    r'File "(?P<path>[^"\n]+)", line (?P<line>\d+),? in (?P<function><\w+>|[\w.]+)',
    r"^File (?P<path>\S[^\n:]*(?::[\\/][^\n:]+)?\.pyx?):(?P<line>\d+)(?:, in (?P<function>[\w.<>]+))?",
    r"^(?P<path>\S[^\n]{0,300}\.py) in (?P<function><\w+>|\w+)(?:\(.*)?\n(?:\d.*\n){0,6}-*> ?(?P<line>\d+)",
    r"^(?:│ )?(?P<path>\S+\.py):(?P<line>\d+):? in (?P<function><\w+>|\w+)",
    r"^(?P<function><\w+>|\w+) \((?P<path>\S+\.py):(?P<line>\d+)\)$",
)
_FRAMES = [re.compile(each, re.MULTILINE) for each in _LAYOUTS]
EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception)\b(?::.*)?$", re.MULTILINE)
_WARNING = re.compile(
    r"[Ww]arning\b|\b[WI] (?:tensorflow|external)|^[WI]\d{4} |\b(?:WARNING|INFO|DEBUG|(?<!NCCL )WARN)\b|\[[WI][\]:]"
    # After these, PyTorch tries another address, and NCCL uses sockets.
    r"|\[W\d* [\d:. ]*socket\.cpp|NCCL WARN Failed to open libibverbs"
    r"|failed call to cuInit|\(ignored\)|: ignored|[Ff]all(?:ing|s)? ?back|Retrying"
)
_VERSIONED = re.compile(
    r'File "[^"\n]{0,300}/python(?P<major>\d)\.(?P<minor>\d+)/(?P<packages>(?:site|dist)-packages)?'
)
_NO_PYTHON = re.compile(r"importlib|<unknown>|\.(?:c|cc|cpp|h)$")
_IMPORT = re.compile(r"^`?(?:In \[\d+\]: |-+> ?\d+ +)?(?:import|from) ([A-Za-z]\w*)(?=[ .`]|$)(.*)", re.MULTILINE)


def python_lines(text: str) -> list[PythonFrame]:
    """In the order of the text."""
    frames = max((list(layout.finditer(text)) for layout in _FRAMES), key=len)
    return [
        PythonFrame(each["path"], int(each["line"]), each["function"] or "<module>")
        for each in frames
        if not _NO_PYTHON.search(each["path"])
    ]


def two_pythons(text: str) -> tuple[str, str] | None:
    """The version of the standard library, and that of the packages' folders, if each has one and they differ."""
    versions: dict[bool, set[str]] = {False: set(), True: set()}
    for found in _VERSIONED.finditer(text):
        versions[bool(found["packages"])].add(f"{found['major']}.{found['minor']}")
    standard, installed = versions[False], versions[True] - versions[False]
    return (min(standard), min(installed)) if len(standard) == len(installed) == 1 else None


def line_at(text: str, position: int) -> str:
    end = text.find("\n", position)
    return text[text.rfind("\n", 0, position) + 1 : end if end >= 0 else None]


def is_warning(line: str) -> bool:
    return bool(_WARNING.search(line))


def is_logged_for_debugging(text: str, position: int) -> bool:
    """Whether it ends a traceback that a debug line introduces: the program has tried something, and goes on."""
    start = text.rfind(HEADING, max(position - LONGEST, 0), position)
    if start <= 0 or not re.search(r"\bDEBUG\b.*(?i:fail|error|exception)", line_at(text, start - 1)):
        return False
    return not EXCEPTION.search(text, start, text.rfind("\n", 0, position) + 1)


def traceback_before(text: str, position: int, kinds: str) -> list[PythonFrame]:
    """The one that ends on this line, or in an exception of these `kinds`, whose message may run on to here.

    Its heading may be cut off.
    """
    earliest, line_start = max(position - LONGEST, 0), text.rfind("\n", 0, position) + 1
    start = max(text.rfind(HEADING, earliest, position), earliest)
    ended = [each for each in EXCEPTION.finditer(text, start, line_start) if not re.search(kinds, each[0])]
    return python_lines(text[ended[-1].end() if ended else start : position])[::-1]


def imported_before(text: str, position: int, python: list[PythonFrame]) -> str | None:
    """The package whose import failed: that of the traceback's last statement, or the one whose folder it ends in."""
    line_start = text.rfind("\n", 0, position) + 1
    if said := re.match(r"import ([A-Za-z]\w*)\S* (?:fails|gives|raises|throws)\b", text[line_start:position]):
        return said[1]
    has_package = package_at_fault(frame.path for frame in python)
    for found in reversed(list(_IMPORT.finditer(text, max(line_start - LONGEST, 0), line_start))):
        name, rest = found[1], text[found.end() : line_start]
        if rest.startswith("\n...\n") and not python_lines(rest):  # an editor has left out the frames inside it
            return name
        if has_package:
            return None
        is_last = not rest.strip("\n^~")
        is_its_folder = any(name in re.split(r"[/\\]", frame.path) for frame in python[:2])
        if (is_last or is_its_folder) and name not in sys.stdlib_module_names:
            return name
    return None


def traceback_near(text: str, position: int, kinds: str) -> list[PythonFrame]:
    """Native code prints its part before Python prints the exception."""
    if earlier := traceback_before(text, position, kinds):
        return earlier
    start = text.find(HEADING, position, position + LONGEST)
    if start < 0:
        return []
    exception = EXCEPTION.search(text, start, start + LONGEST)
    return python_lines(text[start : exception.start()])[::-1] if exception else []  # cut off, it lacks the place
