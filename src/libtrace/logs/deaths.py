"""Puts together what several tools say of one crash: a message, a stack, a debugger's line and a launcher's."""

import dataclasses
import math
import re

from libtrace.knowledge.messages import Mention
from libtrace.knowledge.messages.row import Weight
from libtrace.knowledge.prose import begins_as_prose
from libtrace.knowledge.signals import CRASH_SIGNALS, signal_meant, signal_name
from libtrace.knowledge.windows_codes import CODES_BY_WORDS, FAST_FAIL, LOAD_STATUSES, exception_name, is_failure_status
from libtrace.logs.lines_before import add_what_ran, words_before
from libtrace.logs.observations import FailedLoad, Fault, Frame, LogFormat
from libtrace.logs.stacks import number
from libtrace.logs.tracebacks import NO_KINDS, is_warning, python_lines, traceback_before
from libtrace.vocabulary.records import Access, Platform

DEADLY = CRASH_SIGNALS | {"SIGKILL"}
SHELL_BASE = 128
# The statuses that are surely a signal's. Programs also exit with -1, -4 or 135 by themselves, but seldom.
SIGNALS_IN_STATUSES = (4, 5, 6, 7, 8, 9, 11)
PAGE_WAS_PRESENT, BY_WRITE, BY_FETCH = 1, 2, 16  # in the kernel's code of a page fault
_FIRST_TO_FAIL = re.compile(r"Root Cause \(first(?s:.{1,200}?)\brank\s*: (\d+).*\nexitcode\s*: 1 ")
_ACCESSES = {"read": Access.READ, "writ": Access.WRITE, "exec": Access.EXECUTE}


def _set_status(fault: Fault, words: str) -> None:
    status = int(words, 16 if "x" in words.lower() else 10)
    if is_failure_status(status % 2**32):
        fault.code, fault.platform = status % 2**32, Platform.WINDOWS
    elif (signal := -status if status < 0 else status - SHELL_BASE) in SIGNALS_IN_STATUSES:
        fault.signal = signal_name(signal, is_macos=fault.platform == Platform.MACOS)


def _set_access(fault: Fault, parties: dict[str, str]) -> None:
    fault.address = number(parties.get("address", "").replace("(nil)", "0"))
    fault.access, fault.is_unmapped = _ACCESSES.get(parties.get("access", "")[:4].lower()), "unmapped" in parties
    if (flags := number(parties.get("flags"))) is not None:
        fault.access = Access.EXECUTE if flags & BY_FETCH else Access.WRITE if flags & BY_WRITE else Access.READ
        fault.is_unmapped = not flags & PAGE_WAS_PRESENT


def _frame(parties: dict[str, str]) -> Frame:
    name = parties["library"].removesuffix("_unloaded")
    path = parties.get("path", "")
    return Frame(
        module=path if path.lower().endswith(name.lower()) else name,
        offset=number(parties.get("offset")),
        address=number(parties.get("ip")),
        is_unloaded=name != parties["library"],
    )


def fault_told(mention: Mention, text: str, platform: Platform) -> Fault | None:
    """None for a status or a signal that is no crash."""
    row, parties = mention.row, mention.parties
    fault = Fault(format=row.source, platform=row.platform or platform, position=mention.start, told=[mention])
    words = parties.get("signal", "")
    if code := CODES_BY_WORDS.get(words) or CODES_BY_WORDS.get(words.lower()) or number(parties.get("code")):
        fault.code = code
    elif "shifted" in parties:  # cmdstanpy takes a Windows status for a shell's
        _set_status(fault, str(int(parties["shifted"]) + SHELL_BASE))
    elif "status" in parties:
        _set_status(fault, parties["status"])
    else:
        fault.signal = signal_meant(words, is_macos=fault.platform == Platform.MACOS) if words else row.signal
    if (words or "status" in parties) and not (fault.code or fault.signal in DEADLY):
        return None
    _set_access(fault, parties)
    fault.tells_of_cpp_exception = "e06d7363" in text[mention.start : mention.end + 500].lower()
    fault.native = [_frame(parties)] if "library" in parties else []
    if fault.access == Access.EXECUTE and "flags" in parties and not fault.is_unmapped:
        fault.likely.append("It jumped into data, through a damaged pointer or to code that has been freed.")
    elif fault.access == Access.EXECUTE and not fault.native and fault.address:
        fault.native = [Frame(address=fault.address)]
    add_what_ran(fault, text, mention.start, mention.end)
    if row.weight is Weight.NOTICE:
        fault.message = "; ".join(parties.get("said", "").splitlines()) or None
        fault.is_in_forked_child = "fork" in (fault.message or "")
        is_on_purpose = fault.signal in ("SIGABRT", "SIGTRAP") or fault.code == FAST_FAIL
        words = words_before(text, mention.start, 4 if is_on_purpose else 1) or ""
        is_telling = is_on_purpose or (
            fault.signal != "SIGKILL" and not is_warning(words) and not begins_as_prose(words)
        )
        fault.last_words = words if words and is_telling else None
        if first := _FIRST_TO_FAIL.search(text, mention.end, mention.end + 3000):
            fault.likely.append(f"It may only follow from rank {first[1]}, which failed first. See that one's error.")
    if row.is_raised:
        fault.python = traceback_before(text, mention.start, NO_KINDS) or python_lines(text[mention.end :][:600])[:1]
    return fault


