"""What can be said of a crash from its signal and its stack. Rules that know more build on these."""

from libtrace.findings import Detail, Finding, Severity
from libtrace.knowledge.crash_signs import TERMINATE, public_name
from libtrace.knowledge.processors import SMALLEST_PAGE
from libtrace.knowledge.windows_codes import CPP_EXCEPTIONS, HEAP_CORRUPTION
from libtrace.model import Crash, Lifetime, Location, Process, Run
from libtrace.model.crashes import Swallower
from libtrace.model.diagnoses import blamed_place, called_function, has_frame, is_of_a_runtime, lacking_features
from libtrace.vocabulary.records import Access
from libtrace.vocabulary.verdicts import Cause
from libtrace.wording import describe
from libtrace.wording.faults import add_fault, caller_detail, caller_to_name

ILLEGAL_INSTRUCTION = "an illegal instruction: code built for a newer processor, or a compiler's trap"
SIGNAL_CAUSES = {
    "SIGFPE": "an arithmetic fault, such as an integer division by zero",
    "SIGILL": ILLEGAL_INSTRUCTION,
    "SIGTRAP": "a breakpoint or trap instruction",
    "SIGSYS": "a system call that a seccomp filter forbids",
    "STATUS_INTEGER_DIVIDE_BY_ZERO": "an integer division by zero",
    "STATUS_ILLEGAL_INSTRUCTION": ILLEGAL_INSTRUCTION,
    "STATUS_FATAL_APP_EXIT": "a call of abort, as after a failed check or a C++ exception that nothing caught",
    "STATUS_BREAKPOINT": "a breakpoint instruction",
    "STATUS_STACK_BUFFER_OVERRUN": "a fail-fast; despite its name, most often a call of abort",
}
UNKNOWN_OWNER = "The next command shows the package and the Python line that led there."
ACCESS_WORDS: dict[str, str] = {Access.WRITE: "a write to", Access.EXECUTE: "a jump to"}
MEMORY_FAULTS = ("SIGSEGV", "SIGBUS", "STATUS_ACCESS_VIOLATION", "STATUS_IN_PAGE_ERROR")


def crash_severity(process: Process, crash: Crash) -> Severity:
    """A program can make a foreign call that faults on purpose, and expect the OSError."""
    return "error" if crash is process.fatal_crash or process.status or crash.swallower is Swallower.LOADER else "note"


def crash_message(crash: Crash, blamed: Location | None = None) -> str:
    """`blamed` is the caller that it is put down to, if that is not the place itself."""
    fault, culprit, signal = crash.fault, blamed or crash.culprit, crash.fault.signal or "a crash"
    where = "native code"
    if culprit:
        where = culprit.library.name if culprit.library else "code outside any library"
    if (
        crash.cause == Cause.FAULT
        and culprit
        and crash.culprit
        and (inner := crash.culprit.library) is not culprit.library
    ):
        return f"{signal} in a call that {where} made to {inner.name if inner else 'other code'}"
    if fault.stack_exhausted:
        return f"the stack overflowed in {where}"
    if fault.signal == "SIGABRT":
        return f"{where} aborted the process"
    if fault.code in CPP_EXCEPTIONS:
        return f"{where} threw a C++ exception that nothing caught"
    if fault.code == HEAP_CORRUPTION:
        return f"Windows found the heap damaged, in a call from {where}"
    return f"{signal} in {where}" if fault.sender is None else f"{where} raised {fault.signal}"


