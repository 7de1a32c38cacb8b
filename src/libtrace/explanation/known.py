"""Findings for what only a log has: a known message, a stack that waits, a list of libraries, a bare SIGKILL."""

import re

from libtrace.findings import Detail, Finding, Severity
from libtrace.knowledge import fixes
from libtrace.knowledge.demangling import plain_function
from libtrace.knowledge.frame_names import C_LIBRARY, IDLE_WORKER, THREAD_POOLS, WAITS_FOR_GPU
from libtrace.knowledge.messages import Mention
from libtrace.knowledge.packages import package_at_fault, package_in_message, package_of, package_of_module
from libtrace.knowledge.paths import file_name
from libtrace.logs.observations import Fault, Message, Observation, RuntimeCopies
from libtrace.model import Moment, Run
from libtrace.model.diagnoses import first_caller
from libtrace.vocabulary.verdicts import Cause, Diagnosis, Rule
from libtrace.wording import describe
from libtrace.wording.fields import new_finding, set_library, set_moment
from libtrace.wording.known_messages import details_of, worded

WAIT_DEPTH = 10  # with its debug symbols, glibc alone has six frames in a wait


def _severity(seen: Observation) -> Severity:
    return "error" if seen.is_serious else "note"


def _apply(finding: Finding, mention: Mention, seen: Observation, place: str | None) -> None:
    row = mention.row
    of_its_file = [mention.parties.get("said", "")] if "library" in mention.parties else []
    package = package_at_fault((*of_its_file, *(frame.path for frame in seen.python)), besides=row.provider)
    namespace = "".join(re.findall(r"^\w+::", finding.symbol or ""))
    named = package_in_message(" ".join((namespace, *(mention.parties.get(each, "") for each in ("type", "source")))))
    named = named or package_in_message(
        " ".join(re.findall(r"\S+\.(?:cc|cpp|cu|h)\b", mention.parties.get("said", "")))
    )
    of_module = package_of_module(mention.parties.get("library", "")) if row.rule is Rule.LOAD_FAILURE else None
    finding.package = mention.parties.get("package") or finding.package or named or package or of_module
    place = place or named
    message, likely, fix = (
        worded(each, mention, package=finding.package, place=place) for each in (row.message, row.likely, row.fix)
    )
    finding.message, finding.fix = message or finding.message, fix or finding.fix
    finding.likely += [likely] if likely else []
    if named and named not in finding.message and not finding.library:
        finding.details.append(Detail("package", named))


def of_message(run: Run, moment: Moment, seen: Message) -> Finding:
    mention = seen.told[0]
    finding = new_finding(run, None, mention.row.rule, _severity(seen), "", mention.row.cause)
    set_moment(finding, run, moment)
    _apply(finding, mention, seen, describe.own_line(run, moment))
    set_library(finding, run, next((frame.library for frame in moment.native if not frame.is_system), None))
    finding.library, finding.symbol = mention.parties.get("library", finding.library), mention.parties.get("symbol")
    finding.details += details_of(seen.told)
    return finding


def add_message(finding: Finding, fault: Fault, mention: Mention) -> None:
    """To the finding of a crash. A stack that shows Python's end says more than any message."""
    if (
        finding.diagnosis not in (Diagnosis.THREAD_AT_EXIT, Diagnosis.PYTHON_FINALIZED)
        or mention.row.diagnosis == finding.diagnosis
    ):
        function = finding.symbol and plain_function(finding.symbol)
        place = None if C_LIBRARY.search(finding.library or "") else finding.library or function
        _apply(finding, mention, fault, place or mention.parties.get("package"))


def add_two_pythons(finding: Finding, running: str, installed: str) -> None:
    finding.likely = [f"The package is in a folder of Python {installed}, and Python {running} is running it."]
    finding.fix = (
        f"Run it with Python {installed}; or take that folder off PYTHONPATH, and install the package with Python "
        f"{running}."
    )


def of_kill(run: Run, fault: Fault) -> Finding:
    finding = new_finding(run, None, Rule.KILLED, "error", "SIGKILL ended the process")
    finding.signal, finding.details = fault.signal, details_of(fault.told)
    finding.likely = ["Memory ran out, and the kernel killed it. A scheduler or a user may also have."]
    finding.fix = f"`dmesg` shows whether the kernel ran out of memory. If so, raise the limit, or {fixes.LESS_MEMORY}."
    return finding


