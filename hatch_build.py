"""Builds hooks/: the recorder, and the bundle of the script that writes its probes, for each system."""

import os
import platform
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOCAL_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
LINUX_FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -fasynchronous-unwind-tables "
    # It links against nothing, so one build loads into any x86-64 program.
    "-nostdlib -ffreestanding -fno-stack-protector -Wl,-z,defs -Wl,-Bsymbolic "
    "-Wl,-z,initfirst -Wl,-z,noexecstack "
    # An attach runs it in the middle of the program's own code, whose vector registers must not change.
    "-mno-sse -mno-mmx"
)
DARWIN_FLAGS = "-std=gnu11 -O2 -Wall -Wextra -fvisibility=hidden -fno-strict-aliasing -fno-omit-frame-pointer"
FLAGS = {
    "linux": LINUX_FLAGS,
    "darwin": f"{DARWIN_FLAGS} -dynamiclib -arch arm64 -arch x86_64 -mmacosx-version-min=11.0",
}


def bundle_agent(frida: Any, hooks: Path, system: str) -> bytes:
    entry = hooks / "platform" / system / "agent.ts"
    options = {"source_maps": "omitted", "type_check": "none", "bundle_format": "iife"}
    return str(frida.Compiler().build(str(entry), project_root=str(hooks), **options)).encode()


def recorder_sources(hooks: Path, system: str) -> list[Path]:
    patterns: tuple[str, ...] = ("*.c", "audit/*.c", "python/*.c", "runtimes/*.c", f"platform/{system}/**/*.c")
    if system != "windows":
        patterns += ("platform/posix/*.c",)
    return [path for pattern in patterns for path in sorted(hooks.glob(pattern))]


def inline_includes(path: Path, seen: set[Path]) -> str:
    if path in seen:
        return ""
    seen.add(path)
    return LOCAL_INCLUDE.sub(
        lambda include: inline_includes((path.parent / include[1]).resolve(), seen), path.read_text(encoding="utf-8")
    )


def join_recorder(hooks: Path, system: str) -> bytes:
    """For the compiler inside Frida, which takes one text, and makes every `extern` an import from a DLL."""
    seen: set[Path] = set()
    texts = [inline_includes(path, seen) for path in recorder_sources(hooks, system)]
    return "".join(["#undef extern\n", *texts]).encode()


def compile_library(sources: list[Path], system: str, output: Path) -> None:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    # Running programs have the old file mapped: it is replaced, never written over.
    fresh = output.with_suffix(".new")
    try:
        subprocess.run([*compiler, *FLAGS[system].split(), "-o", str(fresh), *map(str, sources)], check=True)
    except FileNotFoundError:
        raise SystemExit(
            f"libtrace needs a C compiler to install here, and {compiler[0]} was not found.\n"
            "Install gcc or clang (on a Mac: xcode-select --install), name one in CC, "
            "or install a wheel built on another machine."
        ) from None
    fresh.replace(output)


class HooksBuilder(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        hooks, capture = Path(self.root, "hooks").resolve(), Path(self.root, "src/libtrace/capture")
        frida = runpy.run_path(str(capture / "frida_runtime.py"))["frida"]  # the package cannot be imported yet
        built = capture / "built"
        built.mkdir(exist_ok=True)
        # These are text, the same wherever they are built: so a checkout on Linux also runs under Wine.
        (built / "windows-agent.js").write_bytes(bundle_agent(frida, hooks, "windows"))
        (built / "windows-recorder.c").write_bytes(join_recorder(hooks, "windows"))
        if sys.platform == "linux" and platform.machine() == "x86_64":
            (built / "linux-agent.js").write_bytes(bundle_agent(frida, hooks, "linux"))
            compile_library(recorder_sources(hooks, "linux"), "linux", built / "libtrace-recorder.so")
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-linux_x86_64"
        if sys.platform == "darwin":
            compile_library(recorder_sources(hooks, "darwin"), "darwin", built / "libtrace-recorder.dylib")
            # For `doctor` to load and unload, as the system's own libraries never go. Any code will do.
            compile_library([hooks / "text.c"], "darwin", built / "libtrace-spare.dylib")
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-macosx_11_0_universal2"
