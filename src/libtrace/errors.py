"""Errors that are shown to the user as a cause and a remedy."""


class LibtraceError(Exception):
    """A wrong call, or a file that cannot be read or written."""

    exit_status = 2

    def __init__(self, problem: str, *, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy


class CannotTrace(LibtraceError):
    exit_status = 125


class CommandNotExecutable(LibtraceError):
    exit_status = 126


class CommandNotFound(LibtraceError):
    exit_status = 127
