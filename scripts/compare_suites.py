"""Runs other people's test suites untraced and traced, and lists each test whose outcome differs.

Usage: python scripts/compare_suites.py [--python PATH] [SUITE...]
That Python needs CPython's `test` package, and numpy with pytest and hypothesis. Exits 1 on a difference or a warning.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import libtrace

OF_CPYTHON = ("ctypes", "subprocess", "signal", "threading", "faulthandler", "multiprocessing_fork")
SUITES = {f"test_{name}": ["-m", "test", "--junit-xml=results.xml", f"test_{name}"] for name in OF_CPYTHON}
SUITES["numpy.linalg"] = ["-m", "pytest", "-q", "--junit-xml=results.xml", "-m", "not slow", "--pyargs", "numpy.linalg"]


def outcomes(folder, command):
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if not (results := folder / "results.xml").exists():
        sys.exit(f"{command[-1]} did not run:\n{(done.stdout + done.stderr).decode(errors='replace')[-500:]}")
    found = {
        f"{case.get('classname', '')} {case.get('name')}".strip(): next(
            (each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed"
        )
        for case in ElementTree.parse(results).iter("testcase")
    }
    results.unlink()
    return found


def differs(python, name, folder):
    command = [python, *SUITES[name]]
    plain = outcomes(folder, command)
    traced = outcomes(folder, [sys.executable, "-m", "libtrace", "run", "-o", "trace.jsonl", *command])
    report = libtrace.analyze(folder / "trace.jsonl")
    changed = sorted(test for test in plain.keys() | traced.keys() if plain.get(test) != traced.get(test))
    passed = list(plain.values()).count("passed")
    print(
        f"{name}: {len(plain)} tests, {passed} pass untraced, {len(changed)} differ; {len(report.processes)} processes"
    )
    for test in changed:
        print(f"  {test}: {plain.get(test)} untraced, {traced.get(test)} traced")
    for finding in report.findings:  # several suites crash on purpose
        if finding.severity != "note" or finding.rule == "incomplete-trace":
            print(f"  {finding.severity}[{finding.rule}]: {finding.message}", flush=True)
    return bool(changed) or any(finding.severity == "warning" for finding in report.findings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        sys.exit(sum(differs(arguments.python, name, Path(tempfile.mkdtemp(dir=top))) for name in arguments.suites) > 0)
