"""Reads the native stacks in a log, in any of the layouts."""

import functools
import re
from typing import NamedTuple

from libtrace.knowledge import frame_names
from libtrace.knowledge.crash_signs import TERMINATE
from libtrace.knowledge.packages import package_of_symbol
from libtrace.logs.layouts import LAYOUTS, Layout
from libtrace.logs.observations import Frame, LogFormat

LONGEST_GAP = 6  # lines between two frames of a stack, such as source lines and wrapped arguments
DEEPEST_HANDLER = 12
_ALIKE = {LogFormat.GDB, LogFormat.ADDRESS_SANITIZER, LogFormat.COREDUMPCTL, LogFormat.BACKTRACE}  # for some frames
_LINE = re.compile(r"^.+(?:\n(?:at|from) [^\s:]+(?::\d+)*$)?", re.MULTILINE)
_UNMISTAKABLE = re.compile(r"(?<=[\s:\]|])(?:/[^\s(]{1,300}\([^\s)]{0,400}\) ?\[0x|(?:frame )?#\d+:? +0x|@ +0x\w+  )")
_LOGS_A_FATAL = re.compile(r"[\w:]*::(?:LogMessage(?:Fatal)?|RayLog|ArrowLog|CerrLog)::|.*::InstallStacktraceHandler")
_PLACE = re.compile(r"PC: @ +(0x[0-9a-f]+)")
_CUT_IN_A_NAME = re.compile(r"#\d+ +0x\w+ in [\w:]+")
_NO_NAME = re.compile(
    r"\?+|n/a|Unknown|\(unknown\)|<unknown(?: function)?>|___lldb_unnamed_symbol.*|unknown function.*|Symbols"
    r"|0x\w+(?: 0x\w+)*|\[\w+\]|.* from /.*"  # the last is of lines that were wrongly joined
)


class Stack(NamedTuple):
    layout: Layout
    position: int
    title: str  # the line before it
    frames: list[Frame]  # innermost first
    first_number: int = 0  # of its first line
    place: int | None = None  # the address of the instruction, where a line before it gives that


class _FrameLine(NamedTuple):
    layout: Layout
    number: int | None
    frame: Frame


def number(text: str | None) -> int | None:
    return int(text.replace("`", ""), 16) if text else None


