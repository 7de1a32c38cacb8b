"""What particular packages raise when their native part, or what it needs, has failed them."""

from libtrace.knowledge.fixes import LESS_MEMORY
from libtrace.knowledge.messages.families.forms import IN_ERROR, failed_load
from libtrace.knowledge.messages.row import KnownMessage, Weight
from libtrace.vocabulary.verdicts import Cause, Rule

OF_PACKAGES = (
    failed_load(
        Cause.OTHER,
        r"Failed to find C compiler",
        r"cannot find -lcuda\b(?=(?s:.*)CalledProcessError)",
        r"InvalidCxxCompiler: ",
        message="{package} compiles code as it runs, and lacks the compiler or the driver's library to link to",
        fix="Install gcc and Python's headers. For -lcuda, put the folder that has libcuda.so on LIBRARY_PATH.",
    ),
    failed_load(
        Cause.OTHER,
        r"PassManager::run failed",
        r"CompilationError: at \d+:\d+",
        r"Cannot load (?:cpu|cuda|cpu or cuda) kernel",
        r"^Assembler messages:\nInternal error",
        message="{package} compiles kernels as it runs, and that failed",
        likely="The compiler, such as Triton or gcc, is missing or broken here, or does not support this device or "
        "type.",
        fix="Read the compiler's own error, just before. Try another version of it, or a mode that compiles nothing.",
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"Encountered unresolved custom op: ",
        r"Op type not registered '\w+' in binary",
        message="the model uses an operator that no loaded library has",
        fix="Import the package, or load the delegate, that brings this operator before the model, in the version for "
        "this runtime.",
    ),
    failed_load(
        Cause.VERSION_MISMATCH,
        r"jaxlib is version \S+, but this version of jax",
        r"jaxlib version \S+ is newer than and incompatible",
        r"Another metric with the same name already exists",
        r"module 'lib' has no attribute '[A-Z\d_]+'",
        r"cannot import name '\w+' from 'google\.protobuf\.(?:internal|pyext)",
        r"__pyx_(?:capi|vtable)__",
        r"Client library version is unsupported",
        r"HDF5 library version mismatched error",
        message="parts of {package}, or of it and a library that it uses, are of versions that do not belong together",
        fix="Uninstall them, and install them again in one command, from one source.",
    ),
    failed_load(
        Cause.OTHER,
        r"'NoneType' object has no attribute 'c(?:adam|quantize|dequantize|get_|igemm|gemm|lion)\w+'",
        message="bitsandbytes has not loaded its library for CUDA",
        likely="It has no build for this CUDA or system, or does not find libcudart.",
        fix="Upgrade bitsandbytes. `python -m bitsandbytes` shows what it looks for.",
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"name '(?P<library>_mysql)' is not defined",
        r"cannot load MPI library",
        r"UnsatisfiedLinkError: ",
        r"an OpenGL platform library has not been loaded",
        message="{package} could not load the native library that it wraps",
        fix="Install that library for this Python's processor, and put its folder on the library path. The next "
        "command shows which files were tried, and why each failed.",
        needs=IN_ERROR,
    ),
    failed_load(
        Cause.OTHER,
        r"you should not try to import \w+ from\s+its source directory",
        message="{package} could not import its compiled part",
        likely="Python was started in its source folder; or it was installed for another Python or system.",
        fix="Start Python in another folder. Otherwise install it again, with this very Python and on this system.",
    ),
    failed_load(
        Cause.OTHER,
        r"use_libuv was requested but PyTorch was buil[dt] without",
        message="this build of PyTorch lacks libuv, which its distributed store asks for",
        fix="Start Python with USE_LIBUV=0.",
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"Valid PROJ data directory not found",
        r"proj_create\w*: Open of \S+ failed",
        r"Unable to find boot\.def",
        r"Unable to open EPSG support file|Cannot find \S+ \(GDAL_DATA is not defined",
        message="a native library did not find its data files",
        fix="With conda, activate the environment before Python starts. Otherwise point the library's variable at "
        "them: PROJ_DATA, GDAL_DATA or ECCODES_DEFINITION_PATH.",
    ),
    KnownMessage(
        "OpenSSL",
        (r"FATAL FIPS SELFTEST FAILURE",),
        message="a copy of OpenSSL failed its FIPS self-test, and aborted the process",
        likely="The system is in FIPS mode, and a wheel brings its own, changed copy of OpenSSL.",
        fix="Build that package here, or take it from conda-forge. The next command shows which it is.",
    ),
    KnownMessage(
        "llama.cpp",
        (
            r"(?:^|llama\S*: )error loading model: (?!unable to allocate)",
            r"llama_\w+: failed to load model",
            r"Failed to load model from file(?::|$)",
        ),
        message="llama.cpp could not read the model's file",
        likely="The file is cut short, or its format or architecture is older or newer than this llama.cpp knows.",
        fix="Check the download's size. Use a GGUF file, and upgrade llama-cpp-python.",
    ),
    KnownMessage(
        "OpenCV",
        (r"\(-215:Assertion failed\) (?:!\w*\.empty\(\)|size\.width>0)",),
        message="OpenCV was given an empty image, and raised an exception",
        likely="imread or a camera returned None, as it does for a wrong path.",
        fix="Check the path, and test the image for None before that call.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "PyTorch",
        (r"Placeholder storage has not been allocated on MPS device",),
        message="an operation on Apple's GPU was given a tensor that is not there",
        fix="Move the model and all of its inputs to the same device.",
        weight=Weight.WARNING,
    ),
    KnownMessage(
        "netCDF",
        (r"NetCDF: Not a valid ID", r"Not a (?:location|file|group|dataset)(?: or file object)? id(?! ?:)"),
        message="a file of netCDF's or HDF5's was used after it was closed, or in another process than opened it",
        fix="Open the file in each worker, keep it open while it is read, and use it from one thread at a time.",
        needs=IN_ERROR,
    ),
    KnownMessage(
        "a thread pool",
        (r"ERROR; return code from pthread_(?:join|create)\(\) is",),
        Rule.OVERSUBSCRIPTION,
        None,
        "the thread pool of Blosc or numexpr could not start or join a thread",
        "Start Python with BLOSC_NTHREADS=1 and NUMEXPR_NUM_THREADS=1, and start workers with spawn.",
        "This is a forked child, which lacks those threads; or a limit on threads was reached.",
    ),
    KnownMessage(
        "llama.cpp",
        (
            r"Failed to create llama_context",
            r"unable to allocate \w+ buffer",
            r"command buffer \d+ failed with status 5",
        ),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "llama.cpp could not set up or run the model",
        "Use a smaller context, a smaller model, or fewer layers on the GPU. With verbose=True it prints the reason.",
        "The memory of the GPU, or of the machine, ran out.",
    ),
    KnownMessage(
        "a framework",
        (r"Dst tensor is not initialized", r"not enough GPU video memory"),
        Rule.CUDA_ERROR,
        Cause.RETURNED,
        "the GPU has too little free memory for a tensor",
        "Use smaller batches, pass the data in parts, or free the GPU of other jobs.",
    ),
    KnownMessage(
        "a driver",
        (
            r"GPU device instance has been suspended",
            r"\b(?:ACL (?:stream|error|api|init\w*)|aclnn\w+|aclrt\w+|HCCL)\b.{0,40}? failed",
            r"synStatus[= ]\d+",
            r"\[TensorRT\] ERROR: |\[TRT\] \[E\] ",
            r"Node number \d+ \(\w+\) failed to (?:prepare|invoke)",
        ),
        message="the runtime of an accelerator reported an error to {package}",
        likely="The device is busy, out of memory or was reset; or the model, the runtime and the driver do not fit.",
        fix="Start from the first such message. Try a smaller input, and install the versions of the framework, the "
        "runtime and the driver that belong together.",
        needs=IN_ERROR,
    ),
    KnownMessage(
        "Windows",
        (r"\[WinError 1450\]", r"Couldn't open shared (?:file mapping|event): .*error code: <1455>"),
        message="Windows had no memory left to commit, in RAM and in the paging file together",
        fix=f"Enlarge the paging file, or {LESS_MEMORY}.",
    ),
    KnownMessage(
        "Spark",
        (r"Answer from Java side is empty", r"Java gateway process exited before"),
        message="the Java process behind {package} has died, or did not start",
        likely="It ran out of memory, or Java is missing or of a version that it does not support.",
        fix="Look for Java's own error further up. Check JAVA_HOME, and raise spark.driver.memory.",
    ),
    KnownMessage(
        "PETSc",
        (r"PETSc\.Error: error code \d+",),
        message="PETSc returned an error, which Python raised as an exception",
        fix="PETSc's own lines, below this one, name the function and the reason. 55 is a lack of memory, and 76 is an "
        "error in another library, such as MUMPS or LAPACK.",
    ),
    KnownMessage(
        "LAPACK",
        (r"init_\w*ge(?:lsd|sdd|qrf) failed init",),
        message="NumPy could not get LAPACK's workspace",
        likely="Memory ran out, or the matrix is too large for 32-bit sizes.",
        fix="Use a smaller matrix, or a truncated or randomized method.",
    ),
    KnownMessage(
        "an MPI launcher",
        (
            r"\[mpiexec@\S+\] .*unrecognized argument",
            r"mpirun: Error: unknown option",
            r"not enough slots available in the system",
        ),
        Rule.NATIVE_EXIT,
        message="MPI's launcher refused to start the job",
        likely="It was given an option of another MPI's launcher, or more ranks than there are cores.",
        fix="See which launcher it is (mpiexec --version), and use that of the MPI which the package is built for. "
        "Only Open MPI has --oversubscribe.",
    ),
    KnownMessage(
        "Open MPI",
        (r"^Read -1, expected \d+, errno = 1$",),
        Rule.NATIVE_EXIT,
        message="Open MPI may not read another rank's memory, as in a container",
        fix="Set OMPI_MCA_btl_vader_single_copy_mechanism=none.",
    ),
    KnownMessage(
        "glibc",
        (r"The futex facility returned an unexpected error code", r"longjmp causes uninitialized stack frame"),
        message="glibc aborted the process, as a lock or a jump was not valid",
        likely="Memory was damaged or freed, or a signal's handler jumped into another thread.",
        fix="The next command shows the library that made the call. Try another version of it.",
    ),
)
