"""The address space of another process."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

PAGE_SIZE = 4096
AT_PHDR, AT_BASE = 3, 7
PT_LOAD, PF_X = 1, 1
ELF_HEADER = struct.Struct("<32xQ16xH")
SEGMENT = struct.Struct("<IIQQQQQQ")


class Mapping(NamedTuple):
    start: int
    end: int
    is_code: bool
    offset: int
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


class Memory:
    """Reached through one thread, as a main thread that has ended shows none. Raises OSError."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        self._file = open(f"/proc/{tid}/mem", "r+b", buffering=0)  # noqa: SIM115
        self.mappings = read_mappings(tid)

    def close(self) -> None:
        self._file.close()

    def read(self, address: int, size: int) -> bytes:
        data = os.pread(self._file.fileno(), size, address)
        if len(data) < size:
            raise ProcessLookupError
        return data

    def read_word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._file.fileno(), data, address) < len(data):
            raise ProcessLookupError

    def loader_base(self) -> int:
        values = dict(struct.iter_unpack("<QQ", Path(f"/proc/{self._tid}/auxv").read_bytes()))
        # With no interpreter, the loader was run as the program.
        return int(values.get(AT_BASE) or values.get(AT_PHDR, 0) & -PAGE_SIZE)

    def spare_code(self, size: int) -> int | None:
        """Executable memory that nothing uses: the end of a page of code, in a file that is never unloaded."""
        program = os.readlink(f"/proc/{self._tid}/exe")
        for first in self.mappings:
            if first.offset == 0 and (is_libc(first) or first.name.startswith("ld-") or first.path == program):
                for end in self._code_ends(first):
                    if -end % PAGE_SIZE >= size:
                        return end + -end % PAGE_SIZE - size
        return None

    def _code_ends(self, first: Mapping) -> list[int]:
        if self.read(first.start, 4) != b"\x7fELF":
            return []
        table, count = ELF_HEADER.unpack(self.read(first.start, ELF_HEADER.size))
        headers = SEGMENT.iter_unpack(self.read(first.start + table, count * SEGMENT.size))
        loads = [(flags, address, size) for kind, flags, _, address, _, _, size, _ in headers if kind == PT_LOAD]
        base = first.start - (loads[0][1] & -PAGE_SIZE)
        ends = [base + address + size for flags, address, size in loads if flags & PF_X]
        # A program may also have mapped the file as data.
        return [
            end
            for end in ends
            if any(m.is_code and m.path == first.path and m.start < end <= m.end for m in self.mappings)
        ]


def read_mappings(tid: int) -> list[Mapping]:
    mappings = []
    for line in os.fsdecode(Path(f"/proc/{tid}/maps").read_bytes()).split("\n")[:-1]:
        addresses, rights, offset, _, _, *path = line.split(maxsplit=5)
        start, _, end = addresses.partition("-")
        mappings.append(Mapping(int(start, 16), int(end, 16), "x" in rights, int(offset, 16), "".join(path)))
    return mappings


def is_libc(mapping: Mapping) -> bool:
    return mapping.name.startswith(("libc.so.6", "libc-2."))
