"""What tracing adds to each child that a program starts.

Usage: python benchmarks/children.py
Exits 1 if a target is missed.
"""

import statistics
import subprocess
import sys
import tempfile

ROUNDS = 5
PROGRAM = """
import os, subprocess, sys, time
start = time.perf_counter()
for _ in range({count}):
    {child}
print((time.perf_counter() - start) / {count} * 1000)
"""
# name: how it is started, how many in a round, and the most milliseconds that may be added
CHILDREN = {
    "fork": ("os.waitpid(os.fork() or os._exit(0), 0)", 500, 2),
    "true": ("subprocess.run(['true'])", 500, 2),
    "python": ("subprocess.run([sys.executable, '-c', 'pass'])", 30, 100),
}


def milliseconds(command):
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def main(folder):
    missed = False
    for name, (child, count, target) in CHILDREN.items():
        plain = [sys.executable, "-c", PROGRAM.format(child=child, count=count)]
        traced = [sys.executable, "-m", "libtrace", "run", "--fail-on", "note", "-o", folder, *plain]
        pairs = [(milliseconds(plain), milliseconds(traced)) for _ in range(ROUNDS)]
        added = statistics.median(slow - quick for quick, slow in pairs)
        untraced = statistics.median(quick for quick, _ in pairs)
        print(f"{name}: {untraced:.2f} ms and {added:.2f} more, {1 + added / untraced:.2f} times; target {target} more")
        missed |= added > target
    return missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(name))
