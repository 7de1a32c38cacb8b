"""The engine keeps a function of the JIT, and calls it from a static destructor, after the JIT is unloaded."""

import _ctypes
import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import HAS_CXX, build

engine = ctypes.CDLL(build("engine.cpp" if HAS_CXX else "engine.c"))
jit = ctypes.CDLL(build("jit.c"))
engine.cache_kernel(jit.jit_compile(), jit.jit_release_module)
_ctypes.dlclose(jit._handle)
print("training finished", flush=True)
