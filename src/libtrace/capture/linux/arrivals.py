"""What is read of a process that waits at the gate, and what it is told. For a head start and for an admission."""

import os
from collections.abc import Sequence

from libtrace.capture.facts import environment_facts
from libtrace.capture.linux import procfs
from libtrace.capture.linux.cgroups import cpu_quota
from libtrace.capture.linux.protocol import ArrivalFlags
from libtrace.capture.settings import Settings
from libtrace.capture.survival import survived
from libtrace.deferred import Log
from libtrace.errors import CannotTrace
from libtrace.knowledge.paths import readable
from libtrace.tracefile.masking import mask_arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from libtrace.tracefile.opening import NewTrace

log = Log(__name__)


def obstacle(pid: int, flags: int) -> CannotTrace | None:
    if not flags & ArrivalFlags.GLIBC:
        return CannotTrace("it does not use glibc", remedy="Trace a build for glibc; musl is not supported.")
    # A debugger's breakpoints and the probes would overwrite each other. strace sets none.
    if (tracer := procfs.tracer(pid)) and tracer.name != "strace":
        return CannotTrace(f"{tracer} is already tracing it", remedy="Run it without the debugger.")
    return None


def _words(pid: int, name: str) -> Sequence[str]:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        content = os.fsdecode(file.read())
    return content.removesuffix("\0").split("\0") if content else ()


def start_facts(pid: int, root: int) -> "dict[str, Any]":
    """The fields of its `start` record. Raises OSError if it is gone."""
    facts: dict[str, Any] = {"pid": pid}
    with survived(log, f"Process {pid} hides how it was started", PermissionError):
        facts["ancestors"] = procfs.ancestors_up_to(root, pid)
        facts["born"] = procfs.birth(pid)
        facts["cpu_quota"] = cpu_quota(f"/proc/{pid}")
        folder = os.readlink(f"/proc/{pid}/cwd")
        facts["cwd"] = readable(folder if os.path.exists(folder) else folder.removesuffix(" (deleted)"))
        facts["argv"] = tuple(mask_arguments(_words(pid, "cmdline")))
        entries = (entry.partition("=") for entry in _words(pid, "environ"))
        facts["environment"] = environment_facts({name: text for name, equals, text in entries if equals}, "LD_PRELOAD")
    return facts


def settings_for(pid: int, trace: "NewTrace", recorder: str | os.PathLike[str]) -> Settings:
    """All but those that the options decide."""
    return Settings(
        clock_origin=trace.origin,
        trace_device=trace.status.st_dev,
        trace_inode=trace.status.st_ino,
        proc_device=os.stat("/proc").st_dev,
        outer_pid=pid,
        trace_path=os.fsencode(trace.real_path),
        recorder_path=os.fsencode(recorder),
    )
