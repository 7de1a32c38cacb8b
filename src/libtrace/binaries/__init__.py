"""Library files, read without running them."""

from pathlib import Path
from typing import BinaryIO, Protocol


class Binary(Protocol):
    """Holds what it needs of the file in memory, so the file may go. Offsets count from the library's base."""

    build_id: str | None

    def symbol_at(self, offset: int) -> str | None:
        """The demangled symbol that covers the offset; never merely the nearest one."""

    def is_function_start(self, offset: int) -> bool: ...

    def is_inside_function(self, offset: int) -> bool:
        """Whether a function's symbol covers the offset, which starts none."""


def read_binary(stream: BinaryIO, path: Path | None = None, build_id: str | None = None) -> Binary | None:
    """Return None for a file that is damaged, or of no known format. A PDB is looked for beside `path`."""
    # Imported late: a healthy run looks up few symbols, or none.
    from libtrace.binaries.macho import is_macho

    if is_macho(head := stream.read(8)):
        from libtrace.binaries.macho_symbols import read_macho

        return read_macho(stream, build_id)
    if head.startswith(b"MZ"):
        from libtrace.binaries.pe import read_pe

        return read_pe(stream, path)
    from libtrace.binaries.elf import read_elf

    return read_elf(stream)
