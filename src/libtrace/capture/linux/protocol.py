"""What the gate and the recorder say to the host. hooks/platform/linux/host.h is the other side."""

import enum
import os
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

TICKET_VARIABLE = b"LIBTRACE_GATE"
MESSAGE = struct.Struct("<32s4Q")
REPLY = struct.Struct("<Q")


class MessageKind(enum.IntEnum):
    GATE = 1
    FILE_MAPPED = 2
    FILE_UNMAPPED = 3
    RECORDS_LOST = 4


class GateFlags(enum.IntFlag):
    PYTHON = 1
    GLIBC = 2
    SANITIZER = 4


class Arrival(NamedTuple):
    """A process that waits at the gate."""

    pid: int
    flags: GateFlags
    idle_loader_offset: int
    loader_debug: int


@dataclass(frozen=True)
class Ticket:
    """Tells a process where its host is. Any user can see the socket's name, but not the token."""

    children: str
    socket_name: bytes = field(default_factory=lambda: f"libtrace-{os.urandom(8).hex()}".encode())
    token: bytes = field(default_factory=lambda: os.urandom(16).hex().encode())

    def encode(self) -> bytes:
        return f"{self.children[0]}{os.getpid():010}".encode() + self.socket_name + self.token
