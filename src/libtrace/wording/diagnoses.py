"""The message, the details and the fix for each diagnosis of a crash."""

from collections.abc import Callable
from typing import NamedTuple

from libtrace.events import MappedFile
from libtrace.findings import Detail, Finding
from libtrace.knowledge import crash_signs, fixes
from libtrace.knowledge.demangling import demangle
from libtrace.knowledge.instruction_sets import instruction_set
from libtrace.knowledge.paths import file_name
from libtrace.model import Crash, Lifetime, Location, Run, diagnoses
from libtrace.model.endings import ExitCall
from libtrace.vocabulary.records import Phase, Platform
from libtrace.vocabulary.verdicts import Diagnosis, ExperimentKind
from libtrace.wording import describe
from libtrace.wording.crashes import maintainers
from libtrace.wording.experiments import propose_wrapped
from libtrace.wording.faults import running_handler

SHARED_MEMORY = "/dev/shm/"
FULL_BELOW = 2**20  # bytes; another process may have freed a little since
VALGRIND = ["valgrind", "-q", "--trace-children=yes", "--undef-value-errors=no"]


class _Case(NamedTuple):
    run: Run
    crash: Crash
    blamed: Location | None

    @property
    def library(self) -> Lifetime | None:
        return self.blamed.library if self.blamed else None

    @property
    def name(self) -> str:
        return self.library.name if self.library else "native code"

    @property
    def called(self) -> str | None:
        """The function of libc or Python."""
        called = diagnoses.called_function(self.run, self.crash)
        symbol = called and self.run.symbol_name(called)
        return symbol and crash_signs.public_name(symbol)

    @property
    def maintainers(self) -> str:
        return maintainers(self.run, self.library)


def more_room(file: MappedFile) -> str:
    if not file.path.startswith(SHARED_MEMORY):
        return "Make room there, or keep the file on a larger file system."
    return fixes.MORE_FOR_DATA_LOADERS


def no_room_words(file: MappedFile) -> str:
    """For a file that could not be allocated."""
    place = "/dev/shm" if file.path.startswith(SHARED_MEMORY) else f"the file system of {file.path}"
    free = "" if file.free is None else f", with {describe.size(file.free)} free of {describe.size(file.total or 0)}"
    return f"{place} had no room for {describe.size(file.offset)}{free}. {more_room(file)}"


def _mapped_file(finding: Finding, case: _Case) -> None:
    if (file := case.crash.fault.mapping) is None:
        return
    name, is_shared = file_name(file.path), file.path.startswith(SHARED_MEMORY)
    finding.details.append(Detail("file", file.path + (", which is deleted" if file.deleted else "")))
    if file.size is not None and file.offset >= file.size:
        finding.message = f"the program accessed the memory-mapped file {name} past its end"
        finding.details.append(Detail("size", f"{file.size:,} bytes now; the access was at byte {file.offset:,}"))
        finding.fix = (
            f"Do not truncate or rewrite {name} while it is mapped: write a new file, and rename it into place. "
            "If nothing did, the file is incomplete, so fetch or write it again."
        )
    elif file.free is not None and file.free < FULL_BELOW:
        place = "/dev/shm" if is_shared else f"the file system of {name}"
        finding.message = f"{place} is full, so a mapped file could not grow"
        finding.details.append(Detail("free", f"{describe.size(file.free)} of {describe.size(file.total or 0)}"))
        finding.fix = more_room(file)
    else:
        finding.message = f"the program could not access a part of the memory-mapped file {name}"
        finding.fix = (
            "It may have been cut short or rewritten, be over a quota, or be on a network file system that failed. "
            "Map a local copy that nothing else writes."
        )


def _cpu_feature(finding: Finding, case: _Case) -> None:
    if not (features := diagnoses.lacking_features(case.run, case.crash)):
        return
    needed, instruction = instruction_set(features), case.run.instructions[case.crash.fault.instruction]
    lack = "lacks, or has not enabled" if needed.startswith("AMX") else "lacks"
    finding.message = f"{case.name} needs {needed}, which this processor {lack}"
    finding.details.append(Detail("fault", f"an illegal instruction, {instruction.mnemonic}"))
    if model := case.run.system.processor:
        finding.details.append(Detail("processor", model))
    finding.fix = fixes.OLDER_PROCESSOR.format(package=case.name)


