"""All the processes that a command has started, for --timeout to end."""

import contextlib
import signal
import time
from collections.abc import Collection

import psutil

DEATH_SECONDS = 5  # a process in an uninterruptible wait dies only after it


def is_running(pid: int) -> bool:
    """On Linux, a process whose main thread has ended counts as a zombie, though other threads run."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def descendants(spared: Collection[psutil.Process]) -> list[psutil.Process]:
    """Those of a spared process are spared too."""
    found = set(psutil.Process().children(recursive=True)) - set(spared)
    for process in spared:
        with contextlib.suppress(psutil.Error):
            found -= set(process.children(recursive=True))
    return sorted((process for process in found if is_running(process.pid)), key=lambda process: process.pid)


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
