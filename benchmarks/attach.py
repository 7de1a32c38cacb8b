"""How soon an attach records, and for how long it holds its target, as the target itself sees it.

Usage: python benchmarks/attach.py [--python PYTHON_WITH_TORCH]
Exits 1 if the slowest round misses a target.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 10
START_TARGET_SECONDS = 1
HOLD_TARGET_MILLISECONDS = 100
# Prints the longest pause between two steps of its main or its newest thread: for a second, then until told to end.
PROGRAM = """
import concurrent.futures, ctypes, select, sys, threading, time
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # any process may attach, also under ptrace_scope 1
{set_up}
def longest_pause(seconds):
    longest, last, start = 0, time.perf_counter(), time.perf_counter()
    while last < start + seconds and not select.select([0], [], [], 0.001)[0]:
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
    return longest * 1000
with concurrent.futures.ThreadPoolExecutor() as pool:
    for seconds in (1, 60):
        elsewhere = pool.submit(longest_pause, seconds)
        print(max(longest_pause(seconds), elsewhere.result()), flush=True)
"""
THREADS = "for _ in range(100): threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
LIBRARIES = """
import mmap, shutil, tempfile
folder = tempfile.TemporaryDirectory()
for number in range(300): ctypes.CDLL(shutil.copy(torch._C.__file__, f"{folder.name}/{number}.so"))
shared = [mmap.mmap(-1, 4096) for _ in range(5000)]
"""
WORK = {
    "plain Python": "",
    "PyTorch": "import torch",
    "PyTorch, 100 threads, 300 more libraries, 5,000 more mappings": f"import torch\n{THREADS}\n{LIBRARIES}",
}


def one_round(python, set_up, trace):
    """Return the seconds until recording, and the longest pause in milliseconds without and with an attach."""
    pipe = subprocess.PIPE
    with subprocess.Popen([python, "-c", PROGRAM.format(set_up=set_up)], stdin=pipe, stdout=pipe) as target:
        alone = float(target.stdout.readline())
        start = time.perf_counter()
        command = [sys.executable, "-m", "libtrace", "attach", "-q", "-o", trace, "--duration", "0.5", str(target.pid)]
        with subprocess.Popen(command) as host:
            while not (trace.exists() and b'"type":"recording"' in trace.read_bytes()):
                if host.poll() is not None:
                    sys.exit("The attach did not record.")
                time.sleep(0.005)
            started = time.perf_counter() - start
        return started, alone, float(target.communicate()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to trace; it needs torch")
    python = parser.parse_args().python
    missed = False
    for name, set_up in WORK.items():
        with tempfile.TemporaryDirectory() as folder:
            rounds = [one_round(python, set_up, Path(folder, f"{number}.jsonl")) for number in range(ROUNDS)]
        starts, alone, held = zip(*rounds, strict=True)
        print(f"{name}: recording after {statistics.median(starts):.2f} s, at most {max(starts):.2f} s")
        ratio = statistics.median(held) / statistics.median(alone)
        print(f"  longest pause {statistics.median(held):.0f} ms, at most {max(held):.0f} ms; ratio {ratio:.0f}")
        missed |= max(starts) > START_TARGET_SECONDS or max(held) > HOLD_TARGET_MILLISECONDS
    return missed


if __name__ == "__main__":
    sys.exit(main())
