"""How native code says that it failed, and how others say that it died."""

from libtrace.knowledge.messages.families.forms import (
    AT_LINE,
    IN_ERROR,
    NATIVE_FILE,
    RAISED,
    SOURCE,
)
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.vocabulary.verdicts import Rule

OF_NATIVE_CODE = (
    KnownMessage(
        "Python",
        (
            r"returned (?:NULL without setting an (?:error|exception)|a result with an (?:error|exception) set)",
            r"SystemError: (?:error return without exception set|.{0,100}bad argument to internal function)",
            r"SystemError: (?:unknown opcode|PY_SSIZE_T_CLEAN macro|Bad call flags|.{0,80}bad call flags)",
        ),
        message="native code broke the rules of Python's C interface, and Python raised SystemError",
        likely="It has mishandled an error of its own, or was written or built for another version of Python.",
        fix="If another exception is shown above this one, start from that. Otherwise upgrade {owner}, and send this "
        "report to its maintainers.",
        needs="Error",
    ),
    KnownMessage(
        "a failed check",
        (
            r"INTERNAL ASSERT FAILED",
            r"(?i:unknown C\+\+ exception)",
            r"Caught an unknown exception!",
            r"(?:^|(?<=: ))INTERNAL Error: (?!.*(?i:gpu|cuda).*fail)",
            # gRPC's services have this status too, and documents have it as a label.
            r"(?<=Error: )(?<!RpcError: )INTERNAL: (?!.*(?i:gpu|cuda).*fail)",
            r"(?:^|(?<=: ))INTERNAL: (?=.{0,200}(?:\w[_/(]\w|(?i:fail|error)))(?!.*(?:(?i:gpu|cuda).*fail|RST_STREAM))",
            r"\bInternal(?:Error|Exception): (?=.*\.(?:cc|cpp|cu|h)\b)",
        ),
        message="{package} failed inside its native code, and raised that as an exception",
        likely="It is a fault of its own, or a case that it does not expect, such as another driver or device.",
        fix="Try another version of {owner}, and send the message with a small example to its maintainers.",
        parties=(SOURCE,),
    ),
    KnownMessage(
        "the C++ runtime",
        (
            r"(?:Error|Exception\b.{0,40}): std::(?:exception|bad_\w+|[a-z_]+_error)$",
            r"Error: (?:basic_string|vector|(?:unordered_)?map|_Map_base|locale::facet|random_device)(?:::| could)",
            r"Error: invalid (?:(?:unordered_)?map|vector|string|deque|array|bitset)(?:<.{1,9}>)? "
            r"(?:key|subscript|position)$",
            r"Error: (?:vector too long|bad (?:any_)?cast)$",
        ),
        message="the C++ code of {package} threw an exception of the standard library's, which Python passed on",
        likely="It was given a value that it does not check, or was built for another C++ library than the one that "
        "was loaded first.",
        fix="Check the values that reach that call. If they are sound, import {owner} before other packages, or try "
        "another version of it.",
    ),
    KnownMessage(
        "oneDNN",
        (r"Error: could not (?:create|execute) (?:a primitive|an engine)",),
        message="oneDNN, the library behind this operation, could not run it",
        likely="It has no kernel for this processor, type or shape, or the system forbids it to make code as it runs.",
        fix="Use float32, or try another version. In PyTorch, torch.backends.mkldnn.enabled = False does without it.",
    ),
    KnownMessage(
        "a native library",
        (
            r"\[(?i:fatal)\]",
            r"\bFATAL(?: ERROR)?\b|\bFatal(?: [Ee]rror)?:",
            r"(?<!\S)F\d{4} [\d:.]{8}",
            r"(?i:check failed|assertion failed|assert(?:ion)? failure)",
        ),
        message="{package} reported a fatal error in its native code",
        fix="It gave up on purpose, and the message says over what. If what it was given is sound, try another version "
        "of it, and send this report to its maintainers.",
        needs=rf"^(?!.*(?:{RAISED}\S|error: \(-|{NATIVE_FILE}:\d+:\d+: |static.assert))"
        rf".*(?:{NATIVE_FILE}{AT_LINE}|\] \[Fatal\])",
        parties=(SOURCE,),
    ),
    KnownMessage(
        "a parent process",
        (
            r"(?i:(?:workers?|engine|(?:sub)?process(?:es)?|raylet|server|kernel|actor|child)\b.{0,60}?"
            r"\b(?:died|crashed|is dead|is killed|(?:exited|terminated|quit) (?:unexpectedly|abnormally)))",
            r"(?:Error|Exception): .{0,80}(?:exited unexpectedly|(?:process|instance|server) crash)",
            r"TerminatedWorkerError:|BrokenProcessPool:",
            r"EngineDeadError: |WorkerLostError: |KilledWorker: |Termination is unexpected",
            r"Pin memory thread exited unexpectedly|Engine core initialization failed|ChildFailedError:?\s*$",
        ),
        message="another process of the job has died, and this text does not say why",
        likely="It raised an exception of its own, crashed in native code, or was killed for its memory.",
        fix="Look for its own error, further up or in its own log. If there is none, `dmesg` shows whether the kernel "
        "killed it. Try it with no workers, as with num_workers=0.",
        needs=rf"{IN_ERROR}| E \d+ |KilledWorker: |Termination is unexpected|ExitCode"
        "|ChildFailedError|BrokenProcessPool",
    ),
    KnownMessage(
        "FFmpeg",
        (r"^\[\w[\w,]* @ (?:0x)?\w+\] (?:Invalid NAL|error while decoding|moov atom|decode_slice|Invalid data)",),
        message="FFmpeg could not decode its input",
        likely="The file is damaged or cut short.",
        fix="Check it with ffmpeg -v error -i FILE -f null -, and encode it again or skip it.",
    ),
    KnownMessage(
        "HDF5",
        (r"HDF5-DIAG: Error detected in HDF5 \S+ thread [1-9]",),
        message="HDF5 reported errors from more than one thread",
        likely="Two threads used HDF5 or netCDF at once, which most builds do not allow.",
        fix="Use them from one thread, or under one lock; with Dask, use processes.",
    ),
    KnownMessage(
        "HDF5",
        (
            r"HDF5: infinite loop closing library",
            r"NetCDF: HDF error",
            r"HDF5-DIAG: Error detected",
            r"Error: .{0,60}\bH5(?:[ADEFGILOPRSTZ]|DS|FD|PL|VL)(?:_|[a-z]{4}|[a-z]{3}_)\w*",
            r"Error: (?:Unable to|Can't) (?:synchronously )?(?:open file|read data|create file) \("
            r"(?!.*errno = (?:2|13),)",  # a wrong path, or no permission
        ),
        message="HDF5 failed on a file, or could not close it",
        likely="The file is damaged, locked or left open, or two threads used HDF5 at once.",
        fix="Check the file with h5dump -H. Close each file before the end, and use HDF5 from one thread at a time. If "
        "it began with an upgrade, install h5py and netCDF4 from one source.",
    ),
    KnownMessage(
        "ZeroMQ",
        (r"^[A-Z][\w ]{5,60}(?: \[\d+\])? \((?P<source>\S*(?:zmq|zeromq)\S*[/\\]\w+\.cpp:\d+)\)\.?$",),
        message="{package} met an error of the system's in its native code",
        likely="ZeroMQ prints such a line, and then aborts. A proxy, a VPN or a firewall may have refused its socket.",
        fix="Install another version of {owner}, and try it without those.",
    ),
    KnownMessage(
        "Qt",
        (r"wrapped C/C\+\+ object (?:of type \w+ )?has been deleted", r"Internal C\+\+ object \S+ already deleted"),
        message="Python used an object whose C++ part was already destroyed, and got an exception",
        likely="Its parent was closed or collected first.",
        fix="Keep a reference to the object and to its parent, and stop its timers and signals before it goes.",
        needs=RAISED,
    ),
    KnownMessage(
        "Xlib",
        (r"\[xcb\] (?:Unknown (?:sequence number|request)|Extra reply data)",),
        message="Xlib lost track of its connection to the display, and aborts",
        likely="Two threads, or a parent and its forked child, used the same windows.",
        fix="Keep all windows on the main thread of one process.",
    ),
    KnownMessage(
        "pythonnet",
        (r"^Unhandled [Ee]xception[:.] (?:Python\.Runtime|System)\.[\w.]+",),
        message="nothing caught an exception in a thread of .NET's, which then ends the process",
        fix="Start from its message. If it is a Python exception, catch it in the callback that .NET has called.",
    ),
    KnownMessage(
        "a language's runtime",
        (r"has overflowed its stack", r"fatal runtime error: stack overflow", r"^Stack overflow\.$"),
        message="the stack of a thread overflowed in native code",
        fix="End the recursion, or give the thread a larger stack (ulimit -s, threading.stack_size, RUST_MIN_STACK).",
    ),
    KnownMessage(
        "a language's runtime",
        (r"^fatal runtime error: \w", r"^fatal error: (?:unexpected signal|runtime: |concurrent map|all goroutines)"),
        message="the runtime of a library in Rust or Go ended the process",
        fix="Start from its message, and from the lines just before it. The next command shows which library it is.",
    ),
    KnownMessage(
        "OpenBLAS",
        (r"BLAS : Bad memory unallocation", r"precompiled NUM_THREADS exceeded"),
        Rule.OVERSUBSCRIPTION,
        None,
        "more threads use OpenBLAS at once than it was built for, which can crash",
        "Start Python with OPENBLAS_NUM_THREADS=1, and call it from fewer threads at once.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "a crash handler",
        (
            r"\b(?P<what>SIG(?:SEGV|ABRT|BUS|ILL|FPE)|EXC_BAD_(?:ACCESS|INSTRUCTION)|AccessViolationException)\b",
            r"(?P<what>(?i:seg(?:mentation)?[ _-]?fault|access violation|core dumped|illegal instruction))\b(?![-.]\w)",
        ),
        message="native code crashed ({what}), and this text does not show where",
        fix="The next command shows the library and the Python line; python -X faulthandler shows only the line.",
        needs=r"^(?!.*(?i:handler|install|regist|ignor|\btest|\bfix|\bno\b|\bnot\b|without|avoid"
        r"|prevent|means|\bthat\b|#\d|https?:|\bwill\b|enabling|catching|resolved|: (?:true|false)$|^#+ "
        r"|access violation(?:: user| for )|(?:Permission|Value)Error: ))"
        rf"(?:.*(?:{IN_ERROR}|\(core dumped\)"
        r"|(?i:\bsignal\b|unhandled|caught|received|encountered|occurred|detected|exit|crash|fail))"
        r"|\W*(?:\w+ ){0,1}\w+\W*$|SIG[A-Z]+: )",
    ),
)
# It says little, so it comes after the other families of errors.
ANY_STATUS = KnownMessage(
    "a native library",
    (
        r"(?<!name ')(?<!attribute ')\b(?P<status>(?!HTTP|SSL|ERR_|SQL|ORA)[A-Z][A-Z\d]+_(?:[A-Z]+_)?"
        r"(?:ERR|ERROR|STATUS|RESULT)_(?!SUCC|OK)[A-Z_]+)\b(?! environment| setting|' does not)",
        r"\b(?P<status>[a-z]+[A-Z_]\w+)\(?\)?,? (?:.{0,30} )?(?:fail(?:ed)?|returned)\W"
        r".{0,30}?(?<!\w)(?:-\d+|0x\w+)\b",
        r"^E (?P<status>RKNN\w*): .*fail",
    ),
    message="a call in a native library failed ({status}), in words that libtrace does not know",
    likely="The library was given a value that it does not accept, or does not fit its driver or device.",
    fix="Look that up in the library's documentation. Install the versions of {owner}, of its runtime and of any "
    "driver that belong together; for a device, see the kernel's log (dmesg).",
    needs=rf"^(?!.*(?:Assertion|Value)Error: ).*{RAISED}|^E RKNN",
)
