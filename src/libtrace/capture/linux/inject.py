"""Puts the recorder into a process that waits at the gate."""

import os

from libtrace.capture.frida_runtime import frida
from libtrace.capture.interface import RunOptions
from libtrace.capture.linux.built_files import AGENT, RECORDER
from libtrace.capture.linux.protocol import Arrival
from libtrace.errors import CannotTrace
from libtrace.tracefile import TraceFile


def inject(arrival: Arrival, options: RunOptions, trace: TraceFile, trace_path: str) -> int:
    """Return the address that starts the recorder. Raises CannotTrace."""
    settings = {
        "source": RECORDER.read_text(encoding="utf-8"),
        "tracePath": list(os.fsencode(trace_path)),
        "traceDevice": str(trace.status.st_dev),
        "traceInode": str(trace.status.st_ino),
        "clockOrigin": str(trace.origin),
        "loaderDebug": str(arrival.loader_debug),
        "quarantine": options.quarantine,
        "keepLoaded": [list(os.fsencode(pattern)) for pattern in options.keep_loaded],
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
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise CannotTrace(f"the injection failed ({reason})", remedy="Please report this, with the trace.") from error
    return int(start, 16)
