"""Builds real Mach-O files on any system, with clang and lld."""

import shutil
import subprocess
from pathlib import Path

import pytest


def need_llvm():
    if not all(map(shutil.which, ("clang", "ld.lld", "llvm-objdump", "llvm-nm"))):
        pytest.skip("install clang, lld and llvm")


def mach_o(lab, name, source, *flags, cpu="x86_64", kind="-dynamiclib", language="c"):
    need_llvm()
    command = [
        "clang",
        f"--target={cpu}-apple-macos11",
        "-O1",
        "-w",
        "-nostdlib",
        "-fuse-ld=lld",
        "-fno-stack-protector",
    ]
    command += [*kind.split(), "-Wl,-undefined,dynamic_lookup", "-o", name, "-x", language, "-", "-x", "none", *flags]
    subprocess.run(command, input=source, text=True, cwd=lab.folder, check=True)
    return lab.folder / name


def universal(lab, name, *parts):
    lipo = Path(shutil.which("llvm-nm")).resolve().with_name("llvm-lipo")
    subprocess.run([lipo, "-create", "-output", name, *parts], cwd=lab.folder, check=True)
    return lab.folder / name
