"""The functions and messages by which the C library, the C++ and Rust runtimes and Python show why they gave up."""

import re

from libtrace.deferred import regex

CPP_LIBRARIES = ("libstdc++", "libc++")
# They fault, abort or exit on someone else's behalf.
PASSING_LIBRARIES = (
    *CPP_LIBRARIES,
    "libobjc",
    "CoreFoundation",
    "com.apple.CoreFoundation",
    "Foundation",
    "com.apple.Foundation",
    "AppKit",
    "com.apple.AppKit",
    "libgcc_s",
    "libunwind",
    "libm.so",
    "libgfortran",
    "libffi",
    "ffi-",
)

ALLOCATOR = regex(
    r"(__GI_)?_*(libc_)?(c?free|malloc|calloc|realloc|memalign|posix_memalign|aligned_alloc|malloc_\w+)$"
    r"|_int_(free|malloc|realloc|memalign)|unlink_chunk|tcache_|sysmalloc|munmap_chunk"
    r"|_PyMem_Debug(CheckAddress|RawFree|Free|RawRealloc|Realloc)|pymalloc_|_?PyObject_(Malloc|Free)$"
)
TAKES_A_BLOCK = regex(r"(__GI_)?_*(libc_)?(c?free|realloc)$")
ALLOCATOR_MESSAGE = regex(r"(free|malloc\w*|realloc|munmap_chunk)\(\): |double free|corrupted |.*malloc assertion")

TERMINATE = regex(
    r"terminate$|std::(__)?terminate|__cxxabiv1::__terminate|__gnu_cxx::__verbose_terminate"
    r"|__c(xa|lang)_call_terminate"
)
THROW = regex(r"__cxa_(re)?throw|std::rethrow_exception|std::__throw_|_Unwind_RaiseException")
MODULE_START = regex(r"PyInit_|init_(?!ial)\w+$")  # the latter is Python 2's
OBJECTIVE_C_THROW = regex("objc_exception_throw")
# Where the C++ runtime is linked in, only their names tell these from the library's own.
CPP_RUNTIME = regex(rf"{TERMINATE.pattern}|{THROW.pattern}|__cxa_|__gxx_personality|_Unwind_")
RUST_PANIC = regex(r"(__rustc::)?_*rust_(panic|begin_unwind|start_panic)|(core|std)::panicking::")
RUST_RUNTIME = regex(r"<?(core|std|alloc|panic_abort|panic_unwind|__rustc)::|_*rust_")

PYTHON_FATAL_ERROR = regex(r"_?Py_FatalError|fatal_error|_PyObject_AssertFailed|_Py_FatalRefcountError")
# Whoever drops the last reference to None is seldom the one that has miscounted.
WRONG_COUNT = regex(r"(none|bool|notimplemented)_dealloc|_Py_FatalRefcountError|_Py_NegativeRefcount")
# Beyond one of these, a caller has only run Python code, and is not to blame for what that did.
PYTHON_EVALUATION = regex(r"_?PyEval_(Eval|Vector)|Py_(RunMain|BytesMain|Finalize)|PyRun_|t_bootstrap|thread_run")


def public_name(symbol: str) -> str:
    """Without the mark of a compiler's variant, as in free.cold, or of one for a processor, as in __strlen_avx2."""
    symbol = re.sub(r"\.(cold|part|isra|constprop|lto_priv)\b.*", "", symbol)
    return re.sub(r"^__(\w+?)_(s?sse|avx|evex|erms|asimd|sve)\w*$", r"\1", symbol)
