"""Has each thread of a process record its stacks. hooks/platform/linux/stalls.c is the other side."""

import contextlib
import ctypes
import os
import signal
import struct
import time

from libtrace import events
from libtrace.capture.linux import procfs
from libtrace.capture.linux.attach.errands import Errand, Errands
from libtrace.capture.linux.attach.ptrace import NotNow
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile

SYS_RT_TGSIGQUEUEINFO, SI_QUEUE = 297, -1
STACK_REQUEST = 0x6C69627472616365
SIGNAL_INFO = struct.Struct("<i4xi4xiIQ96x")
ANSWER_SECONDS = 0.3
ATTEMPTS = 3


def _stall(pid: int, threads: list[int]) -> events.Stall:
    stall = events.Stall(pid=pid, threads=tuple(threads))
    for thread in threads:
        with contextlib.suppress(OSError):
            stall.running += (thread,) * procfs.is_on_a_cpu(thread)
    with contextlib.suppress(OSError):
        stall.stopped, stall.detached = procfs.is_stopped(pid), os.getpgid(pid) != os.getpgrp()
    return stall


def _ask_by_signal(pid: int, threads: list[int]) -> None:
    """The threads never go on."""
    info = SIGNAL_INFO.pack(signal.SIGSYS, SI_QUEUE, os.getpid(), os.getuid(), STACK_REQUEST)
    for thread in threads:
        ctypes.CDLL(None).syscall(SYS_RT_TGSIGQUEUEINFO, pid, thread, signal.SIGSYS, info)


def _visit(errands: Errands, pid: int, threads: list[int]) -> None:
    """One at a time, each for about a millisecond. Raises PermissionError."""
    layout = errands.find_recorder(pid)
    for thread in threads:
        for _ in range(ATTEMPTS):
            with contextlib.suppress(NotNow):
                with contextlib.suppress(ProcessLookupError, FileNotFoundError, CannotTrace):
                    if layout:
                        errands.send_thread(pid, thread, layout, Errand.RECORD_THREAD)
                break


def record_stacks(trace: TraceFile, errands: Errands, pids: list[int], *, may_harm: bool) -> None:
    # Every state is read first: a visit wakes a thread for a moment.
    threads = {pid: procfs.live_threads(pid) for pid in pids}
    stalls = [_stall(pid, found) for pid, found in threads.items()]
    has_signalled = False
    for stall in stalls:
        trace.append(stall)
        try:
            _visit(errands, stall.pid, threads[stall.pid])
        except (ProcessLookupError, FileNotFoundError):
            continue
        except OSError as error:
            if may_harm:
                _ask_by_signal(stall.pid, threads[stall.pid])
                has_signalled = True
            else:
                stall.obstacle = f"ptrace is not allowed here ({error.strerror}); --timeout does not need it"
                trace.append(stall)
    if has_signalled:
        time.sleep(ANSWER_SECONDS)
