"""cuda-error: the first CUDA error, told apart from its echoes; and a call after CUDA has shut down."""

from collections.abc import Iterator

from libtrace.findings import Detail, Finding, Severity
from libtrace.knowledge.cuda import (
    ERRORS,
    FIND_THE_KERNEL,
    KERNEL_FAULTS,
    NO_IMAGE,
    NOT_STARTED,
    PROBED_FOR,
    SHUT_DOWN,
    STICKY,
    UNUSABLE,
)
from libtrace.model import Process, Run
from libtrace.model.gpu import CudaFailure
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Cause, ExperimentKind, Rule
from libtrace.wording import describe
from libtrace.wording.crashes import crash_message
from libtrace.wording.cuda import add_cuda_failure
from libtrace.wording.experiments import propose
from libtrace.wording.fields import new_finding
from libtrace.wording.logs import way_in

# The runtime makes these calls too late in every program, and expects that.
RUNTIME_TEARDOWN = ("cuLibraryUnload", "cuModuleUnload", "cuDevicePrimaryCtxRelease", "cuDevicePrimaryCtxRelease_v2")
OF_A_LIBRARY = (
    "Check that the GPU has free memory, and that its libraries are of the versions that the package was built for. "
    "With CUDA_LAUNCH_BLOCKING=1, an earlier kernel's error shows at its own place."
)
USE_THE_OPTION = "With --cuda, libtrace names the kernel, and the line that launched it."
FIND_ITS_LINE = "Run it under NVIDIA's compute-sanitizer to find the line inside the kernel."
QUESTIONS = ("is_available", "device_count", "_cuda_getDeviceCount", "getDeviceCount", "list_physical_devices")


