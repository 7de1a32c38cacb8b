"""gdb: a signal, and the `bt` of its thread."""

import re
from collections.abc import Iterator

from libtrace.logs.sightings import Fault, Frame
from libtrace.logs.stacks import HEX, number, python_lines, runs_of

_SIGNAL = re.compile(r"(?:received|terminated with) signal (SIG[A-Z]+)")
_FRAME = re.compile(
    rf"^#(\d+) +(?:(?P<handler><signal handler called>)"
    rf"|(?:(?P<address>{HEX}) in )?(?P<rest>[^\n]*(?:\n(?:at|from) \S+)?))",
    re.MULTILINE,
)
_PLACE = re.compile(
    r"(?P<symbol>.+?) \((?:\w+=.*|\.\.\.)?\)(?:\s+from (?P<module>\S+)|\s+at (?P<source>\S+):\d+)?", re.DOTALL
)
# With debug information, gdb names a source file and no library.
_OWNERS = (
    (r"(^|/)(elf/)?dl-[\w-]+\.c$", "ld-linux-x86-64.so.2"),
    (r"sysdeps/|nptl/|(^|/)(stdlib|csu|malloc|assert|dlfcn)/\w+\.c$|^(exit|abort|raise|pthread_\w+)\.c$", "libc.so.6"),
    (r"_ctypes/", "_ctypes.so"),
    (r"(^|/)(Python|Objects|Modules|Include|Programs)/", "python"),
)


def _frame(found: re.Match[str]) -> Frame | None:
    if not (place := _PLACE.match(found["rest"] or "")):
        return None
    owner = next((owner for pattern, owner in _OWNERS if re.search(pattern, place["source"] or "")), None)
    symbol = None if place["symbol"] == "??" else place["symbol"]
    return Frame(module=place["module"] or owner, symbol=symbol, address=number(found["address"]))


def _faulting_stack(text: str, start: int) -> list[re.Match[str]]:
    """The fault's own frame is also printed alone. `thread apply all` has the thread under its number."""
    thread = re.search(r'Thread ([\d.]+) (?:"[^"\n]*" )?received signal|Current thread is (\d+)', text)
    heading = thread and re.compile(rf"^Thread {re.escape(thread[1] or thread[2])} \(", re.MULTILINE).search(
        text, start
    )
    runs = runs_of(_FRAME.finditer(text, heading.end() if heading else start))
    stack = next((run for run in runs if len(run) > 1), runs[0] if runs else [])
    handlers = [at for at, found in enumerate(stack) if found["handler"]]
    is_raised_again = handlers and any(
        "faulthandler" in found[0] or "raise" in found[0] for found in stack[: handlers[0]]
    )
    return stack[handlers[0] + 1 :] if is_raised_again else stack


def parse(text: str) -> Iterator[Fault]:
    signals = [each for each in _SIGNAL.finditer(text) if each[1] not in ("SIGINT", "SIGTERM", "SIGPIPE", "SIGSTOP")]
    for signal in signals[:1]:
        frames = [frame for found in _faulting_stack(text, signal.end()) if (frame := _frame(found))]
        fault = Fault(format="gdb", signal=signal[1], native=frames, python=python_lines(text[signal.end() :]))
        if frames and frames[0].address is not None and not (frames[0].module or frames[0].symbol):
            fault.address, fault.access = frames[0].address, "execute"
        yield fault
