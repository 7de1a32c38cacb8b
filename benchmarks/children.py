"""What tracing adds to each child that a program starts.

Exits 1 if a target is missed, or if children clearly cost more than under the libtrace that --against names.
"""

import argparse
import contextlib
import math
import operator
import random
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import psutil

TURNS_IN_A_ROUND = 20
START_SECONDS = 4  # libtrace has imported all that it will by then; overhead.py measures the start
END_SECONDS = 0.3  # and by then it has read the last record
PROGRAM = """
import os, subprocess, sys, time
for _ in sys.stdin:
    start = time.perf_counter()
    for _ in range({count}):
        {child}
    print((time.perf_counter() - start) / {count} * 1000, flush=True)
"""
# name: how it is started, how many in a turn, and the most milliseconds that may be added
CHILDREN = {
    "fork": ("os.waitpid(os.fork() or os._exit(0), 0)", 25, 2),
    "true": ("subprocess.run(['true'])", 25, 2),
    "python": ("subprocess.run([sys.executable, '-c', 'pass'])", 2, 100),
}


class Cost(NamedTuple):
    """Of one child, in milliseconds."""

    turns: list[float]  # the wait for it, in each turn
    processor: float  # used by the command's own process, which is libtrace if it is traced


def processor_milliseconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2]) * 1000


def one_round(commands, count):
    """The commands take short turns, because the machine's speed drifts."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    turns = {name: [] for name in commands}
    with contextlib.ExitStack() as stack:
        started = {name: stack.enter_context(subprocess.Popen(command, **pipes)) for name, command in commands.items()}
        time.sleep(START_SECONDS)
        before = {name: processor_milliseconds(process) for name, process in started.items()}
        for _ in range(TURNS_IN_A_ROUND):
            for name in random.sample(list(started), len(started)):
                started[name].stdin.write(b"\n")
                turns[name].append(float(started[name].stdout.readline()))
        time.sleep(END_SECONDS)
        used = {name: processor_milliseconds(process) - before[name] for name, process in started.items()}
    for process in started.values():
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
    return {name: Cost(turns[name], used[name] / (count * TURNS_IN_A_ROUND)) for name in commands}


def difference(rounds, first, second):
    """Its mean over the rounds, and three times that mean's standard error, which chance seldom passes."""
    medians = [statistics.median(map(operator.sub, each[first].turns, each[second].turns)) for each in rounds]
    return statistics.mean(medians), 3 * statistics.stdev(medians) / math.sqrt(len(rounds))


def main(options, folder):
    missed = False
    for name in options.children or CHILDREN:
        child, count, target = CHILDREN[name]
        plain = [sys.executable, "-c", PROGRAM.format(child=child, count=count)]
        run = ["-m", "libtrace", "run", "-q", "--fail-on", "note", "-o", folder, *plain]
        tracers = {"this": sys.executable, "other": options.against}
        commands = {tracer: [python, *run] for tracer, python in tracers.items() if python}
        rounds = [one_round({"untraced": plain, **commands}, count) for _ in range(options.rounds)]
        untraced = statistics.median(turn for each in rounds for turn in each["untraced"].turns)
        print(f"{name}: {untraced:.2f} ms untraced; at most {target} may be added")
        for tracer in commands:
            added, error = difference(rounds, tracer, "untraced")
            processor = statistics.mean(each[tracer].processor for each in rounds)
            print(f"  {tracer} libtrace adds {added:.3f} ± {error:.3f} ms, {1 + added / untraced:.2f} times", end="")
            print(f"; its own process uses {processor:.2f} ms", flush=True)
            missed |= tracer == "this" and added > target
        if options.against:
            excess, error = difference(rounds, "this", "other")
            print(f"  this against the other: {excess:+.3f} ± {error:.3f} ms", flush=True)
            missed |= excess > error
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", dest="children", action="append", choices=CHILDREN, help="one kind of child")
    parser.add_argument("--rounds", type=int, default=20, choices=range(5, 1001), metavar="5..1000")
    parser.add_argument("--against", metavar="PYTHON", help="a Python that has another version of libtrace")
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(parser.parse_args(), name))
