"""The rules. Each is a pure function from the model to findings."""

from collections.abc import Callable, Iterator

from libtrace.findings import Finding
from libtrace.model import Run
from libtrace.rules.blas_crash import blas_crash
from libtrace.rules.crash import crash
from libtrace.rules.cuda_error import cuda_error
from libtrace.rules.dangling_reference import dangling_reference
from libtrace.rules.duplicate_runtime import duplicate_runtime
from libtrace.rules.file_changed import file_changed
from libtrace.rules.fork_after_threads import fork_after_threads
from libtrace.rules.gpu_arch_mismatch import gpu_arch_mismatch
from libtrace.rules.hang import hang
from libtrace.rules.incomplete_trace import incomplete_trace
from libtrace.rules.load_failure import load_failure
from libtrace.rules.loader_deadlock import loader_deadlock
from libtrace.rules.oversubscription import oversubscription
from libtrace.rules.shadowed_library import shadowed_library
from libtrace.rules.symbol_capture import symbol_capture
from libtrace.rules.system_after_fork import system_after_fork
from libtrace.rules.thread_limit_ignored import thread_limit_ignored
from libtrace.rules.use_after_unload import use_after_unload

Rule = Callable[[Run], Iterator[Finding]]

# These need no whole trace. The most specific come first: of several findings for one fault, the first is kept.
LIVE_RULES: tuple[Rule, ...] = (
    *(use_after_unload, file_changed, fork_after_threads, system_after_fork, duplicate_runtime),
    *(symbol_capture, shadowed_library, blas_crash, load_failure, cuda_error, gpu_arch_mismatch, crash),
    dangling_reference,
)
RULES: tuple[Rule, ...] = (*LIVE_RULES, loader_deadlock, hang, oversubscription, thread_limit_ignored, incomplete_trace)
