"""scripts/demo, in a copy whose setup has nothing left to do."""

import os
import shutil
import sys

import pytest
from support.lab import ROOT


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_demo_of_a_crash_ends_in_its_own_words(lab, shell):
    shutil.copytree(ROOT / "samples", lab.folder / "samples", ignore=shutil.ignore_patterns("build"))
    scripts = {
        "scripts/setup": "",
        ".venv/bin/python": f'exec "{sys.executable}" "$@"',
        ".venv/bin/libtrace": 'exec python -m libtrace "$@"',
    }
    for name, line in scripts.items():
        os.makedirs((lab.folder / name).parent, exist_ok=True)
        (lab.folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (lab.folder / name).chmod(0o755)
    done = lab.run(shell, shutil.copy(ROOT / "scripts/demo", lab.folder / "scripts"), "plugin_vtable")
    assert (done.returncode, "error[use-after-unload]" in done.stderr) == (0, True), done.stderr
    assert "Segmentation fault" not in done.stderr
    assert "fails on purpose" in done.stdout.splitlines()[-1]