def _memory_access(run: Run, fatal: Crash) -> str | None:
    fault = fatal.fault
    if fatal.target is None or fault.address is None:
        if not run.source.has_whole_faults:
            return None
        return "an access that the processor refused without an address: a wild pointer, or misaligned vector data"
    verb = ACCESS_WORDS.get(fault.access, "a read of") if fault.access else "an access to"
    if fault.address < SMALLEST_PAGE:
        return f"{verb} {fault.address:#x}, through a null pointer"
    place = describe.exact_place(run, fatal.target) if fatal.target.library else f"{fault.address:#x}"
    if not (fault.unmapped or run.source.has_whole_faults):  # a log seldom says what was there
        return f"{verb} {place}, which the system refused"
    if fault.signal in ("SIGBUS", "STATUS_IN_PAGE_ERROR") and not run.is_macos:  # there, it is also for a protection
        return f"{verb} {place}, which its file no longer backs (truncated, or out of space)"
    return f"{verb} {place}, {'where nothing is mapped' if fault.unmapped else 'which its protection forbids'}"


def _fault_words(run: Run, crash: Crash) -> str | None:
    signal = crash.fault.signal
    if crash.cause == Cause.STACK_OVERFLOW:
        return f"{signal or 'a fault'} at the end of the thread's stack"
    if crash.cause != Cause.FAULT:
        return None
    if instruction := run.instructions.get(crash.fault.instruction):
        if instruction.mnemonic is None:
            return "bytes that are no instruction, as after a jump through a damaged pointer"
        return f"{instruction.mnemonic}, a deliberate trap: a check has failed, or unreachable code was reached"
    return _memory_access(run, crash) if signal in MEMORY_FAULTS else SIGNAL_CAUSES.get(signal)


def _only_relays(crash: Crash, caller: Location) -> bool:
    """Python's line says more than its frame; and the C++ runtime has only started the thread."""
    return caller.is_bridge or (is_of_a_runtime(caller) and (bool(crash.moment.python) or not caller.is_interpreter))


def add_crash(finding: Finding, run: Run, process: Process, crash: Crash, *, says_where: bool = True) -> None:
    """The fault, its place and its caller; and all that `add_fault` says."""
    fault, culprit, blamed = crash.fault, crash.culprit, blamed_place(run, crash)
    caller = crash.caller
    called = called_function(run, crash)
    if called and (crash.cause == Cause.FAULT or called.is_interpreter):
        culprit, caller = called, blamed
    elif blamed is not culprit:
        culprit, caller = blamed, None
    is_worth_naming = says_where and caller is not None and not _only_relays(crash, caller)
    if caller and not run.source.has_files:  # a log may say nothing of a frame
        is_worth_naming &= bool(caller.library and (caller.library.is_named or run.symbol_name(caller)))
    caller = caller_to_name(run, crash, caller) if is_worth_naming else None
    finding.access = fault.access
    if (words := _fault_words(run, crash)) and not (fault.mapping or lacking_features(run, crash)):
        finding.details.append(Detail("fault", words))
    # macOS's libraries have one for a trap too.
    if fault.message and (fault.signal == "SIGABRT" or crash.cause != Cause.ABORT):
        finding.details.append(Detail("message", fault.message.strip()))
    if culprit and says_where:
        finding.details.append(Detail("in", describe.exact_place(run, culprit)))
    finding.caller = describe.native_frame(run, crash.caller) if crash.caller else None
    if caller:
        finding.details.append(caller_detail(run, crash, caller))
    event = "crashed" if crash is process.fatal_crash else "faulted"
    add_fault(finding, run, process, crash, event=event, named_caller=caller)


def add_culprits_load(finding: Finding, run: Run, process: Process, crash: Crash) -> None:
    blamed = blamed_place(run, crash)
    library = blamed.library if blamed and not blamed.is_bridge else None
    if library and library.load and not library.is_system:
        finding.history += describe.lifetime_steps(run, library, process.pid)[:1]


def maintainers(run: Run, library: Lifetime | None) -> str:
    """`the maintainers of libjit.so (jit 1.2)`."""
    if library is None or not library.is_named:
        return "the maintainers of that code"
    package = run.facts_of(library).package
    return f"the maintainers of {library.name}" + (f" ({' '.join(filter(None, package[:2]))})" if package else "")


