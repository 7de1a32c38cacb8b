"""Follows a trace as it grows, so that little is left to do at its end."""

import contextlib
import gc
import importlib
import itertools
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from libtrace import events
from libtrace.analysis import analyze_runs, places_to_name
from libtrace.deferred import Log
from libtrace.enrich.enricher import Enricher
from libtrace.enrich.files import LibraryFiles
from libtrace.enrich.loads import LoadEnricher
from libtrace.enrich.native_lines import NativeLines
from libtrace.enrich.system import describe_system
from libtrace.findings import Report
from libtrace.knowledge.paths import readable
from libtrace.model import Run
from libtrace.model.run import Outcome
from libtrace.tracefile import TraceFile

log = Log(__name__)

Value = TypeVar("Value")


class Follower:
    """For one thread at a time."""

    def __init__(self, trace: TraceFile, files: LibraryFiles) -> None:
        self._trace, self._files = trace, files
        self._begin()
        trace.append(describe_system())

    def _begin(self) -> None:
        self.run = Run(readable(str(self._trace.path)))
        self._enricher = Enricher(self.run, self._files, reads_sources=True)
        self._loads = LoadEnricher(self.run, self._files)
        self._native_lines = NativeLines(self.run)
        self._news: list[tuple[events.Event, Outcome]] = []

    def _within_memory(self, step: Callable[[], Value]) -> Value:
        """Without the memory for it, the model is given up, so that the program can still be seen to its end."""
        with contextlib.suppress(MemoryError):  # its traceback would hold on to the model
            return step()
        del self.run, self._enricher, self._loads, self._native_lines, self._news
        gc.collect()
        self._begin()
        raise MemoryError

    def catch_up(self, *, final: bool = False) -> None:
        self._within_memory(lambda: self._catch_up(final=final))

    def _catch_up(self, *, final: bool) -> None:
        for event in self._trace.follow():
            outcome = self.run.apply(event)
            self._enricher.observe(outcome)
            self._loads.observe(outcome)
            self._news.append((event, outcome))
        self._add(itertools.chain(self._loads.facts(self._trace.now(), final=final), self._enricher.facts(final=final)))

    def _add(self, facts: Iterable[events.Event]) -> None:
        for fact in facts:
            self._trace.append(fact)
            self.run.apply(fact)  # a listener needs the names now

    def take_news(self) -> list[tuple[events.Event, Outcome]]:
        news, self._news = self._news, []
        return news

    def name_what_is_left(self) -> None:
        """For a report in the middle: the symbols that otherwise wait for the end."""
        self._add(self._enricher.facts(final=True))

    def _name_what_rules_missed(self) -> bool:
        """Return whether there was any such symbol."""
        self._enricher.want_symbols(places := places_to_name(self.run))
        facts = [*self._enricher.facts(final=True), *self._native_lines.facts(places)]
        self._add(facts)
        log.debug("Symbols that only the rules asked for: %d", len(facts))
        return bool(facts)

    def rehearse_report(self, *, is_last: bool) -> None:
        """Has the imports and the patterns of a report ready, so that nobody waits for them at the end."""
        if is_last or not self.run.is_uneventful:  # a program that is still starting needs the processors more
            importlib.import_module("libtrace.rules.table")
        if self.run.is_uneventful and len(self.run.processes) == 1:  # or else it may take long
            analyze_runs([self.run], is_brief=True)

    def report(self, *, is_brief: bool) -> Report:
        return self._within_memory(lambda: self._report(is_brief=is_brief))

    def _report(self, *, is_brief: bool) -> Report:
        started = time.monotonic()
        report = analyze_runs([self.run], is_brief=is_brief)
        if any(finding.severity != "note" for finding in report.findings) and self._name_what_rules_missed():
            report = analyze_runs([self.run], is_brief=is_brief)
        log.debug("Made a report in %.3f s; its findings: %d", time.monotonic() - started, len(report.findings))
        return report

    def unended_pids(self) -> list[int]:
        return [pid for pid, process in self.run.by_pid.items() if process.end_time is None]
