"""Libraries, places in them, and moments in a thread's life. Times are nanoseconds since the run began."""

import functools
from typing import NamedTuple

from msgspec import Struct, field

from libtrace.deferred import regex
from libtrace.events import UNKNOWN_OFFSETS, PythonFrame
from libtrace.knowledge.paths import file_name, folded
from libtrace.vocabulary.records import Role

_PROGRAM_ROLES = frozenset({Role.PROGRAM, Role.KERNEL})
_SYSTEM_ROLES = frozenset({Role.LOADER, Role.LIBC, Role.KERNEL})
_BRIDGES = ("libffi", "ffi-", "_ctypes.", "_cffi_backend.")
_STANDARD_LIBRARY = regex(r"^<frozen |/lib(64)?/python3(\.\d+t?/(?!(site|dist)-packages/)|\d+t?\.zip/)")
_OF_A_PACKAGE = regex(r"(site|dist)-packages[/\\]|/torchinductor_|^<(?!string>|stdin|python-input|ipython-input)")
CYTHON_SOURCES = (".pyx", ".pxd", ".pxi")  # Cython adds these to a traceback, with the paths of their build
_WINDOWS_STANDARD_LIBRARY = regex(r"lib\\(?!site-packages\\)|python3\d+\.zip\\")


@functools.lru_cache(maxsize=4096)
def _is_standard(path: str, python_folders: tuple[str, ...]) -> bool:
    below = (folded(path).removeprefix(folder) for folder in python_folders if folded(path).startswith(folder))
    return bool(_STANDARD_LIBRARY.search(path)) or any(map(_WINDOWS_STANDARD_LIBRARY.match, below))


class Request(NamedTuple):
    """A call of dlopen or LoadLibrary."""

    name: str | None
    flags: int
    moment: "Moment"
    dll_directories: tuple[str, ...] = ()

    @property
    def caller(self) -> "Lifetime | None":
        return next((frame.library for frame in self.moment.native), None)

    def asks_for(self, library: "Lifetime") -> bool:
        name = file_name(self.name or "")
        return name == library.name or library.name.lower() in (f"{name.lower()}{end}" for end in ("", ".dll"))


class Lifetime(Struct, eq=False):
    """A library, from one map to its unmap."""

    name: str
    path: str | None
    role: str | None
    file: int | None = None
    build_id: str | None = None
    base: int = 0  # a log gives none of these four
    start: int = 0
    end: int = 0
    load_time: int = 0
    load: "Moment | None" = None  # None for what the program was started with
    requested: "str | None" = None  # for a dependency, the library that was asked for
    opened: str = ""  # the path as the loader spelled it
    request: Request | None = None  # of the load that brought it, unless the system made that itself
    load_duration: int | None = None  # for the one that was asked for: with its dependencies and constructors
    refused: bool = False  # its DllMain failed
    unload_time: int | None = None
    unload: "Moment | None" = None
    closed: str | None = None  # for a dependency, the library whose close took it along
    exec_time: int | None = None
    inherited: bool = False
    before_attach: bool = False  # `load_time` is then when it was found
    kept_by: tuple[int, ...] = ()  # the --keep-loaded patterns that match it
    rolled_back: bool = False  # mapped by a load that then failed
    failure: str | None = None  # on Windows: of the load that mapped it, ran its DllMain, and took it out again
    exports: tuple[str, ...] = ()  # those that mark a runtime
    variables: dict[str, str] | None = None  # for a runtime: the thread limits that were set at its load
    is_named: bool = True  # or else a log has left that out, and `name` only says so
    identity: object = field(default_factory=object)  # which a forked child's copy shares
    not_rebound: int = 0  # on macOS: imports whose calls the recorder does not see

    def is_same(self, other: "Lifetime | None") -> bool:
        return other is not None and other.identity is self.identity

    @property
    def is_program(self) -> bool:
        """Whether it is the program itself or the kernel's part of it, and no library."""
        return self.role in _PROGRAM_ROLES

    def is_mapped_at(self, time: int) -> bool:
        return self.load_time <= time and (self.unload_time is None or time < self.unload_time) and not self.rolled_back

    @property
    def is_system(self) -> bool:
        """Whether its frames only pass on someone else's request."""
        return self.role in _SYSTEM_ROLES


