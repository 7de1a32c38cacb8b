"""Where the commands' words go."""

import contextlib
import os
import sys
from collections.abc import Iterable

from libtrace.deferred import Log
from libtrace.errors import LibtraceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

    from libtrace.render.text import Style

log = Log(__name__)

WIDEST_TEXT = 120
MORE_MEMORY = "Give libtrace more memory (see `ulimit -v` and the job's limit)"


def terminal_width(stream: "TextIO | None") -> int | None:
    """None unless it is a terminal. On Windows, NUL claims to be one."""
    try:
        if stream is not None and stream.isatty():
            return min(os.get_terminal_size(stream.fileno()).columns or WIDEST_TEXT, WIDEST_TEXT)
    except OSError:
        log.debug("The stream claims to be a terminal, and has no size", exc_info=True)
    return None


def _shows_colour(terminal: "TextIO") -> bool:
    if sys.platform == "win32":  # the console's mode is only read: the traced program shares it
        from libtrace.win32 import console_takes_escapes

        if not console_takes_escapes(terminal.fileno()):
            return False
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def style_for(stream: "TextIO | None") -> "Style":
    from libtrace.render.text import Style

    width = terminal_width(stream)
    return Style(_shows_colour(stream), width) if stream and width else Style()


def write_stderr(text: str) -> None:
    """A closed or full stderr must not change how a run ends. Nor is there anywhere to log that."""
    with contextlib.suppress(OSError):
        if sys.stderr:
            sys.stderr.write(text)
            sys.stderr.flush()


def tell(message: str) -> None:
    try:
        from libtrace.render.words import printable
    except (MemoryError, ImportError):  # it may be the lack of memory that is to be told
        text = message.encode("unicode_escape").decode()
    else:
        text = printable(message)
    write_stderr(f"libtrace: {text}\n")


def write_document(text: str | Iterable[str], output: str | None) -> None:
    """Write UTF-8 to a file, or to stdout. A text in pieces is never held whole."""
    pieces = map(str.encode, [text] if isinstance(text, str) else text)
    try:
        if output is None or output == "-":
            for piece in pieces:  # click's CliRunner misses what `writelines` writes
                sys.stdout.buffer.write(piece)
            sys.stdout.flush()
            return
        _refuse_to_overwrite_trace(output)
        with open(output, "wb") as file:
            file.writelines(pieces)
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        remedy = "Name a file that you can write to with -o."
        raise LibtraceError(f"cannot write {output or 'to stdout'}: {error.strerror}", remedy=remedy) from None


def _refuse_to_overwrite_trace(name: str) -> None:
    from pathlib import Path

    from libtrace.tracefile import is_trace

    if (output := Path(name)).is_file() and is_trace(output):
        raise LibtraceError(f"{output} is a trace, and would be lost", remedy="Give -o another name.")
