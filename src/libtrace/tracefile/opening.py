"""Names and opens the file of a new trace. A head start uses it, so it imports little."""

import contextlib
import itertools
import os
import stat
import sys
from collections.abc import Iterator, Mapping

from libtrace.deferred import Log
from libtrace.errors import LibtraceError
from libtrace.knowledge.launchers import seat_in

if sys.platform == "win32":
    from libtrace.tracefile.windows import SharedFile, clock, make_private, rename_without_replacing
else:
    from libtrace.tracefile.posix import SharedFile, clock, make_private, rename_without_replacing

log = Log(__name__)

_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\", **{code: f"\\u{code:04x}" for code in range(ord(" "))}}


def _unique_names(label: str, pid: int) -> Iterator[str]:
    runs = itertools.groupby(label, lambda letter: letter.isascii() and (letter.isalnum() or letter in "_.-"))
    stem = f"libtrace-{''.join(''.join(letters) if is_plain else '_' for is_plain, letters in runs)[:60]}-{pid}"
    yield f"{stem}.jsonl"
    yield from (f"{stem}-{number}.jsonl" for number in itertools.count(2))


def _json(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_json(name)}:{_json(each)}" for name, each in value.items()) + "}"
    if isinstance(value, tuple):
        return "[" + ",".join(map(_json, value)) + "]"
    return f'"{value.translate(_ESCAPES)}"' if isinstance(value, str) else repr(value).lower()


class NewTrace:
    """Opened before the program starts, so that a bad path stops nothing, and emptied only once it has started."""

    def __init__(self, output: str | None, label: str, *, overwrite: bool) -> None:
        self.origin = clock()
        self.write_error: str | None = None
        self.first_lines: list[tuple[bytes, bool]] = []  # each with whether it can be read back
        self._label = label
        self._is_new = True
        self._names_itself = not output or output.endswith(("/", os.sep)) or os.path.isdir(output)
        self.path = output or ""
        try:
            self.file = self._create_in_folder() if self._names_itself else self._open_file(overwrite)
        except OSError as error:
            raise LibtraceError(
                f"cannot write a trace to {output or 'the current folder'}: {error.strerror}",
                remedy="Name a place that you can write to with -o FILE or -o FOLDER/.",
            ) from None
        self.status = os.fstat(self.file.descriptor)
        self.real_path = os.path.realpath(self.path)  # this process may change its folder

    def _create_in_folder(self) -> SharedFile:
        folder, names = self.path, _unique_names(self._label, os.getpid())
        os.makedirs(folder or os.curdir, exist_ok=True)
        while True:
            self.path = os.path.join(folder, next(names))
            with contextlib.suppress(FileExistsError):
                return SharedFile(self.path, is_new=True)

    def _open_file(self, overwrite: bool) -> SharedFile:
        with contextlib.suppress(FileExistsError):
            return SharedFile(self.path, is_new=True)
        self._is_new = False
        is_device = sys.platform != "win32" and os.path.exists(self.path) and stat.S_ISCHR(os.stat(self.path).st_mode)
        if not (os.path.isfile(self.path) or is_device):
            raise LibtraceError(f"{self.path} is not a regular file", remedy="Name a file or a folder with -o.")
        if not overwrite:
            remedy = "Add --force to overwrite it, or change -o."
            if seat_in(os.environ):
                remedy = "The ranks of a job need a folder: end its name in /. For one rank, --force overwrites it."
            raise LibtraceError(f"{self.path} already exists", remedy=remedy)
        return SharedFile(self.path, is_new=False)

    def discard(self) -> None:
        """The program did not start."""
        self.file.close()
        if self._is_new:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.real_path)

    def claim(self, pid: int) -> None:
        """The program has started, with this pid."""
        if not self._is_new and stat.S_ISREG(self.status.st_mode):
            os.ftruncate(self.file.descriptor, 0)
            try:
                make_private(self.real_path)
            except OSError:  # another user's file
                log.debug("The trace could not be made private", exc_info=True)
        if self._names_itself:
            try:
                self._rename_after(pid)
            except OSError:  # a file system without links
                log.debug("The trace keeps its first name", exc_info=True)

    def _rename_after(self, pid: int) -> None:
        for name in _unique_names(self._label, pid):
            with contextlib.suppress(FileExistsError):  # another run's trace
                path, real_path = (os.path.join(os.path.dirname(each), name) for each in (self.path, self.real_path))
                rename_without_replacing(self.real_path, real_path)
                self.path, self.real_path = path, real_path
                return

    def restart_clock(self) -> None:
        self.origin = clock()

    def now(self) -> int:
        return clock() - self.origin

    def write(self, line: bytes) -> bool:
        """Return whether it can be read back."""
        try:
            written = self.file.append(line)
            if written < len(line):
                self.write_error = "it could not grow"
        except OSError as error:
            log.debug("A record did not reach the trace", exc_info=True)
            written, self.write_error = 0, error.strerror
        return written == len(line) and stat.S_ISREG(self.status.st_mode)

    def write_first(self, tag: str, fields: Mapping[str, object]) -> None:
        """A record of a head start, before there is a TraceFile. An empty field is left out."""
        record = {"type": tag, "t": self.now(), **fields}
        line = _json({name: value for name, value in record.items() if value not in (None, (), {})}).encode() + b"\n"
        self.first_lines.append((line, self.write(line)))
