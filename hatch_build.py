"""Builds hooks/: the recorder, and the bundle of the script that writes its probes, for each system.

It builds for this machine, unless LIBTRACE_TARGET names one of the wheels in WHEEL_TAGS.
"""

import functools
import importlib.util
import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOCAL_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
LINUX_FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -fasynchronous-unwind-tables "
    # It links against nothing, so one build loads into any program for its processor.
    "-nostdlib -ffreestanding -fno-stack-protector -Wl,-z,defs -Wl,-Bsymbolic "
    "-Wl,-z,initfirst -Wl,-z,noexecstack"
)
# Every program that the job starts has to map the recorder, and two mappings take less time than five.
FEWER_MAPPINGS = ("-Wl,-z,noseparate-code", "-Wl,-z,norelro")
# These run in every program, traced or not. Side by side, they are read in with one page fault.
GATE_SOURCES = ("gate.c", "python_programs.c", "link_maps.c", "elf.c", "text.c")
DARWIN_FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -fvisibility=hidden -fno-strict-aliasing -fno-omit-frame-pointer "
    "-dynamiclib -mmacosx-version-min=11.0"
)
DARWIN_PROCESSORS = ("arm64", "x86_64")
ARCH_FOLDERS = {"aarch64": "arm64"}  # where the name is not the machine's own
WHEEL_TAGS = {
    "linux-x86_64": "manylinux_2_17_x86_64",
    "linux-aarch64": "manylinux_2_17_aarch64",
    "windows": "win_amd64",
    "macos": "macosx_11_0_universal2",
    "any": "any",  # no recorder: only the commands that read files
}
BUILT = "libtrace/capture/built"


@functools.cache
def load_frida(hooks: Path) -> Any:
    """The package cannot be imported yet."""
    return runpy.run_path(str(hooks.parent / "src/libtrace/capture/frida_runtime.py"))["frida"]


def bundle_agent(hooks: Path, entry: Path) -> bytes:
    options = {"source_maps": "omitted", "type_check": "none", "bundle_format": "iife"}
    return str(load_frida(hooks).Compiler().build(str(entry), project_root=str(hooks), **options)).encode()


def recorder_sources(hooks: Path, system: str, *processors: str) -> list[Path]:
    patterns = ["*.c", "audit/**/*.c", "events/*.c", "python/*.c", "runtimes/*.c", f"platform/{system}/**/*.c"]
    if system != "windows":
        patterns.append("platform/posix/*.c")
    for processor in processors:
        patterns += [f"arch/{processor}/*.c", f"arch/{processor}/{system}/*.c"]
    return [path for pattern in patterns for path in sorted(hooks.glob(pattern))]


def inline_includes(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)
    return LOCAL_INCLUDE.sub(
        lambda include: inline_includes((path.parent / include[1]).resolve(), seen), path.read_text(encoding="utf-8")
    )


def join_windows_recorder(hooks: Path) -> bytes:
    """For the compiler inside Frida, which takes one text, and makes every `extern` an import from a DLL."""
    seen: set[Path] = set()
    texts = [inline_includes(path, seen) for path in recorder_sources(hooks, "windows", "x86_64")]
    return "".join(["#undef extern\n", *texts]).encode()


def own_compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise SystemExit(
            f"libtrace needs a C compiler to install here, and {compiler[0]} was not found.\n"
            "Install gcc or clang (on a Mac: xcode-select --install), name one in CC, "
            "or install a wheel, which scripts/build-wheels makes on another machine."
        )
    return compiler


def llvm_program(name: str) -> str:
    # Debian has some of them on the PATH only with a version in their names, but clang knows where its own are.
    if shutil.which("clang"):
        located = subprocess.run(["clang", f"-print-prog-name={name}"], capture_output=True, text=True, check=True)
        if path := shutil.which(located.stdout.strip()):
            return path
    raise SystemExit(f"A wheel for another machine needs {name}, which was not found. Install clang, lld and llvm.")


def cross_compiler(triple: str, linker: str) -> list[str]:
    llvm_program(linker)
    return ["clang", f"--target={triple}", "-fuse-ld=lld"]


