"""Signals by the numbers of the traced machine, which need not be this one's."""

CRASH_SIGNALS = frozenset({"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"})

_LINUX_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT "
    "CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_NAMES = dict(enumerate(_LINUX_SIGNALS.split(), start=1))


def signal_name(number: int) -> str:
    return f"SIG{_NAMES.get(number, number)}"
