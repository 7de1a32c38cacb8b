"""The command's own process: started as a shell would start it."""

import ctypes
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Sequence
from typing import NoReturn

from libtrace import win32
from libtrace.capture.windows.process import Process
from libtrace.errors import CommandNotExecutable, CommandNotFound

SUSPENDED_WITH_WIDE_ENVIRONMENT = 0x404
STARTUP_INFO_SIZE = 104
PROCESS_INFORMATION = struct.Struct("<QQ8x")
BAD_EXE_FORMAT, ELEVATION_REQUIRED = 193, 740


def _own_environment() -> str:
    """Unlike os.environ, it has the names in their own case, and each drive's current folder."""
    block, entries = win32.call("GetEnvironmentStringsW", wide=True), []
    next_entry = block
    while entry := ctypes.wstring_at(next_entry):
        entries.append(entry)
        next_entry += len(entry.encode("utf-16-le", "surrogatepass")) + 2
    win32.call("FreeEnvironmentStringsW", block)
    return "\0".join([*entries, "", ""])


def _split(arguments: str) -> list[str]:
    count = ctypes.c_int()
    words = win32.call("CommandLineToArgvW", f"program {arguments}", ctypes.byref(count), library="shell32", wide=True)
    found = [ctypes.c_wchar_p.from_address(words + 8 * index).value or "" for index in range(1, count.value)]
    win32.call_unchecked("LocalFree", words)
    return found


def _as_typed(command: Sequence[str]) -> str:
    """Each program splits its command line by rules of its own, so cmd.exe must get the very quotes that were typed."""
    own = ctypes.wstring_at(win32.call("GetCommandLineW", wide=True))
    for space in re.finditer(r"[ \t]+", own):
        tail = own[space.end() :]
        if tail.replace('"', "").startswith(command[0]) and _split(tail) == list(command):
            return tail
    return subprocess.list2cmdline(command)


def _find(program: str) -> str:
    """CreateProcess would look beside libtrace's own Python first, and take that for `python`."""
    candidates = [program + extension for extension in os.environ.get("PATHEXT", ".EXE").split(";") if extension]
    in_place = next(filter(os.path.isfile, [*candidates, program]), None)
    if found := in_place if os.path.dirname(program) else shutil.which(program) or in_place:
        return found
    if os.path.isdir(program):
        raise CommandNotExecutable(f"cannot execute {program}: it is a folder", remedy="Name a program.")
    remedy = "Check its name, and PATH. For a command of the shell's own, use: libtrace run cmd /c ..."
    raise CommandNotFound(f"command not found: {program}", remedy=remedy)


class Command:
    def __init__(self, command: Sequence[str]) -> None:
        """Takes note of what the program inherits, before Frida changes any of it."""
        self._name, self._program, self._line = command[0], _find(command[0]), _as_typed(command)
        self._environment = _own_environment()
        self._error_mode = win32.call_unchecked("GetErrorMode")

    def start_suspended(self) -> tuple[Process, int]:
        """Return it, and the handle of its thread."""
        startup, result = ctypes.create_string_buffer(STARTUP_INFO_SIZE), ctypes.create_string_buffer(24)
        win32.call_unchecked("GetStartupInfoW", startup)  # with the streams, and any other open descriptors
        win32.call_unchecked("SetErrorMode", self._error_mode)
        line, environment = map(ctypes.create_unicode_buffer, (self._line, self._environment))
        flags = SUSPENDED_WITH_WIDE_ENVIRONMENT
        try:
            win32.call(
                "CreateProcessW", self._program, line, None, None, True, flags, environment, None, startup, result
            )
        except OSError as error:
            remedy = "Name an .exe or a batch file."
            if self._name.lower().endswith((".py", ".pyw")):
                remedy = f"Name its interpreter: libtrace run python {self._name}"
            if error.winerror == ELEVATION_REQUIRED:
                remedy = "Run libtrace from a terminal that was started as administrator."
            reason = "it is not a program" if error.winerror == BAD_EXE_FORMAT else error.strerror
            raise CommandNotExecutable(f"cannot execute {self._name}: {reason}", remedy=remedy) from None
        process, thread = PROCESS_INFORMATION.unpack(result.raw)
        return Process(process), thread


def let_go_of_streams() -> None:
    """When the program closes a pipe, its other end must see that. Only stderr is kept, for the summary."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {0, 1} - {null}:
        os.dup2(null, descriptor)


def exit_with(status: int) -> NoReturn:
    os._exit(ctypes.c_int32(status).value)
