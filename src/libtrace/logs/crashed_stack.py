"""Picks the stack of the thread that crashed, from all that a log has."""

import dataclasses
import itertools
import re

from libtrace.knowledge import frame_names
from libtrace.knowledge.crash_signs import TERMINATE
from libtrace.knowledge.messages import Mention
from libtrace.logs import windbg
from libtrace.logs.observations import Fault, Frame, LogFormat, Wait
from libtrace.logs.stacks import Stack, past_handler
from libtrace.vocabulary.records import Access

FIRST_PROGRAM = 0x40_0000
OF_THE_PROGRAM = (range(FIRST_PROGRAM, 2**32), range(0x5555_0000_0000, 0x6600_0000_0000))  # fixed, or relocatable
LONGEST_FUNCTION = 0x1_0000
END_OF_ADDRESSES = 2**48
NEAR = 3000  # characters from a message to the stack that its library prints
_THROWING = re.compile(r"c10::(Error|detail::)|dmlc::|(paddle|phi|common)::\S*(SignalHandle|GetCurrentTraceBack)")
_NAME_EVERY_LIBRARY = (LogFormat.GDB, LogFormat.LLDB, LogFormat.MACOS_REPORT, LogFormat.COREDUMPCTL)
# Not SIGSTOP, which lldb also shows for a core file.
_STOPPED_BY_USER = re.compile(r"(?:received|reason =) signal SIG(?:INT|TSTP|USR\d|QUIT)|Attaching to process")
_ALL_THREADS_IN_WINDBG = re.compile(r"Suspend: \d+ Teb")
_SPEAKS_OF_A_HANG = re.compile(
    r"(?i)\b(?:hangs?|hanging|hung|stuck|deadlock\w*|freez\w+|frozen?)\b(?! importlib| runpy)"
)
_SPEAKS_OF_A_CRASH = re.compile(
    r"(?i)crash|seg\w* ?fault|segv|core ?dump|abort|exception|violation|signal handler|backtrace:"
)
_CALLS_IT_A_CRASH = re.compile(r"Crashed|crashed with |Crash ID|\*\*\* Aborted at \d")
_NUMBERED_DOWN = re.compile(r'#[1-9]\d* +(?:Object|Source) "')
_AT_BREAKPOINT = re.compile(r"(?:Break|Catch)point \d+(?:,| \()|reason = breakpoint")


def _has(frames: list[Frame], name: re.Pattern[str]) -> bool:
    return any(name.fullmatch(frame.symbol or "") for frame in frames)


def _is_waiting(stack: Stack) -> bool:
    frames = past_handler(stack)[:3]
    return _has(frames, frame_names.WAITS) and not _has(stack.frames[:12], frame_names.ABORT)


def _is_idle(stack: Stack, text: str) -> bool:
    """By a function's name, or as a pool's thread with nothing but its runtime on its stack."""
    libraries = [each.module or "" for each in stack.frames if not frame_names.C_LIBRARY.search(each.module or "")]
    is_of_a_pool = bool(libraries) and all(map(frame_names.THREAD_POOLS.search, libraries))
    is_named_so = re.search(r"(?i)(?:\b|_)(?:wait|sleep|idle)(?:\b|_)", stack.frames[0].symbol or "")
    return bool(is_of_a_pool or is_named_so) and not _SPEAKS_OF_A_CRASH.search(text)


def _spins(stack: Stack, text: str) -> bool:
    """A busy wait has no function of its own, so only its caller or the writer's words show it."""
    is_in_driver = "libcuda.so" in (stack.frames[0].module or "")
    waits_for_gpu = is_in_driver and any(frame_names.WAITS_FOR_GPU.match(each.symbol or "") for each in stack.frames)
    is_of_debugger = stack.layout.format in (LogFormat.GDB, LogFormat.LLDB)
    return (
        is_of_debugger and bool(waits_for_gpu or _SPEAKS_OF_A_HANG.search(text)) and not _SPEAKS_OF_A_CRASH.search(text)
    )


