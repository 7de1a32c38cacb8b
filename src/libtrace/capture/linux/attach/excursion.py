"""Has a stopped thread make a system call or call a function. hooks/platform/linux/attach/excursion.c is its code."""

import os
import struct
import time

from libtrace.capture.linux.attach import transfers
from libtrace.capture.linux.attach.image import RecorderImage
from libtrace.capture.linux.attach.memory import Memory
from libtrace.capture.linux.attach.ptrace import FAULTS, Faulted, NotNow, Registers, Thread

# What the thread needs to go back by itself, in the order in which the code reads it.
WAY_BACK = ("eflags r15 r14 r13 r12 r9 r8 rbp rbx rsp", "rax rcx rdx rsi rdi r10 r11 rip")
WAY_BACK_SIZE = 8 * (1 + sum(len(names.split()) for names in WAY_BACK))
# For a fault that is blocked, the kernel would drop the program's handler.
ALL_BUT_FAULTS = ~sum(1 << (fault - 1) for fault in FAULTS)
DIRECTION_FLAG = 0x400
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.0001, 0.002
PATIENCE_SECONDS = 40  # more than the recorder waits for the host


class Excursions:
    """Of one stopped thread, which is stopped again, and as it was, after each."""

    def __init__(self, thread: Thread, home: Registers, memory: Memory, image: RecorderImage) -> None:
        self._thread, self._home, self._memory, self._image = thread, home, memory, image
        self._code = image.between("libtrace_excursion_syscall", "libtrace_excursion_end")
        size = len(self._code) + WAY_BACK_SIZE
        start = memory.spare_code(size + transfers.ROOM)
        if start is None:
            raise NotNow("its code leaves no room for libtrace's")
        self.place = range(start, start + size)
        if self._is_in_restartable_sequence():
            raise NotNow("it was always in a restartable sequence")

    def _is_in_restartable_sequence(self) -> bool:
        """The kernel would not see that such a sequence was interrupted."""
        area = self._thread.restartable_sequence_area()
        if not area or not (sequence := self._memory.read_word(area + 8)):
            return False
        return bool(0 <= self._home.rip - self._memory.read_word(sequence + 8) < self._memory.read_word(sequence + 16))

    def _address(self, label: str) -> int:
        return self.place.start + self._image.address(label) - self._image.address("libtrace_excursion_syscall")

    def system_call(self, number: int, *arguments: int) -> int:
        registers = self._home.copy()
        registers.rip, registers.rax = self.place.start, number
        for name, value in zip(("rdi", "rsi", "rdx", "r10", "r8", "r9"), arguments, strict=False):
            setattr(registers, name, value)
        result = self._go(registers, range(0))
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    def call(self, function: int, argument: int, stack: int, code: range) -> int:
        """`code` is all that the function may run. Raises Faulted."""
        registers = self._home.copy()
        registers.rip, registers.rsp = self._address("libtrace_excursion_call"), stack & -16
        registers.rax, registers.rdi = function, argument
        registers.eflags &= ~DIRECTION_FLAG
        return self._go(registers, code) & 0xFFFFFFFF

    def _go(self, registers: Registers, code: range) -> int:
        mask, resumed = self._thread.signal_mask(), self._home.resumed()
        first, last = ([getattr(resumed, name) for name in names.split()] for names in WAY_BACK)
        spare = self._memory.read(self.place.start, len(self.place))
        self._memory.write(self.place.start, self._code + struct.pack(f"<{WAY_BACK_SIZE // 8}q", *first, mask, *last))
        registers.orig_rax = -1
        # In this order, the thread can go on from between any two steps.
        self._thread.set_registers(registers)
        self._thread.set_signal_mask(ALL_BUT_FAULTS)
        try:
            result = self._await_result(code)
        except Faulted:
            self._bring_home(mask, spare)
            raise
        self._bring_home(mask, spare)
        return result

    def _bring_home(self, mask: int, spare: bytes) -> None:
        self._thread.set_signal_mask(mask)
        self._thread.set_registers(self._home)
        self._memory.write(self.place.start, spare)

    def _await_result(self, code: range) -> int:
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, FIRST_POLL_SECONDS
        waiting = self._address("libtrace_excursion_waiting")
        while time.monotonic() < deadline:
            self._thread.resume()
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_POLL_SECONDS)
            if not self._thread.has_stopped(code):  # or the next resume would stop it again at once
                self._thread.interrupt()
            self._thread.await_stop(deadline, code)
            now = self._thread.undo_interruption()
            if now.rip == waiting:
                return int(now.rbx)
            if now.rip not in code and not self.place.start <= now.rip < waiting:
                break  # it has gone back by itself
        raise NotNow("this machine was too busy")
