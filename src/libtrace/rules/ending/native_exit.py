"""native-exit: a library, not Python, ended the process with a status other than 0, and no other rule says why."""

from collections.abc import Iterator

from libtrace.findings import Detail, Finding
from libtrace.model import Location, Process, Run
from libtrace.model.diagnoses import first_caller, inner_frames
from libtrace.model.endings import ExitCall
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording import describe
from libtrace.wording.crashes import maintainers
from libtrace.wording.faults import thread_detail, thread_step
from libtrace.wording.fields import add_package, new_finding, set_library, set_moment


def native_exit(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        calls = (each for each in process.ending.exit_calls if each.event.status == process.status)
        call = next(calls, None) if process.image.python and not process.fatal_crash else None
        if call and (place := _exiting_library(run, call)) and not _is_own_child(process, call):
            yield Verdict(_finding(run, process, call, place), process, is_last_resort=True)


def _exiting_library(run: Run, call: ExitCall) -> Location | None:
    """Not where Python, or Python code through ctypes, asked for it."""
    frames = call.moment.native
    outside = next((frame for frame in frames if not frame.is_system), None)
    if (
        outside is None
        or outside.is_interpreter
        or outside.is_bridge
        or (outside.library and outside.library.is_program)
    ):
        return None
    place = first_caller(run, frames) or outside
    return outside if place.is_bridge or any(each.is_interpreter for each in inner_frames(run, frames)) else place


def _is_own_child(process: Process, call: ExitCall) -> bool:
    """A library that forks a child to try something reads the answer from its status."""
    return process.fork is not None and process.fork.python == call.moment.python


def _finding(run: Run, process: Process, call: ExitCall, place: Location) -> Finding:
    name, moment = place.library.name if place.library else "native code", call.moment
    message = f"{name} ended the process with status {call.event.status}"
    finding = new_finding(run, process, Rule.NATIVE_EXIT, "error" if run.has_failed else "note", message)
    set_library(finding, run, place.library)
    set_moment(finding, run, moment)
    finding.symbol, finding.offset, finding.thread_name = run.symbol_name(place), place.offset, call.event.thread_name
    finding.details.append(Detail("exit from", describe.exact_place(run, place)))
    if moment.thread != (process.main_thread or process.pid):
        finding.details.append(thread_detail(call.event, moment))
    add_package(finding)
    finding.history.append(thread_step(run, "exited", call.event, moment))
    line = describe.own_line(run, moment)
    finding.fix = (
        f"Python cannot catch this. See what {name} printed last{f', and what {line} gave it' if line else ''}. "
        "To survive it, make that call in a child process. "
        f"The lasting fix is for {maintainers(run, place.library)} to return an error."
    )
    if call.event.interrupted:
        finding.details.append(Detail("under", "a signal handler"))
        finding.fix = f"{name} has its own handler for a signal, and exits from it. Find out what sent that signal."
    return finding
