"""Tracebacks whose message is cut off, or says nothing known. Their last frames may still show what failed."""

import re

from libtrace.knowledge.messages import Mention
from libtrace.knowledge.messages.families import tracebacks as rows
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.knowledge.packages import distribution_of
from libtrace.logs.observations import Message
from libtrace.logs.tracebacks import HEADING, LONGEST, is_logged_for_debugging, python_lines

LAST_LINES = 600  # characters
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception)(?::.*)?$", re.MULTILINE)
_IPYTHON_HEADING = re.compile(r"^(\w+(?:Error|Exception|Pool)) +Traceback \(most", re.MULTILINE)
_RAISE = re.compile(r"""^(?:-+> ?\d+ +)?raise ([\w.]+)\(((?:\s*(?:\d+ +)?f?(?:".*"|'.*'))+)""", re.MULTILINE)
_LOADS = re.compile(r"(?i)^(?:-+> ?\d+ +)?(?!\d).*(?:dlopen|[CW]i?n?DLL|load_?\w*lib(?:rary)?)\(", re.MULTILINE)
_MISSING = re.compile(r"cannot import name '?(?P<name>\w+)|No module named '?(?P<module>\w+\.[\w.]+)")
_OWN_IMPORT = re.compile(r"^(?:-+> ?\d+ +)?from (?P<parent>\.+|[\w.]+) import ", re.MULTILINE)
_OF_FAULTHANDLER = re.compile(r'^File ".*", line \d+ in \S+$', re.MULTILINE)
_OF_A_THREAD = re.compile(r'^Thread:? (?:0x\w+|\d+|\w*Thread).*\nFile "', re.MULTILINE)


def with_its_exception(text: str) -> str | None:
    """The text with the last line that a cut traceback would have had, as far as its source shows that."""
    start = max(text.rfind(HEADING), 0)
    if _EXCEPTION.search(text, start) or not python_lines(text[start:]):
        return None
    if raised := _RAISE.search(text, max(len(text) - LAST_LINES, start)):
        words = " ".join(each[1] for each in re.findall(r"""(["'])(.*)\1""", raised[2]))
        return f"{text}\n{raised[1]}: {words}"
    kinds = _IPYTHON_HEADING.findall(text)
    return f"{text}\n{kinds[-1]}: " if kinds else None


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
    if top not in folders or not is_from_a_folder or "circular" in exception[0]:
        return None
    parties = message.told[0].parties
    parties["library"] = missing["module"] or missing["name"]
    if not parent.startswith("."):
        parties["package"] = distribution_of(top)
    return message


def _failed_load(text: str, exception: re.Match[str] | None) -> Message | None:
    end = exception.start() if exception else len(text)
    message = _message(rows.IN_A_LOAD, text, end, **({"said": exception[0]} if exception else {}))
    if not message.python or (exception and not re.match(r"\S*(?:OS|Import|Windows|FileNotFound)Error", exception[0])):
        return None
    is_in_loader = any(_LOADS.match(f"{frame.function}(") for frame in message.python[:2])
    return message if is_in_loader or _LOADS.search(text, max(end - 200, 0), end) else None


def silent_traceback(text: str) -> Message | None:
    exceptions = [each for each in _EXCEPTION.finditer(text) if not is_logged_for_debugging(text, each.start())][:5]
    for exception in exceptions:
        if message := _own_part(text, exception) or _failed_load(text, exception):
            return message
    if exceptions:
        return None
    if message := _failed_load(text, None):
        return message
    kinds = _IPYTHON_HEADING.findall(text)
    if kinds[-1:] in (["ImportError"], ["OSError"]):
        message = _message(rows.IN_AN_IMPORT, text, len(text))
        return message if message.python and message.python[0].function == "<module>" else None
    if thread := _OF_A_THREAD.search(text):
        return _message(rows.OF_THREADS, text, thread.start())
    frames = _OF_FAULTHANDLER.findall(text, 0, LONGEST)
    return _message(rows.WITHOUT_HEADING, text, 0) if len(frames) > 2 else None
