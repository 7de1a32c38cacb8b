"""A real arm64 kernel under QEMU, with Debian's Python and the aarch64 wheel that scripts/build-wheels makes.

    scripts/arm64 [--wheel FILE] [--share FOLDER] [--cpu MODEL] [--cores N [--in-turns]] [--kernel FOLDER] 'COMMAND'

boots it, runs the command in a copy of the checkout that lacks src/, and exits with its status. `python`, `libtrace`
and `pytest` are on the guest's PATH. Its `cc` and `c++` have the host cross-compile, so they see only $TMPDIR and the
shared folders. Those have the same paths on both sides; whatever else the guest writes is gone when it ends. With
Linux 6.12 for the kernel, appends to a shared file are garbled: keep traces in /tmp.
"""

import argparse
import hashlib
import importlib.metadata
import lzma
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from packaging.requirements import Requirement
from support.caches import CACHE, built_once, call
from support.lab import ROOT

QEMU, CROSS = "qemu-system-aarch64", "aarch64-linux-gnu-"
HOST_PYTHON = "/usr/bin/python3"  # Debian's, so it has the guest's version, and can write its bytecode
TOOLS = {
    QEMU: "qemu-system-arm",
    f"{CROSS}g++": "g++-aarch64-linux-gnu",
    "clang": "clang",
    "ld.lld": "lld",
    "cpio": "cpio",
    HOST_PYTHON: "python3",
}
PACKAGES = ("python3", "libpython3-dev", "busybox-static", "libc-bin", "libstdc++6", "libgomp1")
UNUSED = ("usr/share/doc", "usr/share/man", "usr/share/locale", "usr/lib/aarch64-linux-gnu/gconv", "usr/**/*.a")
# For folders that are shared with the host, in the order in which they need each other.
MODULES = ("virtio", "virtio_ring", "virtio_mmio", "netfs", "fscache", "9pnet", "9pnet_virtio", "9p")
SITE = "usr/lib/python3/dist-packages"
CHECKOUT_PARTS = ("docs", "tests", "samples", "benchmarks", "pyproject.toml")
GUEST_FILES = Path(__file__).parent / "guest"
# It has BTI and pointer authentication. QEMU's own way to sign is much quicker than Arm's.
DEFAULT_CPU = "max,pauth-impdef=on,sve-max-vq=2,sme=off"
COMPILE_REQUEST = b"\x01compile\n"


def obstacle():
    """Why this machine cannot run the bench, or None."""
    if not shutil.which("apt-get") or platform.freedesktop_os_release()["ID"] != "debian":
        return "The arm64 bench needs Debian, whose packages it boots."
    missing = [package for tool, package in TOOLS.items() if not shutil.which(tool)]
    return f"The arm64 bench needs more packages: apt-get install {' '.join(missing)}" if missing else None


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _unpack_debian(work, root, kernel):
    """With lists and a status of its own, apt installs nothing, and needs no privilege."""
    for folder in ("lists/partial", "archives/partial"):
        (work / folder).mkdir(parents=True)
    settings = ("APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1", "Acquire::Languages=none")
    places = (f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "Dir::State::Status=/dev/null")
    apt = ["apt-get", "-qq", *(f"-o{each}" for each in (*settings, *places))]
    call(*apt, "update")
    call(*apt, "install", "--download-only", "--yes", "--no-install-recommends", *PACKAGES)
    for package in work.glob("archives/*.deb"):
        call("dpkg-deb", "--extract", package, root)
    image = call("apt-cache", *apt[2:], "depends", "linux-image-arm64").split("Depends:")[1].split()[0]
    call(*apt, "download", image, cwd=work)
    call("dpkg-deb", "--extract", next(work.glob("*.deb")), kernel)


def _wanted_wheels():
    requirements = map(Requirement, importlib.metadata.requires("libtrace"))
    guest = {"platform_machine": "aarch64", "extra": ""}
    needed = [each for each in requirements if not each.marker or each.marker.evaluate(guest)]
    return [*(f"{each.name}{each.specifier}" for each in needed), "pytest", "filelock", "jsonschema", "numpy"]


