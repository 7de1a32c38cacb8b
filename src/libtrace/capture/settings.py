"""What the host tells a recorder that has arrived. hooks/settings.h is the other side."""

import os
import struct
import sys
from collections.abc import Sequence

from libtrace.capture.watchlist import WATCHLIST_SIZE
from libtrace.deferred import NamedTuple
from libtrace.knowledge.processors import SMALLEST_PAGE
from libtrace.vocabulary.trace_format import SIZE_RESERVE

PAGE_SIZE = SMALLEST_PAGE if sys.platform == "win32" else os.sysconf("SC_PAGE_SIZE")
LAYOUT = struct.Struct(f"<16Q4096s4096s8192s{WATCHLIST_SIZE}s")


class Settings(NamedTuple):
    """On Windows and macOS, a process that is given no trace only passes the recorder on to its children."""

    clock_origin: int = 0
    size_limit: int = 0
    quarantine: bool = False
    ends_with_host: bool = False
    follows_children: bool = False  # on macOS
    probes_cuda: bool = False
    audits_deeply: bool = False
    trace_device: int = 0  # these four on Linux
    trace_inode: int = 0
    proc_device: int = 0
    outer_pid: int = 0
    trace_handle: int = 0  # these two on Windows, which opens no path
    trace_mutex: int = 0
    trace_path: bytes = b""
    recorder_path: bytes = b""
    keep_loaded: Sequence[bytes] = ()
    watched: bytes = b""

    def encode(self) -> bytes:
        return LAYOUT.pack(
            *(PAGE_SIZE, os.getpid(), self.clock_origin, self.size_limit, SIZE_RESERVE * 2**20),
            *(self.quarantine, self.ends_with_host, self.follows_children, self.probes_cuda, self.audits_deeply),
            *(self.trace_device, self.trace_inode, self.proc_device, self.outer_pid),
            *(self.trace_handle, self.trace_mutex),
            *(self.trace_path, self.recorder_path, b"\0".join(self.keep_loaded), self.watched),
        )
