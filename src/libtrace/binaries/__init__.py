"""Library files, read without running them."""

from typing import BinaryIO, Protocol


class Binary(Protocol):
    """Holds all that it needs in memory, so the file may go. Offsets count from the library's base."""

    build_id: str | None

    def symbol_at(self, offset: int) -> str | None:
        """The demangled symbol that covers the offset; never merely the nearest one."""

    def is_function_start(self, offset: int) -> bool: ...

    def is_inside_function(self, offset: int) -> bool:
        """Whether a function's symbol covers the offset, which starts none."""


def read_binary(stream: BinaryIO) -> Binary | None:
    """Return None for a file that is damaged, or of no known format."""
    # Imported late: a healthy run looks up no symbols.
    from libtrace.binaries.elf import read_elf

    return read_elf(stream)
