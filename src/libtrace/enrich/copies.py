"""Looks through an environment for other files of a library's name."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator

from libtrace.enrich.packages import parents
from libtrace.enrich.shelf import Shelf
from libtrace.events import Copy
from libtrace.model import Lifetime

FILES_WALKED = 3000
ELSEWHERE = ("/usr/local/cuda*/lib64", "/opt/rocm*/lib", "/usr/local/lib")
PREFIX_FOLDERS = ("lib", "", os.path.join("Library", "bin"))


def _below(folder: str, name: str) -> Iterator[str]:
    files = (os.path.join(parent, each) for parent, _, names in os.walk(folder) for each in ["", *names])
    return (path for path in itertools.islice(files, FILES_WALKED) if os.path.basename(path).lower() == name.lower())


def _of_wheels(shelf: Shelf, site: str, name: str) -> Iterator[str]:
    wanted = re.compile(re.escape(os.fsencode(name)) + b",", re.IGNORECASE * (os.name == "nt"))
    for info in sorted(shelf.packages.named(site, ".dist-info")):
        listing = shelf.packages.content(f"{site}/{info}.dist-info/RECORD")
        for found in wanted.finditer(listing):
            entry = os.fsdecode(listing[listing.rfind(b"\n", 0, found.start()) + 1 : found.end() - 1])
            if os.path.basename(entry).lower() == name.lower():
                yield os.path.join(site, entry)


def copies_of(
    shelf: Shelf, name: str, near: Iterable[str], folders: Iterable[str], loaded: list[Lifetime]
) -> list[Copy]:
    """Those that could be loaded. `near` are the files that need it, and `folders` any others to try."""
    near = [path for path in near if os.path.isabs(path)]
    known = [*near, *(library.path for library in loaded if library.path)]
    around = dict.fromkeys(folder for path in known for folder in parents(path))
    sites = [folder for folder in around if folder.endswith("-packages")]
    prefixes = [folder for folder in around if shelf.packages.entries(os.path.join(folder, "conda-meta"))]
    usual = (folder for pattern in ELSEWHERE for folder in glob.glob(pattern))
    plain = [*folders, *(os.path.join(prefix, each) for prefix in prefixes for each in PREFIX_FOLDERS), *usual]
    paths = itertools.chain(
        (os.path.join(folder, name) for folder in (*map(os.path.dirname, known), *plain)),
        (path for site in sites for path in _of_wheels(shelf, site, name)),
        (path for folder in dict.fromkeys(map(os.path.dirname, near)) for path in _below(folder, name)),
        shelf.cached_as(name),
    )
    found: dict[str, Copy] = {}
    for path in dict.fromkeys(paths):
        if (copy := shelf.copy(path)) and not copy.unfit:
            found.setdefault(copy.path, copy)
    return list(found.values())
