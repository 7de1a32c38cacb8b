"""What is said of a Python stack by its frames alone. These rows have no patterns; `logs` chooses among them."""

from libtrace.knowledge.messages.families.loads import BUILD_IT, NOT_BUILT
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.vocabulary.verdicts import Cause, Rule

_SOURCE = "a Python stack"

OWN_PART = KnownMessage(
    _SOURCE,
    (),
    Rule.LOAD_FAILURE,
    Cause.NOT_FOUND,
    "{package} could not import {library}, a part of itself",
    BUILD_IT,
    f"That is a compiled module. {NOT_BUILT} If it is plain Python, the installation is incomplete or mixed.",
)
IN_A_LOAD = KnownMessage(
    _SOURCE,
    (),
    Rule.LOAD_FAILURE,
    Cause.OTHER,
    "{package} failed as it loaded a native library",
    "The next command shows which file it was, and why it did not load.",
    "That library, or one that it needs, is missing or of another version.",
)
IN_AN_IMPORT = KnownMessage(
    _SOURCE,
    (),
    Rule.LOAD_FAILURE,
    Cause.OTHER,
    "an import failed in {package}, and the text ends before the reason",
    "Give libtrace the traceback's last lines too. The next command shows the reason as well.",
    weight=Weight.WARNING,
)
OF_THREADS = KnownMessage(
    _SOURCE,
    (),
    Rule.HANG,
    None,
    "this shows where Python was at one moment, and shows no crash",
    "If the program hung, look at the main thread's innermost call. The next command adds the native stacks.",
    weight=Weight.WARNING,
)
WITHOUT_HEADING = KnownMessage(
    _SOURCE,
    (),
    message="this is a part of faulthandler's output, without the heading that says whether it is a crash or a timeout",
    fix="Give libtrace its first lines too, from `Fatal Python error` or `Timeout` on.",
    weight=Weight.WARNING,
)
NO_PATH = KnownMessage(
    _SOURCE,
    (),
    Rule.LOAD_FAILURE,
    Cause.NOT_FOUND,
    "{package} found no path for a native library, and gave ctypes None",
    "Install the library that it wraps, or put its folder on PATH or the library path. A wheel may bring it.",
)
NO_FUNCTION = KnownMessage(
    _SOURCE,
    (),
    Rule.LOAD_FAILURE,
    Cause.UNDEFINED_SYMBOL,
    "{package} asked a native library for a function that it does not have",
    "Install the version of the library that belongs to this package, and take older copies off the library path.",
    "The library that was found is of another version than the Python code, or was not found at all.",
)
FROM_NATIVE_CODE = KnownMessage(
    _SOURCE,
    (),
    message="the compiled part of {package} raised an exception; the process did not crash",
    fix="Start from its message, and check the values that reach that call. If they are sound, try another version or "
    "build of {owner}.",
    weight=Weight.WARNING,
)
INTERRUPTED = KnownMessage(
    _SOURCE,
    (),
    Rule.HANG,
    None,
    "Python was interrupted in or under a call that {package} made",
    "If it hung there, take the native stacks of all threads and workers, as the next command does.",
    "One interruption does not show whether it was stuck, or only at work.",
    weight=Weight.WARNING,
)
