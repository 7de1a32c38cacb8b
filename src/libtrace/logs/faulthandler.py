"""Python's faulthandler. From 3.14 it has a native stack too, which is read like any other."""

import re
from collections.abc import Iterator

from libtrace.events import PythonFrame
from libtrace.knowledge.packages import package_of
from libtrace.knowledge.prose import begins_as_prose, is_in_prose
from libtrace.knowledge.signals import signal_meant
from libtrace.knowledge.windows_codes import CODES_BY_WORDS
from libtrace.logs.lines_before import add_what_ran, words_before
from libtrace.logs.observations import Fault, LogFormat
from libtrace.logs.stacks import number
from libtrace.logs.tracebacks import LONGEST, is_warning, python_lines
from libtrace.vocabulary.records import Platform

MOST_FAULTS = 20
FEW_PACKAGES = 6
_EXTENSIONS = re.compile(r"Extension modules: (.+) \(total: ")
_HEADING = re.compile(
    r"Fatal Python error: (?:(?:pygame_parachute: )?\(pygame parachute\) )?"
    r"(?:(?P<signal>Segmentation [Ff]ault|Aborted|Bus error"
    r"|Illegal instruction|Floating.point exception)|\S)"
    rf"|Windows fatal exception: (?:(?P<named>{'|'.join(CODES_BY_WORDS)})|code (?P<code>0x[ce]\w{{7}}|0x80000003))"
)
_OWN_STACK = re.compile(
    r"(?:Current thread \S+(?: \[.*\])?|Stack) \(most recent call first\):\n?((?:(?!Thread |Current ).*\n?)*)"
)
_OTHER_STACK = re.compile(r"Thread \S+(?: \[.*\])? \(most recent call first\):\n?((?:(?!Thread |Current ).*\n?)*)")
_ANY_STACK = re.compile(r"(?:Current t|T)hread \S+(?: \[.*\])? \(most recent call first")
_IMPORTING = re.compile(r"(?:.*importlib.*\n){0,2}.*in (?:create|exec)_module")


def _is_main_thread(frames: list[PythonFrame]) -> bool:
    """The main thread comes last, so with it the list is whole."""
    return any(each.function in ("<module>", "_run_module_as_main") for each in frames[-1:])


def _add_stack(fault: Fault, part: str) -> None:
    if listed := _EXTENSIONS.search(part):
        packages = list(dict.fromkeys(name.partition(".")[0] for name in listed[1].split(", ")))
        fault.extensions = packages if len(packages) <= FEW_PACKAGES else []
    if own := _OWN_STACK.search(part):
        fault.python, fault.is_in_import = (
            python_lines(own[1].partition("Traceback")[0]),
            bool(_IMPORTING.match(own[1])),
        )
        fault.is_in_collector = own[1].startswith("Garbage-collecting")
        if not fault.python and (cut := re.match(r'File "(.*)', own[1].strip())):
            fault.python = [PythonFrame(cut[1].partition('"')[0], 0, "")] if package_of(cut[1]) else []
        elif not fault.python and part[own.start(1) :].strip():
            fault.likely.append("Its thread has no Python line: it is a native one, or Python was exiting.")
    elif len(others := _OTHER_STACK.findall(part)) == 1 and _is_main_thread(python_lines(others[0])):
        fault.python = python_lines(others[0])
        fault.likely.append("No thread is marked `Current thread`, so the one that crashed may be a native one.")
    elif others:
        fault.likely.append("No thread here is marked `Current thread`: a native one crashed, or that part is cut off.")


def parse(text: str, *, has_crashed: bool) -> Iterator[Fault]:
    """`has_crashed` is what the rest of the log says. Without that, threads with no heading may be of a timeout."""
    headings = [each for each in _HEADING.finditer(text) if not is_in_prose(text, *each.span())][:MOST_FAULTS]
    for heading, following in zip(headings, [*headings[1:], None], strict=False):
        fault = Fault(format=LogFormat.FAULTHANDLER, position=heading.start())
        if heading[0].startswith("Windows"):
            fault.platform, fault.code = (
                Platform.WINDOWS,
                CODES_BY_WORDS.get(heading["named"]) or number(heading["code"]),
            )
        else:
            fault.signal = signal_meant(heading["signal"] or "abort", is_macos=False)
        _add_stack(fault, text[heading.end() : following.start() if following else heading.end() + LONGEST])
        if all(frame.path.startswith("<") for frame in fault.python):  # as typed at a prompt
            fault.python = []
            add_what_ran(fault, text, *heading.span())
            words = words_before(text, heading.start(), 1) or ""
            fault.last_words = words if words and not (is_warning(words) or begins_as_prose(words)) else None
        if fault.python or heading.lastgroup:  # any other fatal error is a known message
            yield fault
    is_current = "Current thread" in text
    if not headings and (is_current or has_crashed) and (cut := _ANY_STACK.search(text)):
        fault = Fault(format=LogFormat.FAULTHANDLER, position=cut.start(), is_called_a_crash=True)
        _add_stack(fault, text[cut.start() : cut.start() + LONGEST])
        yield fault
