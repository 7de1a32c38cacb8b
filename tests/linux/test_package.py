"""The built wheels, installed away from the checkout."""

import hashlib
import importlib.metadata
import io
import os
import platform
import re
import shutil
import struct
import sys
import zipfile
from pathlib import Path

import lz4.frame
import pytest
from elftools.elf.elffile import ELFFile
from packaging.requirements import Requirement
from support.lab import ROOT
from support.snapshots import kernel_core

import libtrace

BUILD_WHEELS = [sys.executable, ROOT / "scripts/build-wheels", "--python", sys.executable, "-o", "dist"]
STALE_CALL = 'k = load("./libkernel.so"); scale = k.scale; close(k._handle); scale(1)'
LINUX_FILES = {"libtrace-recorder.so", "linux-agent.js", "linux_processor.py"}


def build_wheel(lab, target, tag):
    done = lab.run(*BUILD_WHEELS, target, timeout=600)
    assert done.returncode == 0, done.stderr
    [wheel] = (lab.folder / "dist").iterdir()
    assert wheel.name not in done.stderr
    assert (done.stdout, wheel.name) == (f"dist/{wheel.name}\n", f"libtrace-{libtrace.__version__}-py3-none-{tag}.whl")
    return wheel


def built_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {Path(name).name: archive.read(name) for name in archive.namelist() if "/built/" in name}


def need_llvm():
    if not (shutil.which("clang") and shutil.which("ld.lld")):
        pytest.skip("install clang, lld and llvm")


def new_environment(lab, wheel, packages):
    """Returns its Python. The packages are links to those of the tests, so nothing is downloaded."""
    assert lab.run(sys.executable, "-m", "venv", "--without-pip", "new").returncode == 0
    [site] = lab.folder.glob("new/lib/python*/site-packages")
    shutil.unpack_archive(wheel, site, "zip")
    for package in map(importlib.metadata.distribution, packages):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / name).symlink_to(package.locate_file(name))
    return lab.folder / "new/bin/python"


def dependencies(wheel):
    [package] = importlib.metadata.distributions(path=[str(wheel)])
    requirements = map(Requirement, package.requires)
    return {each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})}


def test_wheel_works_from_a_path_that_ld_preload_cannot_name(lab, kernel):
    source, target = lab.folder / "source", lab.folder / "site packages"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "built", "node_modules", "build"))
    pip = [sys.executable, "-m", "pip"]
    built = lab.run(*pip, "wheel", "--no-deps", "--no-build-isolation", source)
    assert built.returncode == 0, built.stderr
    shutil.rmtree(source)
    assert lab.run(*pip, "install", "--no-deps", "--target", target, *lab.folder.glob("*.whl")).returncode == 0
    environment = {**os.environ, "PYTHONPATH": str(target), "XDG_CACHE_HOME": str(lab.folder / "cache")}
    assert lab.run(
        sys.executable, "-c", "import libtrace; print(libtrace.__file__)", env=environment
    ).stdout.startswith(str(target))
    lab.python(STALE_CALL, env=environment)
    assert [finding.symbol for finding in libtrace.analyze(lab.trace).findings] == ["scale"]


def test_manylinux_wheel_traces_in_a_new_environment_with_an_empty_path(lab, kernel):
    wheel = build_wheel(lab, f"linux-{platform.machine()}", f"manylinux_2_17_{platform.machine()}")
    assert set(built_files(wheel)) == LINUX_FILES
    packages = dependencies(wheel)
    # Frida needs typing_extensions before Python 3.11.
    python = new_environment(lab, wheel, packages | ({"typing_extensions"} if sys.version_info < (3, 11) else set()))
    lab.libtrace_command = [python, "-m", "libtrace"]
    assert lab.python(STALE_CALL, interpreter=python, env={"PATH": ""}).finding.symbol == "scale"


def test_wheel_for_the_other_processor_has_its_recorder_or_none(lab):
    need_llvm()
    others = {"x86_64": ("aarch64", "arm64", "EM_AARCH64"), "aarch64": ("x86_64", "x86_64", "EM_X86_64")}
    machine, folder, elf_machine = others[platform.machine()]
    files = built_files(build_wheel(lab, f"linux-{machine}", f"manylinux_2_17_{machine}"))
    assert set(files) == (LINUX_FILES if (ROOT / "hooks/arch" / folder / "linux").is_dir() else set())
    if files:
        recorder = ELFFile(io.BytesIO(files["libtrace-recorder.so"]))
        needed = list(recorder.get_section_by_name(".dynamic").iter_tags("DT_NEEDED"))
        assert (recorder["e_machine"], needed) == (elf_machine, [])


