"""Finds what the package's build made from hooks/."""

from pathlib import Path

from libtrace.errors import CannotTrace

BUILT = Path(__file__).resolve().parent / "built"


def built_file(name: str) -> Path:
    if not (BUILT / name).is_file():
        raise CannotTrace(f"this installation lacks {name}", remedy="Install libtrace again, on this machine.")
    return BUILT / name