def can_link_with(compiler: list[str], flag: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [*compiler, "-shared", "-nostdlib", flag, "-o", f"{folder}/empty.so", "-x", "c", os.devnull]
        return subprocess.run(command, capture_output=True).returncode == 0


def compile_library(command: list[str], inputs: list[Path], output: Path) -> None:
    # Running programs have the old file mapped: it is replaced, never written over.
    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        fresh = Path(folder, output.name)  # a Mach-O signature holds the file's name
        subprocess.run([*command, "-o", str(fresh), *map(str, inputs)], check=True)
        fresh.replace(output)


def compile_dylib(sources: list[Path], output: Path) -> None:
    flags = [*DARWIN_FLAGS.split(), "-install_name", f"@rpath/{output.name}"]
    if sys.platform == "darwin":
        processors = [word for processor in DARWIN_PROCESSORS for word in ("-arch", processor)]
        compile_library([*own_compiler(), *flags, *processors], sources, output)
        return
    # Zig's package carries Apple's open headers, and the list of what libSystem exports.
    zig = importlib.util.find_spec("ziglang")
    if not zig or not zig.origin:
        raise SystemExit("The macOS wheel needs the package ziglang. scripts/build-wheels installs it.")
    libc = Path(zig.origin).parent / "lib/libc"
    flags += ["-nostdlibinc", "-isystem", str(libc / "include/any-macos-any"), "-nostdlib", "-Wl,-adhoc_codesign"]
    with tempfile.TemporaryDirectory() as folder:
        slices = {processor: Path(folder, processor, output.name) for processor in DARWIN_PROCESSORS}
        for processor, path in slices.items():
            path.parent.mkdir()
            compiler = cross_compiler(f"{processor}-apple-macos11", "ld64.lld")
            compile_library([*compiler, *flags], [*sources, libc / "darwin/libSystem.tbd"], path)
        subprocess.run([llvm_program("llvm-lipo"), "-create", *slices.values(), "-output", output], check=True)


def linux_folder(hooks: Path, machine: str) -> Path:
    return hooks / "arch" / ARCH_FOLDERS.get(machine, machine) / "linux"


def build_for_linux(hooks: Path, machine: str, built: Path) -> None:
    arch = linux_folder(hooks, machine)
    if not arch.is_dir():
        print(
            f"There is no recorder for {machine} Linux: this build has only the commands that read files.",
            file=sys.stderr,
        )
        return
    is_own = (sys.platform, platform.machine()) == ("linux", machine)
    compiler = own_compiler() if is_own else cross_compiler(f"{machine}-linux-gnu", "ld.lld")
    (built / "linux-agent.js").write_bytes(bundle_agent(hooks, arch / "probes.ts"))
    shutil.copyfile(arch / "processor.py", built / "linux_processor.py")
    # An attach runs the recorder in the middle of the program's own code, whose vector registers must not change.
    flags = f"{LINUX_FLAGS} {(arch / 'cflags').read_text(encoding='utf-8')}".split()
    flags += [flag for flag in FEWER_MAPPINGS if can_link_with(compiler, flag)]  # gold lacks the first
    sources = recorder_sources(hooks, "linux", arch.parent.name)
    sources.sort(key=lambda path: path.name not in GATE_SOURCES)
    compile_library([*compiler, *flags], sources, built / "libtrace-recorder.so")


def build_for_windows(hooks: Path, built: Path) -> None:
    (built / "windows-agent.js").write_bytes(bundle_agent(hooks, hooks / "platform/windows/agent.ts"))
    (built / "windows-recorder.c").write_bytes(join_windows_recorder(hooks))


def build_for_macos(hooks: Path, built: Path) -> None:
    compile_dylib(recorder_sources(hooks, "darwin", *DARWIN_PROCESSORS), built / "libtrace-recorder.dylib")
    # For `doctor` to load and unload, as the system's own libraries never go. Any code will do.
    compile_dylib([hooks / "text.c"], built / "libtrace-spare.dylib")


def build(hooks: Path, target: str, built: Path) -> None:
    if target.startswith("linux-"):
        build_for_linux(hooks, target.removeprefix("linux-"), built)
    elif target == "windows":
        build_for_windows(hooks, built)
    elif target == "macos":
        build_for_macos(hooks, built)


def own_target(hooks: Path) -> str:
    if sys.platform == "linux" and linux_folder(hooks, platform.machine()).is_dir():
        return f"linux-{platform.machine()}"
    if sys.platform == "darwin":
        return "macos"
    return "windows" if sysconfig.get_platform() == "win-amd64" else "any"


def choose_wheel(hooks: Path) -> tuple[str, str]:
    """Its target, and its platform tag."""
    if target := os.environ.get("LIBTRACE_TARGET"):
        if target not in WHEEL_TAGS:
            raise SystemExit(f"LIBTRACE_TARGET is {target!r}. Unset it, or choose from: {', '.join(WHEEL_TAGS)}.")
        return target, WHEEL_TAGS[target]
    target = own_target(hooks)
    # Whichever libc this machine has, it accepts the plain tag.
    return target, target.replace("-", "_") if target.startswith("linux-") else WHEEL_TAGS[target]


def build_in_checkout(hooks: Path) -> None:
    built = hooks.parent / "src" / BUILT
    built.mkdir(exist_ok=True)
    # The files for Windows are text, the same wherever they are built: so a checkout on Linux also runs under Wine.
    for target in sorted({"windows", own_target(hooks)}):
        build(hooks, target, built)


class HooksBuilder(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        hooks = Path(self.root, "hooks").resolve()
        if version == "editable":
            build_in_checkout(hooks)
            return
        target, tag = choose_wheel(hooks)
        # Away from the checkout, whose own recorder may be in use, and may be for another machine.
        self._scratch = tempfile.TemporaryDirectory()
        built = Path(self._scratch.name)
        build(hooks, target, built)
        build_data["force_include"].update({str(path): f"{BUILT}/{path.name}" for path in sorted(built.iterdir())})
        build_data["pure_python"] = tag == "any"
        build_data["tag"] = f"py3-none-{tag}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if version != "editable":
            self._scratch.cleanup()