def _may_be_the_crash(stack: Stack, told: list[Mention]) -> bool:
    if frame_names.OF_NO_CRASH.search(stack.title):
        return False
    if stack.layout.is_of_exception:
        earliest = -10 * NEAR if stack.layout.is_outermost_first else 0
        is_long_enough = len(stack.frames) > 1 or stack.layout.format is LogFormat.PADDLE
        return is_long_enough and any(earliest <= stack.position - each.start < NEAR for each in told)
    if stack.layout.format is LogFormat.WINDBG and not any(each.is_unloaded for each in stack.frames):
        return any(each.distance or each.offset for each in stack.frames) and any(each.symbol for each in stack.frames)
    return True


def _rank(stack: Stack, told: list[Mention], thread: str | None) -> tuple[bool, ...]:
    """The least is the likeliest. A debugger also prints the fault's own frame alone."""
    is_named = bool(re.search(rf"Crashed|Thread {re.escape(thread or '?')} \(", stack.title))
    is_another = bool(thread and re.match(r"Thread \d+ \(", stack.title)) and not is_named
    is_before = bool(told) and stack.position < min(each.start for each in told)
    is_in_handler = any(frame.is_way_back for frame in stack.frames)
    is_idle = _is_waiting(stack) and not is_named
    return (
        is_idle,
        is_another,
        not stack.frames[0].is_unloaded,
        not is_named,
        len(stack.frames) < 2,
        is_before,
        not is_in_handler,
    )


def _place_unknown_code(fault: Fault, address: int, text: str) -> None:
    """gdb prints `?? ()` for unmapped memory, for a JIT's code, and for a program that has no symbols."""
    if address < FIRST_PROGRAM or re.search(rf"Cannot access memory at address 0x0*{address:x}\b", text):
        fault.address, fault.access, fault.is_unmapped = address, Access.EXECUTE, True
    elif fault.format is LogFormat.GDB and fault.native[3:] and not any(f.module or f.symbol for f in fault.native):
        fault.native = []
        fault.likely.append("The debugger names no frame. It lacked the program's files, or the stack is damaged.")
    elif address >= END_OF_ADDRESSES and fault.native[1:]:
        fault.native = fault.native[1:]
        fault.likely.append(f"It jumped to {address:#x}, where no code can be, so through a damaged pointer.")
    elif not any(address in each for each in OF_THE_PROGRAM) or fault.format is not LogFormat.GDB:
        fault.may_be_unloaded = True
    else:
        fault.likely.append("The address is in the program itself, which has no symbols.")


def _is_cut_off(stack: Stack) -> bool:
    """Whether the paste lacks the innermost frames. Some tools count from 1."""
    if stack.layout.is_outermost_first or past_handler(stack) != stack.frames:
        return False
    return stack.first_number > 1 or _has(stack.frames[:1], frame_names.STARTS_PYTHON)


def _of_outer_frames(fault: Fault) -> Fault:
    """Python's own frames are under every crash, and so blame nobody."""
    innermost = fault.native[:1]
    if _has(innermost, frame_names.STARTS_PYTHON) or any(
        frame_names.owner(each.symbol, each.source) == "python" for each in innermost
    ):
        fault.native = []
        fault.likely.append("The stack's innermost frames are cut off. They would show the place.")
    elif not _has(fault.native[:8], frame_names.ABORT):
        fault.lacks_innermost = True
        fault.likely.append("The stack's innermost frames are cut off, so it may be in something that this one called.")
    return fault


def _loses_its_place(stack: Stack, frames: list[Frame]) -> bool:
    """Under _sigtramp, macOS's backtrace() gives a stray word of the stack for the frame that was interrupted."""
    is_under_handler = any(each.symbol == "_sigtramp" for each in stack.frames) and "Crashed" not in stack.title
    return is_under_handler and len(frames) > 1 and not (frames[0].module or frames[0].symbol)


def _is_overwritten(frames: list[Frame]) -> bool:
    callers = frames[1:5]
    return len(callers) == 4 and all((each.address or 0) >= END_OF_ADDRESSES and not each.symbol for each in callers)


