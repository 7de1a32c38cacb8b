"""What NCCL, ROCm and GPU drivers print. CUDA's own errors have codes, and are in `knowledge.cuda`."""

from libtrace.knowledge.fixes import MORE_FOR_DATA_LOADERS, MORE_SHARED_MEMORY
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.vocabulary.verdicts import Cause, Rule

_NCCL_ERROR = (
    r"(?=(?P<kind>\w+))nccl(?:(?:System|UnhandledCuda|Internal|Remote)Error|Invalid\w+): [A-Z]\w* .*",
    r"NCCL (?:error|failure).{0,200}?(?P<kind>unhandled \w+ error|internal error|invalid \w+|remote process)",
    r"NCCL_ERROR_(?P<kind>[A-Z_]+): ",
)
_NCCL_PARTIES = (r"(?:Last error:\s+|NCCL WARN (?!.*falling back))(?P<reason>.+)",)
_SAME_CALLS = (
    "Have every rank make the same collective calls, in the same order, and give each the same number of batches."
)
_OTHER_RANK = "Start with the log of the first rank that failed or fell silent."

GPUS = (
    KnownMessage(
        "UCX",
        (r"UCX +ERROR (?!messages |lines )(?P<said>.*)",),
        Rule.NATIVE_EXIT,
        message="UCX, which carries the ranks' messages, reported an error",
        fix="Choose its transports and devices, as with UCX_TLS=tcp,sm,self or UCX_NET_DEVICES; or try another version "
        "of it. With Open MPI, --mca pml ob1 --mca osc ^ucx does without.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "ROCm",
        (r"HW Exception by GPU node-\d+.*?reason ?: ?(?P<kind>[A-Za-z][A-Za-z ]*)",),
        message="an AMD GPU reported an exception ({kind}), and ROCm aborted the process",
        likely="A kernel did not end in time, or the driver or the GPU has a fault.",
        fix="See the kernel's log (dmesg). Upgrade ROCm and its driver. AMD_SERIALIZE_KERNEL=3 with AMD_LOG_LEVEL=3 "
        "shows the last kernel.",
    ),
    KnownMessage(
        "NCCL",
        _NCCL_ERROR,
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL failed with {kind}, as it got no shared memory",
        f"{MORE_SHARED_MEMORY} NCCL_SHM_DISABLE=1 does without, more slowly.",
        parties=_NCCL_PARTIES,
        needs=r"(?:Error|[Ff]ailed)(?: while| to) \w+ (?:to )?(?:shared memory|/dev/shm)|posix_fallocate failed",
    ),
    KnownMessage(
        "NCCL",
        (r"NCCL WARN .*(?:while creating shared memory|failed to extend /dev/shm|posix_fallocate failed).*",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL got no shared memory",
        MORE_SHARED_MEMORY,
    ),
    KnownMessage(
        "NCCL",
        (r"NCCL WARN NET/IB ?: .{0,60}?Got (?:non-fatal )?async (?:error )?event.{0,60}?(?:port error|catastrophic)",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL saw an InfiniBand or RoCE port or adapter fail",
        "See which machine reports it, and have its link checked: ibstat and ibqueryerrors. NCCL_IB_HCA leaves a port "
        "out, and NCCL_IB_DISABLE=1 does without them all, more slowly.",
        "A link goes down and up, from a bad cable, adapter or switch.",
    ),
    KnownMessage(
        "NCCL",
        (r"NCCL WARN Call to ibv_(?:reg_mr|create_[cq][qp])\w* failed",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL could not set up memory for InfiniBand",
        "Raise that limit: ulimit -l unlimited, or docker --ulimit memlock=-1. NCCL_IB_DISABLE=1 does without "
        "InfiniBand, more slowly.",
        "The limit on locked memory is too low.",
    ),
    KnownMessage(
        "NCCL",
        (r"NCCL WARN Bootstrap ?: no socket interface found",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL found no network interface to use",
        "Set NCCL_SOCKET_IFNAME to one that `ip addr` shows on every machine, or unset it.",
    ),
    KnownMessage(
        "NCCL",
        (r"NCCL WARN NET/IB ?: Got completion .{0,100}?with (?:error |status=)",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a transfer of NCCL's over InfiniBand or RoCE failed",
        f"{_OTHER_RANK} If none did, test the link with ib_write_bw, and check NCCL_IB_HCA and NCCL_IB_GID_INDEX.",
        "The other rank has died, or the network between the two loses packets.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "NCCL",
        (r"Duplicate GPU detected ?: (?P<said>rank \d+ and rank \d+ both on CUDA device \w+)",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL failed, as two ranks use the same GPU",
        "Call torch.cuda.set_device(local_rank) before the first collective, and start no more ranks than there are "
        "GPUs.",
    ),
    KnownMessage(
        "NCCL",
        (
            r"timeout: WorkNCCL\(SeqNum=(?P<number>\d+), OpType=(?P<operation>\w+),(?s:.*?)"
            r"SeqNum=(?P=number), OpType=(?!(?P=operation),)(?P<other>\w+)",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "NCCL's call {number} timed out, as it is {operation} on one rank and {other} on another",
        f"The ranks have taken different paths. {_SAME_CALLS}",
    ),
    KnownMessage(
        "NCCL",
        (
            r"timeout: WorkNCCL\(SeqNum=(?P<number>\d+), OpType=(?P<operation>\w*ALLREDUCE|BROADCAST), "
            r"NumelIn=(?P<size>\d+),"
            r"(?s:.*?)SeqNum=(?P=number), OpType=(?P=operation), NumelIn=(?!(?P=size),)(?P<other>\d+)",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "NCCL's call {number} timed out, with {size} elements on one rank and {other} on another",
        f"The ranks have taken different paths, or their tensors differ in shape. {_SAME_CALLS}",
    ),
    KnownMessage(
        "NCCL",
        (
            r"timeout: WorkNCCL\(SeqNum=(?P<number>\d+), (?s:.{1,1400}?)"
            r"timeout: WorkNCCL\(SeqNum=(?!(?P=number),)(?P<other>\d+)",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "NCCL timed out, with one rank in its call {number} and another in call {other}",
        _SAME_CALLS,
        "The ranks are out of step, as when only some make a call; or these are calls of different groups.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "NCCL",
        (
            r"NCCL WARN (?P<said>Your program may be hanging, .{0,40}collective mismatch(?: around rank \d+)?)",
            r"NCCL WARN Mismatched collective detected",
            r"Error: (?P<said>Detected mismatch between collectives on ranks.{0,200})",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "the ranks' collective calls do not seem to match",
        f"{_SAME_CALLS} With TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch shows each rank's call.",
        "Only some ranks make a call, as in logging, validation or saving a checkpoint; or their tensors differ.",
    ),
    KnownMessage(
        "NCCL",
        (r"collective operation timeout: WorkNCCL\(SeqNum=1, OpType=(?P<operation>\w+)",),
        Rule.HANG,
        Cause.TIMEOUT,
        "NCCL's very first call, {operation}, did not finish in time",
        "Try NCCL_P2P_DISABLE=1, and name the network interface in NCCL_SOCKET_IFNAME. NCCL_DEBUG=INFO shows what it "
        "tries. See also what the ranks that report no timeout were doing.",
        "The ranks cannot reach each other, or one of them is late or has died.",
        weight=Weight.SYMPTOM,
        parties=(r"(?P<who>Rank \d+)\] Watchdog", r"(?P<said>WorkNCCL\(.*?\)\)?)(?: ran|$)"),
    ),
    KnownMessage(
        "NCCL",
        (r"\[(?P<elapsed>(?:9|29):[45]\d)<[^\]\n]*\].{0,90}?collective operation timeout: WorkNCCL",),
        Rule.HANG,
        Cause.TIMEOUT,
        "NCCL timed out while a progress bar had been running for {elapsed}",
        "Do that work before the job starts, or raise the timeout of init_process_group.",
        "One rank was still at that work, and the others waited for it.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "NCCL",
        (r"collective operation timeout: WorkNCCL\((?:SeqNum=(?P<number>\d+), )?OpType=(?P<operation>\w+)",),
        Rule.HANG,
        Cause.TIMEOUT,
        "NCCL's {operation} did not finish in time",
        "Have every rank make the same collective calls, in the same order. See what the ranks that report no timeout "
        "were doing; if they were only slow, raise the timeout of init_process_group.",
        "A rank has died, is busy with work of its own such as a checkpoint, or has taken another path, as with fewer "
        "batches.",
        weight=Weight.SYMPTOM,
        parties=(r"(?P<who>Rank \d+)\] Watchdog", r"(?P<said>WorkNCCL\(.*?\)\)?)(?: ran|$)"),
    ),
    KnownMessage(
        "NCCL",
        (r"ncclInvalidUsage: This", r"NCCL error in.{0,200}, invalid usage"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL failed with ncclInvalidUsage",
        "Give each rank a GPU of its own, with torch.cuda.set_device(local_rank). NCCL_DEBUG=WARN shows the reason.",
        "Most often, two ranks use the same GPU.",
        weight=Weight.SYMPTOM,
        parties=_NCCL_PARTIES,
    ),
    KnownMessage(
        "NCCL",
        _NCCL_ERROR,
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "NCCL failed with {kind}",
        f"Run it with NCCL_DEBUG=INFO, and read the first line with NCCL WARN. {_OTHER_RANK}",
        "The usual reasons are a small /dev/shm in a container, the wrong network interface (NCCL_SOCKET_IFNAME), a "
        "driver that is too old, or another rank that has died.",
        weight=Weight.SYMPTOM,
        parties=_NCCL_PARTIES,
    ),
    KnownMessage(
        "NCCL",
        (r"NCCL WARN .*(?:[Ee]rror|[Ff]ail).*",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of NCCL failed",
        f"{_OTHER_RANK} If the message names shared memory or a network, try without that: NCCL_SHM_DISABLE=1, "
        "NCCL_IB_DISABLE=1 or NCCL_SOCKET_IFNAME.",
        weight=Weight.SYMPTOM,
        needs=r"shared memory|[Cc]onnect|/dev/shm|NCCL INFO \S+ -> [1-7]\b",
    ),
    KnownMessage(
        "PyTorch",
        (r"Some NCCL operations have failed or timed out",),
        Rule.HANG,
        Cause.TIMEOUT,
        "a call of NCCL failed or timed out, so PyTorch ends the process",
        f"{_OTHER_RANK} With NCCL_DEBUG=INFO, the first line with NCCL WARN gives the reason. Between machines, try "
        "NCCL_IB_DISABLE=1, or name the interface in NCCL_SOCKET_IFNAME.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "PyTorch",
        (r"watchdog got stuck for \d+ seconds", r"Heartbeat monitor timed out!"),
        Rule.HANG,
        Cause.TIMEOUT,
        "the thread that watches NCCL was itself stuck, so PyTorch ends the process",
        "Take the stacks of all ranks while it hangs. If the step is only slow, raise "
        "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC.",
        "A call of CUDA or NCCL does not return, as when another rank has died or has taken another path.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "PyTorch",
        (
            r"gloo/transport/\S+\] (?P<said>Timed out waiting.*|Connection (?:closed|reset) by peer.*|Read error.*)",
            r"NCCL communicator was aborted on (?P<who>rank \d+)",
        ),
        Rule.HANG,
        Cause.TIMEOUT,
        "a rank waited for another, which did not answer",
        _OTHER_RANK,
        "The other has died, or has taken another path.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "NVIDIA's driver",
        (r"NVIDIA driver on your system is too old \(found version \d+",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the driver is older than the CUDA that {package} was built for",
        "Upgrade the driver, or install a build of {name} for an older CUDA.",
    ),
    KnownMessage(
        "NVIDIA's driver",
        (r"API call is not supported in the installed CUDA driver", r"Failed to get driver entry point '\w+'"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "{package} asked NVIDIA's driver for a function that this driver does not offer in that version",
        "Upgrade {owner}, or install the build for this driver's CUDA. If the driver is the older one, update it.",
    ),
    KnownMessage(
        "NVIDIA's driver",
        (
            r"Failed to initialize NVML: Driver/library version mismatch",
            r"kernel version [\d.]+ does not match DSO version",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the driver's libraries and its kernel module are of different versions",
        "Restart the machine, which loads the module that was installed with them. In a container, take any other "
        "libcuda.so, as in a folder `compat`, off the library path.",
    ),
    KnownMessage(
        "PyTorch",
        (r"with CUDA capability (?P<target>sm_\d+) is not compatible with the current PyTorch",),
        Rule.GPU_ARCH_MISMATCH,
        Cause.ALL,
        "this build of PyTorch has no kernels for {target}",
        "Install a build for a CUDA that supports this GPU; torch.cuda.get_arch_list() shows what a build has.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "OpenMM",
        (r"Error loading CUDA module: (?!CUDA_ERROR_(?:UNSUPPORTED_PTX|INVALID_PTX|NO_BINARY|OUT_OF))",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the driver could not load a kernel that was compiled as the program ran",
        "Install a CUDA toolkit that is no later than the version in nvidia-smi, and that supports this GPU and the "
        "C++ compiler. Another platform, such as OpenCL, may work meanwhile.",
        "The compilation failed, or was for a later CUDA than the driver's.",
    ),
    KnownMessage(
        "CUDA's compiler",
        (r"Unsupported \.version [\d.]+; current version is", r"may need newer version of nvJitLink"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the code was compiled by a later CUDA than the driver, ptxas or nvJitLink that was given it",
        "Update NVIDIA's driver, or install a CUDA toolkit that is no later than the version in nvidia-smi. Take other "
        "toolkits off PATH and the library path.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "CUDA's compiler",
        (r"ptxas exited with non-zero error code (?:139|11|134|6)\b", r"ptxas [\d.]+ has a bug"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "this version of ptxas, CUDA's assembler, could not compile a kernel",
        "Use another version of ptxas: upgrade nvidia-cuda-nvcc, and take other toolkits off PATH.",
        "That release of ptxas has a fault, or does not fit the framework.",
    ),
    KnownMessage(
        "CUDA's compiler",
        (
            r"Value '(?:sm|compute)_\w+' is not defined for option 'gpu-name'",
            r"invalid value for --gpu-architecture",
            r"Unsupported gpu architecture '\w+'",
            r"ptxas.{0,60}does not support CC",
        ),
        Rule.GPU_ARCH_MISMATCH,
        Cause.LAUNCHED,
        "the CUDA compiler that was found is too old or too new for this GPU, or for the code that it was given",
        "Install builds of the framework and of CUDA that support this GPU, and take other toolkits off PATH.",
    ),
    KnownMessage(
        "NVIDIA's driver",
        (r"Unable to determine the device handle for GPU", r"GPU is lost\. +Reboot the system"),
        Rule.CUDA_ERROR,
        Cause.STICKY,
        "the driver can no longer reach the GPU",
        "Restart the machine, and look for Xid in `dmesg`. If it comes again, check the card's power and cooling.",
    ),
    KnownMessage(
        "PyCUDA",
        (r"The context stack was not empty upon module cleanup",),
        message="PyCUDA aborted the process at its end, as a context was still active",
        fix="Call pop() on each context that a thread has made or pushed, before that thread ends.",
    ),
    KnownMessage(
        "Metal",
        (r"kIOGPUCommandBufferCallbackErrorOutOfMemory", r"execution failed: Insufficient Memory"),
        message="Apple's GPU ran out of memory",
        fix="Use a smaller model, context or batch, and clear the framework's cache between steps.",
        signal="",
    ),
    KnownMessage(
        "Metal",
        (
            r"command buffer exited with error status",
            r"Command buffer execution failed: .*",
            r"\(0000\w{4}:[\w ]+\)\s+<AGX",
        ),
        message="a command failed on Apple's GPU",
        likely="It ran out of memory or of time, or the back end has a fault.",
        fix="Use smaller batches, or run that step on the CPU. A later release or macOS may mend it.",
        signal="",
    ),
    KnownMessage(
        "NVRTC",
        (r"NVRTC_ERROR(?:_[A-Z_]+| unknown) \(\d+\)", r"`ptxas` failed with error code"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "CUDA's compiler could not compile a kernel",
        "Read the compiler's log, if it follows. Install the build of {name} for the CUDA that is here, with its "
        "headers and nvrtc-builtins.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "NVIDIA's driver",
        (r"CUDA unknown error - this may be due to an incorrectly set up",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "CUDA could not start",
        "Load the module nvidia_uvm again, or restart the machine. With NVSwitch, nvidia-fabricmanager must be "
        "running.",
    ),
    KnownMessage(
        "NVIDIA's driver",
        (
            r"(?:Error 802|SystemNotReady|(?i:cuda) (?:error|failure)):? '?system not yet initialized",
            r"(?<![=!]= )CUDA_ERROR_SYSTEM_NOT_READY",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "CUDA could not start, as the system is not ready (error 802)",
        "Have nvidia-fabricmanager installed in the driver's own version, and started: systemctl status "
        "nvidia-fabricmanager.",
        "The machine has NVSwitch, and its fabric manager is not running.",
    ),
    KnownMessage(
        "CUDA's libraries",
        (
            r"(?P<part>cublas|cusparse|curand) runtime error ?: \w",
            r"INTERNAL: (?=(?P<part>the library was not initialized))the library was not initialized",
            r"Error: (?P<part>cuFFT|cusolver) error: (?:CUFFT_(?!SUCCESS)|\d)",
            r"Error while calling (?P<part>cu(?:dnn|blas|rand|solver)\w+)\((?s:.{1,600}?reason: (?P<reason>[^\n]*))?",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of NVIDIA's libraries failed ({part})",
        "Check in nvidia-smi that the GPU has free memory, and install a build for a CUDA that supports this GPU and "
        "its driver. With CUDA_LAUNCH_BLOCKING=1, an earlier kernel's error shows at its own place.",
        "The GPU's memory is full, the build's CUDA does not fit the GPU or the driver, or another kernel has failed.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "ROCm",
        (
            r"HIP error: .+",
            r"HIPBLAS_STATUS_(?!SUCCESS)\w+",
            r"miopenStatus(?!Success)\w+",
            r"rocblas_status_(?!success)\w+",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of ROCm failed",
        "Install a build for this GPU and this version of ROCm. With AMD_SERIALIZE_KERNEL=3, a kernel's error shows at "
        "its own place.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "a framework",
        (
            r"OOM when allocating tensor with shape",
            r"RESOURCE_EXHAUSTED: Out of memory (?:while trying to allocate|allocating)",
            r"(?:HIP|MPS backend) out of memory[. ]",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the device is out of memory",
        "Use smaller batches, or free the GPU of other jobs.",
    ),
    KnownMessage(
        "cuDNN",
        (r"ould not create cudnn handle: (?P<status>CUDNN_STATUS_(?:INTERNAL_ERROR|NOT_INITIALIZED))",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "cuDNN could not start ({status}), though the GPU has free memory",
        "Install the cuDNN and the CUDA that the framework was built for, and take other copies off the library path.",
        "The cuDNN that was found is of another version, or does not fit the driver.",
        parties=(r"(?P<said>Memory usage: \d+ bytes free)",),
        needs=r"Memory usage: \d{10,} bytes free",  # a gigabyte or more
    ),
    KnownMessage(
        "CUDA's libraries",
        (r"Check failed: .{0,400}?(?P<part>CU(?:DNN|BLAS|SOLVER))_STATUS_SUCCESS",),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "a call of {part} failed, and the framework stopped over that",
        "Look for an earlier error. With CUDA_LAUNCH_BLOCKING=1, a kernel's error shows at its own place. Free the "
        "GPU's memory, and install the cuDNN and CUDA that the framework was built for.",
        "An earlier kernel has failed, the GPU's memory is full, or the library does not fit this build.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "cuDNN",
        (
            r"Failed to get convolution algorithm\. This is probably",
            r"There was an error before creating cudnn handle",
            r"DNN library (?:initialization failed|is not found)",
            r"Unable to find a valid cuDNN algorithm to run convolution",
            r"(?:GET|FIND) was unable to find an engine to execute",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "cuDNN could not start, or could not run an operation",
        "Free the GPU's memory, or keep the framework from taking all of it at its start. Install the cuDNN that the "
        "framework was built for, and take other copies off the library path.",
        "The GPU's memory is full, or the cuDNN that was found is of another version.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "NVIDIA's driver",
        (r"NVRM: Xid \(\S+\): (?P<number>\d+),",),
        Rule.CUDA_ERROR,
        Cause.STICKY,
        "the GPU reported Xid {number}",
        "13, 31 and 43 are a kernel's own faults: run it under compute-sanitizer. 48, 63, 64, 79, 94 and 95 are the "
        "hardware's: have the GPU checked.",
        weight=Weight.SYMPTOM,
    ),
    KnownMessage(
        "PyTorch",
        (r"unable to (?:write to file|allocate shared memory\(shm\) for file) </torch_\w+>",),
        message="PyTorch got no shared memory for a tensor",
        fix=MORE_FOR_DATA_LOADERS,
        signal="",
    ),
    KnownMessage(
        "ROCm",
        (
            r"hipErrorNoBinaryForGpu: Unable to find code object",
            r"HIP error: (?P<said>invalid device function|no kernel image.*)",
            r"rocBLAS error: (?P<said>Cannot read \S*TensileLibrary.*)",
        ),
        Rule.GPU_ARCH_MISMATCH,
        Cause.LAUNCHED,
        "this ROCm build has no kernels for the GPU",
        "Install a build for the target that `rocminfo` shows, or set HSA_OVERRIDE_GFX_VERSION to a near one, such as "
        "10.3.0 or 11.0.0. HIP_VISIBLE_DEVICES hides an integrated GPU.",
        signal="",
    ),
    KnownMessage(
        "ROCm",
        (r"Memory access fault by GPU node-\d+.*?(?:Reason: (?P<reason>.*))?$",),
        message="a kernel on an AMD GPU used memory that is not its own, and ROCm aborted the process",
        likely="An index is out of range, or the kernels were built for another GPU, as under "
        "HSA_OVERRIDE_GFX_VERSION.",
        fix="Run it with AMD_SERIALIZE_KERNEL=3 and AMD_LOG_LEVEL=3, which show the kernel. Use a build for this very "
        "GPU.",
    ),
)
