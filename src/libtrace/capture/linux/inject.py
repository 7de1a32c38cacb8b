"""Puts the recorder into a process that waits at the gate."""

import os
import re
from pathlib import Path

from libtrace.capture.frida_runtime import frida
from libtrace.capture.linux.built_files import AGENT, RECORDER
from libtrace.capture.linux.protocol import Arrival
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile

PTRACE_REMEDY = (
    "libtrace needs ptrace on its own children: kernel.yama.ptrace_scope of 0 or 1, and in a container, "
    "--cap-add SYS_PTRACE."
)


def _refusal(pid: int, error: Exception) -> CannotTrace:
    status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    tracer = re.search(r"TracerPid:\s*([1-9]\d*)", status)
    if tracer and not os.path.exists(f"/proc/self/task/{tracer[1]}"):
        return CannotTrace(
            f"process {tracer[1]} is already tracing it", remedy="Run it without the debugger or strace."
        )
    if isinstance(error, frida.PermissionDeniedError):
        return CannotTrace("ptrace is not permitted", remedy=PTRACE_REMEDY)
    reason = str(error).partition("\n")[0] or type(error).__name__
    return CannotTrace(f"the injection failed ({reason})", remedy="Please report this to libtrace, with the trace.")


def inject(arrival: Arrival, trace: TraceFile, trace_path: str) -> int:
    """Return the address that starts the recorder. Raises CannotTrace, or OSError if the process is gone."""
    settings = {
        "source": RECORDER.read_text(encoding="utf-8"),
        "tracePath": list(os.fsencode(trace_path)),
        "traceDevice": str(trace.status.st_dev),
        "traceInode": str(trace.status.st_ino),
        "clockOrigin": str(trace.origin),
        "loaderDebug": str(arrival.loader_debug),
    }
    try:
        session = frida.attach(
            arrival.pid,
            exceptor="off",
            exit_monitor=False,
            unwind_broker=False,
            thread_suspend_monitor=False,
            # Frida's own hook on the loader would slow every load, and can hang a fork.
            linker_notifier_offsets=[arrival.idle_loader_offset],
        )
        try:
            script = session.create_script(AGENT.read_text(encoding="utf-8"), runtime="qjs")
            script.load()
            start = script.exports_sync.prepare(settings)
            script.eternalize()
        except Exception:
            session.detach()  # on success, the gate ends the session from its side
            raise
    except Exception as error:  # Frida's errors share no base class
        raise _refusal(arrival.pid, error) from error
    return int(start, 16)
