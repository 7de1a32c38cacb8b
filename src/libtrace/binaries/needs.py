"""What a library's file is and needs, in any format, for a small part of the cost of its outline."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from libtrace.binaries.elf_dynamic import DAMAGED, ElfDynamic
from libtrace.binaries.symbols import c_string

ELF_MACHINES = {62: "x86-64", 3: "32-bit x86", 183: "arm64", 40: "32-bit Arm", 21: "PowerPC"}
PE_MACHINES = {0x8664: "x86-64", 0x14C: "32-bit x86", 0xAA64: "arm64", 0x1C4: "32-bit Arm"}
EXPORTS, IMPORTS, RESOURCES = 0, 1, 2
VERSION_MARK = b"\xbd\x04\xef\xfe"


@dataclass
class Needs:
    system: str | None = None  # Linux, Windows or macOS; None for a file that is no library
    architecture: str | None = None
    names: list[str] = field(default_factory=list)
    own_name: str | None = None
    file_version: str | None = None
    elf: ElfDynamic | None = None

    @property
    def build_id(self) -> str | None:
        return self.elf.build_id if self.elf else None

    def unfit_for(self, system: str) -> str | None:
        """What it is, if an x86-64 process there cannot load it."""
        if self.system != system:
            return f"a library for {self.system}" if self.system else "no library, or a damaged one"
        return None if self.architecture in ("x86-64", None) else f"built for {self.architecture}"


@contextlib.contextmanager
def _opened_pe(path: str) -> Iterator[Any]:
    import pefile

    with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            yield pefile.PE(data=content, fast_load=True)
        except pefile.PEFormatError as error:
            raise ValueError(error) from None


def _of_pe(path: str) -> Needs:
    with _opened_pe(path) as pe:
        found = Needs("Windows", PE_MACHINES.get(pe.FILE_HEADER.Machine, "another processor"))
        pe.parse_data_directories([IMPORTS], import_dllnames_only=True)
        found.names = list(dict.fromkeys(c_string(each.dll, 0) for each in getattr(pe, "DIRECTORY_ENTRY_IMPORT", ())))
        table = pe.OPTIONAL_HEADER.DATA_DIRECTORY[RESOURCES]
        resources = pe.get_data(table.VirtualAddress, table.Size) if table.Size else b""
        if (at := resources.find(VERSION_MARK)) >= 0:
            parts = (resources[at + offset :][:2] for offset in (10, 8, 14, 12))
            found.file_version = ".".join(str(int.from_bytes(part, "little")) for part in parts)
        return found


def read_needs(path: str) -> Needs | None:
    """None if there is no such file, or it cannot be opened."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as stream:
            head = stream.read(20)
    except (OSError, ValueError):
        return None
    with contextlib.suppress(*DAMAGED):
        if head.startswith(b"\x7fELF"):
            machine = ELF_MACHINES.get(int.from_bytes(head[18:], "little"), "another processor")
            if machine != "x86-64" or head[4] != 2:
                return Needs("Linux", "32-bit x86" if machine == "x86-64" else machine)
            elf = ElfDynamic(path)
            return Needs("Linux", machine, elf.needs, elf.own_name, elf=elf)
        if head.startswith(b"MZ"):
            return _of_pe(path)
        from libtrace.binaries import macho

        if macho.is_macho(head):
            with open(path, "rb") as stream:
                image = macho.slices_in(stream)[0]
                return Needs("macOS", None, image.dependencies, image.own_name)
    return Needs()


def imported_functions(path: str) -> dict[str, list[str]]:
    """Of a DLL, by the name of each other. One that goes by its number is `#7`."""
    with contextlib.suppress(*DAMAGED), _opened_pe(path) as pe:
        pe.parse_data_directories([IMPORTS])
        return {
            c_string(entry.dll, 0): [
                f"#{each.ordinal}" if each.import_by_ordinal else c_string(each.name, 0) for each in entry.imports
            ]
            for entry in getattr(pe, "DIRECTORY_ENTRY_IMPORT", ())
        }
    return {}


def exported_functions(path: str) -> set[str] | None:
    with contextlib.suppress(*DAMAGED), _opened_pe(path) as pe:
        pe.max_symbol_exports = 2**16
        pe.parse_data_directories([EXPORTS])
        symbols = pe.DIRECTORY_ENTRY_EXPORT.symbols if hasattr(pe, "DIRECTORY_ENTRY_EXPORT") else []
        return {f"#{each.ordinal}" for each in symbols} | {c_string(each.name, 0) for each in symbols if each.name}
    return None
