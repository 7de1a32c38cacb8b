"""Reads a runtime's version from its file, since asking the runtime would start it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from libtrace import events
from libtrace.binaries.constants import Constants
from libtrace.binaries.elf import DAMAGED
from libtrace.enrich.packages import package_of
from libtrace.privacy import readable
from libtrace.runtimes import MKL, OPENBLAS, Vendor

_VERSION_IN_NAME = re.compile(r"\.so\.(\d+\.\d[\d.]*)$")


def _numbers(match: re.Match[bytes]) -> list[int]:
    return [int(number) for number in re.findall(rb"\d{1,9}", match[1])]


def _read_version(facts: events.RuntimeFacts, path: Path, vendor: Vendor) -> None:
    with path.open("rb") as stream:
        constants = Constants(stream)
        matches = list(re.finditer(vendor.banner, constants.data)) if vendor.banner else []
        if vendor is OPENBLAS and vendor.banner and not matches:
            matches = list(re.finditer(vendor.banner, constants.text_in_code(b"OpenBLAS")))
        if found := max(matches, key=_numbers, default=None):
            facts.version, facts.banner = found[1].decode(), found[0].replace(b"\0", b" ").decode().strip()
        if vendor is MKL and facts.version:
            facts.version = constants.mkl_release() or constants.file_version() or f"build {facts.version}"
        elif vendor.banner is None:
            in_name = _VERSION_IN_NAME.search(path.name)
            facts.version = constants.file_version() or (in_name[1] if in_name else None)


def runtime_facts(file: int, path: Path, vendors: list[Vendor]) -> Iterator[events.RuntimeFacts]:
    package = package_of(path)
    for vendor in vendors:
        facts = events.RuntimeFacts(file=file, kind=vendor.kind)
        if package:
            facts.package, facts.package_version = readable(package.name), package.version and readable(package.version)
        with contextlib.suppress(*DAMAGED):
            _read_version(facts, path, vendor)
        yield facts
