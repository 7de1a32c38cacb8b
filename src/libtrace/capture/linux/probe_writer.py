"""Has Frida write the machine code of the probes.

Frida runs in this process alone. Its injector holds a thread with ptrace in a state that only the injector can undo,
so the program would die with libtrace; and its agent would leave threads and descriptors in the program.
"""

import contextlib
import threading
from collections.abc import Callable

from libtrace.capture.linux.built_files import AGENT
from libtrace.errors import CannotTrace

OWN_PROCESS = 0


class ProbeWriter:
    def __init__(self) -> None:
        self.has_written = threading.Event()
        self._lock = threading.Lock()
        self._write: Callable[[bytes], bytes] | None = None

    def load(self) -> Callable[[bytes], bytes]:
        """Raises CannotTrace."""
        with self._lock:
            try:
                if self._write is None:
                    from libtrace.capture.frida_runtime import frida

                    script = frida.attach(OWN_PROCESS).create_script(AGENT.read_text(encoding="utf-8"), runtime="qjs")
                    script.load()
                    self._write = script.exports_sync.write_probes
            except Exception as error:  # Frida's errors share no base class
                raise CannotTrace(f"Frida cannot start ({_gist(error)})", remedy="Install libtrace again.") from error
            return self._write

    def load_meanwhile(self) -> None:
        """Frida's start is the longest step before a program runs, and leaves the GIL to the others."""

        def load() -> None:
            with contextlib.suppress(CannotTrace):  # `write` tells
                self.load()

        threading.Thread(target=load, daemon=True).start()

    def write(self, sites: bytes) -> bytes:
        """Answer a request of the recorder's; hooks/platform/linux/probes.c has the layouts. Raises CannotTrace."""
        write = self.load()
        try:
            return write(sites)
        except Exception as error:
            remedy = "Please report this, with the trace."
            raise CannotTrace(f"its probes could not be written ({_gist(error)})", remedy=remedy) from error
        finally:
            self.has_written.set()


def _gist(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
