"""Which opens of each library have not been closed, and which close was meant to unload it."""

import functools
from typing import NamedTuple

from libtrace.knowledge.extensions import is_extension
from libtrace.knowledge.paths import file_name
from libtrace.model.types import Lifetime, Location, Moment, Request
from libtrace.vocabulary.records import Phase

RTLD_NOLOAD, RTLD_NODELETE = 4, 0x1000  # on Linux; no flag of Windows' that loads a DLL has the first value
OPENS_KEPT = 8


class ThreadDestructor(NamedTuple):
    """Of a thread_local object. glibc keeps its library until it has run."""

    function: Location
    thread: int
    thread_name: str | None
    is_main: bool
    is_inherited: bool


class Use(NamedTuple):
    """Of one library. It is never changed, so that forks can share it."""

    opens: tuple[Request, ...] = ()  # the first and the latest of those that are not closed
    total: int = 0  # of all those
    pin: Request | None = None  # with RTLD_NODELETE


UNUSED = Use()


class Closing(NamedTuple):
    moment: Moment
    closed: Request  # the open that it is taken to answer
    left: Use
    destructor: ThreadDestructor | None = None


def _party(moment: Moment) -> object:
    """Who made a call: a library, a package's Python code, or the user's."""
    caller = next(iter(moment.native), None)
    is_native = caller and caller.library and not (caller.is_bridge or caller.is_interpreter or caller.is_system)
    # On Windows, every close comes through kernelbase.
    if caller and caller.library and is_native and not caller.library.name.lower().endswith((".dll", ".pyd", ".exe")):
        return caller.library.identity
    return "user" if moment.own_frames[:1] == moment.user_frames[:1] else "package"


def _is_meant_to_unload(library: Lifetime, closed: Request, moment: Moment) -> bool:
    """Only whoever loaded a library expects it to go. Anyone else has only looked at it."""
    first = None if library.requested else library.request
    if first is None or closed is first:
        return first is not None
    is_imported = is_extension(library.name) and any(frame.is_interpreter for frame in first.moment.native[:1])
    return not (is_imported or closed.flags & RTLD_NOLOAD) and _party(first.moment) == _party(moment)


@functools.lru_cache(maxsize=4096)
def _keys(opened: str, path: str | None, name: str) -> frozenset[str]:
    return frozenset({opened, path or "", name.lower(), file_name(path or "").lower()} - {""})


class Handles:
    """No record says which library an open has found there already, so that is told by its name."""

    __slots__ = ("_is_shared", "_last_open", "_named", "_uses", "closings", "other_names")

    def __init__(self) -> None:
        self.closings: dict[object, Closing] = {}  # by identity, of the libraries that are still mapped
        self.other_names: dict[str, Request] = {}  # the opens that worked, under a name that no library has
        self._uses: dict[object, Use] = {}
        self._named: dict[str, Lifetime] = {}
        self._is_shared = False  # the last two
        self._last_open: dict[int, tuple[Request, Lifetime | None, Use]] = {}  # by thread; with the use before it

    def fork(self) -> "Handles":
        child = Handles()
        child._uses, child._named = self._uses, self._named
        child._is_shared = self._is_shared = True
        return child

    def _stop_sharing(self) -> None:
        if self._is_shared:
            self._uses, self._named, self._is_shared = dict(self._uses), dict(self._named), False

    def _count(self, library: Lifetime, request: Request) -> Use:
        self._stop_sharing()
        use = self._uses.get(library.identity, UNUSED)
        opens = (*use.opens[:1], *use.opens[1:][2 - OPENS_KEPT :], request)
        pin = use.pin or (request if request.flags & RTLD_NODELETE else None)
        self._uses[library.identity] = Use(opens, use.total + 1, pin)
        return use

    def open(self, request: Request) -> None:
        self._last_open.pop(request.moment.thread, None)
        if not request.name:
            return
        library = self._named.get(request.name)
        if library is None and not request.flags & RTLD_NOLOAD:  # which fails without a word
            library = self._named.get(file_name(request.name).lower())
        if library is None:
            self.other_names[request.name] = request
        self._last_open[request.moment.thread] = request, library, self._count(library, request) if library else UNUSED

    def take_back(self, thread: int) -> None:
        """Its last open has not found a library that was there: it has failed, or is mapping one."""
        if last := self._last_open.pop(thread, None):
            request, library, before = last
            self.other_names.pop(request.name or "", None)
            if library and library.identity in self._uses:
                self._stop_sharing()
                self._uses[library.identity] = before

    def add(self, library: Lifetime, thread: int) -> None:
        self._stop_sharing()
        last = self._last_open.get(thread)
        if last and library.request is last[0] and not library.requested:
            self.take_back(thread)
            self._count(library, last[0])
        for key in _keys(library.opened, library.path, library.name):
            self._named.setdefault(key, library)

    def remove(self, library: Lifetime) -> None:
        self._stop_sharing()
        self._uses.pop(library.identity, None)
        self.closings.pop(library.identity, None)
        for key in _keys(library.opened, library.path, library.name):
            if library.is_same(self._named.get(key)):
                del self._named[key]

    def close(self, library: Lifetime, moment: Moment) -> None:
        last = self._last_open.pop(moment.thread, None)
        if last and last[1] is None:  # it was opened under another name just now
            self.other_names.pop(last[0].name or "", None)
            self._count(library, last[0])
        use = self._uses.get(library.identity, UNUSED)
        if not use.total:
            return
        own = [each for each in use.opens if _party(each.moment) == _party(moment)] if use.total > 1 else []
        closed = (own or use.opens)[-1]
        rest = tuple(each for each in use.opens if each is not closed)
        self._stop_sharing()
        left = self._uses[library.identity] = Use(rest or use.opens[: use.total - 1], use.total - 1, use.pin)
        is_loader = _is_meant_to_unload(library, closed, moment)
        earlier = self.closings.get(library.identity)
        # Once Python has joined its threads, it makes no difference whether a library goes.
        if (is_loader or (earlier and left.total < earlier.left.total)) and moment.phase in (None, Phase.PYTHON_ATEXIT):
            self.closings[library.identity] = Closing(moment, closed, left)

    def note_destructor(self, library: Lifetime, thread: int, destructor: ThreadDestructor) -> None:
        if (closing := self.closings.get(library.identity)) and closing.moment.thread == thread:
            self.closings[library.identity] = closing._replace(destructor=destructor)
