"""How shells, launchers, crash handlers, debuggers and systems say that a process has died."""

from libtrace.knowledge.fixes import MORE_FOR_DATA_LOADERS
from libtrace.knowledge.messages.row import HEX, START, KnownMessage, Weight
from libtrace.knowledge.signals import SIGNAL_PHRASES
from libtrace.vocabulary.records import Platform
from libtrace.vocabulary.verdicts import Diagnosis

_NAME = r"(?P<signal>SIG[A-Z]{3,4})\b"
_NUMBER = r"(?P<signal>\d\d?)\b"
_PHRASE = f"(?P<signal>(?i:{'|'.join(SIGNAL_PHRASES)}))"
_STATUS = r"[\s:=(]{1,3}(?P<status>-?\d{1,10}|0[xX][0-9a-fA-F]{8})\b(?![.,]?\d)"
_CODE = r"(?P<code>(?:0[xX])?(?:[cC]0|80|40|[eE]0)[0-9a-fA-F]{6})\b"
_MODULE = r"(?P<library>[\w.+-]+\.(?i:dll|pyd|exe)(?:_unloaded)?)"
_ADDRESS = rf"(?P<address>{HEX})\b"
_COLON = r"\s?[:\uff1a]\s*"
_AFTER_PID = r"(?:^(?<!\]: [nN]\n)(?<!\] [nN]\n)|(?<=\d\d) +|(?<=\d\][+-]) +|zsh: )"
_BY_SHELL = r"(?=`*\.?$|  |\t|: \d|\s?[(\uff08]| \S*python| \S*[/$])"


def _notice(
    source: str, *patterns: str, parties: tuple[str, ...] = (), platform: Platform | None = None, fix: str = ""
) -> KnownMessage:
    return KnownMessage(source, patterns, weight=Weight.NOTICE, parties=parties, platform=platform, fix=fix, signal="")


def _of_shell(phrase: str) -> str:
    """One word, such as Killed, could end any line."""
    start = _AFTER_PID if " " not in phrase and phrase.isascii() else f"(?:{START}|{_AFTER_PID})"
    spelled = f"(?i:{phrase[0]}){phrase[1:]}" if phrase[0].upper() != phrase[0].lower() else phrase
    return f"{start}(?<!Python error: )(?=(?P<signal>.{{{len(phrase)}}})){spelled}{_BY_SHELL}"


