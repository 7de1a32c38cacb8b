"""A run that passes, though any thread that used the allocator and ended after the unload would crash."""

import _ctypes
import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

allocator = ctypes.CDLL(build("allocator.c"))
allocator.thread_cache()
_ctypes.dlclose(allocator._handle)
print("training finished")
