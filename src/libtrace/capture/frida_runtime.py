"""Imports Frida, and keeps it from looking for phones. Import this late: Frida takes a while to load."""

import contextlib
import importlib
import os
import socket
import sys
import types
from collections.abc import Iterator

# On first use Frida connects to adb, usbmuxd and the system D-Bus.
if sys.platform == "win32":
    _NOWHERE = os.path.join(sys.executable, "libtrace-no-device")  # nothing can be created under a file
    _unanswered = socket.socket()  # a port of this process's own, on which nobody listens
    _unanswered.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, True)
    _unanswered.bind(("127.0.0.1", 0))
    os.environ["USBMUXD_SOCKET_ADDRESS"] = "{}:{}".format(*_unanswered.getsockname())
    os.environ["ADB_SERVER_SOCKET"] = "tcp:{}:{}".format(*_unanswered.getsockname())
else:
    _NOWHERE = "/proc/self/libtrace-no-device"  # nobody can create this path
    os.environ["ADB_SERVER_SOCKET"] = f"localfilesystem:{_NOWHERE}"
    os.environ["USBMUXD_SOCKET_ADDRESS"] = f"UNIX:{_NOWHERE}"
    os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={_NOWHERE}"
# It would also leave a pairing identity for them in ~/.config/frida.
os.environ["XDG_CONFIG_HOME"] = _NOWHERE


@contextlib.contextmanager
def _imported_at_first_use(name: str) -> Iterator[None]:
    def look_up(attribute: str) -> object:
        if sys.modules.get(name) is stand_in:
            raise AttributeError(attribute)
        return getattr(importlib.import_module(name), attribute)

    stand_in = types.ModuleType(name)
    vars(stand_in)["__getattr__"] = look_up
    is_deferred = sys.modules.setdefault(name, stand_in) is stand_in
    try:
        yield
    finally:
        if is_deferred:
            del sys.modules[name]


# It is half of Frida's import, which the program waits for, and only Frida's async interface needs it.
with _imported_at_first_use("asyncio"):
    import frida

__all__ = ["frida"]
