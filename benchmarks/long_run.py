"""The memory of a program that loads and unloads 125,000 times, and `report` on the million events of that.

Usage: python benchmarks/long_run.py
Exits 1 if a target is missed.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cost import LIBTRACE, cost

PROGRAM = """
import _ctypes
for number in range(125_001):
    _ctypes.dlclose(_ctypes.dlopen("./libempty.so", 2))
    if number in (100, 125_000):
        print(next(int(line.split()[1]) / 1024 for line in open("/proc/self/status") if line.startswith("VmRSS")))
"""


def megabytes(folder, *prefix):
    done = subprocess.run([*prefix, sys.executable, "-c", PROGRAM], cwd=folder, capture_output=True, check=True)
    return list(map(float, done.stdout.split()))


def main(folder):
    subprocess.run(["cc", "-shared", "-o", folder / "libempty.so", "-xc", os.devnull], check=True)
    (_, plain), (early, late) = megabytes(folder), megabytes(folder, *LIBTRACE, "run", "-o", "whole.jsonl")
    print(
        f"memory: {late - plain:.1f} MB added, {late / plain:.2f} times; it grew by {late - early:.1f}; target 40, flat"
    )
    with open(folder / "whole.jsonl") as whole:
        (folder / "tenth.jsonl").write_text("".join(itertools.islice(whole, 100_000)))
        events = 100_000 + sum(1 for _ in whole)
    (tenth, _), (seconds, peak) = cost("report", folder / "tenth.jsonl"), cost("report", folder / "whole.jsonl")
    print(f"{events:,} events: {seconds:.1f} s ({seconds / tenth:.1f} times a tenth), {peak:.0f} MB; target 10 s, 1 GB")
    return late - plain < 40 and late - early < 1 and seconds < 10 and peak < 1000 and seconds / tenth < 12


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(Path(name)))
