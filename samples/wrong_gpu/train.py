"""A kernel is built for Turing alone. It needs nvcc, and a newer GPU."""

import ctypes
import os
import subprocess

os.makedirs("build", exist_ok=True)
flags = ["-shared", "-Xcompiler", "-fPIC", "-gencode=arch=compute_75,code=sm_75"]
subprocess.run(["nvcc", *flags, "-o", "build/libscale.so", "scale.cu"], check=True)
if error := ctypes.CDLL("build/libscale.so").launch():
    raise RuntimeError(f"CUDA error {error}")
