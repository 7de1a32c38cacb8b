"""The records of a trace file. docs/trace-format.md describes them for other readers.

Times (`t`) are nanoseconds since the run began. Any field may be missing: its default says that it is unknown.
"""

from typing import NamedTuple

from msgspec import Struct

from libtrace.vocabulary.trace_format import DEFAULT_SIZE_LIMIT as DEFAULT_SIZE_LIMIT
from libtrace.vocabulary.trace_format import FORMAT as FORMAT
from libtrace.vocabulary.trace_format import FORMAT_VERSION as FORMAT_VERSION
from libtrace.vocabulary.trace_format import SIZE_RESERVE as SIZE_RESERVE

UNKNOWN_OFFSETS = 2**44  # no library is this large


class PythonFrame(NamedTuple):
    path: str
    line: int
    function: str


class Package(NamedTuple):
    name: str
    version: str | None
    manager: str  # pip, conda, dpkg or rpm


class Copy(Struct, frozen=True, omit_defaults=True):
    """A library's file, whether loaded or not."""

    path: str
    package: Package | None = None
    file_version: str | None = None
    build_id: str | None = None
    folder: str | None = None  # that has it under the name in question, if that is a link to another folder
    unfit: str | None = None  # what it is, if this process cannot load that


class Link(Struct, frozen=True, omit_defaults=True):
    """A name that a load needed, and what it got."""

    name: str
    copy: Copy | None = None
    rule: str | None = None  # by which it was found; `loaded`, if it was there already
    folder: str | None = None


class OtherThread(Struct, frozen=True, omit_defaults=True):
    python: tuple[PythonFrame, ...] = ()


class MappedFile(Struct, frozen=True, omit_defaults=True):
    """The file behind the address of a SIGBUS. Sizes are in bytes, as of the fault."""

    path: str = ""
    offset: int = 0
    deleted: bool = False
    size: int | None = None
    free: int | None = None  # on its file system, as is the next
    total: int | None = None