def _heap_corruption(finding: Finding, case: _Case) -> None:
    caller = "a foreign call" if case.blamed and case.blamed.is_bridge else f"a call from {case.name}"
    finding.message = (
        f"the allocator found the heap damaged{f', in {caller}' if case.blamed and not case.blamed.is_system else ''}"
    )
    finding.fix = (
        "The damage came earlier, perhaps from another library: a write past a block's end, a use after its free, "
        "or a free of the wrong pointer. "
    )
    if case.run.is_windows:
        finding.fix += "Page heap (gflags /p /enable python.exe /full) stops the program at it."
    elif case.run.is_macos:
        finding.fix += "With DYLD_INSERT_LIBRARIES=/usr/lib/libgmalloc.dylib, the program stops at it."
    else:
        finding.fix += "Under valgrind, look at the first invalid write or free."
    if case.run.header.platform == Platform.LINUX:
        propose_wrapped(finding, case.run, ExperimentKind.MEMORY_CHECK, VALGRIND, {"PYTHONMALLOC": "malloc"})


def _exception_details(finding: Finding, case: _Case) -> str | None:
    """Return the exception's type."""
    fault = case.crash.fault
    name = fault.exception and demangle(f"_ZTS{fault.exception}").removeprefix("typeinfo name for ")
    if name:
        finding.details.append(Detail("exception", f"{name}: {fault.what.strip()}" if fault.what else name))
    return name


def _uncaught_exception(finding: Finding, case: _Case) -> None:
    run, crash = case.run, case.crash
    if diagnoses.is_rust_panic(run, crash):
        finding.message = f"a Rust panic in {case.name} could not unwind, and aborted the process"
        finding.fix = (
            "Its message is on stderr, and RUST_BACKTRACE=1 adds its stack. Avoid the input that it names. The lasting "
            f"fix is for {case.maintainers} to catch it (catch_unwind) before it leaves an extern function."
        )
        return
    thrown = _exception_details(finding, case) or "a C++ exception"
    inner = diagnoses.inner_frames(run, crash.moment.native)
    if diagnoses.has_frame(run, inner, crash_signs.OBJECTIVE_C_THROW):
        finding.message = f"a call that {case.name} made raised an Objective-C exception, and nothing caught it"
        finding.fix = (
            f"Its reason is printed before the stack. Use a build of {case.name} for this macOS, from the main "
            "thread, and with no other toolkit for windows in the process."
        )
        return
    is_thrower = crash.fault.code is not None or diagnoses.has_frame(run, inner, crash_signs.THROW)
    finding.message = f"{case.name} threw {thrown}, and nothing caught it"
    if not is_thrower and diagnoses.has_hidden_runtime(run, crash):
        finding.message = f"{case.name} aborted over {thrown}, which it seems that nothing caught"
    elif not is_thrower:
        finding.message = f"{thrown} reached code of {case.name} that may not throw"
    function = case.blamed and run.symbol_name(case.blamed)
    finding.fix = (
        f"Remove the cause of the exception{f' in {function}' if function and is_thrower else ''}. The lasting fix is "
        f"for {case.maintainers} to catch it before it leaves the thread, the destructor or the C interface."
    )


def _destruction_order(finding: Finding, case: _Case) -> None:
    run, static = case.run, diagnoses.destroyed_in_use(case.run, case.crash)
    if static is None:
        return
    variable = run.symbol_name(static.variable) or "a static object"
    owner = static.variable.library.name if static.variable.library else "another library"
    handler = running_handler(run, case.crash)
    user = (handler and run.symbol_name(handler[0])) or case.name
    if static.used:
        finding.message = f"at exit, {user} used {variable} of {owner}, which was already destroyed"
    else:
        finding.message = f"at exit, {user} called {owner}, whose static objects were already destroyed"
    finding.details.append(Detail("destroyed", f"{variable}, earlier, by {describe.code(run, static.destructor)}"))
    if not static.used:
        finding.details.append(Detail("inferred", "that one was its last; which of them was used is not known"))
    finding.fix = (
        f"Static objects are destroyed in the reverse order of their creation. In {owner}, create {variable} with new "
        f"and never delete it. Or have the program release what {user} cleans up before it exits."
    )


