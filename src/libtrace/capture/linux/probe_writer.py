"""Has Frida write the machine code of the probes, in a short-lived process, so that its failure is never libtrace's."""

import os
import resource
import signal
import socket
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from libtrace.capture.built_files import LINUX_AGENT, built_file
from libtrace.capture.linux import probe_cache
from libtrace.capture.linux.probe_templates import make_template, without_addresses
from libtrace.capture.survival import survived
from libtrace.deferred import Log
from libtrace.errors import CannotTrace

log = Log(__name__)

HELPER = Path(__file__).resolve().parents[1] / "frida_helper.py"
LONGEST_ANSWER = 32768
QUIET_SECONDS, IDLE_SECONDS = 0.2, 3
PATIENCE_SECONDS = 25  # the gate waits for 30
LIMITED_PATIENCE_SECONDS = 3


class Need(NamedTuple):
    limit: int
    flag: str
    amount: int  # in the unit of ulimit
    unit: str
    unit_size: int = 1024


# What Frida takes, with a little to spare.
NEEDS = (
    Need(resource.RLIMIT_AS, "-v", 1_800_000, "KB of address space"),
    Need(resource.RLIMIT_DATA, "-d", 300_000, "KB of data"),
    Need(resource.RLIMIT_FSIZE, "-f", 30_000, "KB in a file"),
    Need(resource.RLIMIT_NOFILE, "-n", 64, "open files", 1),
)


def limit_in_the_way() -> CannotTrace | None:
    for need in NEEDS:
        if 0 <= (allowed := resource.getrlimit(need.limit)[1] // need.unit_size) < need.amount:
            problem = f"Frida cannot start within ulimit {need.flag}, which allows {allowed} {need.unit}"
            remedy = f"Allow {need.amount} {need.unit}, or set only the soft limit, with ulimit -S {need.flag}."
            return CannotTrace(problem, remedy=remedy)
    return None


def _environment() -> dict[str, str]:
    """Without what the user has preloaded for the program; and with one arena, as each takes 64 MB of addresses."""
    kept = {name: value for name, value in os.environ.items() if name not in ("LD_PRELOAD", "LD_AUDIT")}
    return {**kept, "MALLOC_ARENA_MAX": "1"}


class _Helper:
    def __init__(self, source: Path) -> None:
        import subprocess  # a usual run has no helper

        self.has_answered = False
        patience = LIMITED_PATIENCE_SECONDS if limit_in_the_way() else PATIENCE_SECONDS
        command = [sys.executable, "-S", str(HELPER), str(source), str(patience), *map(os.path.abspath, sys.path)]
        self._link, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._link.settimeout(patience + 1)
        with far_end:
            try:
                quiet = subprocess.DEVNULL
                # In a session of its own, it gets no signal that is meant for the job.
                self.process = subprocess.Popen(
                    command,
                    stdin=far_end.fileno(),
                    stdout=quiet,
                    stderr=quiet,
                    env=_environment(),
                    start_new_session=True,
                )
            except OSError:
                self._link.close()
                raise

    def ask(self, sites: bytes) -> bytes:
        """Empty if it has died, or hangs."""
        with survived(log, "Frida's process has ended", OSError):
            self._link.send(b"?" + sites, socket.MSG_NOSIGNAL)
        for _ in range(2):  # the kernel tells of an unread request before it gives the last answer
            with survived(log, "Frida's process has left a request unread", ConnectionResetError):
                return self._link.recv(LONGEST_ANSWER)
        return b""

    def still_answers(self) -> bool:
        """Its status would not tell: one that was killed has none until all its threads are gone."""
        with survived(log, "Frida's process hangs", OSError):
            return bool(self.ask(b""))
        return False

    def end(self) -> str:
        """Return how it had ended, if it had."""
        self._link.close()
        self.process.kill()
        status = self.process.wait()
        if status in (-signal.SIGALRM, -signal.SIGKILL):
            return "it hung, or was killed"
        return f"it died of {signal.Signals(-status).name}" if status < 0 else f"it exited with status {status}"


class ProbeWriter:
    """Safe from any thread. It asks the cache first."""

    def __init__(self) -> None:
        self.has_written = threading.Event()
        self._source = built_file(LINUX_AGENT)
        self._lock = threading.Lock()
        self._helper: _Helper | None = None
        self._last_use = time.monotonic()
        self._obstacle: CannotTrace | None = None
        self._uses_cache = not limit_in_the_way()  # or else the cache would decide whether a program is traced
        self._to_keep: dict[bytes, tuple[bytes, bytes]] = {}  # the latest request of each kind, and its answer

    @property
    def pids(self) -> list[int]:
        """Of libtrace's own children."""
        return [helper.process.pid] if (helper := self._helper) else []

    def load(self) -> None:
        """Return once the next answer will be quick. Raises CannotTrace."""
        self.write(b"")

    def write(self, sites: bytes) -> bytes:
        """Answer a request of the recorder's; probes.c has the layouts. Raises CannotTrace."""
        try:
            if sites and self._uses_cache:
                with survived(log, "The cache has no such probes", probe_cache.UnusableCache, OSError):
                    return probe_cache.answer(sites)
            return self._write_anew(sites)
        finally:
            self.has_written.set()

    def _write_anew(self, sites: bytes) -> bytes:
        with self._lock:
            if self._helper and self._helper.has_answered and not self._helper.still_answers():
                self._end_helper()
            try:
                answer = self._write(sites)
            finally:
                self._last_use = time.monotonic()
            if sites and self._uses_cache:
                self._to_keep[without_addresses(sites)] = sites, answer
            return answer

    def _is_helper_alive(self) -> bool:
        return self._helper is not None and self._helper.process.poll() is None

    def _fill_cache(self) -> None:
        """It takes several more answers, so it is done when no process is waiting for the first."""
        to_keep, self._to_keep = self._to_keep, {}
        with survived(log, "The probes were not kept", probe_cache.UnusableCache, OSError, CannotTrace):
            for sites, answer in to_keep.values() if self._is_helper_alive() else ():
                probe_cache.require_writable()
                if template := make_template(sites, answer, self._write):
                    probe_cache.keep(sites, template)

    def _write(self, sites: bytes) -> bytes:
        if self._obstacle:  # or else each child would wait for the same failure
            raise self._obstacle.with_traceback(None)
        try:
            helper = self._helper = self._helper or _Helper(self._source)
            answer = helper.ask(sites)
        except OSError as error:
            answer = f"-{error.strerror or 'it hung'}".encode()
        if answer.startswith(b"+"):
            helper.has_answered = True
            return answer[1:]
        had_started = bool(self._helper and self._helper.has_answered)
        ending = self._end_helper()
        why = answer[1:].decode() or ending
        if had_started:
            raise CannotTrace(f"its probes could not be written ({why})", remedy="Please report this, with the trace.")
        self._obstacle = limit_in_the_way()
        remedy = "If the limits on processes (ulimit -u, or a container's) are not the cause, install libtrace again."
        raise self._obstacle or CannotTrace(f"Frida cannot start ({why})", remedy=remedy)

    def _end_helper(self) -> str:
        ending = self._helper.end() if self._helper else ""
        self._helper = None
        return ending

    def end_if_idle(self) -> None:
        idle = time.monotonic() - self._last_use
        if self._helper and idle > QUIET_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._fill_cache()
                if idle > IDLE_SECONDS:
                    self._end_helper()
            finally:
                self._lock.release()

    def close(self) -> None:
        with self._lock:
            try:
                self._fill_cache()
            finally:
                self._end_helper()
