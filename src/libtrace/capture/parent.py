"""What the calling process does for a command, beyond starting it."""

from collections.abc import Callable, Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    import psutil


class Parent:
    """This one does nothing, and so leaves the calling process as it is.

    A process that exists only for the command, as the command line's does, overrides these.
    """

    passes_descriptors = False  # all that can be inherited, and not only the three streams
    interrupts: Sequence[float] = ()  # when each Ctrl-C came, by time.monotonic

    @property
    def was_told_to_stop(self) -> bool:
        """Whether a Ctrl-C has come, or another signal that asks for the job's end."""
        return bool(self.interrupts)

    def command_line(self, command: Sequence[str]) -> str:
        """For Windows, where a program is given one string."""
        import subprocess

        return subprocess.list2cmdline(command)

    def before_start(self, *, may_time_out: bool) -> Callable[[], None] | None:
        """Return what the child is to call between its fork and its exec."""
        return None

    def before_gate(self) -> None:
        """Only a head start calls it, while the command is still held. `after_start` then comes once that runs."""

    def after_start(self, pid: int) -> None:
        """The session has started no thread yet."""

    def find_job(self, helpers: Sequence[int] = ()) -> "list[psutil.Process] | None":
        """The command and all that it has started. None leaves the search to the session, which may miss orphans.

        `helpers` are the session's own children, here and below.
        """
        return None

    def reap_orphans(self, helpers: Sequence[int] = ()) -> None:
        """Called again and again while the command runs."""

    def before_reaping(self) -> None:
        """The command has ended, and its pid may soon be another's."""
