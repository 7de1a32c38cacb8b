"""What --blas adds to a call of dgemm, and that a run without it adds nothing.

Usage: python benchmarks/blas.py
It needs SciPy, for its OpenBLAS. Exits 1 if a target is missed.
"""

import importlib.util
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 7
TARGET_NANOSECONDS = 1000
# The loop is in C, where Python's own cost of a call does not hide the probe's. The fastest batch counts.
LOOP = """
#include <time.h>
double nanoseconds(void (*dgemm)(int, int, int, int, int, int, double, void *, int, void *, int, double, void *, int)) {
  double a[16] = {0}, b[16] = {0}, c[16], best = 1e9;
  for (int batch = 0; batch < 100; batch++) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int call = 0; call < 5000; call++) dgemm(101, 111, 111, 4, 4, 4, 1, a, 4, b, 4, 0, c, 4);
    clock_gettime(CLOCK_MONOTONIC, &end);
    double each = ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / 5000;
    if (each < best) best = each;
  }
  return best;
}
"""
PROGRAM = """
import ctypes, sys
measure, dgemm = ctypes.CDLL(sys.argv[1]).nanoseconds, ctypes.CDLL(sys.argv[2]).scipy_cblas_dgemm
measure.restype = ctypes.c_double
print(measure(dgemm), ctypes.string_at(dgemm, 16).hex())
"""


def main():
    [blas] = Path(importlib.util.find_spec("scipy").origin).parent.parent.glob("scipy.libs/*openblas*")
    with tempfile.TemporaryDirectory() as folder:
        loop = Path(folder, "loop.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", loop, "-xc", "-"], input=LOOP, text=True, check=True)
        run = [sys.executable, "-m", "libtrace", "run", "-o", folder]
        ways = {"untraced": [], "traced": run, "with --blas": [*run, "--blas"]}
        times, code = {way: [] for way in ways}, {}
        for _ in range(ROUNDS):
            for way, prefix in ways.items():
                command = [*prefix, sys.executable, "-c", PROGRAM, loop, blas]
                time, code[way] = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
                times[way].append(float(time))
    median = {way: statistics.median(times[way]) for way in ways}
    for way in ways:
        added, ratio = median[way] - median["untraced"], median[way] / median["untraced"]
        state = "untouched" if code[way] == code["untraced"] else "probed"
        print(f"{way}: {median[way]:.0f} ns a call, {added:+.0f} ns, ratio {ratio:.2f}; its code is {state}")
    is_as_meant = code["traced"] == code["untraced"] != code["with --blas"]
    return not is_as_meant or median["with --blas"] - median["untraced"] > TARGET_NANOSECONDS


if __name__ == "__main__":
    sys.exit(main())
