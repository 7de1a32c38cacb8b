"""Words for the launches that may have caused a sticky error."""

from collections.abc import Iterator

from libtrace.findings import CudaSuspect, Detail
from libtrace.knowledge.demangling import demangle, plain_function
from libtrace.model import Run
from libtrace.model.gpu import Launch
from libtrace.model.suspects import Evidence, Suspect, Suspects
from libtrace.wording import describe
from libtrace.wording.grammar import and_more, counted_with_commas
from libtrace.wording.kernel_names import kernel_name

SUSPECTS_SHOWN, KERNELS_SHOWN = 6, 3
UNNAMED = "a kernel whose name is unknown"
REASONS = {
    Evidence.SINCE_LAST_WAIT: "a kernel's error shows only at a later call, so any launch since the last good "
    "synchronization may be the cause; the likeliest come first",
    Evidence.NAMED_LIKE_ASSERTION: "the first is named like the assertion's file or function; any launch since the "
    "last good synchronization may be the cause",
    Evidence.FUNCTION_OF_ASSERTION: "no other kernel launched since the last good synchronization can contain that "
    "assertion",
    Evidence.BLOCKING: "launches were blocking, so the error came from this one",
}


def _kernels(suspect: Suspect) -> list[str]:
    """Mangled."""
    return list(dict.fromkeys(each.event.kernel for each in suspect.captured or suspect.launches if each.event.kernel))


def _site(launch: Launch) -> str | None:
    return f"{line.path}:{line.line}" if (line := launch.line) else None


def _source(run: Run, launch: Launch) -> str | None:
    return run.sources.get((line.path, line.line)) if (line := launch.line) else None


def suspect_facts(run: Run, suspect: Suspect) -> CudaSuspect:
    first = suspect.launches[0]
    return CudaSuspect(
        kernels=list(map(kernel_name, _kernels(suspect))),
        launches=sum(each.event.count for each in suspect.launches),
        library=first.library.name if first.library else None,
        site=_site(first),
        source=_source(run, first),
        is_graph=first.event.graph,
        is_indirect=first.is_indirect,
        capture_site=_site(suspect.captured[0]) if suspect.captured else None,
        python_stack=[describe.python_line(run, frame) for frame in first.moment.python],
    )


def _what(suspect: Suspect) -> str:
    kernels, count = _kernels(suspect), sum(each.event.count for each in suspect.launches)
    if len(kernels) > 1:
        plain = list(dict.fromkeys(plain_function(demangle(each)) for each in kernels))[:KERNELS_SHOWN]
        words = ", ".join(plain) + and_more(len(kernels) - len(plain))
    else:
        words = kernel_name(kernels[0]) if kernels else UNNAMED
    if suspect.launches[0].event.graph:
        words = f"a CUDA graph with {words}" if kernels else "a CUDA graph"
    if count == 1:
        return words
    return f"{words}; {count:,} launches" if len(kernels) > 1 else f"{words}, {counted_with_commas(count, 'time')}"


def _where(run: Run, launch: Launch) -> str:
    """`by libtorch_cuda.so, in embedding, at train.py:12  x = table(ids)`."""
    parts = [f"by {launch.library.name}"] if launch.library else []
    if (line := launch.line) is None:
        return ", ".join(parts) or "at an unknown place"
    place = f"{describe.short_line(run, line)}  {_source(run, launch) or ''}".rstrip()
    if launch.is_of_backward_pass:
        return ", ".join([*parts, f"{'perhaps ' if launch.is_guess else ''}in the backward pass started at {place}"])
    if launch.is_indirect:
        return ", ".join([*parts, f"on a thread of its own, while the program was at {place}"])
    innermost = launch.moment.python[0]
    if innermost != line and innermost.function.isidentifier():
        parts.append(f"in {innermost.function}")
    return ", ".join([*parts, f"at {place}"])


def suspect_details(run: Run, suspects: Suspects) -> Iterator[Detail]:
    for suspect in suspects.each[:SUSPECTS_SHOWN]:
        first = suspect.launches[0]
        yield Detail("suspect", _what(suspect))
        yield Detail("replayed" if first.event.graph else "launched", _where(run, first))
        if suspect.captured:
            yield Detail("captured", _where(run, suspect.captured[0]))
    if len(suspects.each) > SUSPECTS_SHOWN:
        more = counted_with_commas(len(suspects.each) - SUSPECTS_SHOWN, "more line")
        yield Detail("suspect", f"{more}, which the JSON report lists")
    yield Detail("why", REASONS[suspects.evidence])