def cuda_error(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        sticky = process.cuda.first_failure(STICKY)
        if sticky:
            yield _sticky(run, process, sticky)
        elif lesser := _lesser_failure(run, process):
            yield Verdict(lesser)
        shut_down = (each for each in process.cuda.failures if each.event.code == SHUT_DOWN and each.is_followed)
        if late := next((each for each in shut_down if each.event.call not in RUNTIME_TEARDOWN), None):
            yield _after_shutdown(run, process, late, is_first=sticky is None)


def _finding(run: Run, process: Process, failure: CudaFailure, severity: Severity) -> Finding:
    event, kind = failure.event, ERRORS.get(failure.event.code)
    title, meaning = f"CUDA error {event.code}" if event.code else "CUDA error", kind.meaning if kind else event.words
    cause = Cause.STICKY if event.code in STICKY else Cause.RETURNED
    finding = new_finding(run, process, Rule.CUDA_ERROR, severity, f"{title}: {meaning}" if meaning else title, cause)
    finding.fix = kind.fix if kind else OF_A_LIBRARY if event.words and not event.code else None
    facts = add_cuda_failure(finding, run, process, failure)
    if not failure.is_followed:
        finding.fix = " ".join(filter(None, (finding.fix, USE_THE_OPTION if cause is Cause.STICKY else None)))
        propose(finding, run, ExperimentKind.CUDA, ["--cuda"])
    elif event.code in KERNEL_FAULTS and not event.report:  # a checker's report has the kernel already
        finding.fix = " ".join(filter(None, (finding.fix, FIND_ITS_LINE if facts.suspects else FIND_THE_KERNEL)))
    if facts.suspects and not event.blocking:
        propose(finding, run, ExperimentKind.BLOCKING_LAUNCHES, [], {"CUDA_LAUNCH_BLOCKING": "1"})
    finding.details += way_in(run, failure.moment)
    if cause is Cause.STICKY and not (run.source.has_history or event.report or event.kernel):
        finding.likely.append("A kernel's error shows only at a later call, so this place may be innocent.")
    return finding


def _sticky(run: Run, process: Process, failure: CudaFailure) -> Verdict:
    """Without --cuda, only what ends a run is an error. Libraries often abort over it, as in a destructor."""
    finding = _finding(run, process, failure, "error" if failure.is_followed or process.has_failed else "note")
    if finding.cuda:
        finding.cuda.may_be_fatal = process.has_failed
    crash = process.fatal_crash
    # The C library has a message for what it finds by itself, such as a damaged heap.
    if crash and crash.cause is Cause.ABORT and not crash.fault.message and crash.moment.time >= failure.moment.time:
        finding.details.append(Detail("then", crash_message(crash)))
        finding.signal = crash.fault.signal
        return Verdict(finding, crash)
    return Verdict(finding)


def _is_question(failure: CudaFailure) -> bool:
    return any(frame.function in QUESTIONS for frame in failure.moment.python)


def _is_news(process: Process, failure: CudaFailure) -> bool:
    """Libraries probe the driver with calls that fail: with an invalid value, or before it has started."""
    code, call = failure.event.code, failure.event.call
    if code == SHUT_DOWN or (code == NO_IMAGE and failure.is_followed):
        return False  # these have findings of their own
    if code == NOT_STARTED and call not in (None, "cuInit"):
        return process.fork is not None and process.parent is not None and process.parent.cuda.version is not None
    return call is None or (code in ERRORS and code not in PROBED_FOR)


def _lesser_failure(run: Run, process: Process) -> Finding | None:
    """The program can go on from these."""
    told = [each for each in process.cuda.failures if _is_news(process, each)]
    if not told:
        return None
    unanswered = [each for each in process.cuda.failures[process.cuda.recovered :] if _is_news(process, each)]
    failure = next(each for each in unanswered or told if each.event.code == told[-1].event.code)
    frames = failure.moment.user_frames[-1:]
    has_gone_on = not unanswered or any(
        each.load and each.load_time > failure.moment.time and each.load.user_frames[-1:] not in ([], frames)
        for each in process.lifetimes
    )
    lacks_code = failure.is_followed and process.cuda.first_failure([NO_IMAGE])
    has_other_cause = _is_question(failure) or has_gone_on or lacks_code
    is_fatal = (process.status or process.is_said_to_fail) and not has_other_cause
    is_standing = failure.event.code in UNUSABLE or not (has_gone_on or _is_question(failure))
    may_be_fatal = process.has_failed and bool(unanswered) and is_standing and not lacks_code
    if not (failure.is_followed or may_be_fatal):
        return None
    # Without --cuda, too few of its calls are seen to be sure that it did not go on.
    finding = _finding(run, process, failure, "error" if is_fatal and failure.is_followed else "note")
    if finding.cuda:
        finding.cuda.may_be_fatal = may_be_fatal
    return finding


def _after_shutdown(run: Run, process: Process, failure: CudaFailure, *, is_first: bool) -> Verdict:
    """Most callers ignore the error, and no harm comes of it."""
    moment, crash = failure.moment, process.fatal_crash
    if crash and not (crash.moment.thread == moment.thread and crash.moment.handler is moment.handler):
        crash = None
    caller = failure.caller.library if failure.caller else None
    message = (
        f"{caller.name if caller else 'the program'} called {failure.event.call or 'CUDA'} after CUDA had shut down"
    )
    severity: Severity = "error" if is_first and (crash or process.is_said_to_fail) else "note"
    finding = new_finding(run, process, Rule.CUDA_ERROR, severity, f"{message} (error 4)", Cause.AFTER_SHUTDOWN)
    finding.fix = ERRORS[SHUT_DOWN].fix
    add_cuda_failure(finding, run, process, failure)
    if function := moment.handler.function if moment.handler else moment.called_by_loader:
        finding.handler = describe.native_frame(run, function)
        kind = "an exit handler" if moment.handler else "a library destructor"
        if moment.handler and (site := describe.short_site(run, moment.handler.registered)):
            kind += f" registered at {site}"
        finding.details.append(Detail("under", f"{describe.code(run, function)}, {kind}"))
    finding.details += way_in(run, moment)
    if crash:
        finding.signal, finding.time = crash.fault.signal, describe.time_of(run, crash.moment.time)
    return Verdict(finding, crash)
