"""Pasted logs, from text to observations: one for each failure, however many lines tell of it."""

import re
from typing import NamedTuple

from libtrace.knowledge.cuda import Capability
from libtrace.knowledge.messages import Mention, mentions
from libtrace.knowledge.messages.row import Weight
from libtrace.logs import apple, cuda_messages, faulthandler, loader_errors, sanitizer
from libtrace.logs.cleanup import decode, readings, unfolded
from libtrace.logs.crashed_stack import crashed_stack
from libtrace.logs.deaths import as_failed_load, deaths, fault_told
from libtrace.logs.excerpt import excerpt
from libtrace.logs.last_resort import last_resort, unmarked_failure
from libtrace.logs.lines_before import reason_before, words_before
from libtrace.logs.observations import CudaError, Fault, Message, Observation, Wait
from libtrace.logs.precedence import first_errors, standing
from libtrace.logs.runtime_copies import runtime_copies
from libtrace.logs.silent_tracebacks import failed_load_in, silent_traceback, with_its_exception
from libtrace.logs.stacks import Stack, read_stacks
from libtrace.logs.tracebacks import EXCEPTION, LONGEST, is_warning, line_at, python_lines, traceback_near, two_pythons
from libtrace.vocabulary.records import Platform
from libtrace.vocabulary.verdicts import Rule

HANDLED = "During handling of the above exception"
BEFORE_A_CRASH = 1500  # characters
OF_THE_SAME_DEATH = ("a crash handler", "a parent process", "a shell", "gdb")
CAUSE_WORTH = 30  # of a reading in which a crash is only the sequel of something else
GUESS_COST = 1  # two lines that are wrongly joined often seem to hold a fact more
_LEADS_TO_A_CRASH = re.compile(rf"{EXCEPTION.pattern}|\[\S+ @ |HDF5-DIAG")  # the last two: of a damaged input
_SYSTEMS = {
    Platform.WINDOWS: re.compile(r"\b[A-Za-z]:\\\w|\.(?:dll|pyd|exe)\b|WinError|\\site-packages\\|DLL load"),
    Platform.MACOS: re.compile(
        r"\.dylib\b|-darwin\.so|(?<!:)/Users/|\.framework/|/opt/homebrew|trap: \d|fault: 11"
        r"|Bus error: 10|signal 10\W{1,3}SIGBUS|SIGBUS\(-10"  # which is 7 on Linux
        r"|MacBook|(?:zsh:|\[\d+\] +\d+) bus error  "  # on Linux, zsh mostly adds that a core was dumped
    ),
    Platform.LINUX: re.compile(r"linux-gnu|\.so\.\d|/home/|\(core dumped\)"),
}


class Log(NamedTuple):
    formats: list[str]
    observations: list[Observation]
    gpus: list[Capability]  # that it speaks of
    tells_of_core: bool = False
    two_pythons: tuple[str, str] | None = None


def _platform(text: str) -> Platform:
    counts = {platform: len(signs.findall(text)) for platform, signs in _SYSTEMS.items()}
    return max(reversed(counts), key=counts.__getitem__)


def _message(mention: Mention, text: str) -> Message:
    row, start = mention.row, mention.start
    message = Message(format=row.source, platform=row.platform, position=start, told=[mention])
    message.is_serious = row.weight is not Weight.WARNING and not re.search(r"\wWarning: ", line_at(text, start))
    message.is_serious &= not (row.is_catch_all and is_warning(line_at(text, start)))
    if row.follows_its_reason and (reason := reason_before(text, start)):
        mention.parties["reason"] = reason
    if row.leads_a_stack:
        message.python = python_lines(text[start : start + LONGEST])
    else:
        message.python = traceback_near(text, start, "ImportError|NCCL|Dist")
    return message


def _is_part(mention: Mention, other: Mention, text: str) -> bool:
    is_on_its_line = other.start <= mention.start and "\n" not in text[other.end : mention.start]
    return is_on_its_line and mention.parties.keys() == {"signal"} and "signal" in other.parties


def _faults(text: str, stacks: list[Stack], told: list[Mention], platform: Platform) -> list[Fault | Wait]:
    # A shell's words, such as Segmentation fault, are also a part of other tools' lines.
    own = [each for at, each in enumerate(told) if not any(_is_part(each, other, text) for other in told[:at])]
    of_messages = [fault for each in own if (fault := fault_told(each, text, platform))]
    for each in own:
        if each.row.follows_its_reason and "reason" not in each.parties and (reason := words_before(text, each.start)):
            each.parties["reason"] = reason
    of_python = list(faulthandler.parse(text, has_crashed=any(each.signal != "SIGKILL" for each in of_messages)))
    of_report = list(apple.parse(text))
    has_crashed = any(each.signal != "SIGKILL" for each in (*of_messages, *of_python))
    stack = crashed_stack(text, stacks, [each.told[0] for each in of_messages], has_crashed=has_crashed)
    if isinstance(stack, Wait):
        return [stack]
    if stack and stack.signal == "SIGABRT":
        stack.last_words = words_before(text, stack.position)
    if stack and not of_python:  # as from gdb's py-bt
        stack.python = python_lines(text[stack.position : stack.position + LONGEST].partition("call last")[0])
    return list(deaths(of_report[:1] or ([stack] if stack else []), of_python, of_messages))


