"""Opens a trace with the facts of the run."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Sequence

from libtrace import events
from libtrace.capture.interface import AttachOptions, TraceOptions
from libtrace.privacy import mask_arguments, readable
from libtrace.tracefile import TraceFile
from libtrace.version import __version__


def begin_trace(trace: TraceFile, options: TraceOptions, pid: int, command: Sequence[str], cwd: str | None) -> None:
    trace.claim(pid)
    trace.append(
        events.Header(
            format=events.FORMAT,
            version=events.FORMAT_VERSION,
            libtrace=__version__,
            platform=sys.platform,
            host=readable(socket.gethostname()),
            started=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            epoch=time.time() - trace.now() / 1e9,
            command=tuple(mask_arguments(command)),
            cwd=cwd and readable(cwd),
            attached=isinstance(options, AttachOptions),
            children=options.children,
            blas=options.blas,
            cuda=options.cuda,
            timeout=options.timeout,
            quarantine=options.quarantine,
            keep_loaded=tuple(map(readable, options.keep_loaded)),
        )
    )
    trace.append(events.Launch(pid=pid))


def own_folder() -> str | None:
    with contextlib.suppress(OSError):  # it may have been deleted
        return os.getcwd()
    return None
