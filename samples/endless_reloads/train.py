"""A JIT reloads its library until the trace is full."""

import _ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

kernel = build("kernel.c")
for _ in range(1000):
    _ctypes.dlclose(_ctypes.dlopen(kernel))
