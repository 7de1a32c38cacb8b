"""What a back end gives the rest of libtrace. All that it learns goes into the trace, as events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NoReturn, Protocol

from libtrace.tracefile import TraceFile


@dataclass(frozen=True)
class RunOptions:
    command: tuple[str, ...]
    children: str  # none, python or all
    warn: Callable[[str], None]  # for what cannot wait until the summary
    quarantine: bool = False
    keep_loaded: tuple[str, ...] = ()


class FileSink(Protocol):
    """Takes the files that a program maps. enrich.LibraryFiles is one."""

    def hold(self, file: int, descriptor: int, size: int, modified: int) -> None: ...

    def held_count(self) -> int: ...

    def preserve(self, file: int, release: Callable[[], None]) -> object: ...


class Capture(Protocol):
    """A command that is running."""

    def serve(self, files: FileSink) -> None:
        """Begin to trace. The command waits for this, so that the caller's own set-up can overlap its start."""

    def wait(self, seconds: float) -> bool:
        """Return whether the command has ended."""

    def still_running(self, pids: Iterable[int]) -> list[int]: ...

    def stop(self) -> None:
        """Trace no more processes, and finish with those in hand. Call it once the command has ended."""

    @property
    def succeeded(self) -> bool: ...

    def exit_like_command(self) -> NoReturn: ...


class Backend(Protocol):
    def start(self, options: RunOptions, trace: TraceFile) -> Capture:
        """Start the command, and write the trace's header. Raises LibtraceError if it did not start."""