class Event(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    t: int = 0


class Header(Event, tag="trace", kw_only=True):
    """The first record."""

    format: str
    version: tuple[int, int]
    libtrace: str | None = None
    platform: str | None = None
    processor: str | None = None  # x86_64 or arm64
    page_size: int | None = None
    host: str | None = None
    started: str | None = None
    epoch: float | None = None  # when `t` was 0, in seconds by that host's clock
    command: tuple[str, ...] = ()
    masked: tuple[int, ...] = ()  # the places in `command` where a secret was taken out
    escaped: tuple[int, ...] = ()  # those where \xNN stands for a byte that is not UTF-8
    cwd: str | None = None
    attached: bool = False  # the command was running already
    children: str | None = None
    quarantine: bool = False
    keep_loaded: tuple[str, ...] = ()
    blas: bool = False
    cuda: bool = False
    timeout: float | None = None
    size_limit: int | None = None  # in MiB
    fail_on: str | None = None
    audit: str | None = None  # basic or deep


class End(Event, tag="end"):
    """The command was seen to its end. Its survivors may still write."""

    survivors: tuple[int, ...] = ()


class Symbol(Event, tag="symbol"):
    """What lies at an offset from the base of a file."""

    file: int = 0
    offset: int = 0
    name: str | None = None
    function_start: bool = False
    inside_function: bool = False  # past the start of a named one


class NativeLine(Event, tag="line"):
    """What a file's debug information gives for an offset."""

    file: int = 0
    offset: int = 0
    path: str = ""
    line: int = 0


class Instruction(Event, tag="instruction"):
    """What the bytes at an illegal instruction are."""

    code: str = ""  # as in the fault's record
    mnemonic: str | None = None  # None if they are no instruction
    features: tuple[str, ...] = ()  # that a processor needs for it, by the names of CPUID


class System(Event, tag="system"):
    """What a bug report needs to know of the host."""

    name: str | None = None  # with its version
    libc: str | None = None
    processor: str | None = None  # its model


class EndAll(Event, tag="end-all"):
    """libtrace is about to kill the command, and all that it has started."""


class SourceLine(Event, tag="source"):
    path: str = ""
    line: int = 0
    text: str = ""


class RuntimeFacts(Event, tag="runtime"):
    """What a file says of the BLAS or OpenMP runtime in it, and who installed it."""

    file: int = 0
    kind: str = ""
    version: str | None = None
    banner: str | None = None  # the text that the version is from
    package: str | None = None
    package_version: str | None = None


class LibraryFacts(Event, tag="library"):
    """Who installed a file, and what it asks of the loader."""

    file: int = 0
    package: Package | None = None
    file_version: str | None = None  # of a DLL
    own_name: str | None = None
    needs: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    static_tls: int = 0  # the bytes that it must have there
    cached: bool = False  # ld.so.cache lists it, under the path that was opened
    own_copies: dict[str, Copy] = {}  # for each of `needs` that its own search path has


class FileChanged(Event, tag="file-changed"):
    file: int = 0
    how: str = ""  # replaced, truncated, rewritten; or touched, where it looks the same
    at: int = 0  # by the file's own clock, which lags by some milliseconds
    package: Package | None = None  # of the new file


class Capture(Event, tag="capture"):
    """`file` uses symbols that `owner`, itself or a dependency, defines. `winner` came first in the global scope."""

    file: int = 0
    owner: int = 0
    winner: int = 0
    count: int = 0
    examples: tuple[str, ...] = ()
    weak: bool = False  # they are those of a C++ library that is linked into `winner`; only a crash has them looked for


class Inquiry(Event, tag="inquiry"):
    """What the files showed, when the search of a failed load was gone through again."""

    name: str = ""  # this and `message` tell which failures it is for
    message: str = ""
    chain: tuple[Link, ...] = ()  # from what was asked for, down to what is missing, unfit or too old
    searched: tuple[tuple[str, str], ...] = ()  # for that: each rule, with its folder
    lacking: str | None = None  # the symbol or version that the last but one needs
    copies: tuple[Copy, ...] = ()  # other files of that name that would do; or that define the symbol
    near_match: tuple[str, Copy] | None = None  # a symbol with the same plain name, and who has it
    also_missing: tuple[str, ...] = ()  # the other names that the load would not find


class Misfit(Event, tag="misfit"):
    """A file was built for something else than is installed."""

    copy: Copy = Copy("")
    built_for: str = ""  # python, numpy-1, other-version or gpu
    installed: Package | None = None  # the Python, the NumPy or the other package
    wanted: str | None = None  # the Python's version, or what its package's metadata requires of the other
    gpu_library: str | None = None  # of the other package, which this build of that lacks
    is_certain: bool = True  # or else its package may do without it, or it may never touch an array
    raised_in: int | None = None  # for another Python: the process whose import found no other build


class StayFacts(Event, tag="stay"):
    """What the files show of a library that was closed, and stayed mapped."""

    process: int = 0
    start: int = 0
    file: int = 0
    nodelete: bool = False
    unique_symbol: str | None = None  # one that it was the first to supply
    bound_by: int | None = None  # a file that uses the next, without naming it as a dependency
    bound_symbol: str | None = None
    opened_as: tuple[str, ...] = ()  # other names under which it was opened, such as those of links


class Confirmation(Event, tag="confirmation"):
    """`run --confirm` has tried the experiment of a finding."""

    rule: str = ""  # this and the next two tell which finding
    kind: str = ""
    finding_time: float | None = None  # in seconds, as in the report
    confirmed: bool | None = None  # None if the experiment did not run to its end
    reason: str = ""
    trace: str | None = None  # of the second run


class OptionalTls(Event, tag="optional-tls"):
    """After a load has found no static TLS: a file that uses TLS descriptors, for which glibc gives it away."""

    file: int = 0
    size: int = 0


class Guard(Event, tag="guard"):
    """What the Python code around a line does with the exception of a failed load."""

    path: str = ""
    line: int = 0
    # Each is passes, becomes-import-error, may-raise, keeps, catches-all or swallows; or unknown, without the source.
    import_error: str | None = None
    os_error: str | None = None


class GpuCoverage(Event, tag="gpu-coverage"):
    """What of a file's device code a GPU cannot run."""

    file: int = 0
    device: tuple[int, int] = (0, 0)
    sources: int = 0  # the source files that have kernels
    unfit: int = 0  # those of them with no code for it
    targets: tuple[str, ...] = ()  # of those
    kernels: tuple[str, ...] = ()  # a few of theirs


class Diagnosis(Event, tag="diagnosis"):
    """The run is taken to be hung. The stacks of its threads follow."""

    cause: str = ""  # timeout or interrupt
    untraced: tuple[str, ...] = ()  # the other programs that are running


class ProcessEvent(Event, kw_only=True):
    pid: int = 0
    tid: int = 0
    # Set on a child's first records: it inherits what its parent had recorded up to the time `as_of`.
    forked_from: int | None = None
    as_of: int = 0
    written_by: int | None = None  # in a backlog: the process that it counts for, which may be a fork of `pid`


class StackEvent(ProcessEvent, kw_only=True):
    """Both stacks are innermost first."""

    python: tuple[PythonFrame, ...] = ()
    native: tuple[int, ...] = ()
    interrupted: tuple[int, ...] = ()  # the depths in `native` where a signal stopped the code; the rest made calls
    before_attach: bool = False  # it was found by an attach, so both stacks are unknown


class ThreadEvent(StackEvent, kw_only=True):
    thread_name: str | None = None
    handle: int | None = None  # its pthread_t, for one that Python's threading has started
    daemon: bool = False
    main_thread: OtherThread | None = None  # where Python's was, for a thread that runs no Python


class Launch(ProcessEvent, tag="launch"):
    """The command was started, or is being attached to."""


class Start(ProcessEvent, tag="start"):
    """A new program is about to run in this process, or an attach has found it running."""

    argv: tuple[str, ...] = ()
    cwd: str | None = None
    environment: dict[str, str] = {}
    ancestors: tuple[int, ...] = ()
    born: int | None = None  # tells two processes with one pid apart
    skipped: bool = False  # a wrapper, which is not meant to be traced
    cpu_quota: float | None = None  # of its cgroup, in CPUs
    late: bool = False  # it follows a backlog, and describes the program of that


class Recording(ProcessEvent, tag="recording"):
    """The probes are in."""

    main_thread: int | None = None  # where its id is not the process's


class Detach(ProcessEvent, tag="detach"):
    """An attach has checked its references for the last time, and records no more of it."""


class Untraced(ProcessEvent, tag="untraced"):
    reason: str = ""
    remedy: str | None = None
    child: str | None = None  # it is of this program, which the process starts, and whose pid is unknown


class RecordsLost(ProcessEvent, tag="lost"):
    """The process could not write to the trace."""

    at_limit: bool = False  # of its size
    system_limit: int | None = None  # in bytes, where that is the limit on the size of any file (ulimit -f)


class ForgottenRange(NamedTuple):
    """Until that time, libraries or other memory were there whose records have been given up."""

    time: int
    start: int
    end: int


class Backlog(ProcessEvent, tag="backlog"):
    """The records that follow were kept in memory, as the trace had reached its size limit. Older ones may be gone."""

    origin: int = 0  # the process in which they begin: this one, or one that it was forked from
    written_until: int | None = None  # they continue the records of `origin` up to this time; or else begin a program
    forgotten: tuple[ForgottenRange, ...] = ()


class Fork(StackEvent, tag="fork"):
    pass


class Exec(ProcessEvent, tag="exec"):
    path: str = ""
    other_host: bool = False  # the new program is handed to another libtrace


class ExecFailed(ProcessEvent, tag="exec-failed"):
    pass


class Exit(StackEvent, tag="exit"):
    status: int = 0


class Exiting(ProcessEvent, tag="exiting"):
    """Its last exit handler has run. On macOS, only its parent learns the status."""


class ExitCall(ThreadEvent, tag="exit-call"):
    """A call of exit or _exit, with a status other than 0."""

    status: int = 0


class PythonException(StackEvent, tag="python-exception"):
    """The last that Python had printed when it began to finalize. `python` is its traceback."""

    name: str = ""  # of its type


class ImportFailed(StackEvent, tag="import-failed"):
    """An extension module raised as it started, or could not be loaded."""

    path: str = ""  # as Python spelled it
    name: str = ""  # of the exception's type
    message: str | None = None


class DaemonThread(StackEvent, tag="daemon-thread"):
    """Where one was when Python began to finalize."""

    handle: int = 0


class Kill(StackEvent, tag="kill"):
    """The process is about to send SIGKILL."""

    target: int = 0  # as for kill(2): 0 or less is a group


class Terminated(ThreadEvent, tag="terminated"):
    """The process is about to die of SIGTERM. Any thread but Python's main one adds `main_thread`."""

    sender: int | None = None


class ThreadRefused(StackEvent, tag="thread-refused"):
    """The system would not start a thread. The limits are the process's own, in bytes, where it has any."""

    routine: int = 0
    lacks_memory: bool = False  # for its stack; or else there were too many
    address_limit: int | None = None
    data_limit: int | None = None
    stack_limit: int | None = None
    task_limit: int | None = None  # a count, of all the user's threads


class NoSpace(ProcessEvent, tag="no-space"):
    """posix_fallocate has found a file system full. The file's `offset` is the size that was wanted."""

    mapping: MappedFile | None = None


class TaskLimit(ProcessEvent, tag="task-limit"):
    """After a refused thread: the process's cgroup has refused one, at this count."""

    limit: int = 0


class Memory(ProcessEvent, tag="memory"):
    """A large new peak in the size of a process; or after a SIGKILL, its last size. Sizes are in bytes."""

    at: int = 0  # the time of the sample
    resident: int | None = None
    job: int | None = None  # the sum for all processes that were sampled
    limit: int | None = None
    by_cgroup: bool = False  # or else the limit is the machine's memory
    oom_killed: bool | None = None  # the kernel's count of such kills rose as it died; None if none could be read


class Reaped(StackEvent, tag="reaped"):
    """How the process `child` ended, as its parent learned. With neither field, only that it ended is known."""

    child: int = 0
    status: int | None = None
    signal: int | str | None = None  # a name, or its number on the traced system


class Interpreter(ProcessEvent, tag="python"):
    version: str | None = None
    readable: bool = False
    micro: int | None = None  # the version's third number


class Phase(ProcessEvent, tag="phase"):
    name: str = ""


class OpenRequest(StackEvent, tag="open"):
    name: str | None = None
    flags: int = 0


class CloseRequest(StackEvent, tag="close"):
    start: int | None = None


class ThreadDestructor(ProcessEvent, tag="thread-destructor"):
    """After a close: a thread has yet to destroy a thread_local object of that library."""

    start: int = 0
    function: int = 0
    thread: int = 0
    thread_name: str | None = None  # these three are for one that Python's threading has started
    handle: int | None = None
    daemon: bool = False
    main: bool = False
    inherited: bool = False  # it was registered before a fork


class OpenFailed(StackEvent, tag="open-failed"):
    object: str = ""
    text: str = ""
    code: int = 0
    code_text: str | None = None
    # Windows gives only a `code`, and so the record has all that steered the search.
    name: str | None = None
    flags: int | None = None
    default_flags: int | None = None  # of SetDefaultDllDirectories
    dll_directory: str | None = None  # of SetDllDirectory
    cwd: str | None = None
    search_path: tuple[str, ...] = ()  # PATH

    @property
    def message(self) -> str:
        return ": ".join(part for part in (self.object, self.text, self.code_text) if part)


class Opened(ProcessEvent, tag="opened"):
    """The load of what this thread has mapped after `since` is over, with its constructors."""

    since: int = 0


class InitFailed(ProcessEvent, tag="init-failed"):
    """This library's DllMain has failed. The failure of the load follows."""

    start: int = 0


class LoadError(ProcessEvent, tag="load-error"):
    """Why this thread's last load failed. dyld tells only the program, and only if that asks."""

    text: str = ""


class DllDirectory(StackEvent, tag="dll-directory"):
    """A folder was added to the search for DLLs. With no `path`, the one with that `cookie` was removed."""

    cookie: int = 0
    path: str | None = None


class Loading(StackEvent, tag="loading"):
    """The cause of this thread's next maps."""


class Unloading(StackEvent, tag="unloading"):
    """The cause of the next unmaps."""


class Map(ProcessEvent, tag="map"):
    name: str = ""
    path: str | None = None
    role: str | None = None  # program, loader, libc, kernel or auditor
    file: int | None = None
    build_id: str | None = None
    base: int = 0
    start: int = 0
    end: int = 0
    kept_by: tuple[int, ...] = ()  # indexes into the header's keep_loaded
    exports: tuple[str, ...] = ()  # those that mark a runtime
    variables: dict[str, str] = {}  # with such exports: the thread limits that are set
    before_attach: bool = False
    rebound: int = 0  # on macOS: how many of its imports were pointed at the recorder
    not_rebound: int = 0  # and how many could not be


class Unmap(ProcessEvent, tag="unmap"):
    start: int = 0


class RangeReused(ProcessEvent, tag="range-reused"):
    """Other memory was freed where an unloaded library had been."""

    start: int = 0
    end: int = 0


class HandlerRegistered(StackEvent, tag="handler"):
    id: int = 0
    kind: str = ""
    function: int = 0
    same_python: bool = False  # the Python stack is that of this thread's previous registration


class HandlerRun(ProcessEvent, tag="handler-run"):
    id: int = 0
    function: int = 0
    caller: int = 0  # on the stack for as long as the handler runs
    nested: bool = False  # inside another, so that a handler-end follows


class HandlerRowEvent(ProcessEvent, kw_only=True):
    """Several handlers. It is written ahead of the process's next record, by whichever thread makes that."""

    thread: int | None = None  # unless it is the one that wrote the record
    since: int = 0  # the time of the first
    id: int = 0  # of the first


class HandlersRegistered(HandlerRowEvent, tag="handlers"):
    """Their ids count up. The Python stack is that of the thread's previous registration."""

    kinds: tuple[str, ...] = ()
    kind_indexes: tuple[int, ...] = ()  # for each handler, if there are several kinds
    functions: tuple[int, ...] = ()  # in these two, each number but the first is the difference from the one before
    callers: tuple[int, ...] = ()
    before_attach: bool = False


class HandlersRun(HandlerRowEvent, tag="handlers-run"):
    """Their ids count down, within one `handlers` record. The last may still be running."""

    count: int = 0
    function: int = 0  # of the last
    caller: int = 0


class HandlerEnd(ProcessEvent, tag="handler-end"):
    """A handler that ran inside another has returned."""

    caller: int = 0


class CallbackRegistered(StackEvent, tag="callback"):
    """A function that the system is to call, such as a key destructor, in a library that can be unloaded."""

    kind: str = ""
    holder: int = 0
    function: int = 0


class Held(Struct, frozen=True, omit_defaults=True):
    """What the deep audit knows of a holder, and of the way to it."""

    use: str = ""  # function, vtable, type, definition, foreign-function, slot or object
    doubt: str | None = None  # unreached, maybe-data or no-instance
    class_name: str | None = None  # of the Python type that it is or points to, or mangled of the vtable's class
    size: int | None = None  # of its block
    object_type: str | None = None  # if it is a Python object
    through: str | None = None  # the type of the nearest Python object on the way
    in_vector: bool = False
    # The way starts at a global; at a thread-local variable; in a frame; or at a module's global.
    variable: int | None = None
    library: int | None = None  # its start
    thread_offset: int = 0
    thread: int | None = None
    function: str | None = None
    thread_name: str | None = None
    module: str | None = None
    name: str | None = None


class FaultHolder(Struct, frozen=True, omit_defaults=True):
    """Memory that a register pointed to at a fault, with a word that leads to where a library had been."""

    address: int = 0  # 0 if the register itself has the target, where Python expected an object
    offset: int = 0  # of that word
    target: int = 0
    is_type: bool = False  # it looks like a Python object, and that word is its type
    object_type: str | None = None


class ReferenceFound(ProcessEvent, tag="reference"):
    """Something points into a library that has just been recorded as unmapped."""

    kind: str = ""
    holder: int = 0  # a variable's address, a key, a signal, a handler's id or a thread's
    target: int = 0
    routine: int | None = None  # a thread's start routine
    blocks_faults: bool = False  # no handler could record a fault in this thread
    held: Held | None = None
    pool_item: str | None = None  # of a timer-callback: timer, wait or work
    pending: str | None = None  # whether its call is still to come: surely, perhaps or unseen


class ReferenceCleared(ProcessEvent, tag="reference-cleared"):
    kind: str = ""
    holder: int = 0
    target: int = 0


class Audit(ProcessEvent, tag="audit"):
    """The search for references after some unmaps is done."""

    duration: int = 0
    truncated: bool = False


class DeepAudit(ProcessEvent, tag="deep-audit"):
    duration: int = 0
    searched: int = 0  # bytes, as is the next
    bulk: int = 0  # that were passed over
    last: bool = False  # as the program began to end
    gaps: tuple[str, ...] = ()  # time, capacity, allocator, changing-heap or python


class Fault(ThreadEvent, tag="fault"):
    signal: str = ""
    code: int | None = None  # of a Windows exception, which has no signal
    handled: bool = False  # it went on to a handler of the program's; on Windows, to the search for one
    sender: int | None = None  # set if a process sent the signal
    address: int | None = None
    access: str | None = None  # read, write or execute
    unmapped: bool = False  # nothing is mapped at the address
    region: int | None = None  # with calls in flight: where the mapping, or the gap, that has the address begins
    returned: bool = False  # the faulting instruction was reached by a return
    stack_exhausted: bool = False
    message: str | None = None
    callee: int | None = None  # what the second frame had called
    variable: int | None = None  # the stale global that the calling code reads
    delivering: int | None = None  # the first argument, which is the signal if the faulting code is a handler
    instruction: str | None = None  # the bytes at an illegal one, in hexadecimal
    mapping: MappedFile | None = None
    exception: str | None = None  # the mangled type of the C++ exception that the thread was handling
    what: str | None = None  # its text
    without_gil: bool = False  # it is in Python's code, on a thread that does not hold the GIL
    # At exit: the destructor and address of each destroyed static that the thread was using, and the address that it
    # used. With 0 for that, the static is only the last one of the library that faulted.
    destroyed: tuple[tuple[int, int, int], ...] = ()
    holders: tuple[FaultHolder, ...] = ()


class FaultOutcome(ProcessEvent, tag="fault-outcome"):
    """How far this thread's last fault has come in Windows' search for a handler."""

    outcome: str = ""  # passed-on, by the vectored handlers; caught, by a frame; unhandled; or resumed after all
    catcher: int | None = None  # where the program goes on, unless that is within the system's own call


class Variable(StackEvent, tag="variable"):
    """A thread limit was set, or removed."""

    name: str = ""
    value: str | None = None


class Mark(ProcessEvent, tag="mark"):
    """The program has said what it does next. That ends the last mark of this kind."""

    kind: str = ""
    label: str = ""  # empty if nothing follows


class PoolSize(ProcessEvent, tag="pool"):
    """More threads run one start routine than were last recorded; or, in a recount at a fork, fewer."""

    routine: int = 0
    threads: int = 0
    cpus: str = ""  # that they and the main thread may use: a mask in hexadecimal, lowest byte first
    recount: bool = False


class CallInFlight(StackEvent, tag="call"):
    """Some thread is in a BLAS routine, at the fault that this thread records next. `python` is the caller's."""

    name: str = ""
    function: int = 0
    arguments: tuple[int, ...] = ()  # for one that points to a letter or an integer, the 8 bytes there
    unreadable: int = 0  # a bit for each of those that could not be read, and is given as the pointer instead
    own: bool = False  # the faulting thread made it


class CudaDriver(ProcessEvent, tag="cuda-driver"):
    version: int = 0  # the newest CUDA that it supports: 12080 is 12.8


class CudaError(StackEvent, tag="cuda-error"):
    """A function of the driver gave this code, and had not at its last call."""

    code: int = 0
    call: str | None = None
    kernel: str | None = None  # that the call was about, or that is known to have failed
    image: int | None = None  # the address of that kernel's device code
    device: tuple[int, int] | None = None  # its compute capability
    launches: tuple[tuple[str, int], ...] = ()  # since the last good synchronization, the latest first
    more_launches: bool = False
    # Only a log has these.
    old_code: int | None = None
    words: str | None = None  # for an error that libtrace has no code for
    report: str | None = None  # what the device or a checker said
    source: str | None = None  # `file:line` of the device code, or of the check that failed
    blocking: bool = False  # CUDA_LAUNCH_BLOCKING is set, so each launch had run before it returned
    forgot_launches: bool = False  # some that were in doubt had to make room


class CudaFailure(CudaError, tag="cuda-failure"):
    """The same without --cuda, when few functions are probed, and neither kernels nor launches are followed."""


class CudaLaunch(StackEvent, tag="cuda-launch"):
    """After the first sticky error: the launches of one kernel from one place that no wait has shown to be good."""

    kernel: str | None = None
    number: int = 0  # of the latest, among all of the process's launches
    count: int = 1
    graph: bool = False  # it is the replay of a graph
    captured: bool = False  # it went into a graph, and did not run by itself
    capture: int | None = None  # the number of the one that it went into, or replays
    ran_well: bool = False  # an earlier one from there did
    other_threads: tuple[OtherThread, ...] = ()  # for a thread that a library has started: where Python's own were


class CudaAssert(ProcessEvent, tag="cuda-assert"):
    """The driver has printed this line on stderr, for an assertion that failed in a kernel."""

    text: str = ""


class CudaEcho(ProcessEvent, tag="cuda-echo"):
    """An error again. Past 1,000 of one code, a record stands for several."""

    code: int = 0
    count: int = 1


class CudaRecovery(ProcessEvent, tag="cuda-recovery"):
    """The thread of the last `cuda-error` has gone on: the same call has worked, or it has launched a kernel."""


class Stall(ProcessEvent, tag="stall"):
    """The threads of a process at a diagnosis. A second one adds what kept their stacks from being read."""

    threads: tuple[int, ...] = ()
    running: tuple[int, ...] = ()
    stopped: bool = False  # by a signal
    detached: bool = False  # from libtrace's process group, so that Ctrl-C does not reach it
    obstacle: str | None = None  # to reading their stacks
    forked: bool = False  # the system says that it is a fork, and has started no program of its own


class ThreadStack(ThreadEvent, tag="thread"):
    thread: int | None = None  # unless it is the one that wrote the record
    lock: int | None = None  # the address that it waits on
    waits_for: int | None = None  # the thread that holds that mutex, or that it joins
    running: bool = False  # where the stall does not list the threads
    spins: bool = False  # it runs, but only in a loop that waits
    # For Python's main thread.
    interrupt: str | None = None  # pending, if Python has yet to run the handler of a SIGINT; or handled
    own_handler: bool = False  # the program has set its own
    # Only a look from outside has these.
    holds_gil: bool = False
    awaits_gil: bool = False
    endless: bool = False  # only another thread of the process can end its wait


EVENT_TYPES: tuple[type[Event], ...] = (
    *(
        Header,
        End,
        Symbol,
        SourceLine,
        RuntimeFacts,
        LibraryFacts,
        FileChanged,
        Capture,
        Inquiry,
        Misfit,
        OptionalTls,
        Guard,
        GpuCoverage,
        Diagnosis,
    ),
    *(Launch, Start, Recording, Detach, Untraced, RecordsLost, Fork, Exec, ExecFailed, Exit, Reaped),
    *(Exiting, Opened, InitFailed, LoadError, Interpreter, Phase),
    *(OpenRequest, CloseRequest, OpenFailed, DllDirectory, Loading, Unloading, Map, Unmap, RangeReused),
    *(
        HandlerRegistered,
        HandlerRun,
        HandlerEnd,
        CallbackRegistered,
        ReferenceFound,
        ReferenceCleared,
        Audit,
        DeepAudit,
    ),
    *(HandlersRegistered, HandlersRun, Backlog),
    *(Fault, FaultOutcome, Variable, PoolSize, CallInFlight, Stall, ThreadStack),
    *(NativeLine, Instruction, System, EndAll, Memory, TaskLimit),
    *(ExitCall, PythonException, ImportFailed, DaemonThread, Kill, ThreadRefused, NoSpace, Terminated),
    *(CudaDriver, CudaError, CudaFailure, CudaLaunch, CudaAssert, CudaEcho, CudaRecovery),
    *(ThreadDestructor, StayFacts, Confirmation, Mark),
)


class Damage(Event):
    """Stands in for a record that could not be read. It is never written."""
