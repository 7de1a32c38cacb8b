"""Whole processes in turns: untraced, under libtrace with its summary, and under the tools that it stands in for.

Usage: python benchmarks/overhead.py [--alone] [WORK...]
It needs torch, and for the comparison strace and gdb. Exits 1 if a median misses its target.
"""

import argparse
import functools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time

import libtrace

# A shared machine changes speed by tens of percent within a minute, so the loops take turns step by step.
TRAINING_LOOP = """
import os, sys
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
import torch
model = torch.nn.Sequential(torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10))
optimizer, batch = torch.optim.SGD(model.parameters(), 0.001), torch.randn(1024, 512)
print("ready", flush=True)
for _ in sys.stdin:
    optimizer.zero_grad(); model(batch).logsumexp(1).sub(2).square().mean().backward(); optimizer.step()
    print("ready", flush=True)
"""
TRAINING_STEPS = 2000
# Left alone, glibc returns memory at a rate that differs fourfold between identical processes: 10% of a step.
STEADY_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
OTHER_TOOLS = {
    "LD_DEBUG": ["env", "LD_DEBUG=files", "LD_DEBUG_OUTPUT={}/loader"],
    "strace": ["strace", "-f", "-o", "{}/calls"],
    "gdb": ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run", "--args"],
}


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
        pipe, env = subprocess.PIPE, os.environ | STEADY_MALLOC
        self.process = subprocess.Popen(self.command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env)
        self.await_step()

    def await_step(self):
        if b"ready\n" not in iter(self.process.stdout.readline, b""):
            sys.exit("The loop ended early.")

    def step(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        self.await_step()

    def finish(self):
        self.process.communicate()


def step_by_step(commands):
    """Each program's time is that of its start, its steps and its end."""
    programs = [SteppedProgram(command) for command in commands]
    turns = [SteppedProgram.start, *[SteppedProgram.step] * TRAINING_STEPS, SteppedProgram.finish]
    times, chance = dict.fromkeys(programs, 0), random.Random(0)
    for turn in turns:
        for program in chance.sample(programs, len(programs)):  # one finds the caches as the last has left them
            times[program] += seconds(functools.partial(turn, program))
    return list(times.values())


# name: source, the source that it is measured against, method, rounds, target
WORK = {
    "start": ("pass", "import frida", one_after_the_other, 21, 3.0),
    "import-torch": ("import torch", "import torch", one_after_the_other, 41, 1.2),
    "training-loop": (TRAINING_LOOP, TRAINING_LOOP, step_by_step, 3, 1.02),
}


def measure(source, baseline, method, rounds, others):
    """Each tool's seconds in each round. The order changes from round to round."""
    with tempfile.TemporaryDirectory() as folder:
        tools = {"libtrace": [sys.executable, "-m", "libtrace", "run", "-o", "{}"], **others}
        commands = {"baseline": [sys.executable, "-c", baseline]}
        for name, words in tools.items():
            commands[name] = [*(word.format(folder) for word in words), sys.executable, "-c", source]
        names, times, chance = list(commands), {name: [] for name in commands}, random.Random(0)
        for _ in range(rounds):
            chance.shuffle(names)
            for name, taken in zip(names, method([commands[name] for name in names]), strict=True):
                times[name].append(taken)
        if any(
            each.severity != "note" or each.rule == "incomplete-trace" for each in libtrace.analyze(folder).findings
        ):
            sys.exit("The program was not traced cleanly, so its time means nothing.")
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"any of {', '.join(WORK)}; by default, all")
    parser.add_argument("--alone", action="store_true", help="leave out the other tools")
    arguments = parser.parse_args()
    missed = False
    for name in arguments.work or WORK:
        *work, target = WORK[name]
        times = measure(*work, {} if arguments.alone else OTHER_TOOLS)
        baseline = times.pop("baseline")
        print(f"{name}, against {statistics.median(baseline):.3f} s; target {target}")
        for tool, own in times.items():
            ratios = [taken / plain for taken, plain in zip(own, baseline, strict=True)]
            ratio = statistics.median(ratios)
            spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
            print(f"  {tool:9} {statistics.median(own):7.3f} s  {ratio:.3f} ({spread})")
            missed |= tool == "libtrace" and ratio > target
    return missed


if __name__ == "__main__":
    sys.exit(main())
