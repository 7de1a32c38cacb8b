"""Finishes a write that a stop has cut short.

Any stop makes a blocked write return with part of its data written. Programs should write the rest, but some lose it:
`python -u` does. hooks/platform/linux/attach/excursion.c has the code that goes on with it.
"""

import socket
import struct

from libtrace.capture.linux.attach.image import RecorderImage
from libtrace.capture.linux.attach.memory import Memory
from libtrace.capture.linux.attach.ptrace import RESTART_UNLESS_HANDLED, Registers, Thread

SYS_WRITE, SYS_SENDTO, SYS_RECVFROM = 1, 44, 45
RED_ZONE = 128
WAY_BACK = struct.Struct("<4q")
ROOM = 64  # at the very end of the spare code, where it stays for as long as the process lives


def is_cut_short(registers: Registers) -> bool:
    waits_for_all = registers.r10 & (socket.MSG_WAITALL | socket.MSG_PEEK) == socket.MSG_WAITALL
    moves_all = registers.orig_rax in (SYS_WRITE, SYS_SENDTO) or (registers.orig_rax == SYS_RECVFROM and waits_for_all)
    return bool(moves_all and 0 < registers.rax < registers.rdx)


def finish_transfer(thread: Thread, cut: Registers, memory: Memory, image: RecorderImage) -> Registers:
    """Return its new registers: those of an interrupted call for the rest, whose result is added to the first."""
    start = memory.spare_code(ROOM)
    if start is None:
        return cut
    rest = cut.copy()
    rest.rsp -= RED_ZONE + WAY_BACK.size
    rest.rip = start + len(image.between("libtrace_transfer", "libtrace_transfer_returned"))
    rest.rax, rest.rsi, rest.rdx = RESTART_UNLESS_HANDLED, cut.rsi + cut.rax, cut.rdx - cut.rax
    memory.write(start, image.between("libtrace_transfer", "libtrace_transfer_end"))
    memory.write(rest.rsp, WAY_BACK.pack(cut.rax, cut.rsi, cut.rdx, cut.rip))
    thread.set_registers(rest)
    return rest
