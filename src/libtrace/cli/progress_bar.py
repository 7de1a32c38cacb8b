"""A bar on the terminal, once work has taken a second."""

import contextlib
import itertools
import sys
import threading
from collections.abc import Callable, Iterator

from libtrace.cli.output import terminal_width, write_stderr

DELAY_SECONDS, FRAME_SECONDS = 1, 0.1
CELLS, RUNNER = 30, "###"


def _bar(share: float | None, frame: int) -> str:
    """With no share to show, a short piece runs along."""
    if share is None:
        return f"[{' ' * (frame % (CELLS - len(RUNNER) + 1)) + RUNNER:<{CELLS}}]     "
    return f"[{'#' * int(share * CELLS):<{CELLS}}] {share:4.0%}"


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done. The bar leaves nothing behind."""
    shares: list[float | None] = [None]
    is_done, width = threading.Event(), terminal_width(sys.stderr)

    def draw(columns: int) -> None:
        if is_done.wait(DELAY_SECONDS):
            return
        for frame in itertools.count():
            write_stderr("\r" + (line := f"{label} {_bar(shares[0], frame)}"[: columns - 1]))
            if is_done.wait(FRAME_SECONDS):
                write_stderr(f"\r{' ' * len(line)}\r")
                return

    def advance(share: float) -> None:
        shares[0] = share if share < 1 else None  # what follows the last step has no measure

    painter = threading.Thread(target=draw, args=[width], daemon=True)
    if width:
        painter.start()
    try:
        yield advance
    finally:
        is_done.set()
        if width:
            painter.join()
