"""Puts the model's places and moments into the report's words."""

import itertools

from libtrace.deferred import regex
from libtrace.events import PythonFrame
from libtrace.findings import NativeFrame, PythonLine, Step
from libtrace.knowledge.demangling import brief
from libtrace.knowledge.paths import file_name, shortened
from libtrace.model import Lifetime, Location, Moment, Run
from libtrace.vocabulary.records import Phase

PHASE_WORDS: dict[str, str] = {
    Phase.PYTHON_ATEXIT: "while Python was joining its threads or running atexit callbacks",
    Phase.PYTHON_FINALIZING: "while Python was finalizing",
    Phase.PYTHON_FINALIZED: "at the end of Python's finalization",
    Phase.EXIT_HANDLERS: "at exit, in the C exit handlers",
    Phase.LIBRARY_DESTRUCTORS: "at exit, in the libraries' destructors",
}
OUTER_CALLERS_SHOWN = 2
_OF_PYTEST = regex(r"[/\\]_pytest[/\\]")
_OF_PLUGGY = regex(r"[/\\]pluggy[/\\]")


def seconds(nanoseconds: int) -> float:
    return round(nanoseconds / 1e9, 6)


def time_of(run: Run, nanoseconds: int | None) -> float | None:
    return seconds(nanoseconds) if nanoseconds is not None and run.source.has_history else None


def native_frame(run: Run, location: Location) -> NativeFrame:
    library = location.library.name if location.library and location.library.is_named else None
    line = run.native_line(location)
    return NativeFrame(
        address=location.address,
        library=library,
        symbol=run.symbol_name(location),
        offset=location.offset,
        file=line.path if line else None,
        line=line.line if line else None,
    )


def python_line(run: Run, frame: PythonFrame) -> PythonLine:
    source = run.sources.get((frame.path, frame.line))
    return PythonLine(path=frame.path, line=frame.line, function=frame.function, source=source)


def _placed(library: Lifetime, location: Location) -> str:
    return library.name if location.offset is None else f"{library.name}+{location.offset:#x}"


def _at_line(run: Run, location: Location) -> str:
    line = run.native_line(location)
    return f", at {file_name(line.path)}:{line.line}" if line else ""


def code_and_line(run: Run, location: Location) -> str:
    """`release in libjit.so, at jit.c:12`."""
    return code(run, location) + _at_line(run, location)


def size(count: int) -> str:
    """Of bytes, in the units of `ls -h` and of a container's limits."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} bytes"


def code(run: Run, location: Location) -> str:
    """`release in libjit.so`, or `libjit.so+0x1109` where no symbol covers it."""
    if location.library is None:
        return "an unknown place" if location.address is None else f"{location.address:#x}, outside any library"
    name = run.symbol_name(location)
    if name and not location.library.is_named:
        return brief(name)
    return f"{brief(name)} in {location.library.name}" if name else _placed(location.library, location)


def exact_place(run: Run, location: Location) -> str:
    """`release (libjit.so+0x1109)`."""
    if location.library is None or not location.library.is_named:
        return code(run, location)
    place = _placed(location.library, location)
    name = run.symbol_name(location)
    if name:
        return f"{brief(name)} ({place}){_at_line(run, location)}"
    was_read = run.source.has_files and (run.source.has_history or location.library.file is not None)
    return f"{place}, which no symbol covers" if was_read and location.offset is not None else place


def _native_site(run: Run, location: Location) -> str | None:
    if location.library is None:
        return None
    name = run.symbol_name(location)
    return f"{location.library.name}!{name}" if name else _placed(location.library, location)


def site(run: Run, moment: Moment | None) -> str | None:
    if moment is None:
        return None
    if frame := moment.user_frame:
        return f"{frame.path}:{frame.line}"
    return next((_native_site(run, caller) for caller in moment.native_callers), None)


def short_line(run: Run, frame: PythonFrame) -> str:
    """Relative to the command's folder, or to site-packages."""
    return f"{shortened(frame.path, run.header.cwd)}:{frame.line}"