def _foreign_call_fix(run: Run, fatal: Crash) -> str:
    line = describe.own_line(run, fatal.moment)
    call = f"the foreign call at {line}" if line else "the foreign call"
    return f"Check the arguments of {call}, and its argtypes and restype: without those, a pointer is cut to 32 bits."


def _fix_in_python(run: Run, fatal: Crash) -> str:
    if fatal.cause == Cause.ABORT and not run.source.has_whole_faults:
        return "Look for a line with `Fatal Python error` before the stack, which gives Python's reason."
    if fatal.cause != Cause.FAULT:
        line = describe.own_line(run, fatal.moment)
        return f"The program asked for this signal itself{f', at {line}' if line else ''}. Look at what led there."
    return (
        "Python seldom crashes by itself: an extension has probably freed or damaged one of its objects earlier. "
        "Run it again with PYTHONMALLOC=debug, which stops nearer to that."
    )


def _fix_without_owner(name: str, fatal: Crash) -> str:
    """A log may show the place and not whose it is. That may be the system's code, which was only handed the fault."""
    if fatal.cause != Cause.FAULT:
        if fatal.fault.message:
            return f"{name} gave up on purpose. The message above says why. {UNKNOWN_OWNER}"
        return f"Look for its reason in the lines before the stack, such as a failed check. {UNKNOWN_OWNER}"
    return f"{UNKNOWN_OWNER} Check the values that reach that code; if they are sound, try another version of it."


def crash_fix(run: Run, fatal: Crash) -> str:
    """For one that has no diagnosis."""
    cause, blamed, moment = fatal.cause, blamed_place(run, fatal), fatal.moment
    if not (moment.native or run.source.has_whole_faults):
        return "The log has no native stack, so it does not show which library it was."
    if cause == Cause.STACK_OVERFLOW:
        means = "threading.stack_size" if run.is_windows else "ulimit -s, threading.stack_size"
        return f"End the recursion, or give the thread a larger stack ({means})."
    if moment.phase and not fatal.on_exiting_thread and not moment.python:
        return "Stop and join this thread before the program exits."
    if blamed and blamed.is_bridge:
        return _foreign_call_fix(run, fatal)
    if blamed and blamed.is_interpreter:
        return _fix_in_python(run, fatal)
    library = blamed.library if blamed else None
    name, report = library.name if library else "that code", f"send this report to {maintainers(run, library)}"
    if (entry := moment.called_by_loader) and entry.library and entry.library is library:
        return f"It is in the code that {name} runs as it comes or goes, so {report}."
    if fatal.fault.without_gil:
        return f"{name} used Python without the GIL. It must call PyGILState_Ensure, or be loaded as a ctypes.PyDLL."
    line = describe.own_line(run, moment)
    if cause == Cause.ABORT and not fatal.fault.exception and has_frame(run, moment.native, TERMINATE):
        return (
            f"{name} reached std::terminate with no exception. Most often a std::thread was destroyed before its "
            f"join: close the object that owns it first, and {report}."
        )
    if not (run.source.has_whole_faults or (library and run.facts_of(library).package)):
        return _fix_without_owner(name, fatal)
    if cause != Cause.FAULT:
        reason = (
            "The message above names the check that failed"
            if fatal.fault.message
            else "It usually prints its reason first"
        )
        given = f"If what {line} gave it is sound, " if line else "If that does not help, "
        return f"{name} gave up on purpose. {reason}. {given}{report}."
    called = called_function(run, fatal)
    called_library = called.library.name if called and called.library else "it"
    lead = (
        f"{name} gave {public_name(run.symbol_name(called) or called_library)} a bad pointer or size. "
        if called
        else ""
    )
    if line is None and not run.source.has_whole_faults:
        return f"{lead}Check the values that reach {name}. If they are sound, try another version, and {report}."
    if line is None:
        return f"{lead}Nothing shows a cause outside {name}, so {report}."
    argtypes = ", with their argtypes" if any(frame.is_bridge for frame in moment.native) else ""
    return f"{lead}Check the values that reach it from {line}{argtypes}. If they are sound, {report}."
