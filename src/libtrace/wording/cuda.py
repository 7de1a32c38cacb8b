"""What every finding about an error from CUDA says."""

from collections.abc import Iterator

from libtrace.deferred import regex
from libtrace.findings import CudaFacts, Detail, Finding
from libtrace.knowledge.cuda import STICKY
from libtrace.knowledge.demangling import plain_function
from libtrace.model import Location, Process, Run
from libtrace.model.gpu import CudaFailure
from libtrace.model.suspects import Evidence, suspects_of
from libtrace.wording import describe
from libtrace.wording.fields import add_step, set_library, set_moment
from libtrace.wording.grammar import counted_with_commas
from libtrace.wording.kernel_names import kernel_name
from libtrace.wording.logs import users_frame
from libtrace.wording.suspects import suspect_details, suspect_facts

SUSPECTS_SHOWN = 5
SINGLE_ECHOES = 1000  # as in the recorder
STATIC_RUNTIME = regex(r"libcudart_static_|_*cuda[A-Z]|__cudart|__device_stub_")


def _kernels_alone(failure: CudaFailure) -> Iterator[Detail]:
    """For a trace that lacks the places of the launches."""
    launches = failure.event.launches
    for name, count in launches[:SUSPECTS_SHOWN]:
        times = f", {count} times" if count > 1 else ""
        yield Detail("suspect", (kernel_name(name) or "a kernel whose name is unknown") + times)
    if len(launches) > SUSPECTS_SHOWN or failure.event.more_launches:
        yield Detail("suspect", "and earlier ones")
    if launches:
        yield Detail(
            "since", "the last good synchronization, the latest first: a kernel's error shows only at a later call"
        )


def _caller(run: Run, failure: CudaFailure) -> Location | None:
    """Past the frames of a runtime that is linked into the caller's library."""
    first = failure.caller
    own = (frame for frame in failure.moment.native if first and frame.library is first.library)
    return next((frame for frame in own if not STATIC_RUNTIME.match(run.symbol_name(frame) or "")), first)


def _code_words(run: Run, place: Location) -> str:
    """A function that launches a kernel may have a page of template arguments."""
    name = run.symbol_name(place)
    return (
        f"{plain_function(name)} in {place.library.name}"
        if name and place.library and place.library.is_named
        else describe.code(run, place)
    )


def _add_suspects(finding: Finding, facts: CudaFacts, run: Run, process: Process, failure: CudaFailure) -> None:
    for each in process.cuda.assertions:
        facts.source, facts.assertion = facts.source or each.source, facts.assertion or each.condition
        inside = f"in {each.name} " if each.name else ""
        finding.details.append(Detail("assertion", f"`{each.condition}`, {inside}at {each.source}"))
    suspects = suspects_of(process.cuda, failure)
    if suspects.each:
        facts.suspects = [suspect_facts(run, each) for each in suspects.each]
        finding.details += suspect_details(run, suspects)
    if failure.event.forgot_launches:
        finding.details.append(
            Detail("unknown", "there were too many places of launches, and the oldest were forgotten")
        )
    if suspects.each and suspects.evidence is Evidence.FUNCTION_OF_ASSERTION:
        facts.kernels = list(dict.fromkeys(kernel for each in facts.suspects for kernel in each.kernels))


def add_cuda_failure(finding: Finding, run: Run, process: Process, failure: CudaFailure) -> CudaFacts:
    event, moment, caller = failure.event, failure.moment, _caller(run, failure)
    is_sticky = event.code in STICKY
    suspects = [name for name, _ in event.launches if name] if is_sticky else []
    echoes = process.cuda.echoes[event.code] + sum(each.event.code == event.code for each in process.cuda.failures) - 1
    facts = finding.cuda = CudaFacts(
        code=event.code or None, old_code=event.old_code, call=event.call, source=event.source, echoes=echoes
    )
    facts.kernels = list(map(kernel_name, [event.kernel] if event.kernel and not suspects else suspects))
    facts.device = "{}.{}".format(*event.device) if event.device else None
    is_worth_naming = caller and not caller.is_bridge and caller is not users_frame(run, moment)
    rows = {
        "old code": event.old_code and f"{event.old_code}, as CUDA numbered it before 10.1",
        "report": event.report,
        "source": event.source,
        "kernel": facts.kernels[0] if facts.kernels and not suspects else None,
        "call": event.call,
        "from": _code_words(run, caller) if caller and is_worth_naming else None,
    }
    if is_sticky:
        _add_suspects(finding, facts, run, process, failure)
    finding.details += [Detail(label, text) for label, text in rows.items() if isinstance(text, str)]
    finding.details += _kernels_alone(failure) if is_sticky and not facts.suspects else ()
    if echoes:
        # The last hundredth of a large count is written only as the process ends, which a kill forestalls.
        least = "at least " if echoes > SINGLE_ECHOES and not (process.exit_event or process.crashes) else ""
        times = counted_with_commas(echoes, "time")
        finding.details.append(Detail("echoes", f"later calls repeated the error {least}{times}"))
    if caller and caller.library:
        set_library(finding, run, caller.library)
        finding.caller = describe.native_frame(run, caller)
    set_moment(finding, run, moment)
    add_step(finding, run, describe.python_step(run, "failed", moment, moment.time))
    return facts
