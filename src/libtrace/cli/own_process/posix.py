"""What Linux and macOS share of standing in for a command."""

import contextlib
import os
from collections.abc import Callable, Collection, Sequence

from libtrace.deferred import plain_signal as signal

LEAVING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def inherited_descriptors(listing: str) -> list[int]:
    inherited = []
    for descriptor in map(int, os.listdir(listing)):
        with contextlib.suppress(OSError):  # the listing's own, which is closed by now
            if os.get_inheritable(descriptor):
                inherited.append(descriptor)
    return inherited


def let_go_of(descriptors: Sequence[int]) -> None:
    """When the program closes a pipe, its other end must see that. Only stderr is kept, for the summary."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        if descriptor < 2:
            os.dup2(null, descriptor, inheritable=False)
        elif descriptor > 2:
            os.close(descriptor)
    os.close(null)


def take_signals(blocked: Collection[int]) -> Callable[[], None]:
    """Block these, and keep the status of children. Return what gives a child the state that libtrace was given."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN

    def restore() -> None:
        if ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    return restore
