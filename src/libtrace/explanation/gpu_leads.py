"""What a log's CUDA error says beyond its code: its line, and whose code met it."""

from libtrace.events import PythonFrame
from libtrace.findings import Detail, Finding
from libtrace.knowledge.cuda import ASSERTION, STICKY
from libtrace.knowledge.messages import quoted
from libtrace.knowledge.packages import package_in_message, package_of
from libtrace.logs.observations import CudaError
from libtrace.model.gpu import CudaFailure
from libtrace.vocabulary.verdicts import Rule
from libtrace.wording.gpu_targets import lacks_code


def _caller_of_framework(error: CudaError) -> PythonFrame | None:
    """Unless that is the user's own line, which has a detail of its own."""
    caller = next((each for each in error.python if package_of(each.path) != "torch"), None)
    return caller if caller and package_of(caller.path) else None


def add_gpu_leads(finding: Finding, error: CudaError, failure: CudaFailure) -> None:
    if error.line and not error.report and not error.line.startswith("#"):
        finding.details.insert(0, Detail("message", quoted(error.line.lstrip(": "))))
    if caller := _caller_of_framework(error):
        finding.details.append(Detail("called at", f"{caller.path}:{caller.line} in {caller.function}"))
    package = package_in_message(f"{error.source or ''} {error.line or ''}")
    if package and not finding.library:
        finding.details.append(Detail("met by", package))
        if finding.rule == Rule.GPU_ARCH_MISMATCH and not failure.kernel_owner:
            finding.message = lacks_code(package, failure.event.device)
            finding.fix = f"Install a build of {package} for a CUDA that supports this GPU, or build it here."
    if error.code == ASSERTION and not error.report:
        finding.likely.append("Most often an index or a label is out of range, as in an embedding or a loss.")
        finding.fix = f"{finding.fix} If it needs the GPU, CUDA_LAUNCH_BLOCKING=1 stops it at that line."
    elif error.code in STICKY and error.code != ASSERTION and finding.fix:
        finding.fix += (
            f" If the kernel is not your own, check the sizes, indexes and devices of what reaches "
            f"{package or 'its package'}; then try another version of that, and send this report to its maintainers."
        )
