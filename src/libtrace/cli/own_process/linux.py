"""libtrace's own process, on Linux. What a head start does not need is imported late."""

import contextlib
import os
import resource
import sys
from collections.abc import Callable, Sequence

from libtrace.capture.linux import procfs
from libtrace.capture.linux.protocol import cannot_set_up
from libtrace.cli.own_process import posix
from libtrace.cli.own_process.base import OwnProcess
from libtrace.cli.own_process.linux_witness import FORWARDED, SI_KERNEL, Witness
from libtrace.deferred import plain_signal as signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    import psutil

    from libtrace.cli.own_process.linux_signals import SignalForwarder

PR_SET_DUMPABLE = 4
POLL_SECONDS = 0.05
THREAD_SWITCH_SECONDS = 0.0002  # a held process waits for whichever of our threads waits for the GIL


class LinuxProcess(OwnProcess):
    _has_started = False
    _witness: Witness | None = None
    _signals: "SignalForwarder"

    def given_environment(self) -> dict[bytes, bytes]:
        """Python adds LC_CTYPE to its own in a C locale."""
        try:
            with open("/proc/self/environ", "rb") as variables:
                pairs = [entry.partition(b"=") for entry in variables.read().split(b"\0")]
        except OSError as error:
            raise cannot_set_up(error) from None
        return {name: value for name, equals, value in pairs if name and equals}

    def before_start(self, *, may_time_out: bool) -> Callable[[], None]:
        try:
            self._inherited = [] if self._has_started else posix.inherited_descriptors("/proc/self/fd")
        except OSError as error:
            raise cannot_set_up(error) from None
        self._strangers: list[psutil.Process] = []  # such as the `tee` of a shell that has since become libtrace
        if procfs.has_children() and procfs.is_of_own_namespace():
            from libtrace.capture.posix import tree

            self._strangers = tree.own_descendants()
        self._adopts_orphans = may_time_out and procfs.is_of_own_namespace()
        if self._adopts_orphans:
            from libtrace.cli.own_process.orphans import adopt_orphans

            adopt_orphans()
        if self._has_started:
            return self._restore_for_second_command
        self._restore_signals = posix.take_signals(FORWARDED)
        return self._restore_signals

    def _restore_for_second_command(self) -> None:
        self._restore_signals()
        self._restore_limits()

    def before_gate(self) -> None:
        self._witness = Witness()

    def after_start(self, pid: int) -> None:
        self._command = pid
        if self._has_started:
            self._signals.resume(pid)
            return
        self._has_started = True
        posix.let_go_of(self._inherited)
        from libtrace.cli.own_process import limits
        from libtrace.cli.own_process.linux_signals import SignalForwarder

        self._restore_limits = limits.remember()
        limits.make_room()  # the command has its own limits by now
        self._signals = SignalForwarder(pid, self._witness or Witness())
        self.interrupts = self._signals.interrupts

    @property
    def was_told_to_stop(self) -> bool:
        return self._has_started and self._signals.request_to_stop is not None

    def find_job(self, helpers: Sequence[int] = ()) -> "list[psutil.Process]":
        from libtrace.capture.posix import tree

        own = {*helpers, *self._signals.helpers}
        return [each for each in tree.own_descendants(self._strangers) if each.pid not in own]

    def reap_orphans(self, helpers: Sequence[int] = ()) -> None:
        if self._adopts_orphans:
            from libtrace.cli.own_process.orphans import reap_orphans

            reap_orphans([self._command, *helpers, *self._signals.helpers])

    def before_reaping(self) -> None:
        self._signals.stop()

    def outlast_command(self, tell_failure: Callable[[], None]) -> int | None:
        """It needs no thread, and next to no memory."""
        if not self._has_started:
            return None
        with contextlib.suppress(MemoryError):
            tell_failure()
        with contextlib.suppress(ChildProcessError):  # the recording has reaped it, and the status is lost
            while not (end := os.waitid(os.P_PID, self._command, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                if (sent := signal.sigtimedwait(FORWARDED, POLL_SECONDS)) and sent.si_code != SI_KERNEL:
                    os.kill(self._command, sent.si_signo)
            return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
        return None

    def before_attach(self) -> None:
        from libtrace.cli.own_process import limits

        for number in posix.LEAVING_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._leave)
        for number in (signal.SIGTSTP, signal.SIGTTOU):  # the process would wait for a libtrace that is suspended
            signal.signal(number, signal.SIG_IGN)
        sys.setswitchinterval(THREAD_SWITCH_SECONDS)
        limits.make_room()

    def exit(self, status: int) -> "NoReturn":
        if status < 0:
            import ctypes

            from libtrace.capture.linux.processor import processor

            # A core of libtrace's own would replace the program's. The limit alone does not stop a piped one.
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            libc = ctypes.CDLL(None)
            libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
            # Unlike signal.signal, this gets past a preloaded sanitizer, and takes glibc's own signals too.
            default_action = ctypes.create_string_buffer(32)
            libc.syscall(processor().system_calls.rt_sigaction, -status, default_action, None, ctypes.c_size_t(8))
            with contextlib.suppress(ValueError):  # glibc's own signals, which are never blocked
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
            os.kill(os.getpid(), -status)
        os._exit(status if status >= 0 else 128 - status)
