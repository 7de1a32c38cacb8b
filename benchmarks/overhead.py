"""How much longer a program takes under libtrace: whole processes, summary included, traced and untraced in turns.

Usage: python benchmarks/overhead.py [--python PYTHON_WITH_TORCH] [WORK...]
Exits 1 if a median misses its target.
"""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
import time

import libtrace

# A shared machine changes speed by tens of percent within a minute, so the two loops take turns step by step.
COMPUTE_LOOP = """
import os, sys
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
def step():
    return sum(number * number % 7 for number in range(500_000))
print(flush=True)
for _ in sys.stdin: print(step(), flush=True)
"""
COMPUTE_STEPS = 800


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def one_after_the_other(commands):
    return [
        seconds(functools.partial(subprocess.run, command, capture_output=True, check=True)) for command in commands
    ]


class SteppedProgram:
    def __init__(self, command):
        self.command = command

    def start(self):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)
        self.process.stdout.readline()

    def step(self):
        self.process.stdin.write(b"\n")
        if not self.process.stdout.readline():
            sys.exit("The loop ended early.")

    def finish(self):
        self.process.communicate()


def step_by_step(commands):
    """Each program's time is that of its start, its steps and its end."""
    programs = [SteppedProgram(command) for command in commands]
    turns = [SteppedProgram.start, *[SteppedProgram.step] * COMPUTE_STEPS, SteppedProgram.finish]
    times = [[seconds(functools.partial(turn, program)) for program in programs] for turn in turns]
    return [sum(column) for column in zip(*times, strict=True)]


# name: source, method, rounds, target
WORK = {
    "start": ("pass", one_after_the_other, 15, None),
    "import-torch": ("import torch", one_after_the_other, 41, 1.3),
    "compute-loop": (COMPUTE_LOOP, step_by_step, 3, 1.02),
}


def measure(plain, method, rounds):
    """Return (untraced, traced) seconds for each round. Who goes first alternates."""
    with tempfile.TemporaryDirectory() as folder:
        traced = [sys.executable, "-m", "libtrace", "run", "-o", folder, *plain]
        pairs = [method([plain, traced]) if number % 2 else method([traced, plain])[::-1] for number in range(rounds)]
        if libtrace.analyze(folder).findings:
            sys.exit("The program was not traced cleanly, so its time means nothing.")
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default, all")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to trace; it needs torch")
    arguments = parser.parse_args()
    missed = False
    for name in arguments.work or WORK:
        source, method, rounds, target = WORK[name]
        pairs = measure([arguments.python, "-c", source], method, rounds)
        untraced, traced = map(statistics.median, zip(*pairs, strict=True))
        ratios = [with_libtrace / without for without, with_libtrace in pairs]
        ratio = statistics.median(ratios)
        spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
        print(
            f"{name}: {untraced:.2f} s untraced, {traced:.2f} s traced; ratio {ratio:.3f} ({spread}); target {target}"
        )
        missed |= target is not None and ratio > target
    return missed


if __name__ == "__main__":
    sys.exit(main())
