"""A constructor waits for a thread that needs the loader."""

import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

plugin = ctypes.CDLL(build("plugin.c"))
