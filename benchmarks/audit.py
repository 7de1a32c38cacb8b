"""How long the audit at an unload takes, by the recorder's own clock, beside an untraced load and unload.

Usage: python benchmarks/audit.py [--python PYTHON_WITH_TORCH]
Exits 1 if the slowest audit misses its target.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from libtrace.events import Audit
from libtrace.tracefile import read_trace

CYCLES = 50
PROGRAM = """
import _ctypes, ctypes, sys, time
{set_up}
start = time.perf_counter()
for _ in range({cycles}): _ctypes.dlclose(ctypes.CDLL(sys.argv[1])._handle)
print((time.perf_counter() - start) / {cycles} * 1000)
"""
# name: set-up, target in milliseconds
WORK = {
    "plain Python": ("", 5),
    "PyTorch loaded": ("import torch; (torch.randn(500, 500, requires_grad=True) ** 2).sum().backward()", 50),
}


def printed_milliseconds(command):
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to trace; it needs torch")
    python = parser.parse_args().python
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        library, trace = Path(folder, "libtiny.so"), Path(folder, "trace.jsonl")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, "-xc", "-"], input=b"int tiny;", check=True)
        for name, (set_up, target) in WORK.items():
            plain = [python, "-c", PROGRAM.format(set_up=set_up, cycles=CYCLES), library]
            untraced = printed_milliseconds(plain)
            traced = printed_milliseconds([sys.executable, "-m", "libtrace", "run", "--force", "-o", trace, *plain])
            audits = [event.duration / 1e6 for event in read_trace(trace) if isinstance(event, Audit)]
            if len(audits) < CYCLES:
                sys.exit(f"Only {len(audits)} of {CYCLES} unloads were audited.")
            print(f"{name}: audit {statistics.median(audits):.2f} ms, slowest {max(audits):.2f} ms, target {target} ms")
            print(
                f"  load and unload: {untraced:.2f} ms untraced, {traced:.2f} ms traced; ratio {traced / untraced:.0f}"
            )
            missed |= max(audits) > target
    return missed


if __name__ == "__main__":
    sys.exit(main())
