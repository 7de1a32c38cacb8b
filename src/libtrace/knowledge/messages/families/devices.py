"""How packages say that a GPU or its driver failed them."""

from libtrace.knowledge.messages.families.forms import (
    IN_ERROR,
    RAISED,
    SOURCE,
)
from libtrace.knowledge.messages.row import KnownMessage
from libtrace.vocabulary.verdicts import Cause, Rule

_OF_HIP = (
    "_|Error|Success|Mem|Malloc|Free|Host|Device|Stream|Event|Launch|Module|Init|Get|Set|Ctx|Graph|Ipc|Func|Peek|Ext"
    "|Pointer|Driver|Runtime|BLAS|FFT|SOLVER|SPARSE|RAND"
)

OF_DEVICES = (
    KnownMessage(
        "a framework",
        (
            r"Out of memory allocating [\d,]+ bytes",
            r"cuda\.(?:memory\.)?OutOfMemoryError|torch\.OutOfMemoryError|ResourceExhaustedError(?!.*(?:429|[Qq]uota))",
            r"Invalid buffer size: [\d.]+ Gi?B",
            r"(?:CUDA|GPU|XPU|NPU|device)\b.{0,40}?(?i:out of memory)|(?i:out of memory).{0,40}?(?:CUDA|GPU)",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the GPU has too little free memory for a request",
        "Use smaller batches or a smaller model, or free the GPU of other jobs.",
        needs=RAISED,
    ),
    KnownMessage(
        "ROCm",
        (r"HSA_STATUS_ERROR", rf"\bhip(?:{_OF_HIP})\w*.{{0,60}}(?i:fail|error)"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of ROCm failed on an AMD GPU",
        "Run it with AMD_SERIALIZE_KERNEL=3, where a kernel's error shows at its own place. See dmesg, and check that "
        "this version of ROCm supports the GPU.",
        "An earlier kernel has failed, the GPU's memory is full, or ROCm does not support this GPU.",
        needs=IN_ERROR,
    ),
    KnownMessage(
        "a framework",
        (
            r"only (?:supports|supported on) (?!up to|\d+ GPU).{0,60}(?:GPUs?|compute capability|sm_?\d\d)",
            r"(?:requires?|needs) .{0,40}(?:compute capability|sm_?\d\d|Ampere|Hopper)",
            r"GPU is too old|no kernel found to launch|No available kernel\.",
            r"No operator found for `memory_efficient",
            r"out of resource: shared memory, Required",
        ),
        Rule.GPU_ARCH_MISMATCH,
        Cause.LAUNCHED,
        "{package} has no kernel that this GPU can run for this call",
        "Choose another implementation or type, such as eager attention, float16 or smaller blocks. Or install a build "
        "that supports this GPU.",
        "The GPU is older or smaller than the kernel needs, or the build leaves that kernel out.",
        needs=RAISED,
    ),
    KnownMessage(
        "a framework",
        (
            r"CUDA unavailable|torch\.cuda\.is_available\(\) is False|Torch is not able to use GPU",
            r"Error at driver init|0 active drivers|No OpenCL device found",
            r"(?i:no (?:CUDA|GPU)\w*(?: device)?s? (?:was |were |is |are )?(?:found|available|detected))",
            r"(?:CUDA|GPU) is not available|could not find registered platform",
            r"failed to initialize CUDA",
            r"NVIDIA-SMI has failed because",
        ),
        Rule.LOAD_FAILURE,
        Cause.OTHER,
        "{package} found no GPU that it can use",
        "Check that nvidia-smi shows the GPU here; a container needs --gpus all. Then install the build of {owner} for "
        "a CUDA that is no later than the version in nvidia-smi.",
        "The build is for the CPU or for a later CUDA than the driver, or the GPU or its driver is absent or hidden.",
        needs=rf"{RAISED}|^NVIDIA-SMI|^ggml_cuda_init",
    ),
    KnownMessage(
        "PyTorch",
        (
            r"not implemented for '(?P<part>Half|BFloat16|Float8\w*)'",
            r"is not currently implemented for the (?P<part>\w+) device",
            r"Could not run 'aten::[\w.]+' with arguments from the '(?P<part>\w+)' backend",
        ),
        Rule.LOAD_FAILURE,
        Cause.OTHER,
        "this build of PyTorch has no kernel of that operation for {part}",
        "Use float32, or run that step on another device. Check that PyTorch is the build for this GPU; a later one "
        "may have the kernel.",
        needs=RAISED,
    ),
    KnownMessage(
        "a CUDA program",
        (rf"{SOURCE}: CUDA error$", r"\b\w+Error: CUDA (?:ERROR|[Ee]rror|failure)\b", r"Error: cu[A-Z]\w+ failed: \w"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of CUDA failed, and the log has no code for the error",
        "Run it with CUDA_LAUNCH_BLOCKING=1, where an earlier kernel's error shows at its own place. If it fails at "
        "its very start, check nvidia-smi, and install a build of {owner} for this driver and GPU.",
        parties=(SOURCE,),
    ),
    KnownMessage(
        "a CUDA library",
        (r"\b(?P<part>(?i:cu(?:dnn|blas|solver|sparse|fft|rand|tlass))|Blas)(?:\b|_).{0,40}?(?:error|fail)(?!\w*=)",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of {part} failed on the GPU",
        "Free the GPU's memory, or use smaller batches. Install the CUDA libraries that the framework was built for, "
        "and take other copies off the library path.",
        "The GPU's memory is full, an earlier kernel has failed, or the library does not fit this GPU or build.",
        needs=r"\w(?:Error|Exception)(?: \(see above[^)]*\))?: ",
    ),
    KnownMessage(
        "a framework",
        (
            r"Backend '(?P<part>\w+)' failed to initialize",
            r"Error: Unable to initialize backend '(?P<part>\w+)'",
            r"(?P<part>TPU|XPU|NPU|MPS|GPU|CUDA) (?:driver )?initialization failed",
            r"No (?P<part>CUDA|HIP|XPU) (?:GPUs|devices) are available",
        ),
        Rule.LOAD_FAILURE,
        Cause.OTHER,
        "{package} could not start its back end for {part}",
        "Check that this process may use the device, and that no other holds it. Install the versions of the framework "
        "and of the driver that belong together.",
        "The device is absent, hidden, busy or out of reach, or its driver does not fit this build.",
        needs=RAISED,
    ),
    KnownMessage(
        "a driver",
        (
            r"\b(?P<status>(?:VK|ZE_RESULT|UR_RESULT|PI|HSA_STATUS|NVML|DXGI|ACL|OPTIX|HCCL|CL)_(?:ERROR|E)_[A-Z_]+)",
            r"\b(?P<status>CL_(?:INVALID_[A-Z_]+|OUT_OF_[A-Z_]+|[A-Z_]+_FAILURE|DEVICE_NOT_[A-Z]+))",
            r"\b(?P<status>NVMLError_\w+|hipError[A-Z]\w+|vk::\w+Error)",
            r"\b(?:vk::[\w:]{1,100}|cl[A-Z]\w+ failed): (?P<status>[A-Z]\w+)",
            r"VkResult:? (?P<status>ERROR_\w+)",
            r"Native API returns: (?P<status>-?\d+)",
        ),
        message="a call of a device's driver failed with {status}",
        likely="The device is out of memory, was reset or lacks a feature; or its driver does not fit this build.",
        fix="Try a smaller input. Install the versions of {owner} and of the driver that belong together.",
        needs=rf"{IN_ERROR}|failed|NVMLError_\w+: ",
    ),
    KnownMessage(
        "an MPI launcher",
        (r"\b(?:PMIX|OPAL|ORTE|PRTE)[ _]ERROR(?:_LOG)?: ", r"ORTE (?:was unable to|has lost communication)"),
        Rule.NATIVE_EXIT,
        message="MPI's runtime could not start or reach the job's processes",
        likely="The launcher belongs to another MPI or PMIx than the program, as across a container; or a machine is "
        "out of reach.",
        fix="Use the same MPI inside and outside, on every machine. Try the launcher alone first: mpirun hostname.",
    ),
)
# It says little, so it comes after every other family.
ANY_OF_A_GPU = KnownMessage(
    "a framework",
    (r"(?i:\b(?:cuda|gpu|rocm|tensorrt))(?!:\d|-[a-z]+-\d|\.(?:rs|py)\b)",),
    Rule.CUDA_ERROR,
    Cause.RETURNED,
    "{package} reports that something failed on the GPU, in words that libtrace does not know",
    "Look for an earlier error in the log. Check in nvidia-smi that the GPU has free memory, and that the package is "
    "built for this GPU and for a CUDA that the driver supports.",
    "The GPU's memory is full, an earlier kernel has failed, or the build does not fit the GPU or its driver.",
    needs=rf"^(?=.*(?:{IN_ERROR}|internal error))"
    r"(?!.*(?:No module named|[Tt]ensors? |Download|https?:|to fetch|must be|\b0 failed|Error: \d+\.\d+[ ,]))"
    r".*(?i:\bfail(?:s|ed|ure)?\b|error state|crash)",
    parties=(SOURCE,),
)
