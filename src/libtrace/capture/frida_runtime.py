"""Imports Frida, and keeps it from looking for phones. Import this late: Frida takes a while to load."""

import os
import socket
import sys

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

import frida

__all__ = ["frida"]
