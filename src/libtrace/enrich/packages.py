"""Finds the package that installed a file: one of pip, of conda or of Debian."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DEBIAN_LISTS = Path("/var/lib/dpkg/info")


class Package(NamedTuple):
    name: str
    version: str | None


def _lists(listing: Path, entry: str) -> bool:
    with contextlib.suppress(OSError):
        return os.fsencode(entry) in listing.read_bytes()
    return False


def _likely_first(listings: Iterator[Path], hint: str) -> list[Path]:
    """An environment can have hundreds, of megabytes each."""
    return sorted(listings, key=lambda listing: not listing.name.lower().startswith(hint.lower()[:4]))


def _of_pip(path: Path) -> Package | None:
    inside = [folder for folder in path.parents if folder.name.endswith("-packages")]
    beside = [*path.parent.glob("python*/site-packages"), path.parent.parent.parent / "Lib" / "site-packages"]
    for folder in inside[:1] or [*beside, *path.parents[:3]]:  # MKL's wheels install into the environment's own lib
        with contextlib.suppress(ValueError):  # another drive
            entry = Path(os.path.relpath(path, folder)).as_posix()
            for info in _likely_first(folder.glob("*.dist-info"), entry):
                if _lists(info / "RECORD", f"{entry},"):
                    name, _, version = info.stem.partition("-")
                    return Package(name.replace("_", "-"), version or None)
    return None


def _of_conda(path: Path) -> Package | None:
    for prefix in path.parents:
        for listing in _likely_first(prefix.glob("conda-meta/*-*-*.json"), path.name):
            if _lists(listing, f'"{path.relative_to(prefix).as_posix()}"'):
                name, version, _ = listing.stem.rsplit("-", 2)
                return Package(name, version)
    return None


def _of_debian(path: Path) -> Package | None:
    if not path.is_relative_to("/usr/lib"):
        return None
    for listing in _likely_first(DEBIAN_LISTS.glob("*.list"), path.name):
        if _lists(listing, f"{str(path).removeprefix('/usr')}\n"):
            name, status = listing.stem.partition(":")[0], (DEBIAN_LISTS.parent / "status").read_text(errors="replace")
            found = re.search(rf"^Package: {re.escape(name)}\n(?:.+\n)*?Version: (.+)", status, re.MULTILINE)
            return Package(name, found[1] if found else None)
    return None


def package_of(path: Path) -> Package | None:
    with contextlib.suppress(OSError):
        return _of_pip(path) or _of_conda(path) or _of_debian(path)
    return None