def _pip_install(root, target, *arguments):
    """For the Python of the system in `root`. pip refuses a wheel whose tags do not fit that."""
    version = (root / "usr/bin/python3").readlink().name.removeprefix("python")
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("_2_28", "_2_17", "2014")]
    choice = [*platforms, "--python-version", version, "--only-binary=:all:", "--no-compile"]
    call(sys.executable, "-m", "pip", "install", "--quiet", *choice, "--target", target, *arguments)


def _install_wheels(root):
    _pip_install(root, root / SITE, *_wanted_wheels())
    for tests in list((root / SITE).glob("numpy/**/tests")):
        shutil.rmtree(tests)


def _write_bytecode(folder, guest_folder):
    """That takes the guest twenty times as long."""
    options = ["-q", "--invalidation-mode=unchecked-hash", "-s", folder, "-p", guest_folder]
    call(HOST_PYTHON, "-I", "-m", "compileall", *options, folder)


def _archive(folder, archive):
    call("sh", "-c", f"find . | cpio --quiet -o -H newc -R 0:0 >{shlex.quote(str(archive))}", cwd=folder)


def _copy_modules(kernel_package, folder):
    folder.mkdir(parents=True)
    for number, name in enumerate(MODULES):
        for module in kernel_package.glob(f"**/{name}.ko*"):
            code = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
            (folder / f"{number}-{name}.ko").write_bytes(code)


