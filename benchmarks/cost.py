"""Shared by the benchmarks that read traces."""

import os
import subprocess
import sys
import time

LIBTRACE = [sys.executable, "-m", "libtrace"]


def cost(*arguments):
    """The seconds and the megabytes that a command of libtrace's takes."""
    start = time.perf_counter()
    with subprocess.Popen([*LIBTRACE, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"libtrace {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
