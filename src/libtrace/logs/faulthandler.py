"""Python's faulthandler. From 3.14 it has a native stack too, which is read like any other."""

import re
from collections.abc import Iterator

from libtrace.knowledge.prose import is_in_prose
from libtrace.knowledge.signals import signal_meant
from libtrace.knowledge.windows_codes import CODES_BY_WORDS
from libtrace.logs.lines_before import add_what_ran
from libtrace.logs.observations import Fault, LogFormat
from libtrace.logs.stacks import number
from libtrace.logs.tracebacks import LONGEST, python_lines
from libtrace.vocabulary.records import Platform

MOST_FAULTS = 20
_HEADING = re.compile(
    r"Fatal Python error: (?:(?:pygame_parachute: )?\(pygame parachute\) )?"
    r"(?:(?P<signal>Segmentation [Ff]ault|Aborted|Bus error"
    r"|Illegal instruction|Floating.point exception)|\S)"
    rf"|Windows fatal exception: (?:(?P<named>{'|'.join(CODES_BY_WORDS)})|code (?P<code>0x[ce]\w{{7}}))"
)
_OWN_STACK = re.compile(
    r"(?:Current thread \S+(?: \[.*\])?|Stack) \(most recent call first\):\n?((?:(?!Thread |Current ).*\n?)*)"
)
_OTHER_STACK = re.compile(r"Thread \S+(?: \[.*\])? \(most recent call first\):\n?((?:(?!Thread |Current ).*\n?)*)")
_IMPORTING = re.compile(r"(?:.*importlib.*\n){0,2}.*in (?:create|exec)_module")


def _add_stack(fault: Fault, part: str) -> None:
    if own := _OWN_STACK.search(part):
        fault.python, fault.is_in_import = (
            python_lines(own[1].partition("Traceback")[0]),
            bool(_IMPORTING.match(own[1])),
        )
        fault.is_in_collector = own[1].startswith("Garbage-collecting")
    elif len(others := _OTHER_STACK.findall(part)) == 1:
        fault.python = python_lines(others[0])
        if fault.python:
            fault.likely.append("It is not marked as the thread that crashed, so a native one may have, beside it.")
    if not fault.python and (own or _OTHER_STACK.search(part)):
        fault.likely.append("The log has no Python line for its thread: it is a native one, or Python was exiting.")


def parse(text: str) -> Iterator[Fault]:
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
        if fault.python or heading.lastgroup:  # any other fatal error is a known message
            yield fault
    if not headings and (cut := re.search(r"Current thread \S+(?: \[.*\])? \(most recent call first", text)):
        fault = Fault(format=LogFormat.FAULTHANDLER, position=cut.start())
        _add_stack(fault, text[cut.start() : cut.start() + LONGEST])
        yield fault
