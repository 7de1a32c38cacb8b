"""What libtrace knows of CUDA: its errors, its libraries, and which GPUs a target runs on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from libtrace.deferred import regex
from libtrace.knowledge.demangling import plain_function

Capability = tuple[int, int]


class ErrorKind(NamedTuple):
    names: str  # the runtime's and the driver's, without cudaError and CUDA_ERROR_
    phrase: str  # as logs word it
    meaning: str
    fix: str


FIND_THE_KERNEL = "Run it with CUDA_LAUNCH_BLOCKING=1 to stop at the kernel, or under compute-sanitizer for its line."
_UPDATE_THE_DRIVER = "Update NVIDIA's driver, or install packages that are built for an older CUDA."
ERRORS = {
    1: ErrorKind(
        "InvalidValue|INVALID_VALUE",
        "invalid argument",
        "an argument is not valid",
        "Check the call's arguments. If the call is a package's own, try another version or build of that package.",
    ),
    2: ErrorKind(
        "MemoryAllocation|OUT_OF_MEMORY",
        "out of memory",
        "the GPU is out of memory",
        "Use smaller batches or a smaller model, or free the GPU of other jobs.",
    ),
    3: ErrorKind(
        "InitializationError|NOT_INITIALIZED",
        "initialization error",
        "CUDA could not start, or was not started, in this process",
        "In a forked child it cannot: start children with spawn. Elsewhere, check the driver with nvidia-smi, and that "
        "the library is built for a CUDA that this driver supports.",
    ),
    4: ErrorKind(
        "CudartUnloading|DEINITIALIZED",
        "driver shutting down",
        "CUDA has already shut down",
        "Release its CUDA objects before the exit, or leak them.",
    ),
    9: ErrorKind(
        "InvalidConfiguration",
        "invalid configuration argument",
        "a launch has a bad grid or block size",
        "Look for an empty tensor, or a dimension too large for the grid.",
    ),
    34: ErrorKind(
        "StubLibrary|STUB_LIBRARY",
        "is a stub library",
        "the driver is the toolkit's stub",
        "Take the folder `stubs` off the search path.",
    ),
    35: ErrorKind(
        "InsufficientDriver",
        "driver version is insufficient",
        "the driver is missing, or older than the runtime",
        _UPDATE_THE_DRIVER,
    ),
    46: ErrorKind(
        "DevicesUnavailable|DEVICE_UNAVAILABLE",
        "busy or unavailable",
        "the GPU is busy or unavailable",
        "See in nvidia-smi whether it is in exclusive mode, and who holds it.",
    ),
    98: ErrorKind(
        "InvalidDeviceFunction",
        "invalid device function",
        "a kernel could not be found",
        "Build its library for this GPU, with the CUDA of the packages that it is used with.",
    ),
    100: ErrorKind(
        "NoDevice|NO_DEVICE",
        "no CUDA-capable device",
        "there is no GPU to use",
        "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that the container is given the GPU.",
    ),
    101: ErrorKind(
        "InvalidDevice|INVALID_DEVICE",
        "invalid device ordinal",
        "there is no GPU of that number",
        "Check the number against CUDA_VISIBLE_DEVICES.",
    ),
    200: ErrorKind(
        "InvalidKernelImage|INVALID_IMAGE",
        "device kernel image is invalid",
        "the driver could not read a kernel's code",
        f"It was compiled by a later CUDA than the driver's, or for another GPU. {_UPDATE_THE_DRIVER}",
    ),
    209: ErrorKind(
        "NoKernelImageForDevice|NO_BINARY_FOR_GPU",
        "no kernel image is available",
        "a kernel has no code for this GPU",
        "Build it for this GPU.",
    ),
    214: ErrorKind(
        "ECCUncorrectable|ECC_UNCORRECTABLE",
        "uncorrectable ECC",
        "the GPU's memory has failed",
        "Move to another GPU, and report this one.",
    ),
    218: ErrorKind(
        "InvalidPtx|INVALID_PTX",
        "PTX JIT compilation failed",
        "the driver could not compile PTX",
        "The code was made for another GPU or a later CUDA. Update the driver, or install a build for this GPU.",
    ),
    222: ErrorKind(
        "UnsupportedPtxVersion|UNSUPPORTED_PTX_VERSION",
        "unsupported toolchain",
        "the PTX is newer than the driver",
        _UPDATE_THE_DRIVER,
    ),
    400: ErrorKind(
        "InvalidResourceHandle|INVALID_HANDLE",
        "invalid resource handle",
        "a stream or an event is not valid here",
        "Use it in the context that made it, and before it is destroyed.",
    ),
    500: ErrorKind(
        "SymbolNotFound|NOT_FOUND",
        "named symbol not found",
        "a kernel or a variable is not in the code that was loaded",
        "The code may have been compiled for an older GPU. Install a build, and a ptxas, that know this one.",
    ),
    700: ErrorKind(
        "IllegalAddress|ILLEGAL_ADDRESS",
        "illegal memory access",
        "a kernel made an illegal memory access",
        "Check the sizes and lifetimes of its buffers.",
    ),
    701: ErrorKind(
        "LaunchOutOfResources|LAUNCH_OUT_OF_RESOURCES",
        "too many resources requested",
        "a launch needs more than the GPU has",
        "Use fewer threads in a block.",
    ),
    702: ErrorKind(
        "LaunchTimeout|LAUNCH_TIMEOUT",
        "launch timed out",
        "a kernel ran for too long",
        "Shorten it, or use a GPU that drives no display.",
    ),
    710: ErrorKind(
        "Assert|ASSERT",
        "device-side assert triggered",
        "an assertion failed in a kernel",
        "Run it again on the CPU, where the same check names the bad value, at its own line.",
    ),
    715: ErrorKind(
        "IllegalInstruction|ILLEGAL_INSTRUCTION",
        "illegal instruction was",
        "a kernel ran an illegal instruction",
        "Check that it was built for this GPU, and calls through no bad pointer.",
    ),
    716: ErrorKind(
        "MisalignedAddress|MISALIGNED_ADDRESS",
        "misaligned address",
        "a kernel used a misaligned address",
        "Check its pointer casts, and the offsets of its buffers.",
    ),
    719: ErrorKind(
        "LaunchFailure|LAUNCH_FAILED",
        "unspecified launch failure",
        "a kernel failed",
        "Check its use of shared memory and of pointers.",
    ),
    803: ErrorKind(
        "SystemDriverMismatch|SYSTEM_DRIVER_MISMATCH",
        "unsupported display driver",
        "libcuda does not match the kernel's driver",
        "Use the system's own libcuda, or restart after the driver's update.",
    ),
    804: ErrorKind(
        "CompatNotSupportedOnDevice|COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "forward compatibility was attempted",
        "this GPU cannot use cuda-compat",
        "Take cuda-compat off the search path.",
    ),
    999: ErrorKind(
        "Unknown|UNKNOWN", "unknown error", "the driver gave no reason", "See the kernel's log (dmesg), and nvidia-smi."
    ),
}
NOT_STARTED, SHUT_DOWN, NO_IMAGE, ILLEGAL_ADDRESS, ASSERTION = 3, 4, 209, 700, 710
KERNEL_FAULTS = frozenset({700, 715, 716, 719})
UNUSABLE = frozenset({34, 35, 46, 100, 803, 804})  # the runtime remembers these, and gives them again by itself
PROBED_FOR = frozenset({1, 400, 500})  # libraries provoke these to learn something
STICKY = frozenset({214, 700, 702, 710, 714, 715, 716, 717, 718, 719})  # every later call gives these again
# CUDA 10.1 renumbered the runtime's errors. These old numbers have no other meaning since; 4 has, and was 719.
RENUMBERED = {77: 700, 59: 710, 48: 209, 29: 4, 74: 716, 73: 715, 38: 100, 30: 999}

_LIBRARIES = "cuda|cudart|cublas|cudnn|cufft|cufile|curand|cusolver|cusparse|cupti|cutensor|nccl|npp|nvrtc|nvjitlink"
_LIBRARY = regex(
    rf"(lib)?(nv)?({_LIBRARIES}|nvinfer|nvshmem|nvtoolsext|nvidia-)(lt|64|[a-z]{{0,4}}(?=\.so)|_\w+)?(?![a-z_])",
    re.IGNORECASE,
)
_FRAMEWORK_KERNEL = regex(
    r"(void )?((at|at_cuda_detail|c10|cub|thrust|cutlass|cudnn|pytorch_flash|Eigen|tensorflow)::"
    r"|(cupy|volta|turing|ampere|sm\d+|nvjet|cutlass|cudnn)_|nccl|cublas)"
)
_DRIVER_OR_RUNTIME = regex(r"libcuda(rt)?[.-]")
_ASSERTION = regex(r"(.*?:\d+): (.*?): block: ?\[.*?\], thread: ?\[.*?\] Assertion `(.*)` failed")
_TARGET = regex(r"(sm|compute|lto)_(\d+)(\d)([af]?)")


def is_cuda_library(name: str) -> bool:
    """One of NVIDIA's own."""
    return _LIBRARY.match(name) is not None and "cpython" not in name


