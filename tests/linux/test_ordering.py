"""The recorder's fences. No emulator reorders memory, so these read what the compiler makes of the source."""

import re
import shutil
import subprocess

import pytest
from support.lab import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("clang"), reason="install clang")

# Each publishes a slot that other threads read without a lock, frees one, or reads one.
FENCED = {
    "libraries.c": ("library_insert", "library_at"),
    "exit_handlers.c": ("exit_handler_drop",),
    "runtimes/calls.c": ("call_publish", "call_end", "record_calls_in_flight"),
    "audit/references.c": ("reference_add_described", "references_check"),
    "platform/linux/system.c": ("atomic_swap_if",),
    "platform/linux/start.c": ("recorder_finish_start", "platform_await_start"),
    "platform/linux/cuda/asserts.c": ("on_write",),
    "platform/linux/cuda/kept_stacks.c": ("kept_stack_add", "kept_stack_find"),
    "platform/linux/cuda/waits.c": ("event_record", "event_complete"),
}


def assembly(name, machine, folder):
    flags = (ROOT / "hooks/arch" / folder / "linux/cflags").read_text().split()
    command = ["clang", f"--target={machine}-linux-gnu", "-O2", "-ffreestanding", *flags, "-S", "-o", "-"]
    return subprocess.run([*command, ROOT / "hooks" / name], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", FENCED)
def test_arm64_has_barriers_and_x86_64_pays_for_none(name):
    bodies = dict(re.findall(r"^(\w+):(.*?)^\.Lfunc_end", assembly(name, "aarch64", "arm64"), re.DOTALL | re.MULTILINE))
    assert [function for function in FENCED[name] if "\tdmb\t" not in bodies[function]] == []
    assert not re.search(r"\t[lms]fence", assembly(name, "x86_64", "x86_64"))
