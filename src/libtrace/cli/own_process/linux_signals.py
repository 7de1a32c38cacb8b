"""Passes on the signals that were sent to libtrace alone, so that the program gets each one exactly once."""

import os
import signal
import threading
import time

from libtrace.capture.survival import survived
from libtrace.cli.own_process.linux_witness import FORWARDED, SI_KERNEL, Witness
from libtrace.cli.own_process.posix import LEAVING_SIGNALS
from libtrace.deferred import Log

log = Log(__name__)

FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT}
GROUP_DELIVERY_SECONDS = 0.03


class SignalForwarder:
    """FORWARDED must be blocked in every thread, from before the command starts."""

    def __init__(self, pid: int, witness: Witness) -> None:
        self._pid = pid
        self._lock = threading.Lock()
        self._stopped = False
        self._sent_to_all: set[int] = set()
        self._witness = witness
        self.interrupts: list[float] = []
        self.request_to_stop: int | None = None  # the last such signal
        try:
            threading.Thread(target=self._forward, daemon=True).start()
        except RuntimeError:
            self._witness.dismiss()  # a command that is first in a PID namespace cannot end until this is reaped
            raise

    def _forward(self) -> None:
        while True:
            info = signal.sigwaitinfo(FORWARDED)
            if info.si_signo == signal.SIGINT:
                self.interrupts.append(time.monotonic())
            is_ignored = signal.getsignal(info.si_signo) == signal.SIG_IGN and info.si_signo == signal.SIGHUP  # nohup
            if info.si_signo in LEAVING_SIGNALS and info.si_pid != self._pid and not is_ignored:
                self.request_to_stop = info.si_signo
            time.sleep(GROUP_DELIVERY_SECONDS)
            with self._lock, survived(log, f"Signal {info.si_signo} was not passed on", OSError):
                if self._stopped:
                    continue
                # `timeout` signals its child, and then the whole group.
                signal.sigtimedwait({info.si_signo}, 0)
                if not self._reached_command(info) and info.si_pid != self._pid:
                    log.debug("Passing signal %d on", info.si_signo)
                    os.kill(self._pid, info.si_signo)

    def _reached_command(self, info: signal.struct_siginfo) -> bool:
        if self._witness.pending():
            spent, self._witness = self._witness, Witness()
            self._sent_to_all |= spent.pending()
            spent.dismiss()
        to_all = info.si_signo in self._sent_to_all or (info.si_code == SI_KERNEL and info.si_signo in FROM_TERMINAL)
        self._sent_to_all.discard(info.si_signo)
        return to_all and os.getpgid(self._pid) == os.getpgrp()

    @property
    def helpers(self) -> list[int]:
        """The children of libtrace that are no part of the command."""
        with self._lock:
            return self._witness.pids

    def resume(self, pid: int) -> None:
        """For a second command, which must not miss a request that came as it started."""
        with self._lock:
            self._pid, self._stopped, self._witness = pid, False, Witness()
            self._sent_to_all.clear()
            if self.request_to_stop:
                os.kill(pid, self.request_to_stop)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._witness.dismiss()
