"""The report's types. `libtrace report --format json` prints these as they are.

None means that a value is unknown or does not apply. Times are seconds since the run began. A site is `path:line` of
the innermost Python frame outside the standard library, or else `library!function` of the native caller.
"""

from typing import Literal

from msgspec import Struct

SCHEMA = 1

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


class NativeFrame(Struct, frozen=True, kw_only=True):
    """A place in native code. `offset` counts from the library's base."""

    address: int | None  # None only from a log
    library: str | None = None
    symbol: str | None = None
    offset: int | None = None
    file: str | None = None  # these two need debug information
    line: int | None = None


class PythonLine(Struct, frozen=True, kw_only=True):
    path: str
    line: int
    function: str
    source: str | None = None


class Holder(Struct, frozen=True, kw_only=True):
    """What kept a stale pointer. `library` and `symbol` name a global itself, or else whoever registered it."""

    kind: str
    library: str | None = None
    symbol: str | None = None


class Detail(Struct, frozen=True):
    """One labelled line of a finding, for people. Its wording may change."""

    label: str
    text: str


class Step(Struct, kw_only=True):
    """One moment on the way to a finding, for people. Its wording may change."""

    time: float | None
    event: str
    where: str
    source: str | None = None
    context: list[str] = []


class BlasCall(Struct, kw_only=True):
    routine: str
    arguments: dict[str, int | str]  # by their BLAS names, without alpha and beta
    site: str | None
    operand: str | None = None  # that the fault lies in, or just past
    operand_size: int | None = None  # the bytes that the arguments imply
    fault_offset: int | None = None  # in bytes, from the operand's start


class CudaSuspect(Struct, kw_only=True):
    """The launches from one line, through one library, that may have caused a sticky error."""

    kernels: list[str]  # the likeliest first; none for the replay of a graph whose kernels are unknown
    launches: int
    library: str | None
    site: str | None  # the innermost line outside the standard library and installed packages, if there is one
    source: str | None  # its text
    is_graph: bool = False  # the line replayed a graph
    is_indirect: bool = False  # another thread launched them, as in a backward pass, while the program was at that line
    capture_site: str | None = None  # for a graph: the line that put the kernel of a failed assertion into one
    python_stack: list[PythonLine] = []


class CudaFacts(Struct, kw_only=True):
    code: int | None = None
    old_code: int | None = None  # as a log from before CUDA 10.1 has it
    call: str | None = None
    kernels: list[str] = []  # the one that failed, or the suspects, or some that cannot run
    source: str | None = None  # `file:line` in CUDA code
    echoes: int = 0
    device: str | None = None  # its compute capability
    targets: list[str] = []  # of the code that it cannot run
    suspects: list[CudaSuspect] = []  # the likeliest first
    assertion: str | None = None  # the condition that failed in a kernel
    may_be_fatal: bool = False  # the process failed later, and nothing shows that CUDA had worked again


class Experiment(Struct, kw_only=True):
    """A run that would confirm a finding, or refute it."""

    kind: str
    argv: list[str]  # with the options of the run that gave the finding
    environment: dict[str, str] = {}  # to be set too
    cwd: str | None
    command: str  # all that on one line, for that system's shell
    masked: list[int] = []  # the places in `argv` that have *** for a secret
    caveat: str | None = None  # for people: what to know before pasting `command`
    advice: str | None = None  # for people: the finding's `fix`, without this experiment


class Stayed(Struct, frozen=True, kw_only=True):
    """The libraries that one line has closed in one process, and that stayed mapped for one reason."""

    count: int
    size: int  # the bytes of their addresses


class Finding(Struct, kw_only=True):
    rule: str
    severity: Severity
    message: str
    fix: str | None = None
    processes: list[str] = []
    ranks: list[int] = []
    library: str | None = None
    path: str | None = None
    symbol: str | None = None
    offset: int | None = None
    load_site: str | None = None
    unload_site: str | None = None
    holder: Holder | None = None
    cause: str | None = None
    time: float | None = None
    signal: str | None = None
    thread: int | None = None
    address: int | None = None
    access: str | None = None  # call, return, execute, read or write
    caller: NativeFrame | None = None
    phase: str | None = None  # of shutdown
    handler: NativeFrame | None = None  # the exit handler or library destructor that was running
    python_finalized: bool | None = None
    call: BlasCall | None = None
    cuda: CudaFacts | None = None
    details: list[Detail] = []
    likely: list[str] = []  # for a log: what it suggests, and does not show
    history: list[Step] = []
    native_stack: list[NativeFrame] = []
    python_stack: list[PythonLine] = []
    experiment: Experiment | None = None
    diagnosis: str | None = None  # why a crash happened, where `cause` says how
    thread_name: str | None = None
    package: str | None = None  # of `library`, as is the next
    package_version: str | None = None
    stayed: Stayed | None = None
    confirmed: bool | None = None  # by `run --confirm`; None unless that has run the experiment
    during: str | None = None  # the test, cell or mark; a mark inside one of the others follows it, after ` > `


