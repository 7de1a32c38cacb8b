"""What the lines before a crash show: the test or the statement that was running, and its last words."""

import re

from libtrace.logs.observations import Fault
from libtrace.logs.tracebacks import line_at

NEARBY = 600  # characters
_COMPLAINT = re.compile(
    r"(?i)(error|assert|fatal|failed|cannot|could not"
    r"|unable to|must be|invalid|unsupported|not supported|exception|corrupt|overflow|deleted)"
)
_LAST_IMPORT = re.compile(
    r"""(?m:^|\]: |-c ["'])(?:import|from) (?!(?i:ok|done|succe\w+|finished|complete\w*|\w+ed)\b)(\w+)"""
    r"""(?:[\w.]*(?: as \w+| import [^\n;]+)?["'`]* *(?:#.*)?)\n+\Z"""
)
_IMPORT_AS_COMMAND = re.compile(r""".{0,200}? -c ["']?(?:import|from) (\w+)[\w. ]*["']?$""", re.MULTILINE)
_RUNNING = re.compile(
    r"(?:^|\s)(\S*test\w*\.py(?:::\S*[\w\]]|:\d+: \S*\w)?)[ .sxXFE]*\n?\Z|^In \[\d+\]: (.{1,200})\n\Z"
    r"""|python[\d.]* -c (["'].{1,200}["'])\n\Z""",
    re.MULTILINE,
)
_OTHER_PROGRAM = re.compile(r"\S+: line \d+: +\d+ [A-Z][^/\n]{5,45}  (?!.*(?i:python|\.py\b))(\.?/.{1,200})")
_CHILD = re.compile(r"CalledProcessError: Command '(?!.*python)(.{1,200})' ")
_OF_THE_REPORT = re.compile(
    r"Fatal ?(?:Python|Error:(?: `|$))|Error Message|error_file|^File |^\*\*\* |^Exception (?:Type|Codes|Note)"
    r"|[-=*]{20}|Windows fatal exception"
)
_RESULT_OF_TESTS = re.compile(r"(?:Ran \d+ tests? in .*\n+(?:OK|FAILED).*|\d+ passed.* in [\d.]+ ?s.*)\n+\Z")
_SOURCE_LINE = re.compile(r'^File ".*", line \d+, in .*\n(?![\w.]+(?:Error|Exception)\b).*\n', re.MULTILINE)
_TEST_ON_ITS_LINE = re.compile(r"(?:^|\s)(\S*test\w*\.py(?:::\S*[\w\]]|:\d+: \S*\w))\s")


def words_before(text: str, position: int, lines_back: int = 4) -> str | None:
    """Whoever aborts usually says why first."""
    before = re.sub(r"\[\S+\] \*\*\* Process received signal.*", "", text[max(position - 3000, 0) : position])
    lines = [line for line in _SOURCE_LINE.sub("", before).split("\n")[:-1] if line]
    complaints = (line for line in reversed(lines[-lines_back:]) if _COMPLAINT.search(line))
    return next((line[:300] for line in complaints if not _OF_THE_REPORT.search(line)), None)


def reason_before(text: str, position: int) -> str | None:
    """For a library that ends the process. Its reason may have no word of complaint, but then begins with its name."""
    last = text[max(position - NEARBY, 0) : text.rfind("\n", 0, position) + 1].rstrip().rpartition("\n")[2]
    return words_before(text, position) or (last[:300] if re.match(r"[a-z][\w.-]+: \S", last) else None)


def add_what_ran(fault: Fault, text: str, start: int, end: int) -> None:
    """For a crash that is told between `start` and `end`."""
    earliest, line_start = max(start - NEARBY, 0), text.rfind("\n", 0, start) + 1
    last_import = _LAST_IMPORT.search(text, earliest, line_start) or _IMPORT_AS_COMMAND.match(text, end)
    fault.imported = last_import[1] if last_import else None
    fault.is_imported_alone = bool(last_import and " -c " in line_at(text, last_import.start(1)))
    fault.is_under_a_limit = bool(re.search(r"ulimit -S?v\s+\d", text[earliest:line_start]))
    fault.is_after_the_work = bool(_RESULT_OF_TESTS.search(text, earliest, line_start))
    running = _RUNNING.search(text, earliest, start) or _RUNNING.search(text, earliest, line_start)
    running = running or _TEST_ON_ITS_LINE.search(text, max(line_start, earliest), start)
    if running and not fault.imported:
        fault.during = running[running.lastindex or 0]
    elif command := _OTHER_PROGRAM.match(text, line_start) or _CHILD.search(text, max(line_start, earliest), start):
        fault.during, fault.is_of_another_program = command[1], True
