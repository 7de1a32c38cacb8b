"""What is known of how a process came to its end, apart from faults."""

from typing import NamedTuple

from msgspec import Struct

from libtrace import events
from libtrace.model.image import Image
from libtrace.model.types import Lifetime, Location, Moment

# A traceback that reaches one of these has passed every frame. pytest, for one, also sets sys.last_value.
_OUTERMOST_FUNCTIONS = ("<module>", "_run_module_as_main")
# A child may be killed before it has written its first record.
START_SLACK = 1_000_000_000


class NotableMoment(NamedTuple):
    """A report may show its lines."""

    moment: Moment


class ExitCall(NamedTuple):
    event: events.ExitCall
    moment: Moment


class Refusal(NamedTuple):
    event: events.ThreadRefused
    moment: Moment
    routine: Location


class Termination(NamedTuple):
    """A death by SIGTERM."""

    moment: Moment  # of the main thread
    sender: int | None


class PythonException(NamedTuple):
    name: str
    moment: Moment


class FailedStart(NamedTuple):
    """An extension module had loaded, and raised."""

    module: Lifetime
    event: events.ImportFailed
    moment: Moment


def main_thread_of(event: events.ThreadEvent) -> Moment:
    return Moment(event.t, event.pid, python=event.main_thread.python if event.main_thread else ())


def _module_at(image: Image, path: str) -> Lifetime | None:
    """None if it was the load that failed."""
    mapped = (each for each in reversed(image.lifetimes) if each.unload_time is None)
    return next((each for each in mapped if path in (each.opened, each.path)), None)


class Ending(Struct, eq=False):
    exception: PythonException | None = None
    failed_starts: tuple[FailedStart, ...] = ()  # the last of each module
    exit_calls: tuple[ExitCall, ...] = ()
    daemons: tuple[tuple[int, Moment], ...] = ()  # each with its handle, as Python began to finalize
    refusal: Refusal | None = None  # the first
    task_limit: int | None = None
    unplaced_file: events.MappedFile | None = None  # for which its file system had no room
    memory: events.Memory | None = None  # the last
    killed_by: Moment | None = None  # the call that sent it SIGKILL
    noticed: Moment | None = None  # where its parent learned of that
    termination: Termination | None = None
    sizes: tuple[events.Memory, ...] = ()  # few, since each peak is well above the one before

    def observe(self, event: events.ProcessEvent, image: Image) -> NotableMoment | Refusal | ExitCall | None:
        match event:
            case events.PythonException() if not event.python or event.python[-1].function in _OUTERMOST_FUNCTIONS:
                self.exception = PythonException(event.name, image.moment(event))
                return NotableMoment(self.exception.moment)
            case events.ImportFailed() if module := _module_at(image, event.path):
                others = (each for each in self.failed_starts if each.module is not module)
                self.failed_starts = (*others, FailedStart(module, event, image.moment(event)))
                return NotableMoment(self.failed_starts[-1].moment)
            case events.ExitCall():
                self.exit_calls += (ExitCall(event, image.moment(event)),)
                return self.exit_calls[-1]
            case events.DaemonThread():
                self.daemons += ((event.handle, image.moment(event)),)
            case events.ThreadRefused() if self.refusal is None:
                self.refusal = Refusal(event, image.moment(event), image.space.locate(event.routine))
                return self.refusal
            case events.TaskLimit():
                self.task_limit = event.limit
            case events.NoSpace():
                self.unplaced_file = event.mapping
            case events.Memory():
                self.memory = event
                self.sizes += (event,)
        return None


ENDING_EVENTS = (
    *(events.PythonException, events.ImportFailed, events.ExitCall, events.DaemonThread),
    *(events.ThreadRefused, events.TaskLimit, events.NoSpace, events.Memory),
)