class Stated(NamedTuple):
    """What a log says of a place, for which a recording has the address and the library's file."""

    symbol: str | None
    offset: int | None


class Location(NamedTuple):
    """A place in memory, with the library that was there at the time."""

    address: int | None  # None only from a log
    library: Lifetime | None
    is_return: bool = False
    stated: Stated | None = None

    @property
    def identity(self) -> object:
        return (self.library, self.stated) if self.address is None else self.address

    def is_at(self, other: "Location | None") -> bool:
        return other is not None and other.identity == self.identity

    @property
    def offset(self) -> int | None:
        if self.stated:
            return self.stated.offset
        if self.library is None or self.address is None:
            return None
        offset = self.address - self.library.base
        return offset if offset < UNKNOWN_OFFSETS else None  # the record of its map lacks the base

    @property
    def symbol_key(self) -> tuple[int, int] | None:
        """The file and offset to look up. A return address may lie just past the function that made the call."""
        if self.library is None or self.library.file is None or self.address is None:
            return None
        return self.library.file, self.address - self.library.base - self.is_return

    @property
    def is_system(self) -> bool:
        return self.library is not None and self.library.is_system

    @property
    def is_in_loader(self) -> bool:
        return self.library is not None and self.library.role == Role.LOADER

    @property
    def is_bridge(self) -> bool:
        """Whether it only carries a call that Python code wrote."""
        return self.library is not None and self.library.name.startswith(_BRIDGES)

    @property
    def is_interpreter(self) -> bool:
        return self.library is not None and self.library.name.lower().startswith(("libpython", "python"))


class ExitHandler(Struct, eq=False):
    kind: str
    function: Location
    registered: "Moment"
    id: int = 0
    has_run: bool = False  # in the process that registered it; its forks share this object
    outer: "ExitHandler | None" = None  # one that it ran inside, and that returns to the same place


class Moment(Struct, eq=False):
    """What one thread was doing. Both stacks are innermost first."""

    time: int = 0  # a log gives none of these three
    pid: int = 0
    thread: int = 0
    python: tuple[PythonFrame, ...] = ()
    native: tuple[Location, ...] = ()
    phase: str | None = None  # of shutdown
    handler: ExitHandler | None = None  # the innermost one on the stack
    handler_depth: int = 0  # the native frames inside it; 0 if it has left by a tail call
    before_attach: bool = False
    in_free_library: bool = False
    python_folders: tuple[str, ...] = ()  # of Python's DLL: on Windows, no name marks the standard library

    @property
    def user_frames(self) -> list[PythonFrame]:
        return [frame for frame in self.python if not _is_standard(frame.path, self.python_folders)]

    @property
    def user_frame(self) -> PythonFrame | None:
        """The innermost of `user_frames`."""
        for frame in self.python:
            if not _is_standard(frame.path, self.python_folders):
                return frame
        return None

    @property
    def own_frames(self) -> list[PythonFrame]:
        """Those of `user_frames` that no package has installed or generated."""
        return [
            frame
            for frame in self.user_frames
            if not (_OF_A_PACKAGE.search(frame.path) or frame.path.endswith(CYTHON_SOURCES))
        ]

    @property
    def native_callers(self) -> list[Location]:
        """The native frames outside the loader and the C library, with a handler that left no frame put back."""
        frames = list(self.native)
        if self.handler and all(frame.is_system for frame in frames[: self.handler_depth]):
            frames.insert(self.handler_depth, self.handler.function)
        return [frame for frame in frames if not frame.is_system]

    @property
    def called_by_loader(self) -> Location | None:
        """The innermost constructor or destructor of a library on the stack."""
        for inner, outer in zip(self.native, self.native[1:], strict=False):
            if outer.is_in_loader and inner.library and not inner.is_system:
                return inner
        return None
