"""What a back end gives the rest of libtrace. All that it learns goes into the trace, as events."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Protocol

from msgspec import Struct, field

from libtrace.capture.parent import Parent
from libtrace.errors import LibtraceError
from libtrace.tracefile import TraceFile
from libtrace.vocabulary.records import AuditDepth, Children, HangSign, Platform

if TYPE_CHECKING:
    from libtrace.dumps.snapshot import Snapshot
    from libtrace.tracefile.opening import NewTrace

Environment = Mapping[str, str] | Mapping[bytes, bytes]
Stream = int | IO[Any] | None  # a descriptor or an open file; None for this process's own


KEEP_LOADED_BYTES = 8000  # the recorder has room for these


def check_patterns(keep_loaded: Sequence[str]) -> None:
    if "" in keep_loaded:
        raise LibtraceError("a name to keep loaded is empty", remedy="Give a library's name, such as libjit.so.")
    if sum(len(os.fsencode(pattern)) + 1 for pattern in keep_loaded) > KEEP_LOADED_BYTES:
        problem = f"the names to keep loaded take more than {KEEP_LOADED_BYTES} bytes"
        raise LibtraceError(problem, remedy="Use globs such as 'libjit*'.")


class TraceOptions(Struct, frozen=True, kw_only=True):
    """What to record, as the flags of the same names say."""

    children: str = Children.PYTHON
    quarantine: bool = False
    audit: str = AuditDepth.BASIC
    keep_loaded: tuple[str, ...] = ()
    blas: bool = False
    cuda: bool = False
    timeout: float | None = None
    fail_on: str | None = None  # it is only noted in the trace, for the command to confirm

    def check(self) -> None:
        """Raises LibtraceError."""
        check_patterns(self.keep_loaded)
        if self.children not in list(Children):
            raise LibtraceError(f"{self.children!r} is no choice of children", remedy="Give none, python or all.")


class StartedCommand(Protocol):
    """One that the command line has started ahead of its session. linux/head_start.py has the only kind."""

    pid: int
    trace: "NewTrace"

    def poll(self) -> object: ...


class RunOptions(TraceOptions, frozen=True, kw_only=True):
    """A command, and how to start it."""

    command: tuple[str, ...]
    env: Environment | None = None  # None for os.environ
    cwd: str | os.PathLike[str] | None = None
    stdin: Stream = None
    stdout: Stream = None
    stderr: Stream = None
    warn: Callable[[str], None] = lambda message: None  # for what cannot wait until the summary
    parent: Parent = field(default_factory=Parent)
    head_start: StartedCommand | None = None

    def __repr__(self) -> str:
        """Without the environment, which may hold secrets."""
        return f"RunOptions(command={self.command!r}, ...)"

    def environment(self) -> dict[str, str]:
        return {os.fsdecode(name): os.fsdecode(value) for name, value in self._variables()}

    def environment_bytes(self) -> dict[bytes, bytes]:
        return {os.fsencode(name): os.fsencode(value) for name, value in self._variables()}

    def _variables(self) -> Iterable[tuple[str | bytes, str | bytes]]:
        return os.environ.copy().items() if self.env is None else self.env.items()


class AttachOptions(TraceOptions, frozen=True, kw_only=True):
    """A running process, and how long to stay with it."""

    pid: int
    duration: float | None = None
    is_interrupted: Callable[[], bool] = lambda: False  # once it is, the attach gives up or leaves
    # For a process that has asked to be recorded. On Linux this has it start the recorder itself, with no ptrace: it
    # takes the recorder's path and the ticket, and returns the outcome.
    invite: Callable[[str, str], int] | None = None


class FileSink(Protocol):
    """Takes the files that a program maps. enrich.LibraryFiles is one."""

    def hold(self, file: int, descriptor: int, size: int, modified: int) -> None: ...

    def preserve(self, file: int, release: Callable[[], None]) -> object: ...

    def read_by_path(self, file: int, path: str, build_id: str) -> object: ...


class Session(Protocol):
    """A back end's part of one run or attach. Any thread may use it, one at a time."""

    @property
    def pid(self) -> int:
        """Of the root process."""

    def wait(self, seconds: float) -> bool:
        """Return whether it is over: the root process has ended, or an attach is to leave."""

    def still_running(self, pids: Iterable[int]) -> list[int]: ...

    def stop(self, recorded: Iterable[int]) -> None:
        """Trace no more processes. Call it once `wait` says so, with those that the trace does not show as ended."""

    def close(self) -> None:
        """After `stop`: let go of what `still_running` needed."""


class RunSession(Session, Protocol):
    def record_stacks(self, pids: Sequence[int], sign: HangSign) -> None:
        """Write a diagnosis, with the stack of each thread of these processes. Only for a timeout may it harm them."""

    def end_all(self, pids: Sequence[int]) -> None:
        """Kill the command and all that it has started, among them these, and wait for their end."""

    @property
    def returncode(self) -> int | None:
        """Once it is over, as in subprocess. None if the status went elsewhere, as where SIGCHLD is ignored."""


class OpenTrace(NamedTuple):
    name: str
    path: str  # by which to open it
    is_host: bool  # the process is libtrace itself; or else it is being recorded


class Onlooker(Protocol):
    """Looks at running processes, and leaves them as they are."""

    def require(self, pid: int) -> None:
        """Raises CannotTrace where an attach would."""

    def birth(self, pid: int) -> int | None:
        """As in a trace's `start` record. None if it has ended."""

    def is_child(self, pid: int, parent: int) -> bool:
        """Of one that the system lists with that parent: whether it is part of that one's job."""

    def open_trace(self, pid: int) -> OpenTrace | None:
        """The one that it writes to."""

    def snapshot(self, pid: int) -> "Snapshot":
        """Raises CannotTrace."""


class Backend(Protocol):
    platform: Platform
    spare_library: str  # one that can be unloaded, and that Python does not load

    def start(self, options: RunOptions, trace: TraceFile, files: FileSink) -> RunSession:
        """Write the trace's header, and return once the command is under way. Raises LibtraceError if it is not."""

    def attach(self, options: AttachOptions, trace: TraceFile, files: FileSink) -> Session:
        """Write the trace's header, and return once the process is being recorded. Raises CannotTrace."""

    def onlooker(self) -> Onlooker:
        """Raises CannotTrace."""

    def describe_system(self) -> dict[str, str]:
        """What a bug report needs to know of it."""
