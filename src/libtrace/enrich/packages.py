"""Finds the package that installed a file: one of pip, of conda, of Debian or of RPM."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator

from libtrace.deferred import Log
from libtrace.events import Package
from libtrace.knowledge.paths import readable
from libtrace.knowledge.processors import Processor
from libtrace.vocabulary.records import PackageManager

DEBIAN_LISTS, DEBIAN_STATUS = "/var/lib/dpkg/info", "/var/lib/dpkg/status"
RPM_DATABASE = "/var/lib/rpm/rpmdb.sqlite"  # from Fedora 33 and RHEL 9
DEEPEST_IN_TARGET = 6  # folders, below one that `pip install --target` has filled
_log = Log(__name__)

Names = tuple[str, ...]


def parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError):
        _log.debug("cannot list %s", folder, exc_info=True)
        return []


def _content(path: str) -> bytes:
    """With a line break in front, so that every line starts with one."""
    try:
        with open(path, "rb") as stream:
            return b"\n" + stream.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError:
        _log.debug("cannot read %s", path, exc_info=True)
        return b""


def _debian_hint(path: str) -> str:
    """A part of its package's likely name."""
    name = os.path.basename(path)
    if re.match(r"ld-|lib(c|m|dl|rt|pthread|util)\.so", name):
        return "c6"
    return "python3" if "python3" in path else name


def _likely(names: Names, stem: str) -> list[str]:
    return sorted((name for name in names if stem in name.lower()), key=len)


class Packages:
    """It reads each list of files once, so a new one is needed to see an installation that has changed."""

    def __init__(self, processor: Processor) -> None:
        self._debian_libraries = f"/usr/lib/{processor.multiarch}/"
        self.entries, self.content = functools.cache(_entries), functools.cache(_content)
        self.named, self._likely = functools.cache(self._named), functools.cache(_likely)

    def _named(self, folder: str, ending: str) -> Names:
        return tuple([name.removesuffix(ending) for name in self.entries(folder) if name.endswith(ending)])

    def _owner(self, names: Names, listing: Callable[[str], str], hint: str, entry: str) -> str | None:
        """The likely ones are read first: an environment can have hundreds of lists, of megabytes each."""
        stem, wanted = re.split(r"[-_./+]", hint.lower().removeprefix("lib"))[0], os.fsencode(entry)
        in_order = itertools.chain(self._likely(names, stem), names)
        return next((name for name in in_order if wanted in self.content(listing(name))), None)

    def sites_near(self, path: str) -> list[str]:
        """The folders whose wheels may have installed it. MKL's put their libraries beside the environment's Python."""
        if not (folders := list(parents(path))):
            return []
        if inside := [folder for folder in folders if folder.endswith("-packages")]:
            return inside[:1]
        if os.path.basename(path).startswith("libpython3") and os.path.basename(folders[0]) in ("lib", "lib64"):
            return []  # Python's own, which every run loads: each list would be read in vain
        pythons = (name for name in self.entries(folders[0]) if name.startswith("python3"))
        beside = [os.path.join(folders[0], name, "site-packages") for name in pythons]
        return [
            *beside,
            *(os.path.join(prefix, "Lib", "site-packages") for prefix in folders[2:3]),
            *folders[:DEEPEST_IN_TARGET],
        ]

    def _of_pip(self, path: str, folder: str) -> Package | None:
        if not (names := self.named(folder, ".dist-info")):
            return None
        entry = os.path.relpath(path, folder).replace(os.sep, "/")
        hint = entry.replace("sklearn", "scikit")
        if not (found := self._owner(names, lambda name: f"{folder}/{name}.dist-info/RECORD", hint, f"\n{entry},")):
            return None
        return self.of_dist_info(folder, found)

    def of_dist_info(self, site: str, stem: str) -> Package:
        name, _, version = stem.partition("-")
        is_condas = self.content(f"{site}/{stem}.dist-info/INSTALLER").strip() == b"conda"
        manager = PackageManager.CONDA if is_condas else PackageManager.PIP
        return Package(name.replace("_", "-"), version or None, manager.value)

    def _of_conda(self, path: str, prefix: str) -> Package | None:
        if not (names := self.named(f"{prefix}/conda-meta", ".json")):
            return None
        entry = os.path.relpath(path, prefix).replace(os.sep, "/")
        hint = "python" if "lib-dynload" in entry else os.path.basename(path)
        found = self._owner(names, lambda name: f"{prefix}/conda-meta/{name}.json", hint, f'"{entry}"')
        if not found or found.count("-") < 2:
            return None
        name, version, _ = found.rsplit("-", 2)
        return Package(name, version, PackageManager.CONDA.value)

    def _of_debian(self, path: str) -> Package | None:
        if not path.startswith(("/usr/lib", "/usr/bin/", "/lib")):
            return None
        hint = _debian_hint(path)
        for ending in (".shlibs", ".list"):  # those of shared libraries are few, and their lists short
            names, entry = self.named(DEBIAN_LISTS, ending), f"{path.removeprefix('/usr')}\n"
            if found := self._owner(names, lambda name: f"{DEBIAN_LISTS}/{name}.list", hint, entry):
                name, status = found.partition(":")[0], self.content(DEBIAN_STATUS)
                at = status.find(f"\nPackage: {name}\n".encode())
                version = re.compile(rb"\nVersion: (.+)").search(status, at) if at >= 0 else None
                return Package(name, os.fsdecode(version[1]) if version else None, PackageManager.DPKG.value)
        return None

    def _answers(self, path: str) -> Iterator[Package | None]:
        if not path.startswith(self._debian_libraries):
            yield from (self._of_pip(path, folder) for folder in self.sites_near(path))
            yield from (self._of_conda(path, prefix) for prefix in parents(path))
        yield self._of_debian(path)
        if path.startswith("/usr/") and os.path.isfile(RPM_DATABASE):
            from libtrace.enrich.rpm import rpm_owner

            yield rpm_owner(RPM_DATABASE, path)

    def owner_of(self, path: str) -> Package | None:
        try:
            found = next(filter(None, self._answers(path)), None)
        except (OSError, ValueError):  # the locale cannot spell the name, or it is on another drive
            _log.debug("cannot find the package of %s", path, exc_info=True)
            return None
        return found and Package(readable(found.name), found.version and readable(found.version), found.manager)
