"""A job with one CPU has two copies of GNU OpenMP, as two wheels bring them, and sets its limit too late."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.environ["OMP_NUM_THREADS"] = "4"
features = ctypes.CDLL(path := build("parallel.c", "-fopenmp"))
original = subprocess.check_output(["cc", "-print-file-name=libgomp.so.1"], text=True).strip()
bundled = ctypes.CDLL(shutil.copy(original, Path(path).with_name("libgomp-bundled.so")))
os.environ["OMP_NUM_THREADS"] = "1"
print(features.parallel(), "threads")
