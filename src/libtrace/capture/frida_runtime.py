"""Imports Frida, and keeps it from looking for phones. Import this late: Frida takes a while to load."""

import os

# On first use Frida connects to adb, usbmuxd and the system D-Bus. Nobody can create this path.
_NOWHERE = "/proc/self/libtrace-no-device"
os.environ["ADB_SERVER_SOCKET"] = f"localfilesystem:{_NOWHERE}"
os.environ["USBMUXD_SOCKET_ADDRESS"] = f"UNIX:{_NOWHERE}"
os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={_NOWHERE}"
# It would also leave a pairing identity for them in ~/.config/frida.
os.environ["XDG_CONFIG_HOME"] = _NOWHERE

import frida  # noqa: E402

__all__ = ["frida"]
