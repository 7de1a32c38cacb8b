"""One traced command, from its start to its end."""

import signal
from collections.abc import Iterable
from typing import NoReturn

from libtrace import win32
from libtrace.capture.header import begin_trace, own_folder
from libtrace.capture.interface import FileSink, RunOptions
from libtrace.capture.windows.command import Command, exit_with, let_go_of_streams
from libtrace.capture.windows.host import Host
from libtrace.tracefile import TraceFile


class WindowsCapture:
    def __init__(self, options: RunOptions, trace: TraceFile, files: FileSink) -> None:
        command = Command(options.command)
        # All that is slow comes first: were libtrace killed now, a suspended program would stay for ever.
        self._host = Host(options, trace, files)
        for number in (signal.SIGINT, signal.SIGBREAK):  # the console sends them to the program too
            signal.signal(number, signal.SIG_IGN)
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
        return self._process.wait(seconds)

    def still_running(self, pids: Iterable[int]) -> list[int]:
        return self._host.still_running(pids)

    def stop(self, recorded: Iterable[int]) -> None:
        self._host.stop()

    @property
    def succeeded(self) -> bool:
        return self._process.status == 0

    def exit_like_command(self) -> NoReturn:
        exit_with(self._process.status)
