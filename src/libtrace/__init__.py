"""Traces native-library loads and unloads, and names the code that ran after its library was gone."""

import os
from typing import TYPE_CHECKING

from libtrace.errors import LibtraceError
from libtrace.version import __version__

if TYPE_CHECKING:
    from libtrace.findings import Report

__all__ = ["LibtraceError", "__version__", "analyze"]


def analyze(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> "Report":
    """Return the report for one or more traces, or folders of them. Raises LibtraceError if one cannot be read."""
    # Imported late, since `libtrace run` starts the program before it needs any of this.
    from libtrace.analysis import analyze_paths

    return analyze_paths([path, *more])
