"""glibc's cache of the system's libraries."""

import contextlib
import os
import struct

from libtrace.binaries.symbols import c_string

LOADER_CACHE = "/etc/ld.so.cache"
FOR_X86_64 = 0x303


def cached_paths(content: bytes, name: str) -> list[str]:
    """An entry has its flags, and where its name and its path are. Only those that point to this name are read."""
    found = []
    with contextlib.suppress(ValueError, struct.error):
        cache = content[content.index(b"glibc-ld.so.cache1.1") :]
        wanted, text = os.fsencode(name) + b"\0", -1
        while (text := cache.find(wanted, text + 1)) >= 0:
            if (at := cache.find(struct.pack("<2I", FOR_X86_64, text))) >= 0:
                found.append(c_string(cache, struct.unpack_from("<I", cache, at + 8)[0]))
    return found
