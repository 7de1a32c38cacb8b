"""Which library is where, and what was there before."""

import bisect
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from libtrace.events import ForgottenRange, StackEvent
from libtrace.model.types import Lifetime, Location

_LocatedStack = tuple[tuple[Location, ...], tuple[Lifetime | None, ...]]  # with the libraries that it passes through
_NO_STACK: _LocatedStack = ((), ())


class Vacated(NamedTuple):
    """A range of addresses became free: a library's, or other memory where a library had been."""

    time: int
    start: int
    end: int
    library: Lifetime | None


class _Libraries(NamedTuple):
    lifetimes: list[Lifetime]
    mapped: dict[int, Lifetime]  # by start
    starts: list[int]


def _are_mapped(libraries: tuple[Lifetime | None, ...]) -> bool:
    for library in libraries:  # all() would take twice as long, for every record that has a stack
        if library is None or library.unload_time is not None:
            return False
    return bool(libraries)


class AddressSpace:
    """Forks share one copy of what they inherit. Each copies of that only what it goes on to change."""

    __slots__ = (
        *("_bequest", "_copies", "_is_shared", "_mapped", "_origin", "_stacks", "_starts", "_vacated"),
        *("exec_time", "forgotten", "lifetimes"),
    )

    def __init__(self) -> None:
        self.lifetimes: list[Lifetime] = []
        self.exec_time: int | None = None  # an inherited library does not have it itself
        self.forgotten: tuple[ForgottenRange, ...] = ()
        self._mapped: dict[int, Lifetime] = {}
        self._starts: list[int] = []
        self._is_shared = False  # those three collections
        self._vacated: list[Vacated] = []
        self._origin: tuple[AddressSpace, int] | None = None  # the parent's, and how much of its `_vacated` is shared
        self._stacks: dict[object, _LocatedStack] = {}
        self._copies: dict[Lifetime, Lifetime] = {}  # that forks get of its own libraries
        self._bequest: _Libraries | None = None  # what the last fork got

    def fork(self, as_of: int) -> "AddressSpace":
        child = AddressSpace()
        shared = len(self._vacated)
        while shared and self._vacated[shared - 1].time > as_of:
            shared -= 1
        unloaded_since = [entry.library for entry in self._vacated[shared:] if entry.library]
        libraries = sorted([*self._mapped.values(), *unloaded_since], key=lambda library: library.load_time)
        inherited = [self._copy_of(library) for library in libraries if library.load_time <= as_of]
        if self._bequest is None or self._bequest.lifetimes != inherited:
            mapped = {library.start: library for library in inherited}
            self._bequest = _Libraries(inherited, mapped, sorted(mapped))
        child.lifetimes, child._mapped, child._starts = self._bequest
        child._is_shared, child._origin, child.forgotten = True, (self, shared), self.forgotten
        return child

    def _copy_of(self, library: Lifetime) -> Lifetime:
        if library.inherited and library.unload_time is None:
            return library
        if library not in self._copies:
            self._copies[library] = replace(
                library, inherited=True, unload=None, unload_time=None, closed=None, exec_time=None
            )
        return self._copies[library]

    def note_change(self, library: Lifetime) -> None:
        """Later forks are to see it."""
        self._copies.pop(library, None)

    def _stop_sharing(self) -> None:
        if self._is_shared:
            self.lifetimes, self._mapped, self._starts = list(self.lifetimes), dict(self._mapped), list(self._starts)
            self._is_shared = False

    def add(self, library: Lifetime) -> None:
        self._stop_sharing()
        if library.start in self._mapped:  # the record of an unmap was lost
            self._stacks.clear()
        else:
            bisect.insort(self._starts, library.start)
        library.exec_time = self.exec_time
        self._mapped[library.start] = library
        self.lifetimes.append(library)

    def remove(self, start: int, time: int) -> Lifetime | None:
        self._stop_sharing()
        if library := self._mapped.pop(start, None):
            self._starts.pop(bisect.bisect_left(self._starts, start))
            if library.inherited:
                place = self.lifetimes.index(library)
                library = self.lifetimes[place] = replace(library)
                self._stacks.clear()
            library.unload_time, library.exec_time = time, None
            self._vacated.append(Vacated(time, library.start, library.end, library))
        return library

    def free_other_memory(self, start: int, end: int, time: int) -> None:
        self._vacated.append(Vacated(time, start, end, None))

    def end_by_exec(self, time: int | None) -> None:
        """With None, the exec has failed, and the program goes on."""
        self.exec_time = time
        for library in self.lifetimes:
            if library.unload_time is None and not library.inherited:
                library.exec_time = time

    def may_have_been_reused(self, address: int, since: int) -> bool:
        """By something whose records were given up."""
        return any(each.start <= address < each.end and each.time > since for each in self.forgotten)

    def libraries_with(self, addresses: Iterable[int]) -> list[Lifetime]:
        ordered, found, place = sorted(addresses), [], 0
        while place < len(ordered):
            if library := self.library_at(ordered[place]):
                found.append(library)
            place = bisect.bisect_left(ordered, library.end, place + 1) if library else place + 1
        return found

    def library_starting_at(self, start: int) -> Lifetime | None:
        return self._mapped.get(start)

    def library_at(self, address: int) -> Lifetime | None:
        index = bisect.bisect_right(self._starts, address)
        library = self._mapped[self._starts[index - 1]] if index else None
        return library if library and address < library.end else None

    def vacated_at(self, address: int) -> Iterator[Vacated]:
        """What this address has belonged to, latest first."""
        link: tuple[AddressSpace, int] | None = (self, len(self._vacated))
        while link:
            space, count = link
            for index in reversed(range(count)):
                entry = space._vacated[index]
                if entry.start <= address < entry.end and not (entry.library and entry.library.rolled_back):
                    yield entry
            link = space._origin

    def locate(self, address: int, *, is_return: bool = False) -> Location:
        return Location(address, self.library_at(address - is_return), is_return)

    def locate_stack(self, event: StackEvent) -> tuple[Location, ...]:
        """Most stacks come again and again, and mean the same while their libraries stay."""
        key = event.native, event.interrupted
        stack, libraries = self._stacks.get(key, _NO_STACK)
        if not _are_mapped(libraries):
            stack = tuple(
                self.locate(address, is_return=depth not in event.interrupted)
                for depth, address in enumerate(event.native)
            )
            self._stacks[key] = stack, tuple({frame.library for frame in stack})
        return stack

    def successor(self, gone: Lifetime, address: int, since: int) -> Lifetime | None:
        """The last other library to be mapped over an address of one that is gone."""
        for library in reversed(self.lifetimes):
            if library.load_time < since:
                break
            covers = library.start <= address < library.end and not library.rolled_back
            if covers and (library.file, library.base) != (gone.file, gone.base):
                return library
        return None
