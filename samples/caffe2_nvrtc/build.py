"""Compiles the two DLLs into the build folder, with MinGW: on Windows, or on Linux for Wine."""

import shutil
import subprocess
import sys
from pathlib import Path

SAMPLE = Path(__file__).resolve().parent
BUILD = SAMPLE / "build"

compiler = shutil.which("x86_64-w64-mingw32-gcc")
if compiler is None:
    sys.exit("This sample needs mingw-w64: x86_64-w64-mingw32-gcc is not on PATH.")
BUILD.mkdir(exist_ok=True)
# As with MSVC, the DLLs are to use the Universal C Runtime, which then runs their static destructors.
specs = subprocess.run([compiler, "-dumpspecs"], capture_output=True, text=True, check=True).stdout
(BUILD / "ucrt.specs").write_text(specs.replace("-lmsvcrt", "-lucrt"))
for source in (SAMPLE / "torch.cpp", SAMPLE / "caffe2_nvrtc.c"):
    flags = ["-specs=ucrt.specs", "-D_UCRT", "-fno-exceptions", "-static", "-shared"]
    subprocess.run([compiler, *flags, "-o", f"{source.stem}.dll", source], cwd=BUILD, check=True)
