"""Appends what this machine's files show of a run's loads. It is for the time of the run alone."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from libtrace import events
from libtrace.binaries.elf_dynamic import DAMAGED
from libtrace.enrich.captures import Captures
from libtrace.enrich.files import LibraryFiles
from libtrace.enrich.library_facts import FileWatch, library_facts
from libtrace.enrich.shelf import Shelf
from libtrace.model import FailedLoad, Image, Lifetime, Process, Run
from libtrace.model.failures import is_mere_question
from libtrace.model.linkage import Linkage
from libtrace.model.run import Outcome

MOST_INQUIRIES = 200
LAST_FAILURES_READ = 20  # of a process that has failed
WATCH_INTERVAL = 1_000_000_000


class LoadEnricher:
    """Its facts must be applied to the run as they are yielded: the later ones build on the earlier."""

    def __init__(self, run: Run, files: LibraryFiles) -> None:
        self._run, self._files = run, files
        self._shelf: Shelf | None = None
        self._watch: FileWatch | None = None
        self._new: dict[int, Lifetime] = {}
        self._failures: list[FailedLoad] = []
        self._unsettled: list[tuple[Image, Lifetime]] = []  # their dependencies may be still to come
        self._last_watch = 0

    def observe(self, outcome: Outcome) -> None:
        if isinstance(outcome, Lifetime) and outcome.file and outcome.file not in self._run.library_facts:
            self._new.setdefault(outcome.file, outcome)
        elif isinstance(outcome, FailedLoad) and not is_mere_question(outcome):
            self._failures.append(outcome)

    def facts(self, now: int, *, final: bool) -> Iterator[events.Event]:
        shelf = self._shelf = self._shelf or Shelf(self._run.header.platform)
        watch = self._watch = self._watch or FileWatch(shelf)
        origin = time.time_ns() - now
        settled, self._unsettled = self._unsettled, []
        for file, library in self._new.items():
            yield library_facts(shelf, library)
            watch.add(library, self._files.stamp_of(file))
            process = self._run.by_pid.get(library.load.pid) if library.load else None
            if process and process.image.global_requests and self._run.header.platform == "linux":
                (settled if final else self._unsettled).append((process.image, library))
        self._new.clear()
        yield from self._captures(shelf, settled)
        while self._failures:
            failed = self._failures.pop(0)
            if (failed.name, failed.message) not in self._run.inquiries and len(self._run.inquiries) < MOST_INQUIRIES:
                yield from self._inquiry(shelf, self._run.by_pid[failed.moment.pid], failed, is_thorough=False)
        if final or now - self._last_watch > WATCH_INTERVAL:
            self._last_watch = now
            yield from watch.changes(origin)
        if final:
            yield from self._of_failed_processes(shelf)

    def _captures(self, shelf: Shelf, libraries: list[tuple[Image, Lifetime]]) -> Iterator[events.Capture]:
        finders = {image: Captures(self._run, shelf, Linkage(self._run, image)) for image in dict(libraries)}
        for image, library in libraries:
            with contextlib.suppress(*DAMAGED):
                if library in image.lifetimes and not library.rolled_back:
                    yield from finders[image].of(library)

    def _inquiry(
        self, shelf: Shelf, process: Process, failed: FailedLoad, *, is_thorough: bool
    ) -> Iterator[events.Inquiry]:
        if not self._run.is_macos:  # dyld's own message lists what it has tried
            from libtrace.enrich.inquiry import inquire

            yield inquire(self._run, shelf, process, failed, is_thorough=is_thorough)

    def _of_failed_processes(self, shelf: Shelf) -> Iterator[events.Event]:
        for process in (
            each for each in self._run.processes if each.has_failed or (each.parent and each.parent.has_failed)
        ):
            for failed in [each for each in process.failed_loads if not is_mere_question(each)][-LAST_FAILURES_READ:]:
                lines = {(frame.path, frame.line) for frame in failed.moment.python} - self._run.guards.keys()
                known = self._run.inquiries.get((failed.name or "", failed.message))
                if (lines or not failed.moment.python) and (
                    known is None or (len(known.chain) == 1 and not known.copies)
                ):
                    yield from self._inquiry(shelf, process, failed, is_thorough=True)
                yield from _guards(process, lines)


def _source(process: Process, path: str) -> bytes | str | None:
    if path == "<string>" and "-c" in process.argv[:-1]:
        return process.argv[process.argv.index("-c") + 1]
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(whole := os.path.join(process.cwd or "", path)):
            return Path(whole).read_bytes()
    return None


def _guards(process: Process, lines: set[tuple[str, int]]) -> Iterator[events.Guard]:
    from libtrace.enrich.guards import guard, parse

    for path in sorted({path for path, _ in lines}):
        tree = None if (source := _source(process, path)) is None else parse(source)
        yield from (guard(tree, path, line) for each, line in sorted(lines) if each == path)
