"""A C++ exception that nothing caught, with the stack that PyTorch or DGL prints for it."""

import re
from collections.abc import Iterator

from libtrace.logs.sightings import Fault
from libtrace.logs.stacks import cpp_trace

_TERMINATE = re.compile(r"terminate called after throwing an instance of '(.+?)'\s+what\(\): +(.*)")


def parse(text: str) -> Iterator[Fault]:
    if (found := _TERMINATE.search(text)) and (trace := cpp_trace(text, found.start())):
        frames = [frame for frame in trace[1] if not re.match(r"c10::(Error|detail::)|dmlc::", frame.symbol or "")]
        yield Fault(format=trace[0], signal="SIGABRT", message=f"nothing caught {found[1]}: {found[2]}", native=frames)
