"""The folders in which a loader looks for a name, in its order. Nothing here reads a file."""

import ntpath
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from libtrace.paths import folded

CACHE, SYSTEM = "ld.so.cache", "the system's folders"
LIBRARY_PATH = "LD_LIBRARY_PATH"
SYSTEM_FOLDERS = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
ALTERED_PATH, OWN_FOLDER, PROGRAM_FOLDER, ADDED_FOLDERS, SYSTEM32, DEFAULT_FOLDERS = (
    8,
    0x100,
    0x200,
    0x400,
    0x800,
    0x1000,
)
_FOR_A_PROCESSOR = re.compile(r"(/glibc-hwcaps/[^/]+|(/tls)?(/haswell|/xeon_phi)?(/avx512_1)?(/x86_64){0,2})$")


class Place(NamedTuple):
    rule: str
    folder: str  # empty for the cache

    def holds(self, path: str) -> bool:
        if "\\" in self.folder:
            return folded(ntpath.dirname(path)).rstrip("\\") == folded(ntpath.normpath(self.folder)).rstrip("\\")
        folder = posixpath.normpath(posixpath.dirname(path))
        return bool(self.folder) and posixpath.normpath(self.folder) in (folder, _FOR_A_PROCESSOR.sub("", folder))


class Needer(NamedTuple):
    """An ELF file, as far as it steers the search for what it needs."""

    name: str
    folder: str  # its $ORIGIN
    rpath: Sequence[str]
    runpath: Sequence[str]

    def _places(self, kind: str, entries: Sequence[str]) -> Iterator[Place]:
        for entry in entries:
            folder = re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: self.folder, entry)
            yield Place(f"the {kind} of {self.name}", folder or ".")

    @property
    def inherited_places(self) -> list[Place]:
        return [] if self.runpath else list(self._places("RPATH", self.rpath))

    @property
    def own_places(self) -> list[Place]:
        return list(self._places("RUNPATH", self.runpath)) or self.inherited_places


def elf_places(needers: Sequence[Needer], library_path: str | None) -> list[Place]:
    """`needers` are the file that needs the name, the one that needed that, and so on; and then the program."""
    has_runpath = bool(needers and needers[0].runpath)
    places = [place for needer in ([] if has_runpath else needers) for place in needer.inherited_places]
    places += [Place(LIBRARY_PATH, entry or ".") for entry in (re.split("[:;]", library_path) if library_path else ())]
    places += needers[0].own_places if has_runpath else []
    return list(dict.fromkeys([*places, Place(CACHE, ""), *(Place(SYSTEM, folder) for folder in SYSTEM_FOLDERS)]))


class DllSearch(NamedTuple):
    """All that steers one LoadLibrary, for its dependencies too."""

    flags: int
    own_folder: str | None  # of the DLL that was asked for by its path
    program_folder: str | None
    system_folder: str | None
    added: Sequence[str] = ()
    dll_directory: str | None = None
    cwd: str | None = None
    path: Sequence[str] = ()

    def places(self) -> list[Place]:
        flags = self.flags | (PROGRAM_FOLDER | ADDED_FOLDERS | SYSTEM32) * bool(self.flags & DEFAULT_FOLDERS)
        own, program = (
            ("the folder of the DLL asked for", self.own_folder),
            ("the program's folder", self.program_folder),
        )
        system, legacy = (SYSTEM, self.system_folder), ("SetDllDirectory", self.dll_directory)
        found: list[tuple[str, str | None]]
        if flags & (OWN_FOLDER | PROGRAM_FOLDER | ADDED_FOLDERS | SYSTEM32):
            added = [*(("os.add_dll_directory", folder) for folder in self.added), legacy]
            choices = {OWN_FOLDER: [own], PROGRAM_FOLDER: [program], ADDED_FOLDERS: added, SYSTEM32: [system]}
            found = [place for flag, places in choices.items() if flags & flag for place in places]
        else:
            found = [own if flags & ALTERED_PATH else program, legacy, system]
            found += [(SYSTEM, self.system_folder and ntpath.dirname(self.system_folder))]
            found += [("the current folder", None if self.dll_directory else self.cwd)]
            found += [("PATH", folder) for folder in self.path]
        return [Place(rule, folder) for rule, folder in found if folder]
