"""Gives the recorder a path that LD_PRELOAD can name."""

import os
import re
import zlib
from pathlib import Path

from libtrace.capture.built_files import built_file
from libtrace.errors import CannotTrace

RECORDER = "libtrace-recorder.so"
# LD_PRELOAD has no way to quote its separators, and expands $LIB and the like.
UNFIT_FOR_PRELOAD = re.compile(r"[\s:$]")


def preloadable_recorder() -> Path:
    recorder = built_file(RECORDER)
    if not UNFIT_FOR_PRELOAD.search(str(recorder)):
        return recorder
    # A temporary copy would not do: a survivor of the run may still start programs that preload it.
    content = recorder.read_bytes()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "libtrace"
    copy = cache / f"libtrace-recorder-{len(content)}-{zlib.crc32(content):08x}.so"
    problem = f"LD_PRELOAD cannot name {recorder}, and no copy can be kept in {cache}"
    remedy = "Set XDG_CACHE_HOME to a writable folder with no space, colon or $ in its path."
    if UNFIT_FOR_PRELOAD.search(str(copy)):
        raise CannotTrace(problem, remedy=remedy)
    try:
        if not copy.is_file():
            cache.mkdir(parents=True, exist_ok=True)
            fresh = copy.with_suffix(f".{os.getpid()}")
            fresh.write_bytes(content)
            fresh.replace(copy)
    except OSError as error:
        raise CannotTrace(f"{problem}: {error.strerror}", remedy=remedy) from None
    return copy