def _python_finalized(finding: Finding, case: _Case) -> None:
    finding.message = f"{case.name} called {case.called or 'Python'} after Python was finalized"
    finding.fix = (
        f"{case.name} must check Py_IsInitialized() first, and leave the object alone if Python has ended. Until "
        f"{case.maintainers} do that, release its objects before the program ends, or end with os._exit after "
        "flushing your files."
    )


def _exit_beside_python(finding: Finding, case: _Case, call: ExitCall) -> None:
    """The crash has only followed the exit."""
    place = diagnoses.first_caller(case.run, call.moment.native)
    library = place.library if place else None
    name = library.name if library else "native code"
    finding.message = f"{name} called exit({call.event.status}) while another thread was at work in {case.name}"
    if place:
        finding.details.append(Detail("exit from", describe.exact_place(case.run, place)))
    finding.fix = (
        f"Start with why {name} exited: see what it printed last. exit destroys static objects under the other "
        f"threads, so {maintainers(case.run, library)} should return an error."
    )


def _thread_at_exit(finding: Finding, case: _Case) -> None:
    fault, process = case.crash.fault, case.run.by_pid.get(case.crash.fault.pid)
    calls = process.ending.exit_calls if process and case.crash.python_finalized is False else ()
    if call := next((each for each in calls if each.moment.thread == case.crash.image.shutdown.exiting_thread), None):
        _exit_beside_python(finding, case, call)
        return
    is_pythons = (
        fault.handle or case.crash.moment.python or any(each.is_interpreter for each in case.crash.moment.native[-4:])
    )
    if is_pythons and case.crash.python_finalized is False and case.crash.moment.phase == Phase.EXIT_HANDLERS:
        finding.message = f"a thread was still at work in {case.name} as native code on another one called exit"
        finding.fix = "Python had not begun to end. See what was printed last, for which library exited, and why."
        return
    kind = "daemon thread" if is_pythons else "native thread"
    thread = f"the {kind} {fault.thread_name}" if fault.thread_name else f"a {kind}"
    place = (
        "native code"
        if case.blamed and diagnoses.is_of_a_runtime(case.blamed) and not case.run.source.has_files
        else case.name
    )
    finding.message = f"{thread} was still at work in {place} as Python ended"
    _exception_details(finding, case)
    if is_pythons:
        finding.fix = fixes.JOIN_DAEMON
    else:
        finding.fix = (
            f"Stop and join the thread before the program ends: call the close or shutdown function of {place}, "
            "if need be in an atexit callback. Otherwise end with os._exit after flushing your files."
        )


def _fatal_python(finding: Finding, case: _Case) -> None:
    if case.blamed is None or case.blamed.is_interpreter:
        finding.message = "Python stopped with a fatal error"
        finding.fix = (
            'See its line "Fatal Python error". An extension has usually caused it earlier, as by a wrong count of '
            "references; PYTHONMALLOC=debug stops nearer to that."
        )
        return
    finding.message = f"{case.name} called {case.called or 'Python'}, which stopped with a fatal error"
    finding.fix = (
        f'Its line "Fatal Python error" says which rule {case.name} broke. Most often the thread lacks the GIL: it '
        "must call PyGILState_Ensure first, and ctypes must load it as a PyDLL."
    )
    if diagnoses.has_frame(case.run, [case.blamed], crash_signs.MODULE_START):
        finding.fix = f"As it is in the module's start, {case.name} is probably linked to another copy of Python. "
        finding.fix += "Install or build it with this very one."


_WORDING: dict[Diagnosis, Callable[[Finding, _Case], None]] = {
    Diagnosis.MAPPED_FILE: _mapped_file,
    Diagnosis.CPU_FEATURE: _cpu_feature,
    Diagnosis.HEAP_CORRUPTION: _heap_corruption,
    Diagnosis.UNCAUGHT_EXCEPTION: _uncaught_exception,
    Diagnosis.DESTRUCTION_ORDER: _destruction_order,
    Diagnosis.PYTHON_FINALIZED: _python_finalized,
    Diagnosis.THREAD_AT_EXIT: _thread_at_exit,
    Diagnosis.FATAL_PYTHON: _fatal_python,
}


def add_diagnosis(finding: Finding, run: Run, crash: Crash) -> None:
    """Where there is one, it replaces the finding's message and fix."""
    if diagnosis := diagnoses.diagnose(run, crash):
        finding.diagnosis = diagnosis
        _WORDING[diagnosis](finding, _Case(run, crash, diagnoses.blamed_place(run, crash)))
