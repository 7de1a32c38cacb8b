"""Finds the package that installed a file: one of pip, of conda or of Debian."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator

from libtrace.events import Package
from libtrace.privacy import readable

DEBIAN = "/var/lib/dpkg"


def parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def entries(folder: str) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        return sorted(os.listdir(folder))
    return []


def _content(path: str) -> bytes:
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        return b"\n" + stream.read()
    return b""


def _likeness(hint: str, name: str) -> int:
    """How many characters they begin alike with. `lib` alone counts for nothing."""
    return next(size for size in (12, 8, 6, 5, 4, 0) if hint[:size] == name[:size])


class Packages:
    """It reads each list of files once, so a new one is needed to see an installation that has changed."""

    def __init__(self) -> None:
        self.entries, self.content = functools.cache(entries), functools.cache(_content)
        self._last_owners: dict[str, str] = {}

    def _owner(self, folder: str, ending: str, hint: str, entry: str, inner: str = "") -> str | None:
        """The likely ones are read first: an environment can have hundreds of lists, of megabytes each."""
        hint, last, wanted = hint.lower(), self._last_owners.get(folder), os.fsencode(entry)
        names = (name for name in self.entries(folder) if name.endswith(ending))
        for name in sorted(names, key=lambda name: (-_likeness(hint, name.lower()), name != last)):
            if wanted in self.content(os.path.join(folder, name) + inner):
                self._last_owners[folder] = name
                return name.removesuffix(ending)
        return None

    def sites_near(self, path: str) -> list[str]:
        """The folders whose wheels may have installed it. MKL's put their libraries beside the environment's Python."""
        folders = list(parents(path))
        if inside := [folder for folder in folders if folder.endswith("-packages")]:
            return inside[:1]
        pythons = (name for name in self.entries(folders[0]) if name.startswith("python3"))
        beside = [os.path.join(folders[0], name, "site-packages") for name in pythons]
        return [*beside, *(os.path.join(prefix, "Lib", "site-packages") for prefix in folders[2:3]), *folders[:3]]

    def _of_pip(self, path: str) -> Package | None:
        for folder in self.sites_near(path):
            entry = os.path.relpath(path, folder).replace(os.sep, "/")
            if found := self._owner(folder, ".dist-info", entry, f"\n{entry},", "/RECORD"):
                name, _, version = found.partition("-")
                is_condas = self.content(os.path.join(folder, f"{found}.dist-info", "INSTALLER")).strip() == b"conda"
                return Package(name.replace("_", "-"), version or None, "conda" if is_condas else "pip")
        return None

    def _of_conda(self, path: str) -> Package | None:
        for prefix in (prefix for prefix in parents(path) if self.entries(os.path.join(prefix, "conda-meta"))):
            entry = os.path.relpath(path, prefix).replace(os.sep, "/")
            hint = "python-3" if "lib-dynload" in entry else os.path.basename(path)
            found = self._owner(os.path.join(prefix, "conda-meta"), ".json", hint, f'"{entry}"')
            if found and found.count("-") > 1:
                name, version, _ = found.rsplit("-", 2)
                return Package(name, version, "conda")
        return None

    def _of_debian(self, path: str) -> Package | None:
        if not path.startswith(("/usr/lib", "/usr/bin/", "/lib")):
            return None
        name = os.path.basename(path)
        hint = "libc6" if re.match(r"ld-|lib(c|m|dl|rt|pthread|util)\.so", name) else name
        if not (found := self._owner(f"{DEBIAN}/info", ".list", hint, f"{path.removeprefix('/usr')}\n")):
            return None
        name, status = found.partition(":")[0], self.content(f"{DEBIAN}/status")
        at = status.find(f"\nPackage: {name}\n".encode())
        version = re.compile(rb"\nVersion: (.+)").search(status, at) if at >= 0 else None
        return Package(name, os.fsdecode(version[1]) if version else None, "dpkg")

    def owner_of(self, path: str) -> Package | None:
        with contextlib.suppress(ValueError, IndexError):  # another drive; no absolute path
            if found := self._of_pip(path) or self._of_conda(path) or self._of_debian(path):
                return Package(readable(found.name), found.version and readable(found.version), found.manager)
        return None
