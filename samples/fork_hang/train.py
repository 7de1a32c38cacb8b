"""OpenMP work, then a fork, then more of it in the child: GNU's runtime waits for threads that are not there."""

import ctypes
import multiprocessing
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

os.environ.setdefault("OMP_NUM_THREADS", "4")
solver = ctypes.CDLL(build("solver.c", "-fopenmp"))


def work():
    solver.solve(1000)


work()
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
