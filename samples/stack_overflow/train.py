"""A crash that no unload caused: a walk over a graph with a cycle."""

import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

walker = ctypes.CDLL(build("walker.c"))
print(walker.depth_of(0))
