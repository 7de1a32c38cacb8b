"""The loader's message names a library that the program never asked for."""

import ctypes
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

vendor = Path(build("support.c", folder="vendor")).parent
model = ctypes.CDLL(build("model.c", f"-L{vendor}", "-lsupport"))
