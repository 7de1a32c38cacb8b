"""What the recorder says to the host. hooks/platform/linux/host.h is the other side."""

import _socket
import os
import struct

from libtrace.errors import CannotTrace

TICKET_VARIABLE = b"LIBTRACE_GATE"
GREETING_SOCKET_MARK = b"+"
MESSAGE = struct.Struct("<32s4Q")
PID = struct.Struct("<Q")
PEER = struct.Struct("3i")
LONGEST_MESSAGE = 16384
WAITING_CONNECTIONS = 4096


class MessageKind:  # no enum, as a head start does without that module
    ARRIVAL = 1
    PROBES = 2
    REFUSAL = 3
    TRACE_FILE = 4
    FILE_MAPPED = 5
    FILE_UNMAPPED = 6
    RECORDS_LOST = 7
    CHILD = 8
    ENDING = 9


class ArrivalFlags:
    PYTHON = 1
    GLIBC = 2
    BY_ATTACH = 4


SEALED_CODE = CannotTrace(
    "it may not change its own code",
    remedy="Run it without MemoryDenyWriteExecute, or the SELinux rule, that forbids this.",
)
REFUSALS = {
    1: CannotTrace(
        "its loader keeps its libraries in a way that libtrace does not know",
        remedy="Please report this, with the version of its glibc.",
    ),
    2: CannotTrace("it has no memory left for the recorder", remedy="Raise its limits on memory (ulimit -v and -d)."),
    3: SEALED_CODE,
}


class Ticket:
    """Tells a process where its host is. Any user can see the socket's name, but not the token."""

    def __init__(self, children: str, attached_pid: int = 0) -> None:
        self.children, self.attached_pid = children, attached_pid
        self.socket_name = f"libtrace-{os.urandom(8).hex()}".encode()
        self.greeting_socket_name = self.socket_name[:-1] + GREETING_SOCKET_MARK
        self.token = os.urandom(16).hex().encode()

    def encode(self) -> bytes:
        return f"{self.children[0]}{os.getpid():010}{self.attached_pid:010}".encode() + self.socket_name + self.token


def cannot_set_up(error: OSError) -> CannotTrace:
    return CannotTrace(f"cannot set up tracing: {error}", remedy="libtrace needs /proc, and Unix sockets.")


def listen(name: bytes) -> _socket.socket:
    """Of the type beneath `socket`, which a head start does not import."""
    listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET | _socket.SOCK_NONBLOCK)
    try:
        listener.bind(b"\0" + name)
        listener.listen(WAITING_CONNECTIONS)
    except OSError:
        listener.close()
        raise
    return listener


def unpack_message(data: bytes, ticket: Ticket) -> tuple[int, list[int]] | None:
    """Its kind and its values, if it shows the ticket's token."""
    if len(data) < MESSAGE.size:
        return None
    token, kind, *values = MESSAGE.unpack_from(data)
    return (kind, values) if token == ticket.token else None


def peer_of(connection: _socket.socket) -> int:
    pid: int = PEER.unpack(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, PEER.size))[0]
    return pid
