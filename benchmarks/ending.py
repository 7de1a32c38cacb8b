"""What the work on loads adds to the wait for libtrace, after a healthy program has ended.

Usage: python benchmarks/ending.py
It needs torch, scipy and scikit-learn. Exits 1 if a median misses the target.
"""

import statistics
import subprocess
import sys
import tempfile
import time

TARGET_SECONDS = 0.05
# The programs end at once after their last load, which leaves libtrace no time to catch up.
END = "; import os, time; print(time.monotonic(), flush=True); os._exit(0)"
WORK = {"pass": 21, "import ssl, sqlite3, numpy": 21, "import torch, scipy.stats, sklearn.ensemble": 7}
WITH = "import libtrace.cli; libtrace.cli.main()"
# With no facts, the rules about loads have nothing to look at.
WITHOUT = f"""
import sys, types
class Idle:
    __init__ = observe = lambda *_: None
    facts = lambda *_, **__: ()
sys.modules["libtrace.enrich.loads"] = types.SimpleNamespace(LoadEnricher=Idle)
{WITH}
"""


def wait_after_the_end(libtrace, source):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", libtrace, "run", "-o", folder, sys.executable, "-c", source + END]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        waited = time.monotonic() - float(done.stdout)
    if "No faults" not in done.stderr:
        sys.exit(f"The program was not traced cleanly: {done.stderr}")
    return waited


def main():
    missed = False
    for source, rounds in WORK.items():
        pairs = [[wait_after_the_end(libtrace, source) for libtrace in (WITHOUT, WITH)] for _ in range(rounds)]
        without, whole = map(statistics.median, zip(*pairs, strict=True))
        added = statistics.median(second - first for first, second in pairs)
        print(
            f"{source}: {without:.3f} s without, {whole:.3f} s with; ratio {whole / without:.2f}, {added:.3f} s added"
        )
        missed |= added > TARGET_SECONDS
    return missed


if __name__ == "__main__":
    sys.exit(main())
