"""Which signals are passed on, and a process that shows whether one was sent to the whole job."""

import os

from libtrace.capture.linux import procfs
from libtrace.capture.survival import survived
from libtrace.deferred import Log
from libtrace.deferred import plain_signal as signal

log = Log(__name__)

_NAMES = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "ABRT", "VTALRM", "PROF", "XCPU", "PWR", "IO")
FORWARDED = {*(getattr(signal, f"SIG{name}") for name in _NAMES), *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)}
SI_KERNEL = 0x80


class Witness:
    """An idle process in our group, with every forwarded signal blocked.

    A signal does not say whether it was sent to one process or to all of a job. If it is pending here too, it was.
    `cat` ends by itself when libtrace does, and `pkill libtrace` does not match it.
    """

    def __init__(self) -> None:
        self.pids: list[int] = []
        with survived(log, "There is no witness, so the command may get a signal twice", OSError):
            if procfs.is_of_own_namespace():
                self._start()

    def _start(self) -> None:
        """Not by subprocess, which a head start does without."""
        places = (os.path.join("/", folder, "cat") for folder in os.get_exec_path())
        cat = next((place for place in places if os.access(place, os.X_OK)), "/bin/cat")
        reader, self._input = os.pipe()
        try:
            quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
            streams = [(os.POSIX_SPAWN_DUP2, reader, 0), *quiet]
            self.pids = [os.posix_spawn(cat, ["cat"], {}, file_actions=streams)]
        finally:
            os.close(reader)
            if not self.pids:
                os.close(self._input)

    def pending(self) -> set[int]:
        mask = int(procfs.status(self.pids[0]).get("ShdPnd", "0"), 16) if self.pids else 0
        return {number for number in FORWARDED if mask >> (number - 1) & 1}

    def dismiss(self) -> None:
        if self.pids:
            [pid], self.pids = self.pids, []
            os.close(self._input)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
