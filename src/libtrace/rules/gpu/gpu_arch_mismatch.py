"""gpu-arch-mismatch: a library has kernels with no code that the GPU can run."""

from collections.abc import Iterator

from libtrace.findings import Detail, Finding, Severity
from libtrace.knowledge.cuda import NO_IMAGE, is_cuda_library
from libtrace.model import Lifetime, Process, Run
from libtrace.model.gpu import CudaFailure
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording.cuda import add_cuda_failure
from libtrace.wording.fields import new_finding
from libtrace.wording.gpu_targets import add_coverage, lacks_code, rebuild_for

_NOT_BUILT_FOR_IT = (
    "The GPU is newer or older than those that it was built for. If only some of its source files leave this GPU out, "
    "it fails only at times."
)


def gpu_arch_mismatch(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        if (failure := process.cuda.first_failure([NO_IMAGE])) and failure.is_followed:
            yield Verdict(_finding(run, process, failure))


def _severity(run: Run, process: Process, owner: Lifetime | None) -> Severity:
    """NVIDIA's libraries try code, and fall back on other. A log that only warns shows no more than that."""
    if process.has_failed:
        return "error"
    return "note" if (owner and is_cuda_library(owner.name)) or not run.source.has_history else "warning"


def _finding(run: Run, process: Process, failure: CudaFailure) -> Finding:
    owner, device = failure.kernel_owner, failure.event.device
    message = lacks_code(owner.name if owner else None, device)
    finding = new_finding(run, process, Rule.GPU_ARCH_MISMATCH, _severity(run, process, owner), message, Cause.LAUNCHED)
    facts = add_cuda_failure(finding, run, process, failure)
    finding.fix = rebuild_for(device)
    if owner and owner.is_named:
        finding.library, finding.path = owner.name, owner.path
    coverage = run.gpu_coverage.get((owner.file, device)) if owner else None
    if coverage and coverage.unfit:
        add_coverage(finding, facts, coverage)
    if process.cuda.gpus:
        named = " and ".join(f"{major}.{minor}" for major, minor in process.cuda.gpus)
        finding.details.append(Detail("GPUs", f"compute capability {named}"))
    if not run.source.has_files:
        finding.likely.append(_NOT_BUILT_FOR_IT)
        finding.fix += " For PyTorch itself, torch.cuda.get_arch_list() shows the GPUs that a build supports."
    return finding
