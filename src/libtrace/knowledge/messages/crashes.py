"""What allocators, language runtimes and libraries print before they end a process."""

from libtrace.knowledge import fixes
from libtrace.knowledge.messages.row import HEX, KnownMessage, Weight
from libtrace.vocabulary.records import Platform
from libtrace.vocabulary.verdicts import Diagnosis

_WHAT = r"(?:\s+what\(\): +(?P<reason>.*(?:\ninfo:\n.*)?))?"
_FATAL = "Fatal Python error: "
_NOT_A_SIGNAL = "(?!Segmentation|Abort|Bus error|Illegal|Floating|(?:pygame_parachute: )?[(]pygame)"

CRASHES = (
    KnownMessage(
        "AddressSanitizer",
        (r"AddressSanitizer: (?:attempting )?(?P<kind>[a-z-]+)(?: \(.*\))?(?::| on| in| /| \S+:\d| \()",),
        message="AddressSanitizer found a {kind} in {place}",
        fix="Mend the code at that place, or send this report to its maintainers. The log's stacks show where the "
        "memory was allocated and freed.",
        parties=(
            r"^(?P<said>(?:READ|WRITE) of size \d+)",
            r"SUMMARY: AddressSanitizer: \S+ (?P<source>\S+:\d+)",
            rf"freed by thread .*\n#0 .*\n#1 {HEX} in (?P<freed>.*)",
        ),
        signal="",
    ),
    KnownMessage(
        "valgrind",
        (r"^Invalid (?P<kind>read|write|free)(?: of size \d+$|\(\) / delete)",),
        message="valgrind found an invalid {kind} in {place}",
        fix="Mend the code at that place, or send this report to its maintainers. Run Python with PYTHONMALLOC=malloc "
        "under valgrind, or its own allocator is reported too.",
        parties=(r"^(?P<reason>Address 0x\w+ is .*)",),
        signal="",
    ),
    KnownMessage(
        "the allocator",
        (
            r"(?:free|\w*alloc\w*|\w+_chunk)\(\): (?:invalid|double|corrupted|unaligned"
            r"|memory corruption|unsorted|smallbin|mismatching|too many|chunks in)",
            r"double free or corruption \((?:!prev|out|top|fasttop)\)",
            r"corrupted (?:size vs\. prev_size(?: \w+ \w+)?|double-linked list(?: \(not small\))?)",
            r"malloc\.c:\d+.*[Aa]ssertion",
            r"Attempt to free invalid pointer 0x",
        ),
        diagnosis=Diagnosis.HEAP_CORRUPTION,
    ),
    KnownMessage(
        "the allocator",
        (
            rf"error for object {HEX}: (?P<said>.+)",
            rf"malloc: (?P<said>(?:Double free|Incorrect checksum|Heap corruption|Corruption).*{HEX}.*)",
        ),
        diagnosis=Diagnosis.HEAP_CORRUPTION,
        platform=Platform.MACOS,
    ),
    KnownMessage("Python", (r"Debug memory block at address p=",), diagnosis=Diagnosis.HEAP_CORRUPTION, signal=""),
    KnownMessage(
        "jemalloc",
        (r"<jemalloc>: Unsupported system page size",),
        message="a package's jemalloc was built for smaller pages than this system has",
        fix="Install a later release or conda-forge's build, or build it here.",
        signal="",
    ),
    KnownMessage(
        "the C library",
        (r"\*\*\* (?:stack smashing|buffer overflow) detected \*\*\*",),
        message="{place} overran a buffer, or was about to",
        likely="It was given a longer text or array than it expects, or was built against other headers than the "
        "library that it runs with.",
        fix="Check the sizes of what reaches it, and build it again against the installed libraries.",
    ),
    KnownMessage(
        "the C++ runtime",
        (
            r"terminate called after throwing an instance of 'std::bad_alloc'",
            r"uncaught exception of type std::bad_alloc",
            r"memory allocation of \d+ bytes failed",
            r"tcmalloc: large alloc \d+ bytes == \(nil\)",
        ),
        message="native code aborted the process, as it could not get memory",
        likely="Memory ran out. If it happens at once, as in an import, a size was misread, as between builds that do "
        "not fit together.",
        fix=f"{fixes.MORE_MEMORY} If it is in an import, install the packages that match each other.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
    ),
    KnownMessage(
        "the C++ runtime",
        (r"exception of type (?P<said>std::(?:__1::)?system_error: mutex lock failed: Invalid argument)",),
        message="native code locked a mutex that is not valid, and nothing caught the exception",
        likely="At exit, the mutex was already destroyed. In an import, two packages each have their own build of one "
        "C++ library, such as Abseil or protobuf.",
        fix="At exit: stop the threads and release the objects first. In an import: change the order of the imports, "
        "or the version of one package.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
    ),
    KnownMessage(
        "protobuf",
        (
            r"File already exists in database: \S+",
            r"This program (?:requires|was compiled against) version \S+ of the Protocol Buffer",
        ),
        message="two builds of protobuf, or of one of its files, met in the process",
        fix="Install packages that are built against the same protobuf, as conda-forge's are. Another order of the "
        "imports may help meanwhile.",
    ),
    KnownMessage(
        "LLVM",
        (r"CommandLine Error: (?P<said>Option '\S+' registered more than once)", r'&& "Option already exists!"'),
        message="two copies of LLVM met in the process",
        likely="Two packages, or a package and the graphics driver, each bring one.",
        fix="Change the order of their imports, or use them in separate processes.",
    ),
    KnownMessage(
        "a window system",
        (
            r"NSWindow (?:drag regions )?should only be \w+ on the [Mm]ain",
            r"Tcl_AsyncDelete: async handler deleted by the wrong thread",
            r"RuntimeError: main thread is not in main loop",
            r"multi-threaded client and XInitThreads has not been called",
        ),
        message="a window was used from another thread than the main one",
        fix='Keep all windows on the main thread. For plots that are only saved, call matplotlib.use("Agg") first.',
        signal="",
    ),
    KnownMessage(
        "PyObjC",
        (r"uncaught exception 'OC_PythonException', reason:\s+'(?P<said>.*)'",),
        message="a Python exception was raised in a callback from Apple's frameworks, and nothing caught it",
        fix="Mend that exception in the callback, or catch it there. objc.options.verbose = True prints its traceback.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
        platform=Platform.MACOS,
    ),
    KnownMessage(
        "Rosetta",
        (r"assertion failed \[.*\]: (?P<said>.*)\s+\((?P<source>\w+\.cpp:\d+)", r"rosetta error: (?P<said>.*)"),
        message="Rosetta, which runs x86-64 programs on an Arm Mac, gave up on this one",
        fix="Use an arm64 build or image. In Docker Desktop, turning Rosetta off lets QEMU emulate it, more slowly.",
        signal="",
    ),
    KnownMessage(
        "Metal",
        (r"uncaught exception 'NSRangeException', reason:\s+'?(?P<said>.*empty array)",),
        message="nothing caught NSRangeException, over an empty array",
        likely="It is Metal's list of GPUs: the process sees none, as in a sandbox, a virtual machine or a session "
        "with no login.",
        fix="Run it from an ordinary terminal, outside any sandbox; or use the CPU.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
        needs=r"(?i)metal|mlx",
        platform=Platform.MACOS,
    ),
    KnownMessage(
        "Objective-C",
        (r"Terminating app due to uncaught exception '(?!OC_Python)(?P<type>\w+)', reason:\s+'?(?P<said>.*?)'?$",),
        message="nothing caught {type}, an exception of one of Apple's frameworks",
        fix="Start from its reason. If that names a window or an application, use one toolkit for windows, from the "
        "main thread, in a build for this macOS. QNSApplication is Qt's, and TKApplication is Tk's.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
        platform=Platform.MACOS,
    ),
    KnownMessage(
        "pybind11",
        (r"error_already_set'?(?:\s+what\(\))?: +(?P<said>SystemError: .*)",),
        message="an extension module broke the rules of Python's C interface, and aborted the process",
        likely="It has a fault, or was built for another Python or system.",
        fix="The next command shows which module it is. Install that again with this very Python, or in another "
        "version.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
    ),
    KnownMessage(
        "C++ exception",
        (
            rf"terminate called after throwing an instance of '(?P<type>[^'\n]+)'{_WHAT}",
            r"terminating (?:with|due to) uncaught exception of type (?P<type>[\w:]*\w)(?:: (?P<reason>.*))?",
        ),
        message="{place} aborted the process: it threw {type}, and nothing caught it",
        fix="Start from the exception's message, and check the values and files that reach that code. If they are "
        "sound, try another version of {owner}, and send this report to its maintainers.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
        follows_its_reason=True,
    ),
    KnownMessage(
        "the C++ runtime",
        (
            r"terminate handler is called! The last OpenCV error is:\s+(?P<said>.*)",
            r"Unhandled exception caught in c10/util/AbortHandler",
            r"terminate called (?:recursively|throwing an exception)",
        ),
        message="{place} aborted the process, as nothing caught a C++ exception",
        fix="Start from the exception's message, if one was printed. The next command shows who threw it.",
        weight=Weight.SYMPTOM,
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
    ),
    KnownMessage(
        "the C++ runtime",
        (
            r"terminate called without an active exception",
            r"FATAL: exception not rethrown",
        ),
        message="{place} reached std::terminate with no exception",
        likely="If the program was ending, a thread was still at work in C++ code. Otherwise a std::thread was "
        "destroyed before its join.",
        fix="Stop and join the threads, and close the objects that own some, before the program ends.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "the C++ runtime",
        (r"[Pp]ure virtual (?:method|function) called!?$",),
        message="{place} used a C++ object that was being destroyed",
        likely="Another thread, or a callback, has outlived the object.",
        fix="Keep a reference to the object while it is in use, and stop its threads before the program ends.",
    ),
    KnownMessage(
        "Rust",
        (
            r"' (?:\(\d+\) )?panicked at (?P<source>\S+?:\d+)(?::\d+)?:\s(?P<said>.*)",
            r"' panicked at '(?P<said>(?s:.{1,400}?))', (?P<source>\S+?:\d+)",
            r"PanicException: (?P<said>.+)",
        ),
        message="Rust code panicked",
        fix="Avoid the input that its message names, and send the message to the package's maintainers. "
        "RUST_BACKTRACE=1 adds its stack.",
        diagnosis=Diagnosis.UNCAUGHT_EXCEPTION,
        signal="",
    ),
    KnownMessage(
        "Python",
        (rf"{_FATAL}(?:.*(?:at interpreter shutdown|(?=\nPython runtime state: finalizing)))",),
        message="a thread was still at work as Python ended",
        fix="Stop and join daemon threads, and close what runs native ones, such as a stream or a pool, before the "
        "program ends. Otherwise end with os._exit after flushing your files.",
        diagnosis=Diagnosis.THREAD_AT_EXIT,
    ),
    KnownMessage(
        "Python",
        (rf"{_FATAL}(?:.*(?:filesystem encoding|locale encoding|file system codec|import encodings))",),
        message="Python could not find its standard library as it started",
        fix="Unset PYTHONHOME and PYTHONPATH, or point them at this very Python. A virtual environment whose Python "
        "has moved must be made again.",
        diagnosis=Diagnosis.FATAL_PYTHON,
    ),
    KnownMessage(
        "Python",
        (
            rf"{_FATAL}(?:.*(?:no current thread|Interpreter not initialized).*)",
            "^PyThreadState_Get: no current thread",
        ),
        message="Python stopped with a fatal error, as native code called a Python that is not running",
        likely="An extension module is linked to another copy of Python, or was built for another. Or it calls Python "
        "without the GIL.",
        fix="Install or build the module that was being imported with this very Python. `otool -L` or `ldd` on its "
        "file shows whether it links to another.",
        diagnosis=Diagnosis.FATAL_PYTHON,
    ),
    KnownMessage(
        "Python",
        (rf"{_FATAL}(?:.*(?:GIL|thread state|tstate).*)",),
        message="Python stopped with a fatal error, as native code called it without the GIL",
        likely="In an import, it can also mean that the module is linked to a second copy of Python.",
        fix="That code must call PyGILState_Ensure first, and ctypes must load it as a PyDLL. If it is an import, "
        "build the module again for this Python, without linking it to libpython.",
        diagnosis=Diagnosis.FATAL_PYTHON,
    ),
    KnownMessage(
        "Python",
        (rf"{_FATAL}(?:.*Cannot recover from stack overflow)",),
        message="Python stopped, as a recursion went on past its limit",
        fix="End the recursion. An `except` that catches RecursionError and calls on leads to this.",
        diagnosis=Diagnosis.FATAL_PYTHON,
    ),
    KnownMessage(
        "Python",
        (rf"{_FATAL}{_NOT_A_SIGNAL}\S.*",),
        likely="An extension module has broken one of Python's rules, as by a wrong count of references; or it was "
        "built for another Python.",
        fix="Start from its message. Install the extension modules with this very Python; PYTHONMALLOC=debug stops "
        "nearer to any damage.",
        diagnosis=Diagnosis.FATAL_PYTHON,
    ),
    KnownMessage(
        "a library",
        (
            r"The (?P<package>\w+) library was compiled to use (?P<feature>\S+) instructions, but these aren't",
            r"This version of (?P<package>\w+) was built using (?P<feature>\S+) instructions, which your CPU",
            r"(?P<package>\w+) was built with baseline optimizations:\s+\((?P<feature>[^)\n]*)\) but",
            r"Fatal glibc error: CPU does not support (?P<feature>\S+)",
            r"following required CPU features were not detected:\s+(?P<feature>.*)",
        ),
        message="{package} needs {feature}, which this processor lacks",
        likely="On an Arm Mac, it means that an x86-64 Python runs under Rosetta: install an arm64 one.",
        fix=fixes.OLDER_PROCESSOR,
        diagnosis=Diagnosis.CPU_FEATURE,
        signal="",
    ),
    KnownMessage(
        "Qt",
        (r"QThread: Destroyed while thread (?:'.*' )?is still running",),
        message="Qt aborted the process, as a QThread was destroyed while it ran",
        fix="Keep a reference to the thread, and call its quit() and wait() before it, or the program, ends.",
    ),
    KnownMessage(
        "Qt",
        (
            r"Timers cannot be st\w+ from another thread",
            r"Cannot create children for a parent that is in a different thread",
            r"Cannot set parent, new parent is in a different thread",
        ),
        message="a Qt object was used from another thread than its own, and the program crashed",
        likely="Python's collector may have destroyed it there.",
        fix="Use widgets and timers only from their own thread, and reach them from others by signals.",
        needs=r"Segmentation fault|segmentation fault|SIGSEGV|Aborted|access violation|-10737",
        signal="",
    ),
    KnownMessage(
        "Qt",
        (r"Must construct a Q\w*Application before", r"Cannot create a QWidget without QApplication"),
        message="Qt aborted the process, as it has no application object",
        likely="If the program makes one, two copies of Qt are loaded, and the other has it.",
        fix="Make the QApplication first, and import only one of PyQt and PySide.",
    ),
    KnownMessage(
        "UCX",
        (r"Transport retry count exceeded on \S+",),
        message="UCX ended the process, as another rank did not answer over InfiniBand or RoCE",
        likely="The other rank has died, or the network between the two loses packets.",
        fix="Start with the log of the first rank that failed. If none did, test the link with ib_write_bw, and check "
        "UCX_NET_DEVICES.",
        signal="",
    ),
    KnownMessage(
        "GLib",
        (r"(?:\): |^)(?P<part>[\w-]+)-ERROR \*\*: (?:[\d:.]{12}: )?(?P<said>.+)",),
        message="{part} ended the process over an error that it takes for fatal",
        fix="Start from its message. Keep all windows on the main thread, and load GTK and GLib from one source.",
        parties=(r"The error was '(?P<reason>.*)'",),
        signal="",
    ),
    KnownMessage(
        "glibc",
        (r"libgcc_s\.so\.1 must be installed for pthread_\w+ to work",),
        message="glibc aborted the process, as it could not load libgcc_s.so.1 to end a thread",
        likely="The file is missing; or it is there, and the process was ending or had no memory or descriptors left.",
        fix='Load it at the start: ctypes.CDLL("libgcc_s.so.1"). If that fails, install libgcc.',
    ),
    KnownMessage(
        "Metal",
        (
            r"Error: (?P<said>total bytes of NDArray > 2\*\*32|NDArray dimension length > INT_MAX"
            r"|product of dimension sizes > 2\*\*31)",
        ),
        message="an array is too large for Apple's Metal",
        fix="Use a smaller batch or input, or run that step on the CPU.",
        platform=Platform.MACOS,
    ),
    KnownMessage(
        "Metal",
        (
            r"(?:MPS|MTL|Metal)\S*.{0,80}?: failed assertion [`'](?P<said>.*)",
            r"MPSGraphUtilities.*?error: (?P<said>.*)",
        ),
        message="Apple's Metal aborted the process over a failed check",
        likely="The MPS back end does not support this operation, size or mix of types, or two threads used it at "
        "once.",
        fix="Run that step on the CPU or in float32, and use the GPU from one thread. A later PyTorch or macOS may "
        "support it.",
        platform=Platform.MACOS,
    ),
    KnownMessage(
        "Arrow",
        (r"FinalizeS3 was not called even though S3 was initialized",),
        message="the process crashed at its exit, as Arrow's S3 support was never shut down",
        likely="Python's exit handlers did not run, as in a program that embeds Python; or pyarrow was first imported "
        "in one of them.",
        fix="Upgrade pyarrow, or call pyarrow.fs.finalize_s3() before the end.",
        needs=r"Segmentation fault|SIGSEGV|Aborted|\b139\b|\d segmentation fault",
        signal="",
    ),
    KnownMessage(
        "the AWS SDK",
        (r"Fatal error condition occurred in (?P<source>\S+:\d+): aws_thread_launch\(",),
        message="the AWS SDK aborted the process, as it could not start a thread",
        likely="The process was ending. PyArrow 9 and 10 bring an SDK that does this.",
        fix="Upgrade the package that brings it, such as pyarrow.",
    ),
    KnownMessage(
        "UndefinedBehaviorSanitizer",
        (r"(?P<source>\S+:\d+):\d+: runtime error: (?P<said>(?:load of|store to) misaligned address .*)",),
        message="{place} used memory at an address that is not aligned for its type",
        fix="Pass it an aligned copy of the data, and send this report to its maintainers.",
        needs="Bus error|SIGBUS",
        signal="SIGBUS",
    ),
    KnownMessage(
        "a failed check",
        (
            r"(?<!\S)(?P<source>[^\s:]+:\d+): (?!.*block: ?\[)(?P<function>.*?): "
            r"Assertion [`']?(?P<said>.*?)[`']? failed\.?",
            r"Assertion failed: \((?P<said>.*)\), function .*, file (?P<source>\S+, line \d+)",
            r"Assertion failed: (?P<said>.*), file (?P<source>.+, line \d+)",
            r"Assertion failed!\s+Program: .*\s+File: (?P<source>.*)\s+Expression: (?P<said>.*)",
            r"(?:\bF\d{4} [\d:. ]+|\bF )(?P<source>\S+:\d+)\] +Check failed: (?!.*CU[A-Z]+_STATUS_)(?P<said>.*)",
            r"(?P<source>\S+:\d+): GGML_ASSERT\((?P<said>.*)\) failed",
            r"^Check failed: (?!.*(?i:cuda)|(?:[a-z]+ ){3}[^=<>(\n]*$)(?P<said>.*)",  # a condition, and no sentence
            r"GGML_ASSERT: (?P<source>.{1,300}?:\d+): (?P<said>.*)",
            r"\[(?P<source>\S+ : \d+)\] RAW: Check (?P<said>.* failed.*)",
            r"LLVM ERROR: (?P<said>.+)",
            r'__assert_fail \(assertion=\w+ "(?P<said>.*?)",\s+file=\w+ "(?P<source>[^"\n]+)"',
            r"(?P<package>[A-Z]\w+) assertion (?P<said>'.*?' failed)(?:.* at (?P<source>\S+:\d+))?(?:.*details: "
            r"(?P<reason>.*))?",
            r"(?P<source>\S+:\d+)\]\s+(?:assertion|ASSERTION) (?:failed|FAILED): (?P<said>.*)",
            r"(?<!\S)(?P<source>\S+:\d+): +Check failed: (?P<said>.*)$(?=(?s:.*)(?:SIGABRT|Aborted))",
            r"(?:\d: |^: |^)F (?P<source>\S+\.(?:cc|h):\d+)\] (?!.*GpuLaunchKernel)(?P<said>.*)"
            r"(?:\nStatus: (?P<reason>.{1,200}))?",
            r"\*\*\* Check failure stack trace: \*\*\*",
            r"Assertion (?P<said>.{1,200}?) failed at (?P<source>\S+:\d+)",
            r"Assertion failed: (?P<said>.*) \((?P<source>\S+:\d+)\)",
            r"(?P<source>\S+:\d+):.{0,80}(?<!static) assertion failed: (?P<said>.*)",
            r"ASSERT(?: failure in .*)?: (?P<said>\".*\"),? (?:in )?file (?P<source>\S+, line \d+)",
            r"UNREACHABLE executed(?: at (?P<source>\S+:\d+))?",
            r"Critical nanobind error: (?P<said>.*)",
            r"# Fatal error in (?P<source>.*, line \d+)",
            r"Internal Error \((?P<source>\S+:\d+)\), pid=.*(?:\n# +(?P<said>\S.*))?",
            r"(?P<source>\S+\(\d+\)) (?P<said>\[.*)\nProgram terminated with an unrecoverable error",
            r"Fatal glibc error: (?!CPU does not)(?P<said>.*)",
            r"Fatal error condition occurred in (?P<source>\S+:\d+): (?!aws_thread_launch)(?P<said>.*)",
        ),
        message="{place} aborted the process over a failed check",
        fix="It gave up on purpose, over the check that it prints. If the values that reach it are sound, "
        "try another version of {owner}, and send this report to its maintainers.",
    ),
    KnownMessage(
        "a failed check",
        (r"(?<!\S)(?P<source>\S+:\d+): +Check failed: (?P<said>.*)$(?=(?s:.*)StackTrace)",),
        message="a check failed in {place}",
        fix="Check the values and files that reach it. If they are sound, try another version of {owner}.",
        signal="",
    ),
)
