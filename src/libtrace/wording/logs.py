"""What a finding says of a log's stack, in place of the history that a recording has."""

import re
from collections.abc import Iterator

from libtrace.deferred import regex
from libtrace.findings import Detail
from libtrace.knowledge.cuda import is_cuda_library
from libtrace.knowledge.demangling import plain_function
from libtrace.knowledge.extensions import is_extension
from libtrace.model import Lifetime, Location, Moment, Run
from libtrace.model.diagnoses import is_of_a_runtime

UNRELIABLE_SHOWN, LONGEST_UNRELIABLE = 3, 60
_INSTALLED = regex(r"-packages[/\\]|^/usr/lib|^/System/")
_INSTALLED_PYTHON = regex(
    r"-packages|[/\\][lL]ib(64)?[/\\]|^PyInstaller[/\\]|(^|[/\\])ctypes[/\\]|\.(pyx|px[di])$|^<"
    r"|[./]egg\b|__init__\.py$|/bin/[\w-]+$"
)
# The system's, Python's and the large frameworks'. Whatever else is on a stack is taken for the user's own.
_NOT_OWN = regex(
    r"(lib)?(c|m|dl|pthread|system\w*|dispatch|objc|stdc\+\+|c\+\+(abi)?|gcc_s|ffi|python[\d.]*|torch\w*|c10\w*|dgl|tensorflow\w*"
    r"|\w*blas\w*|lapack|mkl\w*|[gi]?omp5?|ld-linux|dyld|ntdll|kernel32|kernelbase|ucrtbase|msvc\w*|vcruntime\w*|_ctypes|asan|CoreFoundation|Foundation|AppKit|Tk|Tcl|com\.apple|vgpreload\w*)(?!\w)",
    re.IGNORECASE,
)


def _is_users(library: Lifetime | None) -> bool:
    if library is None or not library.is_named or library.unload_time is not None:
        return False
    if library.opened == library.name and is_extension(library.name):
        return False  # mostly a package's, whose folder the log leaves out
    if re.fullmatch(r"(?:[A-Z]+[a-z]+){2,}", library.opened):
        return False  # as macOS's frameworks are named
    if re.search(r"\.so\.\d|[-.]\d[\d.]*\.dylib$", library.name):
        return False  # a library with a version in its name has been released
    return not (_INSTALLED.search(library.opened) or _NOT_OWN.match(library.name) or is_cuda_library(library.name))


def _innermost_library(moment: Moment) -> Lifetime | None:
    return next((each.library for each in moment.native if not (each.is_system or is_of_a_runtime(each))), None)


def users_frame(run: Run, moment: Moment) -> Location | None:
    """The innermost code that seems to be the user's own, unless that is where it all ends."""
    frame = None if run.source.has_threads else next((each for each in moment.native if _is_users(each.library)), None)
    return None if frame is None or frame.library is _innermost_library(moment) else frame


def named_frames_inside(run: Run, moment: Moment) -> list[tuple[str, str]]:
    """The symbol and the library of each that the user's code has led to."""
    own = users_frame(run, moment)
    return [
        (symbol, frame.library.name)
        for frame in (moment.native[: moment.native.index(own)] if own else ())
        if (symbol := run.symbol_name(frame)) and frame.library and frame.library.is_named
    ]


def way_in(run: Run, moment: Moment) -> Iterator[Detail]:
    """To each library, from the user's own code. Of NVIDIA's, only TensorRT is called by name."""
    entries = {
        library: f"{plain_function(symbol)} in {library}"
        for symbol, library in named_frames_inside(run, moment)
        if not is_cuda_library(library) or "infer" in library
    }
    if entries:
        yield Detail("through", "; ".join(entries.values()))


def _place(run: Run, frame: Location, library: Lifetime) -> str:
    if symbol := run.symbol_name(frame):
        return f"{plain_function(symbol)} in {library.name}"
    return library.name if frame.offset is None else f"{library.name}+{frame.offset:#x}"


def whereabouts(run: Run, moment: Moment, unreliable: list[str]) -> Iterator[Detail]:
    own = users_frame(run, moment)
    if own and (library := own.library) and run.symbol_name(own) not in ("_start", "main"):
        named = next((each for each in moment.native if each.library is library and run.symbol_name(each)), own)
        under = "" if named is own else f", under {_place(run, named, library)}"
        yield Detail("your code", _place(run, own, library) + under)
    if names := list(dict.fromkeys(map(plain_function, unreliable))):
        shown = ", ".join(name[:LONGEST_UNRELIABLE] for name in names[:UNRELIABLE_SHOWN])
        others = " and others" if len(names) > UNRELIABLE_SHOWN else ""
        yield Detail(
            "unreliable", f"{shown}{others}: the debugger lacked the right symbols, and gave the nearest names"
        )
    if line := next((each for each in moment.python if not _INSTALLED_PYTHON.search(each.path)), None):
        yield Detail("your line", f"{line.path}:{line.line} in {line.function}")
