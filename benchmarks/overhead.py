"""How much longer a program takes under libtrace: whole processes, summary included, traced and untraced in turns.

Usage: python benchmarks/overhead.py [--python PYTHON_WITH_TORCH] [--rounds N] [WORK...]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time

import libtrace

# Long enough that the fixed cost of starting is not all that is measured.
COMPUTE_LOOP = """
import time
def work():
    total = 0
    for number in range(300_000_000): total += number * number % 7
start = time.perf_counter()
work()
print(time.perf_counter() - start)
"""
WORK = {
    "start": ("pass", None),
    "import-torch": ("import torch", 1.3),
    "compute-loop": (COMPUTE_LOOP, 1.02),
}


def timed(command):
    """Return the seconds that the process took, and those that it printed itself, if any."""
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, float(done.stdout or "nan")


def measure(plain, rounds, trace):
    traced = [sys.executable, "-m", "libtrace", "run", "--force", "-o", trace, *plain]
    pairs = []
    for number in range(rounds):
        order = [plain, traced] if number % 2 else [traced, plain]
        times = [timed(command) for command in order]
        pairs.append(times if number % 2 else times[::-1])
    if not libtrace.analyze(trace).processes[0].traced:
        sys.exit("The program was not traced, so its time means nothing.")
    return pairs


def ratios(pairs, which):
    each = [traced[which] / plain[which] for plain, traced in pairs]
    return statistics.median(each), f"{statistics.median(each):.3f} ({min(each):.2f} to {max(each):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default, all")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to trace; it needs torch")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    missed = False
    for name in arguments.work or WORK:
        source, target = WORK[name]
        plain = [arguments.python, "-c", source]
        if name != "compute-loop":
            timed(plain)  # fills the file cache
        with tempfile.TemporaryDirectory() as folder:
            pairs = measure(plain, arguments.rounds, f"{folder}/trace.jsonl")
        untraced, traced = (statistics.median(pair[side][0] for pair in pairs) for side in (0, 1))
        ratio, words = ratios(pairs, 0)
        print(f"{name}: {untraced:.2f} s untraced, {traced:.2f} s traced, median ratio {words}, target {target}")
        if name == "compute-loop":
            print(f"  by the loop's own clock: {ratios(pairs, 1)[1]}")
        missed |= target is not None and ratio > target
    return missed


if __name__ == "__main__":
    sys.exit(main())
