"""Builds what runs inside a traced process: the agent's bundle, the recorder's source as one file, and the gate."""

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LOCAL_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
GATE_FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -shared -fPIC -nostdlib -ffreestanding -fno-stack-protector -fvisibility=hidden "
    # Frida's injector borrows the stack just below the stack pointer.
    "-mno-red-zone -fasynchronous-unwind-tables -Wl,-z,initfirst -Wl,-z,noexecstack"
)


def inline_includes(path: Path, seen: set[Path]) -> str:
    """Frida's compiler takes one text, and reads no files."""
    if path in seen:
        return ""
    seen.add(path)
    return LOCAL_INCLUDE.sub(
        lambda include: inline_includes((path.parent / include[1]).resolve(), seen), path.read_text(encoding="utf-8")
    )


def join_recorder(hooks: Path, system: str) -> bytes:
    seen: set[Path] = set()
    folders = [hooks, hooks / "python", hooks / "platform" / system, hooks / "platform" / system / "audit"]
    return "".join(inline_includes(path, seen) for folder in folders for path in sorted(folder.glob("*.c"))).encode()


def bundle_agent(hooks: Path, system: str) -> bytes:
    # As in capture/frida_runtime.py, which cannot be imported before the package is built.
    nowhere = "/proc/self/libtrace-no-device"
    os.environ["ADB_SERVER_SOCKET"] = f"localfilesystem:{nowhere}"
    os.environ["USBMUXD_SOCKET_ADDRESS"] = f"UNIX:{nowhere}"
    os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={nowhere}"
    os.environ["XDG_CONFIG_HOME"] = nowhere
    import frida

    entry = hooks / "platform" / system / "agent.ts"
    options = {"source_maps": "omitted", "type_check": "none", "bundle_format": "iife"}
    compiler = frida.Compiler()  # type: ignore[no-untyped-call]
    return compiler.build(str(entry), project_root=str(hooks), **options).encode()


def compile_gate(hooks: Path, output: Path) -> None:
    sources = sorted(str(path) for path in (hooks / "platform/linux/gate").glob("*.c"))
    compiler = shlex.split(os.environ.get("CC", "cc"))
    # Running programs have the old file mapped: it is replaced, never written over.
    fresh = output.with_suffix(".new")
    try:
        subprocess.run([*compiler, *GATE_FLAGS.split(), "-o", str(fresh), *sources], check=True)
    except FileNotFoundError:
        raise SystemExit(
            f"libtrace needs a C compiler to install on Linux, and {compiler[0]} was not found.\n"
            "Install gcc or clang, name one in CC, or install a wheel built on another machine."
        ) from None
    fresh.replace(output)


class HooksBuilder(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Elsewhere, the package only reads traces.
        if sys.platform != "linux" or platform.machine() != "x86_64":
            return
        hooks = Path(self.root, "hooks").resolve()
        built = Path(self.root, "src/libtrace/capture/built")
        built.mkdir(exist_ok=True)
        (built / "linux-recorder.c").write_bytes(join_recorder(hooks, "linux"))
        (built / "linux-agent.js").write_bytes(bundle_agent(hooks, "linux"))
        compile_gate(hooks, built / "libtrace-gate.so")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-linux_x86_64"
