"""What a back end gives the rest of libtrace. All that it learns goes into the trace, as events."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NoReturn, Protocol

from libtrace.tracefile import TraceFile


@dataclass(frozen=True, kw_only=True)
class TraceOptions:
    children: str  # none, python or all
    quarantine: bool = False
    keep_loaded: tuple[str, ...] = ()
    blas: bool = False
    cuda: bool = False
    timeout: float | None = None


@dataclass(frozen=True, kw_only=True)
class RunOptions(TraceOptions):
    command: tuple[str, ...]
    warn: Callable[[str], None]  # for what cannot wait until the summary


@dataclass(frozen=True, kw_only=True)
class AttachOptions(TraceOptions):
    pid: int
    duration: float | None = None


class FileSink(Protocol):
    """Takes the files that a program maps. enrich.LibraryFiles is one."""

    def hold(self, file: int, descriptor: int, size: int, modified: int) -> None: ...

    def held_count(self) -> int: ...

    def preserve(self, file: int, release: Callable[[], None]) -> object: ...

    def read_by_path(self, file: int, path: str, build_id: str) -> object: ...


class Capture(Protocol):
    """A recording in progress."""

    def wait(self, seconds: float) -> bool:
        """Return whether it is over: the root process has ended, or an attach is to leave."""

    def still_running(self, pids: Iterable[int]) -> list[int]: ...

    def stop(self, recorded: Iterable[int]) -> None:
        """Trace no more processes. Call it once `wait` says so, with those that the trace does not show as ended."""


class CommandCapture(Capture, Protocol):
    @property
    def interrupts(self) -> list[float]:
        """When each Ctrl-C came, by time.monotonic."""

    def record_stacks(self, pids: Sequence[int], cause: str) -> None:
        """Write a diagnosis, with the stack of each thread of these processes. Only for a timeout may it harm them."""

    def end_all(self, pids: Sequence[int]) -> None:
        """Kill the command and all that it has started, among them these, and wait for their end."""

    @property
    def succeeded(self) -> bool: ...

    def exit_like_command(self) -> NoReturn: ...


class Backend(Protocol):
    spare_library: str  # one that can be unloaded, and that Python does not load

    def start(self, options: RunOptions, trace: TraceFile, files: FileSink) -> CommandCapture:
        """Write the trace's header, and return once the command is under way. Raises LibtraceError if it is not."""

    def attach(self, options: AttachOptions, trace: TraceFile, files: FileSink) -> Capture:
        """Write the trace's header, and return once the process is being recorded. Raises CannotTrace."""

    def describe_system(self) -> dict[str, str]:
        """What a bug report needs to know of it."""
