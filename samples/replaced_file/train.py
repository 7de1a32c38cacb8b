"""An upgrade replaces a library under the running job."""

import ctypes
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

model = ctypes.CDLL(path := build("model.c", "-DVERSION=1"))
os.replace(build("model.c", "-DVERSION=2", folder="upgrade"), path)
time.sleep(0.1)
print("trained with version", model.version())