class Stacks(Struct, kw_only=True):
    native_stack: list[NativeFrame]
    python_stack: list[PythonLine]


class Library(Struct, kw_only=True):
    """One lifetime of a library in a process."""

    name: str
    path: str | None
    load_time: float | None
    load_site: str | None
    unload_time: float | None
    unload_site: str | None
    build_id: str | None = None
    kept: bool = False  # by --keep-loaded
    before_attach: bool = False  # it was there already, so its load has no time and no site
    inherited: bool = False  # from the parent, at a fork
    exec_time: float | None = None  # when an exec replaced the program that had loaded it
    package: str | None = None
    package_version: str | None = None
    package_manager: str | None = None  # pip, conda, dpkg or rpm
    file_version: str | None = None  # of a DLL
    is_cuda: bool = False  # one of NVIDIA's
    load_stacks: Stacks | None = None  # these two are only for the page
    unload_stacks: Stacks | None = None
    load_duration: float | None = None  # for one that was asked for: with its dependencies and its constructors
    load_source: str | None = None  # for a slow load: the innermost line of Python that led to it


class FailedLoad(Struct, kw_only=True):
    name: str | None
    message: str
    time: float
    site: str | None
    # The rest is for Windows.
    code: int | None = None  # of GetLastError
    flags: int | None = None  # of LoadLibraryEx
    default_flags: int | None = None  # of SetDefaultDllDirectories
    added_directories: list[str] = []  # by os.add_dll_directory, and not removed by then
    dll_directory: str | None = None  # of SetDllDirectory
    cwd: str | None = None
    search_path: list[str] = []  # PATH


class ExitHandlers(Struct, kw_only=True):
    """The exit handlers of one kind that one library registered from one place."""

    kind: str
    library: str | None
    registered_by: str | None
    site: str | None
    count: int = 0
    ran: int = 0


class PhaseStart(Struct, frozen=True):
    name: str
    time: float


class ShutdownStep(Struct, kw_only=True):
    """An exit handler, an uneventful row of them from one library, or an unload outside any (`count` is then 0)."""

    time: float
    phase: str
    kind: str | None = None
    library: str | None = None
    symbol: str | None = None
    site: str | None = None
    count: int = 1
    unloaded: list[str] = []
    crashed: bool = False


class PoolSize(Struct, frozen=True):
    time: float
    threads: int


class Runtime(Struct, kw_only=True):
    """A BLAS or OpenMP runtime."""

    path: str | None
    kind: str
    vendor: str | None
    version: str | None
    library: str | None = None
    package: str | None = None
    package_version: str | None = None
    load_site: str | None = None
    threads: int | None = None  # the most that it had started at one time, beside the thread that calls it
    pool: list[PoolSize] = []
    variables: dict[str, str | None] = {}  # that limit its threads, as it found them; the first that is set wins
    inherited: bool = False


class Thread(Struct, kw_only=True):
    """Where one was when the run was taken to be hung, when `stacks` looked, or when a dump was written."""

    id: int
    running: bool
    summary: str  # for people
    waits_for: int | None = None
    native_stack: list[NativeFrame] = []
    python_stack: list[PythonLine] = []
    name: str | None = None
    working: bool = False  # it runs, and not only in a loop that waits
    holds_gil: bool | None = None  # only `stacks` and dumps tell


class UncaughtException(Struct, kw_only=True):
    """A Python exception that ended a process."""

    type: str
    site: str | None  # the innermost line outside the standard library and installed packages, if there is one
    python_stack: list[PythonLine] = []


class Mark(Struct, kw_only=True):
    """A stretch of a process's work that has a name."""

    kind: str  # test, cell or mark
    label: str
    start_time: float
    end_time: float | None  # None if it lasted to the end


class MemorySize(Struct, frozen=True, kw_only=True):
    """One measurement of a process: a large new peak, or the last before a SIGKILL. Sizes are in bytes."""

    time: float
    resident: int
    limit: int | None  # of its cgroup, or else the machine's memory


class StayedLibrary(Struct, kw_only=True):
    """A library that was closed, and stayed mapped."""

    path: str | None
    close_time: float
    close_site: str | None
    reason: str  # for people


