"""A library that is loaded globally takes over a function that a later one has of its own."""

import ctypes
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

framework = ctypes.CDLL(build("framework.c"), os.RTLD_GLOBAL)
compiler = ctypes.CDLL(build("compiler.c"))
compiler.compile_kernel()
