"""Builds hooks/: the recorder, as a shared library, and the bundle of the script that writes its probes."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

RECORDER_FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -fasynchronous-unwind-tables "
    # It links against nothing, so one build loads into any x86-64 program.
    "-nostdlib -ffreestanding -fno-stack-protector -Wl,-z,defs -Wl,-Bsymbolic "
    "-Wl,-z,initfirst -Wl,-z,noexecstack "
    # An attach runs it in the middle of the program's own code, whose vector registers must not change.
    "-mno-sse -mno-mmx"
)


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


def recorder_sources(hooks: Path, system: str) -> list[Path]:
    patterns = ("*.c", "audit/*.c", "python/*.c", f"platform/{system}/**/*.c")
    return [path for pattern in patterns for path in sorted(hooks.glob(pattern))]


def compile_recorder(hooks: Path, output: Path) -> None:
    sources = map(str, recorder_sources(hooks, "linux"))
    compiler = shlex.split(os.environ.get("CC", "cc"))
    # Running programs have the old file mapped: it is replaced, never written over.
    fresh = output.with_suffix(".new")
    try:
        subprocess.run([*compiler, *RECORDER_FLAGS.split(), "-o", str(fresh), *sources], check=True)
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
        (built / "linux-agent.js").write_bytes(bundle_agent(hooks, "linux"))
        compile_recorder(hooks, built / "libtrace-recorder.so")
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-linux_x86_64"