def _count(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else number(text)


def _name(text: str | None) -> str | None:
    return None if not text or _NO_NAME.fullmatch(text) else text.partition("@")[0].removesuffix(" (")


def _frame(layout: Layout, groups: dict[str, str | None]) -> Frame:
    symbol, distance = _name(groups.get("resolved") or groups.get("symbol")), _count(groups.get("distance"))
    module = groups.get("unloaded") or _name(groups.get("module"))
    module = frame_names.OTHER_NAMES.get(module or "", module)
    if module is None or "::" in module:  # a process's title may stand in for its program's name
        module = (
            frame_names.owner(symbol, groups.get("source")) or (module and "python") or package_of_symbol(symbol or "")
        )
    return Frame(
        module=module,
        symbol=symbol,
        offset=_count(groups.get("offset")) or (None if symbol else distance),
        address=number(groups.get("address")),
        distance=distance if symbol else None,
        source=_name(groups.get("source"))
        if module is None or not frame_names.owner(None, groups.get("source"))
        else None,
        is_unloaded=bool(groups.get("unloaded")),
        is_way_back=bool(groups.get("handler") or frame_names.WAY_BACK.fullmatch(symbol or "")),
        may_have_module="module" not in layout.pattern.groupindex or layout.format is LogFormat.GLOG,
    )


def _shortened(line: str) -> str:
    """A frame has its function at the start, and its library at the end."""
    line = re.sub(r"\s{4,}", "   ", line.replace("\n", " ").rstrip("`"))
    return line if len(line) < 2000 else line[:1500] + line[-400:]


@functools.lru_cache(maxsize=2**16)  # most lines are the same in every reading
def _frame_line(line: str) -> _FrameLine | None:
    for layout in LAYOUTS:
        if found := layout.pattern.match(line):
            groups = found.groupdict()
            return _FrameLine(
                layout, 0 if groups.get("first") else _count(groups.get("number")), _frame(layout, groups)
            )
    return None


def _frame_behind_prefix(line: str) -> _FrameLine | None:
    """A logger may put anything before each line."""
    start = _UNMISTAKABLE.search(line)
    return _frame_line(line[start.start() :]) if start and start.start() else None


def _continues(last: _FrameLine, line: _FrameLine, gap: int) -> bool:
    if gap > LONGEST_GAP and (last.number is None or line.number != last.number + 1):  # `bt full` prints the locals
        return False
    if line.number is not None and last.number is not None:
        formats = {line.layout.format, last.layout.format}
        return line.number > last.number and (len(formats) == 1 or formats <= _ALIKE)
    return (
        line.layout.format is last.layout.format
        and line.number is None
        and (last.number is None or line.layout is last.layout)
    )


def _innermost_first(stack: Stack) -> list[Frame]:
    """Without a last frame that the paste has cut, of which a name is only the start of the one before."""
    frames = stack.frames
    for before, last in zip(frames[-2:-1], frames[-1:], strict=False):
        names = (before.module, last.module) if last.module else (before.module and before.symbol, last.symbol)
        if names[0] and names[1] and names[0] != names[1] and names[0].startswith(names[1]):
            frames = frames[:-1]
    return frames[::-1] if stack.layout.is_outermost_first else frames


def _lacks_its_end(frame: Frame, before: Frame) -> bool:
    """A C++ name, in a stack whose names have their parentheses."""
    name = frame.symbol or ""
    return not frame.module and "::" in name and "(" not in name and "(" in (before.symbol or "")


def read_stacks(text: str) -> list[Stack]:
    stacks: list[Stack] = []
    last, gap, title = None, 0, ""
    for found in _LINE.finditer(text):
        short = _shortened(found[0])
        line = _frame_line(short) or _frame_behind_prefix(short)
        if line and last and line.layout.format is LogFormat.GDB and _CUT_IN_A_NAME.fullmatch(short):
            line = None if found.end() >= len(text.rstrip()) else line
        if line and last and found.end() >= len(text.rstrip()) and _lacks_its_end(line.frame, last.frame):
            line = None
        if line is None:
            gap, title = gap + 1, found[0]
            last = None if frame_names.STACK_TITLE.search(title) else last
            continue
        if last is None or not _continues(last, line, gap):
            stated = _PLACE.search(text, max(found.start() - 500, 0), found.start())
            place = number(stated[1]) if stated else None
            stacks.append(Stack(line.layout, found.start(), title if gap else "", [], line.number or 0, place))
        stacks[-1].frames.append(line.frame)
        last, gap = line, 0
    return [each._replace(frames=_innermost_first(each)) for each in stacks]


def _is_nameless_libc(frame: Frame) -> bool:
    """The way back has no symbol of its own, so a tool may give the nearest export's."""
    is_libc = frame.may_have_module or frame_names.C_LIBRARY.search(frame.module or "")
    return bool(is_libc) and frame.symbol in (None, "killpg", "__sigaction", "sigaction")


def past_handler(stack: Stack) -> list[Frame]:
    """Without the frames of a handler that only reported the signal, or raised it again."""
    frames = stack.frames
    of_logger = [depth for depth, each in enumerate(frames[:DEEPEST_HANDLER]) if _LOGS_A_FATAL.match(each.symbol or "")]
    if of_logger:
        return frames[of_logger[-1] + 1 :]
    if stack.place and stack.place in (addresses := [frame.address for frame in frames]):
        return frames[addresses.index(stack.place) :]
    if "first" in stack.layout.pattern.groupindex and stack.layout.starts_in_handler and stack.title.startswith("***"):
        frames = [frame for frame in frames if frame.address]  # glog may not know the place, and gives 0
    ending = (depth for depth, frame in enumerate(frames[:DEEPEST_HANDLER]) if TERMINATE.match(frame.symbol or ""))
    if stack.layout.starts_in_handler and (depth := next(ending, None)) is not None:  # a handler of std::terminate
        return frames[depth:]
    for depth, frame in enumerate(frames[:DEEPEST_HANDLER]):
        if not (frame.is_way_back or _is_nameless_libc(frame)):
            continue
        is_reporter = any(frame_names.REPORTS_SIGNAL.search(each.symbol or "") for each in frames[:depth])
        if frame.may_have_module and depth == 1 and not is_reporter:  # the first frame is the place itself
            return [frames[0], *frames[2:]]
        is_in_abort = any(each.symbol and frame_names.ABORT.fullmatch(each.symbol) for each in frames[depth:][:4])
        if stack.layout.starts_in_handler and (frame.is_way_back or depth < 4 or is_reporter):
            return frames[depth + 1 :]
        if is_reporter and (frame.is_way_back or not is_in_abort):
            return frames[depth + 1 :]
    return frames[1:] if frames[1:] and frame_names.HANDLER.search(frames[0].symbol or "") else frames


def exception_stack(stacks: list[Stack], position: int) -> Stack | None:
    """The first that a library has printed by itself, from there on."""
    return next((each for each in stacks if each.position >= position and each.layout.is_of_exception), None)
