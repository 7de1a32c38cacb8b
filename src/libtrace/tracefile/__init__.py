"""Reads and writes trace files: JSON Lines, appended to by every process of a run."""

from libtrace.tracefile.reader import find_traces, is_trace, newest_trace, read_trace
from libtrace.tracefile.writer import TraceFile

__all__ = ["TraceFile", "find_traces", "is_trace", "newest_trace", "read_trace"]
