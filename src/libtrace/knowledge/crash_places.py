"""Places where many programs crash for one reason that is not the place's own."""

from typing import NamedTuple

from libtrace.knowledge.fixes import ONE_RUNTIME, SPAWN, VISUAL_RUNTIME_UPDATE


class CrashPlace(NamedTuple):
    pattern: str  # for the innermost frames, each as library!symbol
    likely: str
    fix: str


CRASH_PLACES = (
    CrashPlace(
        r"(?i)^msvcp140\.dll!",
        "This msvcp140.dll is older than the one that a package was built for. From 14.40 on, their mutexes differ.",
        f"{VISUAL_RUNTIME_UPDATE} If a package brings its own older copy, upgrade that package, or import it last.",
    ),
    CrashPlace(
        "!performForkChildInitialize",
        "It is a forked child, in which the Objective-C runtime refuses to start one of Apple's frameworks.",
        f"{SPAWN}.",
    ),
    CrashPlace(
        r"^\S*!blas_memory_alloc",
        "More threads use OpenBLAS at once than it was built for.",
        "Start Python with OPENBLAS_NUM_THREADS=1, and call it from fewer threads at once.",
    ),
    CrashPlace(
        r"!abort libstdc\+\+\S*! ",
        "The C++ runtime called abort, as it does when nothing catches an exception, such as std::bad_alloc.",
        "Look for a line with `terminate called` before the stack, which names the exception.",
    ),
    CrashPlace(
        r"!Tcl_Panic",
        "Tcl gave up on purpose. As Tk starts, it does so if it is too old for this system.",
        "Run it from a terminal, where it prints why. Use a Python with a later Tcl/Tk.",
    ),
    CrashPlace(
        "_crashOnException",
        "AppKit stopped over an Objective-C exception, which a toolkit for windows has usually caused.",
        "See the report's Application Specific Backtrace. Use a build of the toolkit for this macOS, from the main "
        "thread.",
    ),
    CrashPlace(
        r"^libdispatch",
        "Most often this is a forked child, where Accelerate and Apple's other frameworks cannot use their queues.",
        f"{SPAWN}.",
    ),
    CrashPlace(r"^libi?omp[\w.-]*!", "Most often, the process has more than one OpenMP runtime.", ONE_RUNTIME),
    CrashPlace(
        r"^\S*!(?:inflate|deflate)(?:Reset|Init)",
        "It is in zlib. Two libraries each have their own, and one calls a part of the other's.",
        "Change the order of the imports, or install another version of the framework.",
    ),
    CrashPlace(
        r"^\S*!google::protobuf::",
        "Two packages each bring their own protobuf, and one calls the other's.",
        "Change the order of their imports, or install builds that share one protobuf.",
    ),
    CrashPlace(
        r"!(?:P?MPI_Init|ompi_mpi_init|MPIR_Init|orte_init)",
        "MPI was starting. Parts of two MPI installations may be mixed, or the launcher belongs to another.",
        "Use one MPI for mpirun, for mpi4py and on the library path. Try python -c 'from mpi4py import MPI' alone.",
    ),
    CrashPlace(
        r"^\S*!P?MPI_[A-Z]",
        "MPI was handed a handle that is not its own, as when a library is built for MPICH and Open MPI is loaded.",
        "Build mpi4py and every library that uses MPI with the same one, and start it with that one's mpirun.",
    ),
    CrashPlace(
        r"^code that numba compiled!",
        "numba does not check indexes, so one is out of range; or parallel iterations write to the same list or array.",
        "Run it with NUMBA_BOUNDSCHECK=1 and without parallel=True, or with NUMBA_DISABLE_JIT=1.",
    ),
    CrashPlace(
        r"^(?:libc\S*!\S* ){0,2}libc\S*!(?:__GI_)?(?:raise|gsignal) (?!\S*!(?:__GI_)?abort)\S",
        "The program raised this signal itself, as a launcher does to pass on its child's, or a handler to end with "
        "it.",
        "Look at the child process, or at the frames further out.",
    ),
    CrashPlace(
        r"QMessageLogger::fatal|qFatal|qt_message_fatal|!abort libQt\dCore",
        "Qt gave up on purpose, and printed why. PyQt also aborts when a slot raises an exception.",
        "See what the program printed last.",
    ),
    CrashPlace(
        r"(?i)^(nvoglv\d+|atio\w+|ig\w+icd\d+|\w+_dri|libnvidia-e?gl\w+|lib(?:GLX|EGL)_\w+|libgallium)[.-]",
        "It is the graphics driver's code. It may have been called with no current context, or from another thread.",
        "Draw from the thread that made the context, and update the driver.",
    ),
    CrashPlace(
        r"(?i)^(?:libcuda\.so|nvcuda(?:64)?\.dll|libamdhip64|libhsa-runtime)",
        "It is the GPU driver's code. It may have been given a freed object, or been called after a fork or at exit; "
        "or the driver does not fit this build.",
        "Try another version of the driver. If it is in a worker, start that with spawn; if it is at exit, release GPU "
        "objects first.",
    ),
    CrashPlace(
        r"^(?!.*!abort)(?:CoreF\w+|Foundation|libobjc\S*|libsystem_platform\S*|ntdll\.dll)!",
        "It is the system's own code, which its caller may have handed a null, freed or damaged pointer.",
        "Look at the frames further out for that caller, and try another version of its package.",
    ),
    CrashPlace(
        r"^(?:(?:com\.apple\.)?(?:AppKit|QuartzCore|HIToolbox)!|libq(?:cocoa|xcb)|qwindows|(?:lib)?Qt\d?[A-Z]|libwx_"
        r"|wxmsw"
        r"|(?:lib)?(?:shiboken|pyside)|libg[td]k-|libtk\d)",
        "It is in a toolkit for windows. Most often an object was used after it was destroyed, or from a second "
        "thread; or the toolkit is older than the system.",
        "Keep a reference to each object while it is in use, touch windows only from the main thread, and try another "
        "version of the toolkit.",
    ),
)
# For a stack of Python alone, whose innermost frame, as path!function, is in the standard library.
PYTHON_PLACES = (
    CrashPlace(
        r"macosx_sysconf|socket\.py!getaddrinfo",
        "It was asking the system for proxies or names. On macOS, that crashes in a forked child.",
        f"{SPAWN}, or set no_proxy='*'.",
    ),
    CrashPlace(
        r"/tkinter/",
        "It was in Tk, which must be used from one thread, and must fit the system's version.",
        "Use Tk only from the main thread, and install a Python with a later Tk. For plots that are only saved, set "
        "MPLBACKEND=Agg.",
    ),
    CrashPlace(
        r"/(?:ssl|hashlib|hmac)\.py",
        "It was in OpenSSL. Another package may have loaded a second copy, or two threads shared a connection.",
        "Import ssl before the other packages, and give each thread its own connection.",
    ),
    CrashPlace(
        r"/(?:threading|selectors|queue|connection)\.py!_?(?:wait|select|get|recv|poll|join)",
        "That thread was only waiting, so the crash was probably in another thread, or the signal came from outside.",
        "Look at the other threads.",
    ),
    CrashPlace(
        r"/(?:thread|threading|process|pool|events|base_events|pickle|copy|runpy)\.py",
        "That line only calls code that it was given, which may be native.",
        "Look at what the program handed to it.",
    ),
)
DAMAGED_EARLIER = CrashPlace(
    "",
    "It was in Python's own code, so an extension has probably damaged its memory earlier.",
    "Run it again with PYTHONMALLOC=debug, which stops nearer to that.",
)