def is_framework_kernel(demangled: str, libraries_on_stack: Iterable[str], launcher: str) -> bool:
    """One of NVIDIA's or of a large framework, which is far better tested than a program's own."""
    is_nvidias = any(is_cuda_library(name) and not _DRIVER_OR_RUNTIME.match(name) for name in libraries_on_stack)
    return is_nvidias or launcher.startswith("libtorch_cuda") or _FRAMEWORK_KERNEL.match(demangled) is not None


class Assertion(NamedTuple):
    source: str  # `file:line`
    function: str  # the kernel, or one that it called
    condition: str

    @property
    def name(self) -> str | None:
        """Without its scope. A lambda has none."""
        name = plain_function(self.function).removesuffix("<...>").rpartition("::")[2]
        return name if name.isidentifier() and name not in ("operator", "unknown") else None

    @property
    def may_be_in_kernel(self) -> bool:
        """A kernel returns nothing. Some compilers give only a function's name."""
        return "(" not in self.function or self.function.startswith("void ")


def read_assertion(line: str) -> Assertion | None:
    """As the driver prints it."""
    return Assertion(*found.groups()) if (found := _ASSERTION.match(line)) else None


def runs_on(target: str, device: Capability) -> bool:
    """`sm_86` is machine code, and `compute_86` PTX. With `a`, either is for that GPU alone; with `f`, its family."""
    if not (found := _TARGET.fullmatch(target)) or found[1] == "lto":
        return False
    built = int(found[2]), int(found[3])
    if found[4] == "a":
        return built == device
    return built <= device and (built[0] == device[0] or (found[1] == "compute" and not found[4]))


def target_order(target: str) -> tuple[bool, int, str]:
    return not target.startswith("sm"), int(re.sub(r"\D", "", target) or 0), target
