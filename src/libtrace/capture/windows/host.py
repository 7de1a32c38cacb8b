"""What the processes of one run or attach share."""

import atexit
import contextlib
import threading
import time
from collections.abc import Callable, Iterable

from libtrace import events
from libtrace.capture.interface import FileSink, TraceOptions
from libtrace.capture.probe_writer import ProbeWriter
from libtrace.capture.windows.image import build_recorder
from libtrace.capture.windows.link import Link
from libtrace.capture.windows.process import Process
from libtrace.capture.windows.programs import describe_start
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile

START_SECONDS = 3
TOO_LATE = CannotTrace("it had not started when libtrace ended", remedy="Have its parent wait for it, or attach to it.")


class Host:
    def __init__(
        self, options: TraceOptions, trace: TraceFile, files: FileSink, begin_trace: Callable[[], None] | None = None
    ) -> None:
        """`begin_trace` is called before the first process is listed. Raises CannotTrace."""
        self.options, self.trace, self.files = options, trace, files
        self.has_stopped = False
        self.last_unlisted_failure: Link | None = None
        self._begin_trace = begin_trace
        self._links: dict[int, Link] = {}
        self._frida_lock = threading.Lock()
        self._probes = ProbeWriter("windows")
        agent = self._probes.load()
        atexit.register(self._shut_frida_down)
        self.image = build_recorder(agent)

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    def add(self, process: Process, parent: Link | None) -> Link:
        link = self._links[process.pid] = Link(self, process, parent)
        return link

    def forget(self, link: Link) -> None:
        self._links.pop(link.process.pid, None)

    def append(self, event: events.Event) -> None:
        if not self.has_stopped:
            self.trace.append(event)

    def list_process(self, link: Link) -> None:
        if self._begin_trace:
            self._begin_trace()
            self._begin_trace = None
        self.append(describe_start(link.process, link.ancestors))

    def write_probes(self, sites: bytes) -> bytes:
        with self._frida_lock:
            if self.has_stopped:
                raise CannotTrace("libtrace has ended", remedy="Attach to it.")
            return self._probes.write(sites)

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return [pid for pid in pids if (link := self._links.get(pid)) and not link.process.wait(0)]

    def await_starts(self) -> None:
        """A command can end just after it has started a child, as os.execv does."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline and any(not (each.is_ready or each.process.wait(0)) for each in self.links):
            time.sleep(0.01)

    def stop(self, root: Process) -> None:
        for link in self.links:
            link.reap()
            if not (link.is_ready or link.has_arrived or link.process.wait(0)):
                link.refuse(TOO_LATE)
        if (failure := self.last_unlisted_failure) and root.wait(0) and failure.process.status == root.status:
            failure.list_as_cause()
        self._shut_frida_down()

    def _shut_frida_down(self) -> None:
        """Otherwise it leaves 44 MB in the temporary folder."""
        from libtrace.capture.frida_runtime import frida

        with self._frida_lock, contextlib.suppress(Exception):
            if not self.has_stopped:
                self.has_stopped = True
                frida.shutdown()
