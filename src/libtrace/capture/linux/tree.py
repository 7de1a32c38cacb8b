"""All the processes that a command has started, for --timeout to end."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Collection

import psutil

from libtrace.capture.linux import procfs

PR_SET_CHILD_SUBREAPER = 36
DEATH_SECONDS = 5  # a process in an uninterruptible wait dies only after it


def adopt_orphans() -> None:
    """A process whose parent has ended then stays among libtrace's descendants."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap_orphans(own_children: Collection[int]) -> None:
    """As init would have: the program may be watching for one to go."""
    with contextlib.suppress(ChildProcessError):
        while (
            ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ) and ended.si_pid not in own_children:
            os.waitpid(ended.si_pid, 0)


def descendants(spared: Collection[psutil.Process]) -> list[psutil.Process]:
    """Those of a spared process are spared too."""
    found = set(psutil.Process().children(recursive=True)) - set(spared)
    for process in spared:
        with contextlib.suppress(psutil.Error):
            found -= set(process.children(recursive=True))
    return sorted((process for process in found if procfs.is_running(process.pid)), key=lambda process: process.pid)


def kill_descendants(spared: Collection[psutil.Process]) -> None:
    """All are stopped first, so that none sees another die and reports it, or starts a new one."""
    stopped: set[psutil.Process] = set()
    deadline = time.monotonic() + DEATH_SECONDS
    while (fresh := set(descendants(spared)) - stopped) and time.monotonic() < deadline:
        _send(fresh, signal.SIGSTOP)
        stopped |= fresh
    while (alive := descendants(spared)) and time.monotonic() < deadline + DEATH_SECONDS:
        _send(alive, signal.SIGKILL)
        time.sleep(0.01)


def _send(processes: Collection[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)  # psutil checks that the pid is still that process's
