"""Tracebacks whose message is cut off, or says nothing known. Their last frames may still show what failed."""

import itertools
import re

from libtrace.knowledge.messages import Mention
from libtrace.knowledge.messages.families import tracebacks as rows
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.knowledge.packages import distribution_of
from libtrace.logs.observations import Message
from libtrace.logs.tracebacks import EXCEPTION, HEADING, LONGEST, is_logged_for_debugging, python_lines

LAST_LINES = 600  # characters
MOST_EXCEPTIONS = 5
_IPYTHON_HEADING = re.compile(r"^(\w+(?:Error|Exception|Pool|Interrupt)) +Traceback \(most", re.MULTILINE)
_RAISE = re.compile(r"^(?:-+> ?\d+ +)?raise ([\w.]+)\(([^)]*)", re.MULTILINE)
_LOADS = re.compile(r"(?i)^(?:-+> ?\d+ +)?(?!\d).*(?:dlopen|[CW]i?n?DLL|load\w{0,40}lib(?:rary)?)\(", re.MULTILINE)
_MISSING = re.compile(r"cannot import name '?(?P<name>\w+)|No module named '?(?P<module>\w+\.[\w.]+)")
_OF_PLAIN_PYTHON = re.compile(r"circular|(?<!__init__)\.py\)$")
_DATA_FILE = re.compile(r"\[Errno 2\] .*\.(?:json|csv|txt|ya?ml|toml|xml|db|pkl)'$")
_OWN_IMPORT = re.compile(r"^(?:-+> ?\d+ +)?from (?P<parent>\.+|[\w.]+) import ", re.MULTILINE)
_OF_CTYPES = {"__init__": rows.IN_A_LOAD, "__getitem__": rows.NO_FUNCTION, "__getattr__": rows.NO_FUNCTION}
_NATIVE_CALL = re.compile(r"\b(?:_C|_lib|_LIB|_ext|_backend|\w+_cuda|torch\.ops)\b.*\(.*\n(?:[~^]+\n)?\Z")
_OF_PY_SPY = re.compile(r"^\S+ \(\S+\.py:\d+\)$", re.MULTILINE)
_OF_FAULTHANDLER = re.compile(r'^File ".*", line \d+ in \S+$', re.MULTILINE)
_OF_A_THREAD = re.compile(r'^Thread:? (?:0x\w+|\d+|\w*Thread).*\nFile "', re.MULTILINE)


def with_its_exception(text: str) -> str | None:
    """The text with the last line that a cut traceback would have had, as far as its source shows that."""
    start = max(text.rfind(HEADING), 0)
    if EXCEPTION.search(text, start) or not (python_lines(text[start:]) or _RAISE.match(text)):
        return None
    if raised := _RAISE.search(text, max(len(text) - LAST_LINES, start)):
        words = " ".join(re.sub(r"""(?m)^\d+ |f?"|\\n""", "", raised[2]).split())
        return f"{text}\n{raised[1]}: {words}"
    kinds = _IPYTHON_HEADING.findall(text)
    return f"{text}\n{kinds[-1]}: " if kinds and kinds[-1] != "KeyboardInterrupt" else None


def _message(row: KnownMessage, text: str, end: int, **parties: str) -> Message:
    message = Message(format=row.source, position=end, told=[Mention(row, end, end, parties)])
    message.is_serious = row.weight is not Weight.WARNING
    message.python = python_lines(text[max(text.rfind(HEADING, 0, end), end - LONGEST, 0) : end])[::-1]
    return message


