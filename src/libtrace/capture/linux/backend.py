"""The back end for x86-64 Linux with glibc. Each method imports what it needs, so that `run` starts early."""

import platform

from libtrace.capture.interface import AttachOptions, Capture, CommandCapture, FileSink, RunOptions
from libtrace.tracefile import TraceFile


class LinuxBackend:
    spare_library = "libresolv.so.2"

    def start(self, options: RunOptions, trace: TraceFile, files: FileSink) -> CommandCapture:
        from libtrace.capture.linux.session import LinuxCapture

        return LinuxCapture(options, trace, files)

    def attach(self, options: AttachOptions, trace: TraceFile, files: FileSink) -> Capture:
        from libtrace.capture.linux.attach.session import LinuxAttachment

        return LinuxAttachment(options, trace, files)

    def describe_system(self) -> dict[str, str]:
        from libtrace.capture.linux.attach.obstacles import describe_rights

        try:
            distribution = platform.freedesktop_os_release()["PRETTY_NAME"]
        except OSError:
            distribution = "an unknown distribution"
        return {
            "system": f"{distribution}, Linux {platform.release()}, {platform.machine()}",
            "libc": " ".join(platform.libc_ver()).strip() or "not glibc",
            "ptrace": describe_rights(),
        }
