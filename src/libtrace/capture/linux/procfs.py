"""What /proc tells of a process or a thread, and psutil does not. OSError means that it is gone."""

from pathlib import Path


def status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _stat_field(pid: int, number: int) -> bytes:
    """Numbered as in proc(5). The second field, the name, may hold anything."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[number - 3]


def birth(pid: int) -> int:
    """In ticks since boot: psutil's own start time moves when the clock is set."""
    return int(_stat_field(pid, 22))


def is_running(pid: int) -> bool:
    """False if it is gone. A process whose main thread has ended looks like a zombie, but has other threads."""
    try:
        return _stat_field(pid, 3) not in (b"Z", b"X") or int(_stat_field(pid, 20)) > 1
    except OSError:
        return False