def _fits(first: Fault, second: Fault) -> bool:
    if not (first.signal or first.code) or not (second.signal or second.code):
        return True
    if first.code and second.code:
        return first.code == second.code
    return first.signal == second.signal or bool(first.code or second.code)


def _is_bare(fault: Fault) -> bool:
    return not (fault.native or fault.python) and all(each.row.weight is Weight.NOTICE for each in fault.told)


def _absorb(fault: Fault, other: Fault) -> None:
    for field in dataclasses.fields(fault):
        if getattr(fault, field.name) in (None, "", []) and field.name != "told":
            setattr(fault, field.name, getattr(other, field.name))
    fault.platform = Platform.WINDOWS if fault.code else fault.platform
    fault.is_unmapped |= other.is_unmapped
    fault.is_in_forked_child |= other.is_in_forked_child
    fault.is_in_import |= other.is_in_import
    fault.is_in_collector |= other.is_in_collector
    fault.told += other.told
    is_at_the_place = fault.native and fault.address and fault.address == fault.native[0].address
    if is_at_the_place and fault.signal not in ("SIGILL", "SIGFPE", "SIGTRAP"):  # those give the instruction's address
        fault.access = Access.EXECUTE


def _nearest_first(told: list[Fault], stack: Fault) -> list[Fault]:
    """A stack is of the last signal that was named before it."""
    earlier = [each for each in told if each.position <= stack.position and (each.signal or each.code)]
    nearest = max(earlier, key=lambda each: each.position, default=None)
    return sorted(told, key=lambda each: nearest is None or not _fits(nearest, each))


def deaths(with_stack: list[Fault], of_faulthandler: list[Fault], told: list[Fault]) -> list[Fault]:
    """One for each crash. A handler that has reported one often aborts, and a launcher then kills the other ranks."""
    distinct = {(each.signal, each.code, *each.python): each for each in reversed(of_faulthandler)}
    others = [*reversed(distinct.values()), *told]
    faults = list(with_stack)
    for other in _nearest_first(others, faults[0]) if faults else others:
        same = next((each for each in faults if _fits(each, other) and other.signal != "SIGKILL"), None)
        if same and not (other.format == same.format == LogFormat.FAULTHANDLER and same.python and other.python):
            _absorb(same, other)
        elif not (faults and _is_bare(other) and other.signal == "SIGABRT"):
            faults.append(other)
    is_explained = any(each.signal != "SIGKILL" and (each.signal or each.code) for each in faults)
    kills = [each for each in faults if each.signal == "SIGKILL" and not is_explained]
    for other in kills[1:]:
        _absorb(kills[0], other)
    crashes = [each for each in faults if each.signal != "SIGKILL"]
    first = min(faults, key=lambda each: each.position if each.signal or each.code else math.inf, default=None)
    if is_explained and first and first.signal == "SIGKILL" and crashes[0].signal == "SIGBUS":
        crashes[0].likely.append("Another process was killed first, as for its memory. This may only follow from that.")
    return kills[:1] or crashes


def as_failed_load(fault: Fault) -> Fault | FailedLoad:
    """Windows ends a process with a status of its own when a DLL that it must have does not load."""
    if fault.code not in LOAD_STATUSES:
        return fault
    failed = FailedLoad(format=fault.format, platform=Platform.WINDOWS, position=fault.position, python=fault.python)
    failed.code, failed.is_there = LOAD_STATUSES[fault.code], True
    failed.message = f"the process ended with {exception_name(fault.code)}"
    return failed
