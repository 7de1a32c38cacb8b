"""What /proc tells of a process or a thread. OSError means that it is gone."""

import os

from libtrace.deferred import Log, NamedTuple
from libtrace.errors import CannotTrace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal


log = Log(__name__)

KERNEL_THREAD_FLAG, NEVER_EXECUTED_FLAG = 0x200000, 0x40


def status(pid: "int | Literal['self']") -> dict[str, str]:
    with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
        lines = file.read().decode(errors="replace").split("\n")
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_of_own_namespace() -> bool:
    """If not, as after `unshare --pid` alone, a pid means one process to /proc and another to a system call."""
    try:
        own = status("self")
    except FileNotFoundError:  # it is of a namespace that does not hold this process, or is not mounted
        return False
    # NSpid has one number for each namespace from that of /proc inwards. Two of them may be equal by chance.
    return own.get("NSpid", own["Pid"]).split() == [str(os.getpid())]


def foreign_namespace() -> CannotTrace:
    return CannotTrace(
        "/proc is not that of libtrace's PID namespace",
        remedy="Mount one for the namespace, as unshare --mount-proc does.",
    )


def _stat_fields(pid: int, *numbers: int) -> list[bytes]:
    """Numbered as in proc(5). The second field, the name, may hold anything."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
        fields = stat.read().rpartition(b")")[2].split()
    return [fields[number - 3] for number in numbers]


def _stat_field(pid: int, number: int) -> bytes:
    return _stat_fields(pid, number)[0]


def birth(pid: int) -> int:
    """In ticks since boot: psutil's own start time moves when the clock is set."""
    return int(_stat_field(pid, 22))


def birth_and_parent(pid: int) -> tuple[int, int]:
    born, parent = _stat_fields(pid, 22, 4)
    return int(born), int(parent)


def has_own_clock(pid: int) -> bool:
    """Whether a time namespace shifts its time since boot against libtrace's."""
    try:
        with open(f"/proc/{pid}/timens_offsets", "rb") as its, open("/proc/self/timens_offsets", "rb") as own:
            return its.read() != own.read()
    except OSError:  # also before Linux 5.6, which has no such namespaces
        return False


def ancestors_up_to(root: int, pid: int) -> tuple[int, ...]:
    """Its parent first. Empty unless it descends from `root`."""
    ancestors: list[int] = []
    born, parent = birth_and_parent(pid)
    while pid != root:
        try:
            pid, childs_birth, (born, parent) = parent, born, birth_and_parent(parent)
        except OSError:  # it has just ended; or there is no parent
            return ()
        if born > childs_birth:
            return ()
        ancestors.append(pid)
    return tuple(ancestors)


def inner_id(tid: int) -> int:
    """By which it knows itself, in its own PID namespace."""
    return int(status(tid).get("NSpid", str(tid)).split()[-1])


def is_kernel_thread(pid: int) -> bool:
    return bool(int(_stat_field(pid, 9)) & KERNEL_THREAD_FLAG)


def is_fork(pid: int) -> bool:
    """Whether it has started no program of its own."""
    return bool(int(_stat_field(pid, 9)) & NEVER_EXECUTED_FLAG)


def is_between_programs(pid: int) -> bool:
    """The kernel notes where a program's code is as the last step of an exec."""
    return int(_stat_field(pid, 26)) == 0


def zombie_status(pid: int) -> int | None:
    return int(_stat_field(pid, 52)) if _stat_field(pid, 3) == b"Z" else None


def is_on_a_cpu(tid: int) -> bool:
    """Or waiting for one."""
    return _stat_field(tid, 3) == b"R"


def last_cpu(tid: int) -> int:
    return int(_stat_field(tid, 39))


def is_stopped(pid: int) -> bool:
    return _stat_field(pid, 3) == b"T"


def has_ended(tid: int) -> bool:
    """Of one thread. It raises nothing, and nor do the functions below."""
    try:
        return _stat_field(tid, 3) in (b"Z", b"X")
    except OSError:
        log.debug("Thread %d is gone", tid, exc_info=True)
        return True


def has_children() -> bool:
    """Of this process."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # the kernel's way to say no
        return False
    return True


def awaits_signal(pid: int) -> bool:
    """Whether one has been sent to the process that its main thread could take."""
    try:
        fields = status(pid)
        return bool(int(fields["ShdPnd"], 16) & ~int(fields["SigBlk"], 16))
    except OSError:
        log.debug("Process %d is gone", pid, exc_info=True)
    return False


def threads(pid: int) -> list[int]:
    """The main thread is the first, even when it has ended before the others."""
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        log.debug("Process %d is gone", pid, exc_info=True)
        return []


def live_threads(pid: int) -> list[int]:
    return [tid for tid in threads(pid) if tid != pid or not has_ended(tid)]


def live_thread(pid: int) -> int:
    """A main thread that has ended shows nothing of its process, so another may have to stand for it."""
    return next(iter(live_threads(pid)), pid)


def is_running(pid: int) -> bool:
    return bool(live_threads(pid))


class Tracer(NamedTuple):
    name: str
    pid: int

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})"


def tracer(pid: int) -> Tracer | None:
    """Another process than this one that traces it."""
    try:
        if thread := int(status(pid).get("TracerPid", 0)):
            found = status(thread)
            return None if int(found["Tgid"]) == os.getpid() else Tracer(found["Name"], int(found["Tgid"]))
    except OSError:
        log.debug("Process %d or its tracer is gone", pid, exc_info=True)
    return None


def same_program(first: int, second: int) -> bool:
    try:
        return os.path.samefile(f"/proc/{first}/exe", f"/proc/{second}/exe")
    except OSError:
        log.debug("The programs of processes %d and %d cannot be compared", first, second, exc_info=True)
        return False