def _parsed(text: str) -> Log:
    stacks, told, platform = read_stacks(text), list(mentions(text)), _platform(text)
    ends = _faults(text, stacks, [each for each in told if each.row.rule is Rule.CRASH], platform)
    errors = [*sanitizer.parse(text), *cuda_messages.parse(text, stacks)]
    copies = runtime_copies(text, [each for each in ends if isinstance(each, Fault)])
    by_weight = sorted(told, key=lambda each: each.row.weight.value)
    found = standing(
        text,
        [
            *(_message(each, text) for each in by_weight if each.row.rule is not Rule.CRASH),
            *loader_errors.parse(text),
            *first_errors(errors),
            *filter(None, [copies]),
            *(as_failed_load(each) if isinstance(each, Fault) else each for each in ends),
        ],
    )
    # NCCL looks for its optional plugins in every healthy job.
    found = [each for each in found if each.is_serious or "NCCL INFO" not in line_at(text, each.position)]
    for each in found:
        each.platform = each.platform or platform
    sources = (source for each in found for source in (each.format, *(mention.row.source for mention in each.told)))
    formats = list(dict.fromkeys(map(str, (*sources, *(each.format for each in errors if found)))))
    return Log(formats, found, cuda_messages.named_gpus(text) if errors else [])


def _is_whole(symbol: str) -> bool:
    return symbol.count("(") == symbol.count(")") and symbol.count("<") <= symbol.count(">")


def _worth(log: Log) -> int:
    """A line that was wrongly cut, or joined, loses frames and facts."""
    worth = 0
    for each in log.observations[:1]:
        worth += sum(value not in (None, "") for value in vars(each).values()) + len(each.python)
        worth += sum(1 + bool(frame.module) + bool(frame.symbol and _is_whole(frame.symbol)) for frame in each.native)
        worth += 2 * (each.handler_frames - 1) if isinstance(each, Fault) and each.handler_frames else 0
        worth += 3 * any(frame.module for frame in each.native[:1])  # the culprit's counts most
        worth += sum(len(told.parties) + 9 * (told.row.weight is Weight.CAUSE) for told in each.told)
        worth += 0 if isinstance(each, Fault | Wait) else CAUSE_WORTH
    has_note_and_crash = any(isinstance(each, Fault) for each in log.observations) and any(
        not each.is_serious for each in log.observations
    )
    return worth + CAUSE_WORTH * has_note_and_crash  # a warning that has swallowed the crash's line is worth less


def _best_reading(text: str) -> Log:
    costs: dict[str, int] = {}
    for reading in readings(text):
        costs.setdefault(reading.text, GUESS_COST * reading.is_guess)
    logs = ((_parsed(each), cost) for each, cost in costs.items())
    return max(logs, key=lambda pair: _worth(pair[0]) - pair[1])[0]


def _count_left_out(log: Log, text: str, part: str) -> None:
    errors = [each for each in log.observations if isinstance(each, CudaError)]
    for error in errors:
        error.count += sum(text.count(words) - part.count(words) for words in error.texts)


def _with_last_resort(log: Log, text: str) -> Log:
    """Not every reading is tried: some join words of lines that have nothing to do with each other."""
    message = last_resort(text) or last_resort(unfolded(text))
    if not (message and message.is_serious) and (whole := with_its_exception(text)):
        completed, raised = _parsed(whole), last_resort(whole)
        if not python_lines(text):  # a `raise` with no frame may be only a line of source
            for each in filter(None, [*completed.observations, raised]):
                each.is_serious = False
        if completed.observations and not log.observations:
            return completed
        message = raised or message
    if message and (later := text[message.position :].partition(HANDLED)[2]) and (load := failed_load_in(later)):
        message = load  # the package had another way to its library, and that one failed too
    if not (message and message.is_serious):
        unmarked = None if log.observations else unmarked_failure(text)
        others = [each for each in (silent_traceback(text), message, unmarked) if each]
        message = max(others, key=lambda each: each.is_serious, default=None)
    is_read = message and any(
        isinstance(each, CudaError) and each.line and each.line in line_at(text, message.position)
        for each in log.observations
    )
    if message is None or is_read or (log.observations and not message.is_serious):
        return log
    message.platform = _platform(text)
    return Log([message.format, *log.formats], [message, *log.observations], log.gpus)


def _with_what_came_before(log: Log, text: str) -> Log:
    """A crash may follow from an earlier line, which only a family knows."""
    fault = log.observations[-1]
    if not (isinstance(fault, Fault) and all(isinstance(each, Fault) for each in log.observations)):
        return log
    start = min(fault.position, *(each.start for each in fault.told), len(text))
    message = last_resort(text[: text.rfind("\n", 0, start) + 1][-BEFORE_A_CRASH:])
    has_own_reason = fault.native or fault.telling_message
    if message is None or (
        has_own_reason and not (message.is_serious and _LEADS_TO_A_CRASH.match(line_at(text, message.position)))
    ):
        return log
    if message.told[0].row.source in OF_THE_SAME_DEATH:
        return log
    if any(message.position <= each.position < start for each in log.observations[:-1]):
        return log  # it is of an earlier crash
    message.platform, message.is_serious = fault.platform, False
    fault.last_words, fault.follows_a_complaint = None, True
    return log._replace(formats=[*log.formats, message.format], observations=[*log.observations, message])


def read_log(content: bytes) -> Log:
    text = decode(content)
    part = excerpt(text)
    if part is not text and (report := next(apple.parse(text), None)):  # which cannot be cut
        return Log([str(report.format)], [report], [])
    log = _best_reading(part)
    if not any(each.is_serious for each in log.observations):
        log = _with_last_resort(log, next(readings(part, keeps_levels=True)).text)
    else:
        log = _with_what_came_before(log, next(readings(part)).text)
    if part is not text:
        _count_left_out(log, text, part)
    return log._replace(tells_of_core="(core dumped)" in " ".join(part.split()), two_pythons=two_pythons(part))
