"""What the tables of names in PE and Mach-O files have in common."""

from collections.abc import Iterable
from typing import NamedTuple


class Symbol(NamedTuple):
    start: int
    name: str
    is_function: bool


def c_string(data: bytes, start: int) -> str:
    end = data.find(b"\0", start)
    return data[start : end if end >= 0 else None].decode(errors="backslashreplace")


def plainest(aliases: Iterable[Symbol]) -> Symbol | None:
    """The name that people write: `read`, not `__read` for the same place."""
    return min(aliases, key=lambda s: (s.name.startswith("__"), not s.is_function, len(s.name), s.name), default=None)
