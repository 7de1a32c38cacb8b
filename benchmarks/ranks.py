"""Merging 1,000 traces of 200 libraries each, and opening a page of 20,000 lifetimes.

Usage: python benchmarks/ranks.py
It needs playwright and chromium. Exits 1 if a target is missed.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cost import LIBTRACE, cost
from playwright.sync_api import sync_playwright

PROGRAM = "import ctypes, glob; [ctypes.CDLL(path) for path in glob.glob('./lib*.so')]; ctypes.string_at(8)"


def write_traces(folder, name, count):
    """One real trace, as each of that many ranks."""
    model = (folder / "model.jsonl").read_text()
    (folder / name).mkdir()
    for rank in range(count):
        (folder / name / f"{rank}.jsonl").write_text(model.replace('"RANK":"0"', f'"RANK":"{rank}"'))
    return folder / name


def seconds_until_usable(path):
    """Until a finding has been chosen, and its library is shown."""
    with sync_playwright() as playwright:
        page, rounds = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        for _ in range(5):
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.locator(".finding > button").first.click()
            page.wait_for_selector("#details h3")
            rounds.append(time.perf_counter() - start)
    return statistics.median(rounds)


def main(folder):
    subprocess.run(["cc", "-shared", "-o", folder / "empty", "-xc", os.devnull], check=True)
    for number in range(200):
        shutil.copy(folder / "empty", folder / f"lib{number}.so")
    command = [*LIBTRACE, "run", "-q", "-o", "model.jsonl", sys.executable, "-c", PROGRAM]
    subprocess.run(command, cwd=folder, env={**os.environ, "RANK": "0"}, check=False)
    hundred, thousand = write_traces(folder, "hundred", 100), write_traces(folder, "thousand", 1000)
    (tenth, _), (seconds, megabytes) = cost("report", hundred), cost("report", thousand)
    print(
        f"1,000 traces: {seconds:.1f} s ({seconds / tenth:.1f} times 100) and {megabytes:.0f} MB; targets 20 s and 1 GB"
    )
    cost("report", hundred, "--format", "html", "-o", folder / "page.html")
    opening = seconds_until_usable(folder / "page.html")
    print(f"a page of over 20,000 lifetimes: usable after {opening:.2f} s; target 2 s")
    return seconds < 20 and megabytes < 1000 and opening < 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(not main(Path(name)))
