"""Words for device code that a GPU cannot run."""

from libtrace import events
from libtrace.findings import CudaFacts, Detail, Finding
from libtrace.knowledge.cuda import Capability, is_cuda_library
from libtrace.knowledge.paths import file_name
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording.kernel_names import kernel_name


def lacks_code(owner: str | None, device: Capability | None) -> str:
    gpu = "compute capability {}.{}".format(*device) if device else "this GPU"
    return f"{owner or 'a library'} has a kernel with no code for {gpu}"


def rebuild_for(device: Capability | None) -> str:
    dotted, joined = (f"{device[0]}.{device[1]}", f"{device[0]}{device[1]}") if device else ("X.Y", "XY")
    settings = f'TORCH_CUDA_ARCH_LIST="{dotted}" or -DCMAKE_CUDA_ARCHITECTURES={joined}'
    return f"Install a build for this GPU, or build it with {settings}, for every source file."


def add_coverage(finding: Finding, facts: CudaFacts, coverage: events.GpuCoverage) -> None:
    facts.targets = list(coverage.targets)
    share = (
        f"all {coverage.sources}" if coverage.unfit == coverage.sources else f"{coverage.unfit} of {coverage.sources}"
    )
    files = "its one source file" if coverage.sources == 1 else f"{share} of its source files"
    finding.details.append(Detail("built for", f"{', '.join(coverage.targets)}, in {files}"))
    if exact := [
        each for each in coverage.targets if each.endswith("a") and each.split("_")[1][:-2] == str(coverage.device[0])
    ]:
        finding.details.append(
            Detail("why", f"{exact[0]} runs on that one GPU alone; {exact[0][:-1]} covers its family")
        )


def mismatch_in_file(path: str, coverage: events.GpuCoverage) -> Finding:
    """Where only some of it is unfit, the library may well keep that for other GPUs. NVIDIA's do."""
    name, device, is_whole = file_name(path), "{}.{}".format(*coverage.device), coverage.unfit == coverage.sources
    message = f"{'no kernel' if is_whole else 'not every kernel'} of {name} can run on compute capability {device}"
    finding = Finding(rule=Rule.GPU_ARCH_MISMATCH.value, severity="error", message=message, library=name, path=path)
    finding.cuda = CudaFacts(device=device, kernels=list(map(kernel_name, coverage.kernels)))
    finding.cause, finding.fix = (Cause.ALL if is_whole else Cause.SOME).value, rebuild_for(coverage.device)
    add_coverage(finding, finding.cuda, coverage)
    finding.details += [Detail("kernel", kernel) for kernel in finding.cuda.kernels]
    if not is_whole:
        finding.severity = "note" if is_cuda_library(name) else "warning"
        finding.details.append(
            Detail("danger", "launching such a kernel gives error 209, but the library may avoid them on this GPU")
        )
    return finding