def _drop_far_names(fault: Fault) -> None:
    """In a stripped library, a tool gives the nearest export's name, however far away that is."""
    far = {
        each.symbol
        for each in fault.native
        if each.symbol and each.module and (each.distance or 0) > LONGEST_FUNCTION and not each.symbol.startswith("_Py")
    }
    fault.native = [dataclasses.replace(each, symbol=None) if each.symbol in far else each for each in fault.native]


def _fault(stack: Stack, text: str) -> Fault:
    frames = [frame for frame in past_handler(stack) if not frame.is_way_back]
    if stack.layout.is_of_exception:
        frames = [frame for frame in frames if not _THROWING.match(frame.symbol or "")]
    fault = Fault(format=stack.layout.format, platform=stack.layout.platform, position=stack.position, native=frames)
    if stack.layout.format is not LogFormat.WINDBG:  # which has a stricter test
        _drop_far_names(fault)
        frames = fault.native
    fault.is_called_a_crash = bool(_CALLS_IT_A_CRASH.search(text)) or any(each.is_way_back for each in stack.frames)
    is_terminated = any(TERMINATE.match(each.symbol or "") for each in frames[:8])
    fault.signal = "SIGABRT" if is_terminated or _has(frames[:8], frame_names.ABORT) else ""
    if "com.Metal.CompletionQueue" in stack.title:
        fault.likely.append("A command failed on Apple's GPU, which ran out of memory or of time.")
    if stack.frames and not frames:
        fault.handler_frames = len(stack.frames)
        fault.likely.append("The stack has only the frames that reported the failure, and not its place.")
        return fault
    if _is_cut_off(stack) or (_NUMBERED_DOWN.match(text, stack.position) and "\n#0 " not in text):
        return _of_outer_frames(fault)
    if _is_overwritten(frames):
        fault.likely.append(
            "The callers are no addresses of code, so an array on the stack was overrun, or a debugger "
            "cannot follow this code."
        )
    if _loses_its_place(stack, frames):
        fault.native, fault.lacks_innermost = frames[1:], True
        fault.likely.append("The handler lost the innermost frame, so it may be in something that this one called.")
        return fault
    named = list(itertools.dropwhile(lambda frame: frame.may_have_module and not frame.symbol, frames))
    if named and named != frames and not named[0].module:
        fault.native, fault.lacks_innermost = named, True
        fault.likely.append("The innermost frames have no names, so it may be in something that this one called.")
    if frames and stack.layout.format is LogFormat.WINDBG:
        windbg.complete(fault, text)
    elif frames and stack.layout.format in _NAME_EVERY_LIBRARY and not (frames[0].module or frames[0].symbol):
        _place_unknown_code(fault, frames[0].address or 0, text)
    return fault


def crashed_stack(text: str, stacks: list[Stack], told: list[Mention], *, has_crashed: bool) -> Fault | Wait | None:
    """`told` are the log's known messages of a crash. With none, a stack may be of a thread that only waits."""
    thread = next((each.parties["thread"] for each in told if "thread" in each.parties), None)
    candidates = [each for each in stacks if _may_be_the_crash(each, told)]
    if not candidates:
        return None
    stack = min(candidates, key=lambda each: _rank(each, told, thread))
    if has_crashed:
        return None if _rank(stack, told, thread)[0] else _fault(stack, text)
    if _AT_BREAKPOINT.search(text):
        return None
    waits_in_handler = _has(stack.frames[:2], frame_names.WAITS) and not _has(
        stack.frames[:12], frame_names.ENDS_A_CRASH
    )
    is_looked_at = _ALL_THREADS_IN_WINDBG.search(text) and not _SPEAKS_OF_A_CRASH.search(text)
    is_stopped = is_looked_at or _STOPPED_BY_USER.search(text) or _spins(stack, text) or _is_idle(stack, text)
    if "Crashed" not in stack.title and (waits_in_handler or _is_waiting(stack) or is_stopped):
        main = next((each for each in candidates if re.match(r"Thread 1 \(", each.title)), stack)
        wait = Wait(format=main.layout.format, platform=main.layout.platform, native=main.frames)
        return wait if len(main.frames) > 2 else None
    fault = _fault(stack, text)
    return fault if len(stack.frames) > 1 or fault.code or "Crashed" in stack.title else None