class Process(Struct, kw_only=True):
    id: str
    host: str | None
    pid: int
    parent: str | None
    argv: list[str]
    exit: int | None
    signal: str | None
    rank: int | None = None
    cuda_version: str | None = None  # the newest that its driver supports
    driver_version: str | None = None
    traced: bool
    python: str | None = None
    start_time: float
    end_time: float | None
    detach_time: float | None = None  # when an attach left it running
    forked: bool = False
    fork_site: str | None = None
    threads: list[Thread] = []
    libraries: list[Library] = []
    runtimes: list[Runtime] = []
    failed_loads: list[FailedLoad] = []
    exit_handlers: list[ExitHandlers] = []
    phases: list[PhaseStart] = []
    shutdown: list[ShutdownStep] = []
    inner_pid: int | None = None  # by which it knew itself, in a PID namespace of its own
    python_release: str | None = None  # as 3.11.7, where `python` is 3.11
    exception: UncaughtException | None = None
    no_space: str | None = None  # for people: a file system that had no room for it, and the remedy
    no_stacks: str | None = None  # for people: why its threads could not be read
    marks: list[Mark] = []
    is_running: bool = False  # it has asked for this report itself, in the middle
    memory: list[MemorySize] = []
    stayed: list[StayedLibrary] = []


class Termination(Struct, kw_only=True):
    """Where the main thread of a process was when SIGTERM ended it."""

    process: str
    time: float
    site: str | None  # the innermost line outside the standard library and installed packages, if there is one
    summary: str  # for people
    native_stack: list[NativeFrame] = []  # empty if another thread took the signal
    python_stack: list[PythonLine] = []


class Run(Struct, kw_only=True):
    """One trace file. The first of its `processes` is the command."""

    trace: str
    command: list[str]
    cwd: str | None
    started: str | None
    duration: float
    complete: bool
    damaged_records: int
    processes: list[str]
    survivors: list[str]
    epoch: float | None = None  # its start, in seconds by its own host's clock
    offset: float = 0  # from the start of its job's first trace on that host
    attached: bool = False
    quarantine: bool = False
    timed_out: bool = False
    platform: str | None = None  # linux, win32 or darwin
    processor: str | None = None  # x86_64 or arm64
    page_size: int | None = None
    keep_loaded: list[str] = []
    unmatched_keep_loaded: list[str] = []
    libtrace: str | None = None  # the version that recorded it
    system: str | None = None  # with its version, and its C library's
    processor_model: str | None = None
    is_snapshot: bool = False  # it is from `stacks` or a dump. Without a trace, `trace` is empty or names the dump
    termination: Termination | None = None


class FileRuntime(Struct, frozen=True, kw_only=True):
    """A BLAS or OpenMP that a file holds or needs."""

    kind: str
    vendor: str | None
    version: str | None
    how: str  # is, linked-in, bundled (it needs one that came with it) or linked (one from elsewhere)
    library: str  # the file that holds it, or the name under which it is needed


class LibraryFile(Struct, kw_only=True):
    """For a universal file, the lists cover every architecture."""

    path: str  # inside its wheel or folder
    format: str
    architectures: list[str]
    is_program: bool
    own_name: str | None  # its soname or install name
    dependencies: list[str]
    search_paths: list[str]
    runtimes: list[FileRuntime]
    can_unload: bool
    stays_because: str | None  # with `can_unload`, why it may stay all the same
    gpu_targets: list[str] = []  # sm_86 is machine code, and compute_86 is PTX
    package: str | None = None  # in a folder: the one that installed it, with the next
    package_version: str | None = None


class Inspected(Struct, kw_only=True):
    """One argument of `inspect`."""

    path: str
    kind: str  # file, wheel or folder
    files: list[LibraryFile] = []
    runtimes: list[FileRuntime] = []  # each once
    unreadable: dict[str, str] = {}  # why, by path


class Checked(Struct, kw_only=True):
    """What `check` has read."""

    python: str  # the interpreter's path
    version: str
    packages: list[str]  # those that have native libraries, each with its version
    libraries: int


class Job(Struct, kw_only=True):
    """How the ranks of one job ended."""

    ranks: list[int]
    first_failed: list[int]  # several, where nothing tells them apart
    first_process: str | None
    failed_later: list[int]
    killed: list[int]  # from outside, as a launcher ends the others
    unseen: list[int] = []  # whose end is not in their trace
    missing: list[int] = []  # of which there is no trace
    earlier_attempts: int = 0  # restarts, or other jobs in the folder; they are not judged


class Explained(Struct, kw_only=True):
    """What `explain` made of a log, a core or a minidump."""

    path: str
    formats: list[str]  # none, if the text was not recognized
    next_command: str | None = None
    remarks: list[str] = []  # for people: what a dump lacks, or how to find the one that a log tells of


class Report(Struct, kw_only=True):
    schema: int = SCHEMA
    complete: bool  # every run was recorded to its end, and no process failed to write
    processes: list[Process]
    findings: list[Finding]
    runs: list[Run]
    inspected: list[Inspected] = []
    gpus: list[str] = []  # the compute capabilities that `inspect` or `check` has used
    job: Job | None = None
    explained: Explained | None = None
    checked: Checked | None = None