def short_site(run: Run, moment: Moment) -> str | None:
    frames = moment.user_frames
    return short_line(run, frames[0]) if frames else site(run, moment)


def own_line(run: Run, moment: Moment) -> str | None:
    """The innermost line of the user's own, or else of a package."""
    return next((short_line(run, frame) for frame in (*moment.own_frames, *moment.user_frames)), None)


def _without_pytest(callers: list[PythonFrame]) -> list[PythonFrame]:
    """pytest runs a test through pluggy, so the frames from there outwards are the same for every test."""
    if not any(_OF_PYTEST.search(frame.path) for frame in callers):
        return callers
    inner = itertools.takewhile(lambda frame: not _OF_PLUGGY.search(frame.path), callers)
    return [frame for frame in inner if not _OF_PYTEST.search(frame.path)]


def _outer_lines(run: Run, moment: Moment) -> list[str]:
    """The nearest callers; and the user's own line, however far out that is."""
    innermost, *callers = moment.user_frames
    callers = _without_pytest(callers)
    shown = [innermost, *callers[:OUTER_CALLERS_SHOWN]]
    own = [frame for frame in moment.own_frames[:1] if frame in callers and frame not in shown]
    labelled = [
        *(("called from", frame) for inner, frame in itertools.pairwise(shown) if frame[:2] != inner[:2]),
        *(("under", frame) for frame in own),
    ]
    return [
        f"{label} {short_line(run, frame)}  {run.sources.get((frame.path, frame.line), '')}".rstrip()
        for label, frame in labelled
    ]


def python_step(run: Run, event: str, moment: Moment | None, time: int) -> Step:
    """The user's line, and those that called it."""
    if moment and (frames := moment.user_frames):
        where, source = short_line(run, frames[0]), run.sources.get((frames[0].path, frames[0].line))
        return Step(time=time_of(run, time), event=event, where=where, source=source, context=_outer_lines(run, moment))
    is_earlier = moment is not None and moment.before_attach
    return Step(time=time_of(run, time), event=event, where="before the attach" if is_earlier else "in native code")


def step(run: Run, event: str, moment: Moment, time: int) -> Step:
    """The site, with a little of what led there."""
    frames, callers = moment.user_frames, moment.native_callers
    found = Step(time=seconds(time), event=event, where=short_site(run, moment) or "an unknown place")
    if frames:
        found.source = run.sources.get((frames[0].path, frames[0].line))
        if callers and not (callers[0].is_bridge or callers[0].is_interpreter):
            found.context.append(f"through {code(run, callers[0])}")
        found.context += _outer_lines(run, moment)
    else:
        for caller in callers[1 : 1 + OUTER_CALLERS_SHOWN]:
            if not run.symbol_name(caller) or run.symbol_name(caller) == "_start" or caller.is_interpreter:
                break
            found.context.append(f"called from {code(run, caller)}")
    if moment.phase:
        found.context.append(PHASE_WORDS.get(moment.phase, moment.phase))
    return found


def lifetime_steps(run: Run, library: Lifetime, pid: int) -> list[Step]:
    """Its load and, if it had one, its unload. `pid` is the process that the finding is about."""
    if not run.source.has_history:
        return []
    if library.before_attach:
        steps = [Step(time=None, event="loaded", where="before the attach")]
    elif library.load is None:
        steps = [Step(time=seconds(library.load_time), event="loaded", where="with the program")]
    else:
        steps = [step(run, "loaded", library.load, library.load_time)]
    if library.requested:
        steps[0].context.append(f"as a dependency of {library.requested}")
    if library.unload and library.unload_time is not None:
        steps.append(step(run, "unloaded", library.unload, library.unload_time))
        if library.failure:
            steps[1].context.append(f"as the load failed: {file_name(library.failure)}")
        if library.closed:
            steps[1].context.append(f"along with {library.closed}, its last user")
    for shown, moment in zip(steps, (library.load, library.unload), strict=False):
        if moment and moment.pid != pid:
            shown.context.append(f"in process {moment.pid}, before the fork")
    return steps
