"""A library's thread sleeps in read() while the library is unloaded, and then wakes up."""

import _ctypes
import ctypes
import os
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

prefetcher = ctypes.CDLL(build("prefetcher.c"))
requests, request_writer = os.pipe()
prefetcher.start_prefetching(requests)
time.sleep(0.5)
_ctypes.dlclose(prefetcher._handle)
threading.Timer(0.3, os.write, [request_writer, b"1"]).start()
time.sleep(10)