_DEBUGGERS = (
    _notice(
        "gdb",
        rf"""(?:Thread (?P<thread>[\d.]+) (?:"[^"\n]*" )?)?received signal {_NAME}[,:]""",
        r"Program terminated with signal (?P<signal>SIG[A-Z]+|\d+),",
        parties=(r"Current thread is (?P<thread>\d+)",),
    ),
    _notice(
        "lldb",
        rf"stop reason = signal {_NAME}(?:.*address[=:] ?(?P<address>{HEX}))?",
        parties=(r"stop reason = .*(?P<unmapped>invalid address|not mapped)",),
    ),
    _notice(
        "lldb",
        rf"stop reason = (?P<signal>EXC_[A-Z_]+)(?: \((?P<unmapped>code=1\b)?.*?address=(?P<address>{HEX}))?",
        platform=Platform.MACOS,
    ),
    _notice(
        "macOS crash report",
        r"Exception Type:\s+(?:(?!EXC_BAD_ACCESS \(SIGABRT)\w+ \()?(?P<signal>SIG[A-Z]+|EXC_[A-Z_]+)",
        parties=(
            rf"KERN_(?:(?P<unmapped>INVALID_ADDRESS)|\w+) at (?P<address>{HEX})",
            r"PlugIn Identifier:\s+(?P<library>\S+)",
            r"Application Specific Information:\n(?P<said>(?:(?!Thread \d).+\n){1,4})",
        ),
        platform=Platform.MACOS,
    ),
    _notice(
        "macOS crash report",
        rf'"type" ?: ?"EXC_\w+", ?"signal" ?: ?"{_NAME}',  # an .ips file that is cut short
        parties=(rf"KERN_(?:(?P<unmapped>INVALID_ADDRESS)|\w+) at (?P<address>{HEX})",),
        platform=Platform.MACOS,
    ),
    _notice("valgrind", rf"Process terminating with default action of signal \d+ \({_NAME}"),
    _notice("valgrind", r"valgrind: (?P<signal>Unrecognised instruction) at address"),
    _notice(
        "Visual Studio",
        rf"{HEX} ?\({_MODULE}\)[^:\n]{{0,80}}: 0x(?P<code>[C84E]0[0-9A-F]{{6}})(?:.*?(?P<access>reading|writing"
        r"|executing)?"
        rf"(?: \w+)? (?P<address>{HEX}))?",
        rf"xception (?:thrown )?at {HEX} in (?P<program>\S+): {_CODE}",
        platform=Platform.WINDOWS,
    ),
    _notice(
        "Visual Studio",
        rf"Unhandled exception at {HEX}(?: \({_MODULE}\))? in (?P<program>\S+): (?P<said>\D.*)",
        platform=Platform.WINDOWS,
    ),
)
_HANDLERS = (
    _notice("glog", rf"\*\*\* {_NAME} \(@(?P<address>{HEX})\)(?:,.*)? received by PID"),
    _notice("absl", rf"\*\*\* {_NAME} received (?:at time=|by PID)", parties=(r"\((?P<who>\w+ pid=\d+)",)),
    _notice("PaddlePaddle", rf"FatalError:\s+[`']?{_PHRASE}[`']? is detected"),
    _notice("TVM", r"!!!!! (?:TVM (?:FFI )?encountered a )?(?P<signal>Segfault)"),
    _notice(
        "Open MPI",
        rf"Signal: [A-Z][\w :]+ \({_NUMBER}\)",
        parties=(rf"Failing at address: (?P<address>{HEX}|\(nil\))", r"Signal code: (?P<unmapped>Address not mapped)"),
    ),
    _notice(
        "UCX",
        rf"Caught signal {_NUMBER} \((?:.*?(?P<unmapped>not mapped to object)? at address (?P<address>{HEX}|\(nil\)))?",
    ),
    _notice("LLVM", rf"^Exception Code: {_CODE}\s+(?:#0 )?0x", platform=Platform.WINDOWS),
    _notice("Open CASCADE", rf"The exception is: ?{_NAME}"),
    _notice("PETSc", rf"Caught signal number {_NUMBER}"),
    _notice("ROOT", rf"\*\*\* Break \*\*\* {_PHRASE}"),
    _notice("the JVM", rf"{_NAME} \({HEX}\) at pc="),
    _notice("the JVM", rf"EXCEPTION_\w+ \({_CODE}\) at pc=", platform=Platform.WINDOWS),
    _notice(
        "a crash handler",
        r"(?:Error|Exception|Code)\s*: (?=(?P<signal>\w+))EXCEPTION_(?:ACCESS_VIOLATION|STACK_OVERFLOW"
        r"|ILLEGAL_INSTRUCTION)",
        parties=(rf"Module\s*: (?:.*\\)?{_MODULE}",),
        platform=Platform.WINDOWS,
    ),
    _notice(
        "a crash handler",
        rf"signal \({_NUMBER}[\d.-]*\): [A-Z]",
        r"\*\*\* caught (?P<signal>segfault|bus error|illegal operation)",
        rf"process \d+ got {_PHRASE} !",
        rf"killed by {_NAME}(?: \(core dumped\))? \+\+\+",
    ),
    _notice("Fortran", rf"forrtl: severe \(\d+\): {_NAME}", r"forrtl: error \(76\): (?P<signal>Abort trap)"),
    _notice(
        "cppyy", r"SegmentationViolation: (?P<signal>segfault) in C\+\+", parties=(r"ll\.\w+: (?P<said>.{1,200})",)
    )._replace(is_raised=True),
    _notice(
        "WinDbg",
        rf"EXCEPTION_CODE_STR: +{_CODE}",
        rf"ExceptionCode: {_CODE}",
        parties=(rf"IMAGE_NAME: +{_MODULE}", r"PROCESS_NAME: +(?P<program>\S+)"),
        platform=Platform.WINDOWS,
    ),
    _notice(
        "Go", rf"^(?:\[signal )?{_NAME}: (?:segmentation violation|illegal instruction|abort|bus error)\b.*\sPC=0x"
    ),
    _notice(
        "a crash handler",
        rf"(?:Fatal|Received|Caught|uncaught target) signal:? \(?{_NUMBER}(?:[ ,]+\(?(?:SIG|SEGV|[A-Z])|\)?$)",
    ),
    _notice(
        "AddressSanitizer",
        rf"Sanitizer: (?P<signal>SEGV|BUS|ILL|FPE|ABRT) on unknown address(?: (?P<address>{HEX}))?",
        parties=(r"caused by a (?P<access>READ|WRITE)",),
    ),
    _notice(
        "ctypes",
        rf"exception: (?P<signal>access violation) (?P<access>reading|writing) (?P<address>{HEX})",
        r"Error: exception: (?P<signal>stack overflow|integer divide by zero)",
        r"Windows Error (?P<code>0x[cC]0000005)",
        platform=Platform.WINDOWS,
        fix="Check the arguments of that foreign call, and its argtypes and restype: without those, a pointer is cut "
        "to 32 bits. An earlier call may also have failed, and returned no handle.",
    )._replace(is_raised=True),
    _notice("ctypes", rf"Windows Error {_CODE}", platform=Platform.WINDOWS)._replace(is_raised=True),
)
_SYSTEMS = (
    _notice(
        "the kernel's log",
        r"(?:(?P<program>[^\s\[\]]+)\[\d+\]:? )?(?=(?P<signal>segfault))segfault at (?P<address>[0-9a-f]+) (?:r?ip"
        r"|in) ",
        r"(?P<program>[^\s\[\]]+)\[\d+\] trap (?P<signal>invalid opcode|divide error|int3|stack segment) ip:",
        r"(?P<program>[^\s\[\]]+)\[\d+\] (?P<signal>general protection)(?: fault)? ip:",
        parties=(
            r"(?:segfault|trap|general protection).*\s+in (?P<library>[^\s\[]+)(?: \(deleted\))?\[(?:"
            r"(?P<offset>[0-9a-f]+),)?",
            r"segfault .*\berror (?P<flags>[0-9a-f]+)\b",
            r"\bip[ :](?P<ip>[0-9a-f]+) ",
        ),
    ),
    _notice(
        "coredumpctl",
        rf"Signal: {_NUMBER} \([A-Z]+\)",
        r"Process \d+ \((?P<program>[^)\n]+)\) of user \d+ dumped core",
    ),
    # Windows' dialog. Its translations keep the English word for the access.
    _notice(
        "Windows",
        rf"referenced memory at\s+\"?{_ADDRESS}\"?\.\s+The [Mm]emory could not be \"?(?P<access>read|written)",
        *(
            rf"{HEX}.{{1,80}}?{_ADDRESS}[^.\u3002\n]{{0,12}}[.\u3002].{{1,60}}?"
            rf"(?=(?P<access>[a-z]+)){access}[\"\u3002]"
            for access in ("read", "written")
        ),
        parties=(r"(?P<program>[\w.+-]+\.exe) - ",),
        platform=Platform.WINDOWS,
    )._replace(signal="STATUS_ACCESS_VIOLATION"),
    _notice("Windows", rf"unknown software exception \({_CODE}\)", platform=Platform.WINDOWS),
    _notice(
        "Dr. Mingw",
        rf"(?P<program>\S+) caused an (?P<signal>Access Violation) at location \w+(?: in module {_MODULE})?"
        r"(?: (?P<access>Reading|Writing) (?:from|to) location (?P<address>[0-9A-F]+))?",
        platform=Platform.WINDOWS,
    ),
    _notice(
        "Microsoft's C runtime",
        r"requested the Runtime to terminate it in an unusual way",
        r"abort\(\) has been called",
        platform=Platform.WINDOWS,
        fix="Native code called abort(), as after a failed check or a C++ exception that nothing caught. This text "
        "does not say whose; the next command does.",
    )._replace(signal="SIGABRT"),
    _notice("PyStack", rf"process died due (?:to )?a {_PHRASE}(?: accessing address: {_ADDRESS})?"),
    _notice("Mono", rf"^Got a {_NAME} while executing"),
    _notice("cysignals", rf"SignalError: {_PHRASE}")._replace(is_raised=True),
    _notice("systemd", rf"code=(?:dumped|killed), status={_NUMBER}/"),
    # Each language has its own labels, but the same values in the same order.
    _notice(
        "Event Viewer",
        rf"{_COLON}(?="
        rf"(?P<program>[\w.+ -]+))[\w.+ -]+\.exe[,\uff0c\u3001][^\n]{{1,120}}?{HEX}\s+[^\n:\uff1a]{{1,80}}{_COLON}"
        rf"(?:{_MODULE}|unknown)[,\uff0c\u3001]",
        rf"Faulting module(?: name:)? {_MODULE}",
        parties=(
            rf"(?:[Cc]ode:? |{HEX}\s+[^\n:\uff1a]{{1,40}}{_COLON}){_CODE}\D{{1,60}}?(?P<offset>{HEX})",
            rf"xception code:? {_CODE}",
            r"(?P<path>[A-Za-z]:\\[^\n:]+\.(?i:dll|pyd))\b",
            r"application name: (?P<program>\S+\.exe)",
        ),
        platform=Platform.WINDOWS,
    ),
    _notice(
        "Event Viewer",
        rf"<Data Name=\"ModuleName\">{_MODULE}",
        parties=(
            rf"\"ExceptionCode\">{_CODE}",
            r"\"FaultingOffset\">(?P<offset>[0-9a-f]+)",
            r"\"AppName\">(?P<program>[^<\n]+)",
            r"\"ModulePath\">(?P<path>[^<\n]+)",
        ),
        platform=Platform.WINDOWS,
    ),
    _notice(
        "Windows Error Reporting",
        *(
            rf"{event}(?s:.{{1,300}}?)[:=]\s*(?P<program>\S+\.exe)(?s:.{{1,250}}?)[:=]\s*(?:{_MODULE}|StackHash)"
            for event in ("APPCRASH", "BEX64")
        ),
        rf"Fault Module Name:\s*{_MODULE}",
        parties=(
            r"[:=]\s*(?P<code>(?:c000|8000|4000|e06d)[0-9a-f]{4})\b",
            r"Exception Offset:\s*(?P<offset>[0-9a-f]+)",
            r"Application Name:\s*(?P<program>\S+)",
        ),
        platform=Platform.WINDOWS,
    ),
)
_PARENTS = (
    KnownMessage(
        "PyTorch",
        (
            r"Unexpected bus error encountered in worker\. This might",
            r"(?P<who>DataLoader worker \(pid \d+\)) is killed by signal: Bus error",
        ),
        message="a DataLoader worker died of SIGBUS",
        likely="/dev/shm is full. A container has only 64 MB of it by default.",
        fix=MORE_FOR_DATA_LOADERS,
        diagnosis=Diagnosis.MAPPED_FILE,
        signal="SIGBUS",
    ),
    _notice(
        "PyTorch",
        rf"(?P<who>DataLoader worker \(pid \d+\)) is killed by signal: {_PHRASE}",
        rf"Unexpected {_PHRASE} encountered in (?P<who>worker)",
        fix="The traceback is the parent's, which only noticed. With num_workers=0 the data set's code runs in the "
        "main process; if the crash is gone then, a library may not survive the fork: try "
        "multiprocessing_context='spawn'.",
    ),
    _notice(
        "torchrun",
        rf"Root Cause \(first observed(?s:.{{1,200}}?)(?P<who>rank\s*: \d+)(?s:.{{1,80}}?)exitcode\s*:{_STATUS}",
        rf"failed \(exitcode:{_STATUS}\) local_(?P<who>rank: \d+)",
    ),
    _notice(
        "joblib",
        rf"exit codes of the (?P<who>workers) are \{{{_NAME}",
        fix="A worker of the pool died. With n_jobs=1 the same code runs in the main process, where the next command "
        "shows the place.",
    ),
    _notice("PyTorch", rf"(?P<who>process \d+) terminated with signal {_NAME}"),
    _notice(
        "an MPI launcher",
        rf"process (?P<who>rank \d+) with PID \d+ on node \S+ exited\s+on\s+signal {_NUMBER}",
        rf"KILLED BY SIGNAL: {_NUMBER}",
        rf"EXIT STRING: .*\(signal {_NUMBER}",
        rf"EXIT CODE:{_STATUS}",
        rf"srun: error: \S+ (?P<who>tasks? [\d,-]+): {_PHRASE}",
    ),
    _notice(
        "an exit status",
        rf"died with <Signals\.{_NAME}",
        r"(?:erminated|illed|ied|ignal|xited).{0,40}\((?=(?P<signal>\w+))SIG(?:SEGV|ABRT|BUS|ILL|FPE)\)",
        rf"\(by signal {_NUMBER}\)",
        rf"Received signal {_NAME}$",
        rf"Negsignal\.{_NAME}",
        rf"[Uu]nable to start (?:the application )?correctly{_STATUS}",
        r"echo \$\?\n(?P<status>13\d)$",
        rf"\) was sent {_NAME}",
        r"\) was sent code (?P<status>13\d)",
        rf"exit signal {_PHRASE} \(\d",
        r"(?:terminated|killed|interrupted|died|exited|exited prematurely:)(?: by| with| due to| from| on)? signal:? "
        r"(?P<signal>SIG[A-Z]+|\d\d?)\b",
        rf"signal: {_PHRASE}(?: \(core dumped\)|\"?$)",
        *(
            f"{words}{_STATUS}"
            for words in (
                *("[Ee]xit code", "[Ee]xit Code", "[Ee]xit[Cc]ode", "exitcode ?", "ExitCode", "[Ee]xit status"),
                *("xited with(?: (?:code|status|error code))?", "[Rr]eturn code ?", "returncode ?", "non-zero code"),
                *("Exited", "Error code"),
            )
        ),
        r"\] Error (?P<status>13\d)$",
    ),
    _notice("a shell", *map(_of_shell, SIGNAL_PHRASES)),
    _notice("a shell", rf"(?<=[^\s:]) ?{_PHRASE} \(core dumped\)$"),
    _notice("a shell", rf"zsh: {_PHRASE} [\w./]"),
    _notice("a shell", r"zsh: (?P<signal>abort)  ", r"\[\d\]\s+\d+ (?=(?P<signal>abort))abort "),
    _notice(
        "an exit status",
        r"(?=(?P<status>-\d{10}))-107374\d{4}\b(?!\.\d)",
        r"(?=(?P<status>\d{10}))(?<![\w.])322122\d{4}\b(?!\.\d)",
        r"\A(?=(?P<status>\w+))0xC0000\w{3}\s*\Z",
        r"(?i:crash\w*|error|exception|status|code|fail\w*)\b.{0,30}?(?=(?P<status>\w+))0x[cC]0000\w{3}\b",
        r"\A(?=(?P<status>\d+))13\d\s*\Z",
    ),
)
NOTICES = (*_DEBUGGERS, *_HANDLERS, *_SYSTEMS, *_PARENTS)