def _build_system(folder):
    root, work = folder / "root", folder / "work"
    _unpack_debian(work, root, work / "kernel")
    for pattern in UNUSED:
        for path in list(root.glob(pattern)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    _install_wheels(root)
    _write_bytecode(root / "usr/lib", "/usr/lib")
    next(work.glob("kernel/boot/vmlinuz-*")).rename(folder / "kernel")
    _copy_modules(work / "kernel", root / "modules")
    shutil.copy(GUEST_FILES / "init", root)
    _archive(root, folder / "initrd")
    shutil.rmtree(work)


def system():
    """The folder with the `kernel`, the `initrd`, and the `root` that is in it."""
    name = _digest(PACKAGES, MODULES, _wanted_wheels(), (GUEST_FILES / "init").read_bytes())
    return built_once(CACHE / f"arm64-system-{name}", _build_system)


def _build_wheel(folder):
    script = ROOT / "scripts/build-wheels"
    return call(sys.executable, script, "--python", sys.executable, "--output", folder, "linux-aarch64").strip()


def _stage(wheel, root, stage):
    """Lay out what the guest adds to its root."""
    copy = stage / "checkout"
    copy.mkdir(parents=True)
    for part in CHECKOUT_PARTS:
        if (ROOT / part).is_dir():
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__", "build"))
        else:
            shutil.copy(ROOT / part, copy)
    shutil.copytree(GUEST_FILES / "bin", stage / "usr/local/bin", symlinks=True)
    _pip_install(root, stage / SITE, "--no-deps", "--no-index", wheel)
    _write_bytecode(stage / SITE, f"/{SITE}")
    # pip has written the command for the host's Python.
    command = (stage / SITE / "bin/libtrace").rename(stage / "usr/local/bin/libtrace")
    command.write_text("#!/usr/bin/python3\n" + command.read_text().partition("\n")[2])


def _compile_for_guest(exchange, root):
    folder, tool, *arguments = (exchange / "compiler-arguments").read_text().split("\0")[:-1]
    arguments = [f"-I{root}{each[2:]}" if each.startswith("-I/usr/") else each for each in arguments]
    command = [CROSS + {"cc": "gcc", "c++": "g++"}[tool], *arguments, "-idirafter", root / "usr/include"]
    source = (exchange / "compiler-input").read_bytes()
    with (exchange / "compiler-output").open("wb") as output:
        options = {"cwd": folder if Path(folder).is_dir() else exchange, "stdout": output, "stderr": output}
        return subprocess.run(command, input=source, check=False, **options).returncode


def _boot_files(kernel_package, system_folder, folder):
    """The kernel and the initrd. `kernel_package` is an unpacked one, to boot in place of the system's own."""
    if not kernel_package:
        return system_folder / "kernel", system_folder / "initrd"
    _copy_modules(Path(kernel_package), folder / "added/modules")
    _archive(folder / "added", folder / "added.cpio")
    (folder / "initrd").write_bytes((system_folder / "initrd").read_bytes() + (folder / "added.cpio").read_bytes())
    return next(Path(kernel_package).glob("**/vmlinuz*")), folder / "initrd"


def run_in_guest(
    command, *, wheel=None, shared=(), cpu=DEFAULT_CPU, cores=1, in_turns=False, kernel=None, seconds=3600, output=None
):
    """Return the shell command's status, or None if it did not end. What it prints goes to the binary file `output`."""
    booted, output = system(), output or sys.stdout.buffer
    with tempfile.TemporaryDirectory(prefix="arm64-") as temporary:
        exchange = Path(temporary).resolve()
        _stage(wheel or _build_wheel(exchange), booted / "root", exchange / "stage")
        _archive(exchange / "stage", exchange / "stage.cpio")
        folders = [exchange, *(Path(each).resolve() for each in shared)]
        (exchange / "shared").write_text("".join(f"{each}\n" for each in folders[1:]))
        (exchange / "command").write_text(command)
        qemu = [QEMU, "-M", "virt", "-cpu", cpu, "-m", "3072", "-nodefaults", "-display", "none", "-no-reboot"]
        image, initrd = _boot_files(kernel, booted, exchange)
        qemu += ["-serial", "stdio", "-kernel", image, "-initrd", initrd]
        # Its clock counts instructions, so that no time limit depends on the host's load. Cores must then take turns.
        qemu += ["-smp", str(cores), *(["-icount", "shift=2"] if cores == 1 or in_turns else [])]
        quick = "nokaslr mitigations=off cryptomgr.notests init_on_alloc=0"
        qemu += ["-append", f"console=ttyAMA0 loglevel=1 panic=-1 {quick} EXCHANGE={exchange}"]
        for number, folder in enumerate(folders):
            qemu += ["-fsdev", f"local,id=shared{number},path={str(folder).replace(',', ',,')},security_model=none"]
            qemu += ["-device", f"virtio-9p-device,fsdev=shared{number},mount_tag=shared{number}"]
        with subprocess.Popen(qemu, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as guest:
            limit = threading.Timer(seconds, guest.kill)
            limit.start()
            try:
                for line in guest.stdout:
                    output.write(line.removesuffix(COMPILE_REQUEST))
                    output.flush()
                    if line.endswith(COMPILE_REQUEST):
                        guest.stdin.write(b"%d\n" % _compile_for_guest(exchange, booted / "root"))
                        guest.stdin.flush()
            finally:
                limit.cancel()
                guest.kill()
        return int((exchange / "status").read_text()) if (exchange / "status").exists() else None


def main():
    parser = argparse.ArgumentParser("scripts/arm64", description="Runs a shell command on arm64 Linux, under QEMU.")
    parser.add_argument("--wheel", help="the libtrace to install; by default, one is built from this checkout")
    parser.add_argument("--share", action="append", default=[], help="a folder that the guest may read and write")
    parser.add_argument("--cpu", default=DEFAULT_CPU, help="QEMU's name of the processor")
    parser.add_argument("--cores", type=int, default=1, help="with more than one, the guest has the real time")
    parser.add_argument("--in-turns", action="store_true", help="cores take turns, so a busy host times nothing out")
    parser.add_argument("--kernel", help="the folder of another kernel's package, unpacked, as for larger pages")
    parser.add_argument("command")
    given = parser.parse_args()
    if given.wheel and not Path(given.wheel).is_file():
        parser.error(f"{given.wheel} is not a file")
    if unknown := [folder for folder in given.share if not Path(folder).is_dir()]:
        parser.error(f"{unknown[0]} is not a folder")
    if given.kernel and not any(Path(given.kernel).glob("**/vmlinuz*")):
        parser.error(f"{given.kernel} has no vmlinuz. Unpack a kernel's package there, with dpkg-deb --extract")
    if reason := obstacle():
        sys.exit(reason)
    status = run_in_guest(
        given.command,
        wheel=given.wheel,
        shared=given.share,
        cpu=given.cpu,
        cores=given.cores,
        in_turns=given.in_turns,
        kernel=given.kernel,
    )
    sys.exit("The guest stopped before the command had ended." if status is None else status)


if __name__ == "__main__":
    main()