def of_copies(run: Run, moment: Moment, seen: RuntimeCopies) -> Finding:
    names = ", ".join(dict.fromkeys(map(file_name, seen.paths)))
    message = f"the log names {len(seen.paths)} copies of the OpenMP runtime ({names})"
    finding = new_finding(run, None, Rule.DUPLICATE_RUNTIME, _severity(seen), message)
    set_moment(finding, run, moment)
    finding.details = [Detail("copy", f"{path} ({own})" if (own := package_of(path)) else path) for path in seen.paths]
    finding.fix = fixes.ONE_RUNTIME
    if fault := seen.fault:
        finding.cause, finding.signal = Cause.MIXED, fault.signal or None
        finding.details += [Detail("crashed in", describe.exact_place(run, frame)) for frame in moment.native[:1]]
        finding.likely = ["They were loaded together, and one was handed a thread that another had started."]
    return finding


def _is_idle_worker(run: Run, moment: Moment) -> bool:
    libraries = [frame.library.name for frame in moment.native if frame.library and not frame.is_system]
    is_only_pool = bool(libraries) and all(map(THREAD_POOLS.match, libraries))
    names = [run.symbol_name(frame) or "" for frame in moment.native]
    return any(map(IDLE_WORKER.search, names[:WAIT_DEPTH])) or (is_only_pool and "start_thread" in names)


def of_wait(run: Run, moment: Moment) -> Finding:
    waiter = first_caller(run, moment.native) or moment.native[0]
    finding = new_finding(
        run, None, Rule.HANG, "warning", f"a thread is in {describe.code(run, waiter)}, and has not crashed"
    )
    set_moment(finding, run, moment)
    set_library(finding, run, waiter.library)
    finding.details = [Detail("in", describe.exact_place(run, moment.native[0]))]
    callers = (each for each in moment.native if each.library and each.library is not waiter.library)
    if caller := next((each for each in callers if not each.is_system), None):
        finding.details.append(Detail("from", describe.code(run, caller)))
    finding.likely = ["If the program hung, this is where. If it crashed, this is not the thread that did."]
    finding.fix = "Find what it waits for, in the stacks of all threads (gdb: thread apply all bt)."
    names = [(run.symbol_name(frame) or "").lower() for frame in moment.native]
    if any(name.startswith(("take_gil", "drop_gil")) for name in names[:WAIT_DEPTH]):
        finding.message = "a thread waits for the GIL, and has not crashed"
        finding.likely.append(
            "Another thread holds it while it waits; or this is a forked child, which lacks that thread."
        )
    elif any(name.startswith(("pythread_acquire_lock", "_pymutex_lock")) for name in names[:WAIT_DEPTH]):
        finding.message = "a thread waits for one of Python's locks, as in a join or a queue, and has not crashed"
        finding.likely.append("In a forked child, the thread that would release it may be only in the parent.")
        finding.fix += ' If it is a forked worker, start it with "spawn".'
    elif _is_idle_worker(run, moment):
        finding.likely = ["It is a pool's idle thread, which healthy programs have too. The cause is in another."]
        finding.fix = "Look at the main thread, in the stacks of all (gdb: thread apply all bt)."
    elif any(WAITS_FOR_GPU.match(run.symbol_name(frame) or "") for frame in moment.native):
        finding.message = "a thread waits for the GPU, and the log shows no crash"
        finding.likely = ["A kernel does not end. With several ranks, it is a collective call that one never makes."]
        finding.fix = (
            "Compare the stacks of all ranks. With CUDA_LAUNCH_BLOCKING=1, it stops at the kernel's own launch."
        )
    elif any(name.startswith(("blas_thread_shutdown", "exec_blas")) for name in names[:WAIT_DEPTH]):
        finding.likely.append("OpenBLAS waits for its own threads. Older releases lose them around a fork.")
        finding.fix = 'Upgrade OpenBLAS, start workers with "spawn", or start Python with OPENBLAS_NUM_THREADS=1.'
    elif any(name.startswith(("gomp_", "__kmp_")) for name in names):
        finding.likely.append("In a forked child, OpenMP waits for threads or locks that only the parent has.")
        finding.fix = f'If it is a forked worker, start it with "spawn". Try OMP_NUM_THREADS=1. {finding.fix}'
    return finding
