"""What the names in a pasted stack say, where its libraries cannot be read."""

import re

OTHER_NAMES = {"org.python.python": "Python"}  # macOS may give a framework's identifier
C_LIBRARY = re.compile(r"libc\.so|libc-\d|libpthread|libsystem_platform|linux-vdso")
WAY_BACK = re.compile(r"__restore_rt|_sigtramp|__kernel_rt_sigreturn|KiUserExceptionDispatch(?:er)?")
REPORTS_SIGNAL = re.compile(
    r"^(?:__GI_|g)?(?:raise|signal)$|faulthandler|StackTrace|(?i:backtrace|sig\w*handler|handle_?(?:error|signal))"
)
HANDLER = re.compile(r"(?i)(?:backtrace|segv|segfault|crash)_?handler(?:\(int|$)")
ABORT = re.compile(r"_*(?:GI_+)?abort(?:_with_\w+)?")
ENDS_A_CRASH = re.compile(rf"{ABORT.pattern}|\w*raise|.*(?:StackTrace|(?i:segv|crash|fatal)).*")
WAITS = re.compile(
    r"_*(?:GI_+|libc_|new_)?(?:futex\w*|lll_lock_wait\w*|pthread_(?:cond_\w*wait\w*|mutex_lock|\w*join\w*)"
    r"|sem_\w*wait\w*"
    r"|do_futex_wait\w*|p?poll|p?select|epoll_p?wait|(?:clock_)?nanosleep|wait(?:4|pid)|read|recv\w*|accept4?"
    r"|syscall\w*"
    r"|sched_yield|psynch_\w+wait|ulock_wait|semwait_signal|mach_msg2?_trap|kevent|(?:Nt|Zw)(?:WaitFor|Delay)\w+"
    r"|do_spin|do_wait|gomp_\w*barrier_wait\w*)(?:\.\w+)*"
)
WAITS_FOR_GPU = re.compile(r"(?:cuda|cu|hip)(?:\w+Synchronize|Memcpy)|.*_local_scalar_dense_cuda")
THREAD_POOLS = re.compile(r"lib(?:[gi]?omp|tbb)")
IDLE_WORKER = re.compile(r"blas_thread_server|WaitForWork|ThreadPool::main_loop|__kmp_launch_thread")
STARTS_A_LIBRARY = re.compile(
    r"call_init|_dl_init|_?PyImport_LoadDynamicModule|PyInit_|LdrpCallInitRoutine|.*(?:doModInitFunctions"
    r"|RunAllInitializers)"
)
BINDS_A_LIBRARY = re.compile(
    r"do_lookup_x|_dl_(?:lookup_symbol|relocate_object|map_object|check_map)|elf_(?:machine|dynamic)_"
)
OF_NO_CRASH = re.compile(
    r"leak of|lost in loss|still reachable|alloc'd|free'd|(?:allocated|freed|created) by|uninitialised"
)
# The outermost frames of any Python program.
STARTS_PYTHON = re.compile(r"Py_(?:Bytes|Run)?Main|_?PyRun_\w+|pymain_\w+|PyEval_EvalCode|run_mod|__libc_start_\w+")
ENDED_BY_PYTHON = re.compile(r"PyThread_(?:exit|hang)_thread|_Unwind_ForcedUnwind")
STACK_TITLE = re.compile(r"\b[Tt]hread:? #?\d|^\*\*\* |^!!!!|^[A-Z_]{6,}:|^\d+:\d+>|Call Site|ChildEBP|^\(\w+db\)")
# With debug information, a tool may name a source file and no library; some never name one.
_BY_SOURCE = (
    (r"(^|/)(elf/)?dl-[\w-]+\.c$", "ld-linux-x86-64.so.2"),
    (
        r"sysdeps/|nptl/|(^|/)(stdlib|csu|malloc|assert|dlfcn)/[\w-]+\.c$"
        r"|^(exit|abort|raise|malloc|assert|pthread_\w+|cxa_finalize|libc_fatal|forward|unwind)\.c$",
        "libc.so.6",
    ),
    (r"libsupc\+\+/|libstdc\+\+-v3/src", "libstdc++.so.6"),
    (r"/libgcc/", "libgcc_s.so.1"),
    (r"/libgomp/", "libgomp.so.1"),
    (r"libsanitizer/|compiler-rt/", "libasan.so"),
    (r"_ctypes/", "_ctypes.so"),
    (r"(^|/)(Python|Objects|Modules|Include|Programs)/", "python"),
)
_BY_SYMBOL = (
    (
        r"_?Py(?!Init)(?:[A-Z][A-Za-z]*)?_|cfunction_|method_vectorcall|pymain_|subtype_dealloc|visit_decref|gc_collect"
        r"|wrap_\w+func$|wrapperdescr_|slot_(?:tp|sq|nb|mp)_",
        "python",
    ),
    (
        r"(?:__GI_|__libc_|__pthread_|pthread_|_int_|__mem|__str|__assert_)|(?:raise|gsignal|abort|c?free|malloc|fork|strlen"
        r"|__kernel_vsyscall|start_thread|clone3?)$",
        "libc.so.6",
    ),
    (r"ffi_call", "libffi.so"),
    (r".*(?:__numba_|\[abi:v\d+\])|(?:wrapper|cpython)[.:]{2}|__gufunc__", "code that numba compiled"),
)


def owner(symbol: str | None, source: str | None) -> str | None:
    by_source = (library for pattern, library in _BY_SOURCE if re.search(pattern, re.sub(r":\d+$", "", source or "")))
    by_symbol = (library for pattern, library in _BY_SYMBOL if re.match(pattern, symbol or ""))
    return next(by_source, None) or next(by_symbol, None)
