"""Signals by the numbers of the traced machine, which need not be this one's."""

CRASH_SIGNALS = frozenset({"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"})

_LINUX_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT "
    "CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_MACOS_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT EMT FPE KILL BUS SEGV SYS PIPE ALRM TERM URG "
    "STOP TSTP CONT CHLD TTIN TTOU IO XCPU XFSZ VTALRM PROF WINCH INFO USR1 USR2"
)


def signal_name(number: int, *, is_macos: bool) -> str:
    names = dict(enumerate((_MACOS_SIGNALS if is_macos else _LINUX_SIGNALS).split(), start=1))
    return f"SIG{names.get(number, number)}"


# With which a shell ends after its program has crashed. These signals have one number on every system.
SHELL_STATUSES = {132: "SIGILL", 134: "SIGABRT", 136: "SIGFPE", 139: "SIGSEGV"}

# As shells, the C library and crash handlers word them, in the commonest languages.
_PHRASES = {
    "SIGSEGV": "segmentation fault|segmentation violation|speicherzugriffsfehler|erreur "
    "de segmentation|violación de segmento|falha de segmentação|errore di segmentazione|ошибка "
    "сегментирования|段错误|セグメンテーション違反|세그멘테이션 오류|segmentierungsfehler|segmentatiefout"
    "|naruszenie ochrony pamięci|程式記憶體區段錯誤|segmenteringsfel",
    "SIGABRT": "abort trap|aborted|IOT instruction|abgebrochen|abandon|abortado|аварийный останов|已放弃|中止",
    "SIGILL": "illegal instruction|illegal hardware instruction|ungültiger Maschinenbefehl|instruction non permise"
    "|instrucción ilegal|недопустимая инструкция|非法指令|istruzione non consentita|instrução ilegal",
    "SIGBUS": "bus error|总线错误|Bus-Zugriffsfehler|erreur du bus|ошибка шины",
    "SIGSYS": "bad system call",
    "SIGFPE": "floating point exception|floating-point exception",
    "SIGTRAP": "trace/BPT trap|trace/breakpoint trap|trace trap",
    "SIGKILL": "killed|getötet|已杀死|processus arrêté|убито|強制終了",
}
SIGNAL_PHRASES = {phrase: signal for signal, phrases in _PHRASES.items() for phrase in phrases.split("|")}
_OTHER_WORDS = {
    **dict.fromkeys(("segfault", "general protection", "exc_bad_access"), "SIGSEGV"),
    **dict.fromkeys(
        ("invalid opcode", "unrecognised instruction", "illegal operation", "exc_bad_instruction"), "SIGILL"
    ),
    **dict.fromkeys(("divide error", "exc_arithmetic", "arithmetic exception"), "SIGFPE"),
    **dict.fromkeys(("int3", "exc_breakpoint"), "SIGTRAP"),
    **dict.fromkeys(("abort", "exc_crash"), "SIGABRT"),
    "stack segment": "SIGBUS",
}
_BY_WORDS = {words.lower(): signal for words, signal in (SIGNAL_PHRASES | _OTHER_WORDS).items()}


def signal_meant(words: str, *, is_macos: bool) -> str:
    """For a name, a phrase or a number in a log."""
    if words.isdecimal():
        return signal_name(int(words), is_macos=is_macos)
    return _BY_WORDS.get(words.lower()) or f"SIG{words.removeprefix('SIG')}"