def _own_part(text: str, exception: re.Match[str]) -> Message | None:
    """A package's own Python files are seldom missing, but its compiled modules often are."""
    message = _message(rows.OWN_PART, text, exception.start(), said=exception[0])
    missing = _MISSING.search(exception[0])
    if not (missing and message.python):
        return None
    folders = re.split(r"[/\\]", message.python[0].path)[:-1]
    statement = _OWN_IMPORT.findall(text, max(exception.start() - 200, 0), exception.start())
    parent = missing["module"] or next(reversed(statement), "")
    top = folders[-1] if parent.startswith(".") and folders else parent.partition(".")[0]
    # From a module of Python's, a missing name is only a mistake in the code.
    is_from_a_folder = missing["module"] or message.python[0].path.endswith("__init__.py")
    if top not in folders or not is_from_a_folder or _OF_PLAIN_PYTHON.search(exception[0]):
        return None
    parties = message.told[0].parties
    parties["library"] = missing["module"] or missing["name"]
    if not parent.startswith("."):
        parties["package"] = distribution_of(top)
    return message


def _failed_load(text: str, exception: re.Match[str] | None) -> Message | None:
    end = exception.start() if exception else len(text)
    message = _message(rows.IN_A_LOAD, text, end, **({"said": exception[0]} if exception else {}))
    if not message.python:
        return None
    innermost = message.python[0]
    if re.search(r"ctypes[/\\]__init__\.py$", innermost.path) and innermost.function in _OF_CTYPES:
        row = rows.NO_PATH if exception and "NoneType" in exception[0] else _OF_CTYPES[innermost.function]
        return _message(row, text, end, **message.told[0].parties)
    if exception and not re.match(r"\S*(?:OS|Import|Windows|FileNotFound)Error", exception[0]):
        return None
    if exception and _DATA_FILE.search(exception[0]):  # a function that loads a library of songs, say
        return None
    is_in_loader = any(_LOADS.match(f"{frame.function}(") for frame in message.python[:2])
    return message if is_in_loader or _LOADS.search(text, max(end - 200, 0), end) else None


def _raised_natively(text: str, exception: re.Match[str]) -> Message | None:
    message = _message(rows.FROM_NATIVE_CODE, text, exception.start(), said=exception[0])
    is_in_cython = any(frame.path.endswith((".pyx", ".pxi")) for frame in message.python[:1])
    is_native = is_in_cython or _NATIVE_CALL.search(text, max(exception.start() - 300, 0), exception.start())
    is_of_its_kinds = re.match(r"\S*(?:Runtime|Memory|System)Error", exception[0])
    return message if message.python and is_native and is_of_its_kinds else None


def _exceptions(text: str) -> list[re.Match[str]]:
    return list(itertools.islice(EXCEPTION.finditer(text), MOST_EXCEPTIONS))


def failed_load_in(text: str) -> Message | None:
    found = [_failed_load(text, each) for each in _exceptions(text)] or [_failed_load(text, None)]
    return next((each for each in found if each and not is_logged_for_debugging(text, each.position)), None)


def _without_exception(text: str) -> Message | None:
    kind = "".join(_IPYTHON_HEADING.findall(text)[-1:])
    if kind in ("ImportError", "OSError"):
        message = _message(rows.IN_AN_IMPORT, text, len(text))
        return message if message.python and message.python[0].function == "<module>" else None
    if kind == "KeyboardInterrupt" or (f"^C{HEADING}" in text and "KeyboardInterrupt" not in text):
        return _message(rows.INTERRUPTED, text, len(text))
    if _OF_A_THREAD.search(text) or len(_OF_PY_SPY.findall(text, 0, LONGEST)) > 2:
        return _message(rows.OF_THREADS, text, 0)
    return _message(rows.WITHOUT_HEADING, text, 0) if len(_OF_FAULTHANDLER.findall(text, 0, LONGEST)) > 2 else None


def silent_traceback(text: str) -> Message | None:
    raised = [each for each in _exceptions(text) if not is_logged_for_debugging(text, each.start())]
    found = (
        *(_own_part(text, each) for each in raised),
        failed_load_in(text),
        *(_raised_natively(text, each) for each in raised),
        None if EXCEPTION.search(text) else _without_exception(text),
    )
    return next(filter(None, found), None)