def test_windows_wheel_has_only_its_own_recorder(lab):
    assert set(built_files(build_wheel(lab, "windows", "win_amd64"))) == {"windows-agent.js", "windows-recorder.c"}


def assert_signed_ad_hoc(image):
    """The signature's directory holds a hash of each page before it."""
    start = image.rindex(b"\xfa\xde\x0c\x02")
    flags, hashes, _, _, pages, limit, page_bits = struct.unpack_from(">12x6I3xB", image, start)
    size = 1 << page_bits
    expected = b"".join(hashlib.sha256(image[:limit][at : at + size]).digest() for at in range(0, limit, size))
    assert (flags & 2, image[start + hashes :][: 32 * pages]) == (2, expected)


def test_macos_wheel_is_universal_and_signed(lab):
    need_llvm()
    pytest.importorskip("ziglang")
    files = built_files(build_wheel(lab, "macos", "macosx_11_0_universal2"))
    assert set(files) == {"libtrace-recorder.dylib", "libtrace-spare.dylib"}
    for dylib in files.values():
        assert struct.unpack_from(">2I", dylib) == (0xCAFEBABE, 2)
        slices = {cpu: dylib[at : at + size] for cpu, at, size in struct.iter_unpack(">I4x2I4x", dylib[8:48])}
        assert set(slices) == {0x01000007, 0x0100000C}  # x86-64 and arm64
        for image in slices.values():
            assert_signed_ad_hoc(image)


def test_commands_that_read_files_work_as_the_manual_installs_them_without_frida(lab, kernel, crashed):
    wheel = build_wheel(lab, "any", "any")
    manual = (ROOT / "docs/installing.md").read_text(encoding="utf-8")
    listed = set(re.search(r"--no-deps .*any.whl\npip install (.*)", manual)[1].split())
    assert (built_files(wheel), dependencies(wheel) - listed) == ({}, {"frida", "lz4"})
    python = new_environment(lab, wheel, listed & dependencies(wheel))
    lab.libtrace_command = [python, "-m", "libtrace"]
    # An import that is tried and survived would be seen too.
    [site] = lab.folder.glob("new/lib/python*/site-packages")
    (site / "frida.py").write_text("import os; os._exit(99)")
    (lab.folder / "log").write_text("ImportError: libgone.so.1: cannot open shared object file: No such file\n")
    (lab.folder / "packed.lz4").write_bytes(lz4.frame.compress(b"core"))
    for arguments, status, expected in [
        (["report", crashed.trace], 0, "use-after-unload"),
        (["report", crashed.trace, "--format", "html"], 0, "use-after-unload"),
        (["export", crashed.trace, "-o", "/dev/stdout"], 0, "traceEvents"),
        (["why", "libkernel", crashed.trace], 0, "libkernel.so"),
        (["diff", *(ROOT / "tests/traces" / name for name in ("1.1-linux.jsonl", "1.2-linux.jsonl"))], 0, "SIGSEGV"),
        (["explain", "log"], 0, "libgone.so.1"),
        (["explain", "packed.lz4"], 2, "needs the package lz4"),
        (["inspect", kernel], 0, "libkernel.so"),
        (["check", "msgspec", "--python", python], 0, "1 package"),
        (["run", python, "-V"], 125, "this installation lacks"),
    ]:
        done = lab.libtrace(*arguments)
        assert (done.returncode, expected in done.stdout + done.stderr) == (status, True), done
    core = kernel_core(lab, lab.compile("aborts", "int main() { __builtin_abort(); }"))
    assert "SIGABRT" in lab.libtrace("explain", core).stdout


def test_unknown_target_is_refused(lab):
    done = lab.run(*BUILD_WHEELS, "linux-arm64")
    assert (done.returncode, "Choose from: sdist, linux-x86_64, linux-aarch64" in done.stderr) == (2, True)
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", lab.folder]
    done = lab.run(*command, cwd=ROOT, env={**os.environ, "LIBTRACE_TARGET": "linux-arm64"})
    assert (done.returncode, "choose from: linux-x86_64, linux-aarch64" in done.stderr) == (1, True)
