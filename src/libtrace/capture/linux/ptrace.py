"""Checks that Frida will be allowed to use ptrace.

Where it is not, Frida patches the process's malloc through /proc and waits for a call. None comes from a process at
the gate, and the patch that is left behind makes it spin for ever.
"""

import ctypes
import errno
import os
import re
from pathlib import Path

from libtrace.errors import CannotTrace

PTRACE_PEEKUSER = 3


def require_ptrace(pid: int) -> None:
    """Raises CannotTrace, or OSError if the process is gone."""
    tracer = re.search(rb"^TracerPid:\s*([1-9]\d*)", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE)
    if tracer:
        raise CannotTrace(
            f"process {int(tracer[1])} is already tracing it", remedy="Run it without the debugger or strace."
        )
    # Not being attached is the one error that shows the call to have got past a seccomp filter.
    ctypes.CDLL(None, use_errno=True).ptrace(PTRACE_PEEKUSER, pid, None, None)
    if ctypes.get_errno() != errno.ESRCH:
        raise CannotTrace("a seccomp filter forbids ptrace", remedy="In a container, add --cap-add SYS_PTRACE.")
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))  # this takes the same rights as ptrace
    except PermissionError:
        remedy = "It must be readable and run as your user, and kernel.yama.ptrace_scope must be 0 or 1."
        raise CannotTrace("ptrace is not permitted on it", remedy=remedy) from None
