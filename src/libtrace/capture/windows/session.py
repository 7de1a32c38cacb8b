"""One traced command, from its start to its end."""

import contextlib
import signal
import time
from collections.abc import Iterable, Sequence
from typing import NoReturn

import psutil

from libtrace import win32
from libtrace.capture.diagnosis import begin_diagnosis
from libtrace.capture.header import begin_trace, own_folder
from libtrace.capture.interface import FileSink, RunOptions
from libtrace.capture.windows.command import Command, exit_with, let_go_of_streams
from libtrace.capture.windows.host import Host
from libtrace.capture.windows.stalls import describe_stalls
from libtrace.errors import LibtraceError
from libtrace.tracefile import TraceFile

STACK_SECONDS = 5


class WindowsCapture:
    def __init__(self, options: RunOptions, trace: TraceFile, files: FileSink) -> None:
        if options.blas:
            raise LibtraceError(
                "--blas is not available on Windows", remedy="Without it, a crash in a BLAS is still named."
            )
        command = Command(options.command)
        # All that is slow comes first: were libtrace killed now, a suspended program would stay for ever.
        self._host = Host(options, trace, files)
        self.interrupts: list[float] = []
        # The console sends these to the program too.
        signal.signal(signal.SIGINT, lambda *_: self.interrupts.append(time.monotonic()))
        signal.signal(signal.SIGBREAK, signal.SIG_IGN)
        trace.restart_clock()
        self._process, thread = command.start_suspended()
        root = self._host.add(self._process, None)
        try:
            begin_trace(trace, options, self._process.pid, options.command, own_folder())
            root.enter_at_start(thread)
        finally:
            win32.call_unchecked("ResumeThread", thread)
        let_go_of_streams()
        if root.refusal:
            options.warn(f"the command runs untraced: {root.refusal}. {root.refusal.remedy}")

    def wait(self, seconds: float) -> bool:
        if has_ended := self._process.wait(seconds):
            self._host.await_starts()
        return has_ended

    def _tree(self) -> list[psutil.Process]:
        """Each child has a link, unless --children none is given, or its parent could not be traced."""
        found = set()
        for link in self._host.links:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(link.process.pid)
                found |= {process, *process.children(recursive=True)}
        return list(found)

    def record_stacks(self, pids: Sequence[int], cause: str) -> None:
        begin_diagnosis(self._host.trace, cause, self._tree(), pids)
        links = {link.process.pid: link for link in self._host.links if link.process.pid in pids}
        for link in links.values():
            link.prepare_stack_taker()
        takers = {pid: link.stack_taker for pid, link in links.items()}
        for stall in describe_stalls({pid: taker.thread_id if taker else None for pid, taker in takers.items()}):
            self._host.append(stall)
            if (taker := takers[stall.pid]) and taker.take(STACK_SECONDS):
                links[stall.pid].stack_taker = None
                if cause != "timeout" and self._host.options.timeout is not None:
                    links[stall.pid].prepare_stack_taker()
            else:
                stall.obstacle = "no thread can start in it, as when one stays in a DllMain; --timeout needs none"
                self._host.append(stall)

    def end_all(self, pids: Sequence[int]) -> None:
        while (tree := self._tree()) and self._host.still_running(link.process.pid for link in self._host.links):
            for process in tree:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            if psutil.wait_procs(tree, STACK_SECONDS)[1]:
                break

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return self._host.still_running(pids)

    def stop(self, recorded: Iterable[int]) -> None:
        self._host.stop(self._process)

    @property
    def succeeded(self) -> bool:
        return self._process.status == 0

    def exit_like_command(self) -> NoReturn:
        exit_with(self._process.status)
