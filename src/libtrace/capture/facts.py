"""Fields of the records that open a trace, as plain values: a head start writes them before it imports the events."""

import _socket
import os
import sys
import time
from collections.abc import Mapping, Sequence

from libtrace.capture.settings import PAGE_SIZE
from libtrace.capture.survival import survived
from libtrace.deferred import Log
from libtrace.knowledge.paths import readable
from libtrace.knowledge.processors import X86_64, processor_named
from libtrace.tracefile.masking import mask_arguments, recorded_environment
from libtrace.version import __version__
from libtrace.vocabulary.trace_format import FORMAT, FORMAT_VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


log = Log(__name__)


def header_facts(now: int, command: Sequence[str], cwd: str | None) -> "dict[str, Any]":
    """All but the options. `now` is by the trace's clock."""
    # On Windows, `platform.machine` asks WMI, which is slow; and there libtrace traces only x86-64.
    processor = X86_64 if sys.platform == "win32" else processor_named(os.uname().machine)
    epoch = time.time() - now / 1e9
    stored = mask_arguments(command)
    return {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "libtrace": __version__,
        "platform": sys.platform,
        "processor": processor.name if processor else None,
        "page_size": PAGE_SIZE,
        "host": readable(_socket.gethostname()),
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "epoch": epoch,
        "command": tuple(stored),
        "masked": tuple(index for index, word in enumerate(command) if stored[index] != readable(word)),
        "escaped": tuple(index for index, word in enumerate(command) if readable(word) != word),
        "cwd": cwd and readable(cwd),
    }


def run_folder(cwd: str | os.PathLike[str] | None) -> str | None:
    with survived(log, "The current folder has been deleted", OSError):
        return os.getcwd() if cwd is None else os.path.realpath(cwd)
    return None


def environment_facts(given: Mapping[str, str], gate_variable: str) -> dict[str, str]:
    """`gate_variable` lists the libraries to load first. The recorder is left out of it."""
    environment = dict(given)
    listed = environment.pop(gate_variable, "").split(":")
    if own := [entry for entry in listed if entry and not os.path.basename(entry).startswith("libtrace-recorder")]:
        environment[gate_variable] = ":".join(own)
    return recorded_environment(environment)
