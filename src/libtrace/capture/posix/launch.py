"""Starts the command as a shell would."""

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Collection, Sequence

from libtrace import events
from libtrace.errors import CommandNotExecutable, CommandNotFound


def inherited_descriptors(listing: str) -> list[int]:
    inherited = []
    for descriptor in map(int, os.listdir(listing)):
        with contextlib.suppress(OSError):  # the listing's own
            if os.get_inheritable(descriptor):
                inherited.append(descriptor)
    return inherited


def let_go_of(descriptors: Sequence[int]) -> None:
    """When the program closes a pipe, its other end must see that. Only stderr is kept, for the summary."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        if descriptor != 2:
            os.dup2(null, descriptor, inheritable=False)
    os.close(null)


def launch(
    argv: Sequence[str], environment: dict[bytes, bytes], signal_mask: Collection[int]
) -> subprocess.Popen[bytes]:
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN

    def restore_signals() -> None:
        if ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)

    try:
        return subprocess.Popen(argv, env=environment, close_fds=False, preexec_fn=restore_signals)
    except OSError as error:
        raise _launch_error(argv[0], error) from None


def _launch_error(program: str, error: OSError) -> CommandNotFound | CommandNotExecutable:
    if error.errno in (errno.ENOENT, errno.ENOTDIR) and not ("/" in program and os.path.exists(program)):
        hint = f"For the file here, write ./{program}." if os.path.isfile(program) else "Check its name, and PATH."
        return CommandNotFound(f"command not found: {program}", remedy=hint)
    if error.errno == errno.ENOENT:
        return CommandNotExecutable(
            f"cannot execute {program}: its interpreter is missing", remedy="Check its #! line."
        )
    remedy = f"Make it an executable with a #! line, or name its interpreter: libtrace run python {program}"
    return CommandNotExecutable(f"cannot execute {program}: {error.strerror}", remedy=remedy)


def reaped(pid: int, status: int) -> events.Reaped:
    """`status` is negative for a signal."""
    return events.Reaped(child=pid, signal=-status) if status < 0 else events.Reaped(child=pid, status=status)
