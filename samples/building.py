"""Compiles a sample's tiny libraries into its build folder."""

import shutil
import subprocess
import sys
from pathlib import Path

SAMPLE = Path(sys.argv[0]).resolve().parent
HAS_CXX = shutil.which("c++") is not None


def build(source, *flags, folder="."):
    """Return the path of the library made from a C or C++ file."""
    output = SAMPLE / "build" / folder / f"lib{Path(source).stem}.so"
    output.parent.mkdir(parents=True, exist_ok=True)
    compiler = "c++" if source.endswith(".cpp") else "cc"
    fresh = output.with_suffix(".new")
    subprocess.run([compiler, "-O1", "-shared", "-fPIC", "-pthread", "-o", fresh, SAMPLE / source, *flags], check=True)
    if output.exists() and output.read_bytes() == fresh.read_bytes():
        fresh.unlink()  # LD_PRELOAD may have loaded the old file already
    else:
        fresh.replace(output)
    return str(output)
