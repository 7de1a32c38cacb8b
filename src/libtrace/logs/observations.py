"""What a parser finds in a log. None is for what the log does not say."""

from dataclasses import dataclass, field

from libtrace.events import PythonFrame
from libtrace.knowledge.messages import Mention
from libtrace.knowledge.messages.row import Weight
from libtrace.vocabulary import TextEnum
from libtrace.vocabulary.records import Platform


class LogFormat(TextEnum):
    WINDBG = "WinDbg"
    GDB = "gdb"
    LLDB = "lldb"
    MACOS_REPORT = "macOS crash report"
    FAULTHANDLER = "faulthandler"
    VISUAL_STUDIO = "Visual Studio"
    COREDUMPCTL = "coredumpctl"
    ADDRESS_SANITIZER = "AddressSanitizer"
    BACKTRACE = "backtrace_symbols"
    GLOG = "glog"
    JVM = "the JVM"
    VALGRIND = "valgrind"
    RUST = "Rust"
    TVM = "TVM"
    PADDLE = "PaddlePaddle"
    PATHS = "paths of libraries"
    SANITIZER = "compute-sanitizer"
    DEVICE_ASSERT = "device-side assert"
    CUDA_MESSAGE = "CUDA error message"
    TENSORRT = "TensorRT"
    PYTORCH = "PyTorch"
    DGL = "DGL"
    LOADER_ERROR = "loader error"


@dataclass(frozen=True, kw_only=True)
class Frame:
    module: str | None = None  # a name or a path
    symbol: str | None = None
    offset: int | None = None  # from the module's base
    address: int | None = None
    source: str | None = None  # a file, perhaps with its line
    distance: int | None = None  # from the symbol
    is_unloaded: bool = False
    is_way_back: bool = False  # from a signal's handler
    may_have_module: bool = False  # its tool names none


@dataclass(kw_only=True)
class Observation:
    format: str  # a LogFormat, or the source of a known message
    platform: Platform | None = None
    position: int = 0  # in the log
    native: list[Frame] = field(default_factory=list)  # both stacks are innermost first
    python: list[PythonFrame] = field(default_factory=list)
    unreliable: list[str] = field(default_factory=list)  # names that the log has, and that are not to be believed
    likely: list[str] = field(default_factory=list)
    is_serious: bool = True  # and not on a line that only warns
    told: list[Mention] = field(default_factory=list)  # the known messages about it, the most telling first


@dataclass(kw_only=True)
class Fault(Observation):
    signal: str = ""  # unless the log leaves it out
    code: int | None = None  # of a Windows exception
    address: int | None = None
    access: str | None = None
    is_unmapped: bool = False  # the log says that nothing is at the address
    message: str | None = None
    is_in_forked_child: bool = False
    may_be_unloaded: bool = False  # no library is where it ran
    last_words: str | None = None  # a line before it, which no known message covers
    lacks_innermost: bool = False  # of its frames
    handler_frames: int = 0  # of a stack that has none past the signal's handler
    is_called_a_crash: bool = False  # by its report, which names no signal
    is_after_the_work: bool = False  # a test runner has printed its result
    follows_a_complaint: bool = False  # which is an observation of its own
    extensions: list[str] = field(default_factory=list)  # their packages, if there are only a few
    is_in_import: bool = False
    is_in_collector: bool = False
    tells_of_cpp_exception: bool = False  # by Windows' code for one, beside the status
    imported: str | None = None  # by the command or the statement just before it
    is_imported_alone: bool = False  # by a command that does nothing else
    is_under_a_limit: bool = False  # on its addresses, which the log sets or shows
    during: str | None = None  # the test or the statement that was running
    is_of_another_program: bool = False  # than Python; `during` is its command

    @property
    def telling_message(self) -> Mention | None:
        """The one that says why, or else what to do. That a child has died is no news once its signal is known."""
        has_more = bool(self.signal or self.code or self.native or self.python)
        advising = (each for each in self.told if each.row.fix or each.row.diagnosis)
        usable = (each for each in advising if each.row.signal or each.row.weight is not Weight.SYMPTOM or not has_more)
        return min(usable, key=lambda each: each.row.weight.value, default=None)


@dataclass(kw_only=True)
class Message(Observation):
    """A known message that is no crash: the first of `told`."""


@dataclass(kw_only=True)
class Wait(Observation):
    """A stack of a thread that has not crashed."""


@dataclass(kw_only=True)
class RuntimeCopies(Observation):
    paths: list[str]  # of OpenMP runtimes
    fault: Fault | None = None  # in one of them


@dataclass(kw_only=True)
class CudaError(Observation):
    code: int  # 0 if there are only words
    line: str | None = None  # on which the log tells of it
    old_code: int | None = None
    words: str | None = None
    call: str | None = None
    kernel: str | None = None
    report: str | None = None
    source: str | None = None
    count: int = 1
    texts: set[str] = field(default_factory=set)  # each of its echoes has one of these


@dataclass(kw_only=True)
class FailedLoad(Observation):
    name: str = ""  # unless the log leaves it out
    message: str = ""  # of glibc or dyld
    code: int = 0  # of Windows
    is_there: bool = False  # what was asked for, that is
    imported: str | None = None
    is_frozen: bool = False
