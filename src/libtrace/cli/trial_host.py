"""The libtrace of one of `doctor`'s trials. It leaves what was in its way in a file, for `doctor` to show.

Usage: python -m libtrace.cli.trial_host COMPLAINT TRACE (run COMMAND... | attach PID)
"""

import sys
from pathlib import Path

from libtrace.cli.own_process import own_process
from libtrace.errors import LibtraceError
from libtrace.recording import AttachOptions, Listener, Recording, RunOptions, start_attach, start_run


class _Complaints(Listener):
    def __init__(self, path: Path) -> None:
        self._path = path

    def note(self, complaint: str) -> None:
        """The first is the cause of the others."""
        if not self._path.exists():
            self._path.write_text(complaint, encoding="utf-8", errors="backslashreplace")

    def on_error(self, error: Exception, trace: Path) -> None:
        self.note(f"an internal error cost the summary ({error!r}). Please report this.")


def main(complaint: str, trace: str, kind: str, *arguments: str) -> None:
    own, complaints = own_process(), _Complaints(Path(complaint))
    recording: Recording
    try:
        if kind == "attach":
            own.before_attach()
            joined = AttachOptions(pid=int(arguments[0]), is_interrupted=own.must_leave)
            recording = start_attach(joined, output=trace, listener=complaints)
        else:
            started = RunOptions(command=arguments, env=own.given_environment(), warn=complaints.note, parent=own)
            recording = start_run(started, output=trace, listener=complaints)
    except LibtraceError as error:
        complaints.note(f"{error}. {error.remedy}")
        own.exit(error.exit_status)
    result = recording.wait()
    if result.write_error:
        complaints.note(f"{trace} is incomplete: {result.write_error}. Make room, or set TMPDIR to another folder.")
    own.exit(result.returncode or 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
