"""Whether a crash shows that one library was harmed by getting another."""

import itertools

from libtrace.model import Crash, Lifetime


def is_same(library: Lifetime | None, other: Lifetime) -> bool:
    """A forked child has its own copy of each lifetime."""
    return library is not None and (library.start, library.load_time) == (other.start, other.load_time)


def crashed_in_call(crash: Crash, caller: Lifetime, callee: Lifetime) -> bool:
    """Whether it is in `callee`, which `caller` had called."""
    libraries = (frame.library for frame in crash.moment.native if not frame.is_system)
    inner, outer = [*(library for library, _ in itertools.islice(itertools.groupby(libraries), 2)), None, None][:2]
    return crash.fault.sender in (None, crash.fault.pid) and is_same(inner, callee) and is_same(outer, caller)
