"""The rules. Each is a pure function from the model to findings."""

from collections.abc import Callable, Iterator

from libtrace.findings import Finding
from libtrace.model import Run
from libtrace.rules.crash import crash
from libtrace.rules.dangling_reference import dangling_reference
from libtrace.rules.incomplete_trace import incomplete_trace
from libtrace.rules.use_after_unload import use_after_unload

Rule = Callable[[Run], Iterator[Finding]]

# The most specific first: of several findings for one fault, the first is kept.
LIVE_RULES: tuple[Rule, ...] = (use_after_unload, crash, dangling_reference)  # these need no whole trace
RULES: tuple[Rule, ...] = (*LIVE_RULES, incomplete_trace)
