"""Of three ranks, one has another build of a library."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import build

for rank, version in enumerate([1, 1, 2]):
    library = build("collectives.c", f"-DVERSION={version}", folder=f"host{rank}")
    worker = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library]
    subprocess.run(worker, env={**os.environ, "RANK": str(rank)}, check=True)
