"""What loaders, drivers and packages print when a library is missing, or is of the wrong version."""

from libtrace.knowledge.fixes import JAVA_HOME
from libtrace.knowledge.messages.row import KnownMessage, Weight, load_failure
from libtrace.vocabulary.records import Platform
from libtrace.vocabulary.verdicts import Cause, Rule

_OF_NVIDIA = (
    "Install the version that this name stands for, and put its folder on LD_LIBRARY_PATH, or on Windows on PATH, "
    "before Python starts. NVIDIA's wheels put it in site-packages/nvidia/*/lib, or in bin on Windows."
)
# The words by which a package speaks of a library without naming it.
_SOME = "(?:the|an?|its|any|native|shared|dynamic)"

LIBRARIES = (
    load_failure(
        "ctypes",
        Cause.UNDEFINED_SYMBOL,
        r"AttributeError: (?:\S*/)?(?P<library>[^\s/]+): undefined symbol: (?P<symbol>\w+)",
        r"AttributeError: dlsym\(\w+, (?P<symbol>\w+)\): symbol not found",
        r"AttributeError: function '(?P<symbol>\w+)' not found",
        r"(?:function/|error: )symbol '(?P<symbol>\w+)' not found in library",
        message="Python asked a library for {symbol}, which it does not have",
        likely="The library that was found is of another version than the Python code, or was not found at all.",
        fix="Install the version of the library that belongs to this package, and take older copies off the library "
        'path. In C++ of your own, declare the function extern "C".',
    ),
    load_failure(
        "ctypes",
        Cause.NOT_FOUND,
        r"dlopen\(None, \w+\): ",
        message="{package} found no path for a library, and tried to load one that is called None",
        fix="Install the library that it wraps, or set the path that its documentation names.",
    ),
    load_failure(
        "Mesa",
        Cause.OTHER,
        r"MESA-LOADER: failed to open (?P<library>\w+): .*",
        r"libGL error: (?:failed to load|unable to load) driver: (?P<library>\S+)",
        message="OpenGL could not load its driver, {library}",
        likely="The driver is not installed, or needs a newer libstdc++ than the one that a conda environment has "
        "loaded.",
        fix="Install Mesa's drivers (libgl1-mesa-dri). With conda: conda install -c conda-forge libstdcxx-ng.",
    )._replace(signal=""),
    load_failure(
        "NVIDIA's driver",
        Cause.NOT_FOUND,
        r"CUDA driver library cannot be found",
        r"Found no NVIDIA driver on your system",
        message="NVIDIA's driver was not found",
        fix="Install it, or start the container with --gpus all. A hosted notebook needs a runtime with a GPU.",
    ),
    load_failure(
        "a window system",
        Cause.OTHER,
        r"opcode of failed request: +\d+ \(X_GLX(?:Create|Query|Get)\w+\)",
        r"\(GLX\)\s+Minor opcode of failed request: +(?:3|24|34)\b",  # the requests that create one
        r"(?:[Ff]ailed to|Could not|Cannot|Unable to) create (?:an? |the )?(?:OpenGL|GLX|EGL|GL)\b.*",
        r"(?:[Ff]ailed to|Could not|Cannot|Unable to) initialize (?:an? |the |headless )?(?:OpenGL|GLX|EGL)\b.*",
        r"GLX: (?:Failed to create context|No GLXFBConfigs returned)",
        r"gladLoadGL error",
        r"\[EGL\] No devices detected",
        r'extension "GLX" missing on display',
        r"Could not find a decent (?:config|visual)",
        r"^eglInitialize failed",
        r"Found 0 GPUs for rendering",
        r"Failed to (?:initialize GLEW\b|create window(?! for)\b)",
        r"QOpenGL\w+: Failed to (?:create|make) context",
        r"GLEW (?:initi?alization error|could not be initialized)",
        r"err = EGL_(?:NOT_INITIALIZED|BAD_\w+)",
        message="it could not get an OpenGL context",
        likely="The display has no OpenGL, as over ssh or in a container; or the graphics driver did not load.",
        fix="Install the driver or Mesa, and draw off the screen with EGL or OSMesa, or under xvfb-run. With conda, "
        "an old libstdc++ can keep the driver from loading: conda install -c conda-forge libstdcxx-ng.",
    )._replace(weight=Weight.SYMPTOM, signal=""),
    load_failure(
        "OpenCL",
        Cause.NOT_FOUND,
        r"failed: PLATFORM_NOT_FOUND_KHR",
        message="OpenCL found no driver",
        fix="Install the GPU's OpenCL driver, or pocl for the CPU. With conda, ocl-icd-system shows it the system's.",
    ),
    load_failure(
        "Vulkan",
        Cause.NOT_FOUND,
        r"ErrorIncompatibleDriver",
        r"ERROR_INCOMPATIBLE_DRIVER",
        message="Vulkan found no driver that fits",
        fix="Install the GPU's Vulkan driver. A container of NVIDIA's needs NVIDIA_DRIVER_CAPABILITIES=all.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Open MPI",
        Cause.OTHER,
        r"component_(?:find|repository_open): unable to open (?:\S*/)?(?P<library>mca_\w+): perhaps a missing symbol",
        message="Open MPI could not load its plugins, such as {library}",
        likely="Python loaded libmpi with its symbols hidden, or two versions of Open MPI are mixed.",
        fix="Import mpi4py.MPI first, or start Python with libmpi.so in LD_PRELOAD. Keep one Open MPI.",
    ),
    load_failure(
        "glibc",
        Cause.OTHER,
        r"Relink `(?:\S*/)?(?P<library>\S+)' with `(?:\S*/)?(?P<other>\S+)' for IFUNC symbol",
        message="the loader bound {library} to a function of {other} before that was ready, which crashes",
        likely="It is a known fault of some releases of glibc, and depends on the order of the loads.",
        fix="Start Python with {other} in LD_PRELOAD, or change the order of the imports.",
    )._replace(signal=""),
    load_failure(
        "glibc",
        Cause.OTHER,
        r"Inconsistency detected by ld\.so: .*",
        message="the loader stopped over a library that it could not make sense of",
        likely="A tool such as patchelf or strip has damaged the file. If the check is in dl-tls.c, it is an old fault "
        "of glibc's, with many libraries that have thread-local variables.",
        fix="Install the package that was being imported again, in another version or build. For dl-tls.c, import it "
        "before any thread starts.",
    ),
    load_failure(
        "macOS",
        Cause.VERSION_MISMATCH,
        r"macOS (?P<version>[\d.]+) \(\d+\) or later required, have instead",
        r"^macOS (?P<version>[\d.]+) or later required ?!",
        message="{package} was built for macOS {version} or later",
        fix="Install a build for this macOS, or upgrade macOS.",
    ),
    load_failure(
        "an extension module",
        Cause.IMPORT_FAILED,
        r"SystemError: (?:initialization|execution) of (?:module )?(?P<library>[\w.]+) (?:failed without"
        r"|raised unreported)",
        r"ImportError: (?:initialization failed|cannot load module more than once per process)",
        r"PyO3 modules (?:compiled for CPython 3\.8 or older )?(?:may only be initialized once|do not yet support)",
        message="an extension module of {package} loaded, and could not start",
        likely="It was built for other versions of NumPy or Python, or is being imported a second time.",
        fix="Install the versions that belong together, and import it once: no reload, and no second interpreter.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "PyTorch",
        Cause.OTHER,
        r"Torch not compiled with CUDA enabled",
        message="this is a build of PyTorch for the CPU, and the program asks for CUDA",
        fix="Install a build for CUDA from PyTorch's own index, or use the CPU.",
    ),
    load_failure(
        "PyTorch",
        Cause.IMPORT_FAILED,
        r"Only a single TORCH_LIBRARY can be used to register the namespace (?P<type>\w+)",
        r"Key already registered with the same priority: (?P<type>\w+)",
        r"function '(?P<type>\w+)' already has a docstring",
        message="{type} was registered twice",
        likely="Two copies of PyTorch or of one extension are loaded, or it was imported again after a failure.",
        fix="Keep one copy of each, and start Python anew; in a notebook, restart the kernel.",
    ),
    load_failure(
        "numba",
        Cause.UNDEFINED_SYMBOL,
        r"Symbol not found: _*(?P<symbol>svml_\w+)",
        message="code that numba compiled needs {symbol}, and Intel's SVML is not loaded",
        fix="Upgrade numba and llvmlite, or start Python with NUMBA_DISABLE_INTEL_SVML=1.",
    ),
    load_failure(
        "ONNX Runtime",
        Cause.OTHER,
        r"CUDA_PATH is set but CUDA wasn'?t able to be loaded",
        r"Failed to create (?:CUDA|Tensorrt)ExecutionProvider\. ",
        message="ONNX Runtime could not load its libraries for the GPU",
        likely="The CUDA or cuDNN that it was built for is missing, or is of another major version.",
        fix="Install the onnxruntime-gpu that is made for the CUDA and cuDNN here, and put their folders on the "
        "library path; or import a torch for the same CUDA first, which loads them.",
    )._replace(weight=Weight.SYMPTOM, is_catch_all=True),
    load_failure(
        "XLA",
        Cause.NOT_FOUND,
        r"libdevice not found at",
        message="XLA did not find CUDA's libdevice",
        fix="Install CUDA's compiler files (nvidia-cuda-nvcc), and set XLA_FLAGS=--xla_gpu_cuda_data_dir to the folder "
        "that has nvvm/libdevice.",
    ),
    load_failure(
        "DGL",
        Cause.ABI_MISMATCH,
        r"Cannot find DGL C\+\+ \w+ library at .*?(?P<library>\w+_pytorch_[\d.]+\w+)",
        r"Cannot load (?:Graphbolt|DGL) C\+\+ (?:sparse )?library",
        message="dgl has no library that fits the torch that is installed",
        fix="Install a torch that this release of dgl supports, or the dgl that is made for this torch and its CUDA.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "XGBoost",
        Cause.OTHER,
        r"XGBoost Library \((?P<library>\S+)\) could not be loaded",
        message="xgboost could not load {library}",
        likely="The OpenMP runtime is missing, or this Python is for another processor.",
        fix="Install it: brew install libomp on macOS, libgomp1 on Debian, or Microsoft's Visual C++ Redistributable.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "torchcodec",
        Cause.OTHER,
        r"Could not load .{0,200}?libtorchcodec",
        message="torchcodec could not load its library",
        likely="FFmpeg's shared libraries are missing or too new for it, or it is made for another torch.",
        fix="Install FFmpeg with its shared libraries, as conda-forge's has, and the torchcodec for this torch.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "protobuf",
        Cause.VERSION_MISMATCH,
        r"Descriptors cannot (?:not )?be created directly",
        message="the generated code of {package} is too old for the protobuf that is installed",
        fix='Upgrade {owner}, or generate its _pb2.py files again. Or go back: pip install "protobuf<3.21".',
    )._replace(provider="protobuf"),
    load_failure(
        "TensorRT",
        Cause.VERSION_MISMATCH,
        r"(?:Magic|Version) tag does not match",
        r"The engine plan file is (?:not compatible with|generated on an incompatible)",
        r"Deserialize the cuda engine failed",
        r"Engine deserialization failed",
        message="TensorRT could not read its engine",
        likely="The file is empty or damaged, or was built with another TensorRT or for another GPU. A crash "
        "after this comes from using the engine all the same.",
        fix="Check the file, and build the engine again with this TensorRT on this GPU.",
    )._replace(signal="", weight=Weight.SYMPTOM),
    load_failure(
        "bitsandbytes",
        Cause.OTHER,
        r"CUDA Setup failed despite GPU being available",
        r"CUDA SETUP: Setup Failed",
        r"bitsandbytes CUDA binary at \S*?(?P<library>libbitsandbytes\w+\.\w+)",
        message="bitsandbytes could not load its library for CUDA",
        likely="It has no build for this CUDA or system, or does not find libcudart.",
        fix="Upgrade bitsandbytes. `python -m bitsandbytes` shows what it looks for; put that CUDA's folder on the "
        "library path.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "PyInstaller",
        Cause.NOT_FOUND,
        r"Failed to load dynlib/dll '?(?:[^'\n]*[/\\])?(?P<library>[\w.+-]*\w)",
        message="the frozen program could not load {library}",
        likely="It, or a library that it needs, was left out of the bundle.",
        fix="Build the program again with it: --collect-binaries PACKAGE, or --add-binary.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Python",
        Cause.WRONG_PYTHON,
        r"cannot import name '?(?:_remove_dead_weakref|MAXREPEAT)",
        r"AssertionError: SRE module mismatch",
        message="this Python runs with the standard library of another version",
        fix="Unset PYTHONHOME and PYTHONPATH. A virtual environment whose Python was upgraded must be made again.",
    ),
    load_failure(
        "a package",
        Cause.OTHER,
        r"Failed to load the native TensorFlow runtime",
        r"Importing the numpy [Cc]-extensions failed",
        message="a package could not load its native library",
        fix="The loader's own error is not in this text. It is usually in the lines before or after these.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "a package",
        Cause.VERSION_MISMATCH,
        r"(?:Error|[Ff]ailed|[Ff]atal)\b.{0,200}? was built (?:against|for|with) .{0,80}\d.*",
        r"(?:Error|[Ff]ailed|[Ff]atal)\b.{0,200}? compiled (?:against|for|with) .{0,80}\d\.\d.*",
        r"(?:Import|Runtime|OS)Error: .{0,200}?[Vv]ersion mismatch.*\d.*",
        r"(?:built|compiled) (?:with|against) .{0,60}\d,? but (?:is )?running (?:with|against) .*",
        message="{package} was built for another version of a library than the one that it found",
        fix="Install the version that the message asks for, or a build for the one that is here. Take other copies off "
        "the library path.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "a loader",
        Cause.UNDEFINED_SYMBOL,
        r"cannot locate symbol \"(?P<symbol>\w+)\" referenced by \"(?:\S*/)?(?P<library>[^\"\s]+)",
        message="{library} is there, but it needs {symbol}, which none of its libraries has",
        fix="Android's loader looks only in the libraries that a file is linked to. Build it again, linked to the one "
        "that has this symbol, such as libpython or libm.",
    ),
    load_failure(
        "a loader",
        Cause.STATIC_TLS,
        r"Error relocating (?:\S*/)?(?P<library>\S+): .*initial-exec TLS resolves to dynamic definition",
        message="{library} needs static TLS, which musl does not give to a library that is loaded late",
        fix="Start the program with that library in LD_PRELOAD, or use a system with glibc.",
    ),
    load_failure(
        "a package",
        Cause.OTHER,
        *(
            rf"{words}(?:load|open|locate)\b(?!.*no version information)[^\n]{{0,60}}?(?:\S{{0,240}}[\\/])?"
            r"(?P<library>[\w.+-]+\.(?:so(?:\.\d+)*|dll|dylib|pyd))\b"
            for words in ("ould not ", "ailed to ", "nable to ", "annot ")
        ),
        message="{library} could not be loaded",
        likely="It, or a library that it needs, is missing or of another version.",
        fix="The next command shows which. Install the versions of its package and of what that uses which belong "
        "together.",
    )._replace(weight=Weight.SYMPTOM, is_catch_all=True),
    KnownMessage(
        "Objective-C",
        (r"Class \w+ is implemented in both (?P<first>\S+) (?:\(\w+\) )?and (?P<second>\S+\w)",),
        Rule.SHADOWED_LIBRARY,
        Cause.TWO_COPIES,
        "two libraries have the same classes: {first} and {second}",
        "Keep one of the two packages, or use a build without windows, such as opencv-python-headless.",
        weight=Weight.WARNING,
        platform=Platform.MACOS,
    ),
    KnownMessage(
        "MKL",
        (
            r"MKL FATAL ERROR: (?:[Cc]annot load (?:neither |symbol )?|Error on loading function )"
            r"(?:\S*[/\\])?(?P<library>\S*\w)",
        ),
        Rule.LOAD_FAILURE,
        Cause.OTHER,
        "MKL could not load {library}, and ended the process",
        "Install one whole version of MKL: conda install --force-reinstall mkl, in an activated environment. Take "
        "other copies off the library path. A frozen program must bundle all of MKL's libraries.",
        "Its libraries are of mixed versions, or some are missing. If on Linux one lacks a symbol, an extension is "
        "linked to MKL's parts, which then cannot see each other: link it to libmkl_rt alone, or put that in "
        "LD_PRELOAD.",
        parties=(r"(?:(?i:Intel (?:one)?MKL ERROR):|failed with error :) (?P<reason>.*)",),
    ),
    load_failure(
        "cuDNN",
        Cause.VERSION_MISMATCH,
        r"Could not load library (?P<library>\S*cu\S*\w)\. Error: (?P<path>/\S+): undefined symbol",
        message="{path} was found, and does not fit the other NVIDIA libraries that are loaded",
        likely="Parts of two versions are mixed, as of the system's and a wheel's.",
        fix="Keep one version: take the other's folder off LD_LIBRARY_PATH, or put the wheel's "
        "site-packages/nvidia/cudnn/lib first on it, before Python starts.",
    ),
    KnownMessage(
        "cuDNN",
        (
            r"Could not load library (?P<library>\S*cu\S*\w)\. Error(?::| code) (?P<reason>.*)",
            r"Unable to load any of \{(?:[^}\n]*, )?(?P<library>\S+\.\d+), [^,}\n]+\}",
            r"Could not locate (?P<library>\S+\.dll)\. Please make sure",
            r"Library (?P<library>\S*cu\S+) is not found or ",
            r"failed to open (?P<library>\S*nvrtc-builtins\S*\w)",
        ),
        Rule.LOAD_FAILURE,
        Cause.MISSING_DEPENDENCY,
        "{library}, one of NVIDIA's libraries, could not be loaded",
        f"{_OF_NVIDIA} Take other versions off that path.",
        "It, or a library that it needs, is not on the library path; or the one there is of another version.",
    ),
    load_failure(
        "cuDNN",
        Cause.VERSION_MISMATCH,
        r"Loaded runtime CuDNN library: (?P<found>[\d.]+\d) but source was compiled with: (?P<built>[\d.]+\d)",
        r"Loaded runtime CuDNN library: (?P<found>\d+) \(.{0,40}\) but source was compiled with (?P<built>\d+)",
        r"Found cuDNN version (?P<found>\d+), but (?P<package>\w+) was built against version (?P<built>\d+)",
        r"PyTorch was compiled\s+against \((?P<built>[\d, ]+)\) but found runtime version \((?P<found>[\d, ]+)\)",
        message="{package} was built for cuDNN {built}, and found {found}",
        fix="Take the other cuDNN off LD_LIBRARY_PATH or PATH, or install the version that it was built for.",
    ),
    load_failure(
        "cuDNN",
        Cause.MISSING_DEPENDENCY,
        r"Invalid handle\. Cannot load symbol (?P<symbol>cu\w+)",
        message="the part of cuDNN that has {symbol} could not be loaded",
        fix=_OF_NVIDIA,
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Windows",
        Cause.UNDEFINED_SYMBOL,
        r"entry point\s+(?P<symbol>\S+)\s+could not be located in the dynamic link library\s+(?P<path>.*\.\w{3})",
        r"(?P<symbol>ordinal \d+) could not be located in the dynamic link library\s+(?P<path>.*\.\w{3})",
        message="{symbol} is needed, and the DLL that was found lacks it",
        likely="Another version of that DLL comes first, from PATH or System32; or the package was built for another.",
        fix="Install the packages that belong together, from one source, and remove older copies from PATH.",
    )._replace(platform=Platform.WINDOWS),
    load_failure(
        "the JVM",
        Cause.NOT_FOUND,
        r"No JVM shared library file \((?P<library>[\w.]+)\) found",
        message="Java's {library} was not found",
        fix=JAVA_HOME,
    ),
    load_failure(
        "a package",
        Cause.NOT_FOUND,
        rf"(?<!\S)(?P<library>(?!{_SOME} )[^\s(]+) (?:shared |dynamic |native )?library not found",
        r"did not manage to locate a library called '(?P<library>[^'\n]+)'",
        r"Shared library with base name '(?P<library>[^'\n]+)' not found",
        r"Error: (?:Unable to|Could not|Couldn't|Cannot|[Ff]ailed to) find (?P<library>lib(?!rar)[\w+-]+)",
        r"no library called \"(?P<library>[^\"\n]+)\" was found",
        r"(?:Error|Configured): (?:Unable to|Could not|Couldn't|Cannot|[Ff]ailed to) find (?:the )?(?:lib(?:rary)? )?"
        rf"(?P<library>(?!{_SOME} )\S+) (?:shared library|library|or load any of)",
        rf"Error: (?:Unable to|Could not) load (?:the )?(?P<library>(?!{_SOME} )\S+) (?:shared )?library",
        rf"(?:Unable|[Ff]ailed) to load (?:the )?(?P<library>(?!{_SOME} )\S+) library",
        r"cannot proceed because (?P<library>\S+) was not found",
        message="{package} looked for the library {library}, and did not find it",
        fix="Install it from the system's packages or conda-forge, for this Python's processor. If the wheel should "
        "bring it, install {name} again from a wheel, and not from source.",
    )._replace(
        weight=Weight.SYMPTOM, needs=r"(?:OS|Import|Runtime|FileNotFound)Error|ImproperlyConfigured|cannot proceed"
    ),
    load_failure(
        "a package",
        Cause.OTHER,
        r"\b\w*Error: .{0,80}?(?i:fail(?:ed|s)? to|unable to|could not|couldn't|cannot|can't) (?i:load|find|locate) "
        r"(?:the |an? |its )?(?:'\w+' )?(?:dynamic|shared|native) librar",
        r"\b\w*Error: .{0,80}?[Ll]ibrary \(?[\w.]+\)? could not be loaded",
        r"usb\.core\.NoBackendError: No backend available",
        message="{package} could not load its native library, and does not say why",
        likely="The file is not where it looks, or a library that the file needs is missing.",
        fix="The next command shows which files it tried, and why each failed. Install {name} again from a wheel; or, "
        "if it wraps a library of the system's, install that.",
    )._replace(weight=Weight.SYMPTOM, is_catch_all=True),
)
