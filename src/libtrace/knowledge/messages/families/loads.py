"""How packages say that a compiled part or a library is missing, or does not fit."""

from libtrace.knowledge.messages.families.forms import (
    IN_ERROR,
    RAISED,
    failed_load,
)
from libtrace.knowledge.messages.row import Weight
from libtrace.vocabulary.verdicts import Cause

_OF_AN_IMPORT = "[Ee]rror|Unable to import|^No module named"
_OF_A_LIBRARY = (
    r"(?i:\.(?:so|dll|dylib|pyd)\b|\wLibraryNotFound|\wNoLibrary|LD_LIBRARY_PATH"
    r"|\b(?:shared|dynamic|native|client|runtime|core|c|c\+\+) (?:librar|lib\b|object)"
    r"|\bdlls?\b|\bdl(?:open|error)|loadlibrary|\blib(?!rar|er|rosa|ri(?:speech|tts|vox))[a-z]\w+\b(?![/\\]))"
)
_EXTENSION = (
    r"(?:C|C\+\+|CUDA|Cython|Rust|[Nn]ative|[Cc]ompiled|[Bb]inary)[ -]"
    r"(?:extension|module|op|binding|component|binarie)s?\b"
)
_ONLY_SEEMS_COMPILED = r"(?:semantic|jupyter|bash|spyder)_kernel|(?:autogen|flask|django\w*|sanic)_ext|llama_cpp\b"
# As the compiled parts of packages are usually named.
_COMPILED_NAME = (
    r"(?:_C(?:_\w+)?|_?c_?ext|_ext|_(?:native|rust|cpp|cuda|imaging\w*|pywrap\w*)"
    r"|\w*(?:gpu|cuda)\w*_ops"
    rf"|cygrpc|(?!{_ONLY_SEEMS_COMPILED})\w+_(?:C|cuda|cpp|cext|cython|cy|pybind\w*|swig\w*|cffi|ext|kernels?)"
    r"|_?(?:swig|cython_|pybind11_)\w+|lib\w+_py\w*)"
)
_PYTHONS_OWN_NAME = r"pytest|distutils|sysconfig|version|thread|winreg|dummy|markup|bootlocale|init_|utils|virtualenv|_"
BUILD_IT = (
    "Install {owner} with the very Python and system that run it; from a checkout, build it with pip install -e . "
    "and read that output. Start Python outside the checkout, whose folder hides an installed copy."
)
NOT_BUILT = "It was never built, was built for another Python or system, or the sources are imported in its place."

OF_LOADS = (
    failed_load(
        Cause.NOT_FOUND,
        rf"[Nn]o module named '?(?P<library>(?:\w+\.)*{_COMPILED_NAME})(?![\w.])",
        r"No module named '?(?P<library>(?P<parent>py\w+|cv2)\.(?P=parent))(?![\w.])",
        r"No module named '?(?P<library>(?P<parent>[A-Za-z]\w{3})\w*\.(?:\w+\.)*(?:_|lib)(?P=parent)\w*)(?![\w.])",
        rf"No module named '?(?P<library>_(?!{_PYTHONS_OWN_NAME})\w+)(?![\w.])",
        rf"(?:cannot|can't) import name '?(?P<library>{_COMPILED_NAME})(?![\w.])",
        rf"cannot import name '\w+' from '(?P<library>(?:\w+\.)+{_COMPILED_NAME})' \(unknown location",
        r"No module named '?(?P<library>(?:\w+\.)+_libs?\.[\w.]+)",
        r"NameError: name '(?P<library>_C)' is not defined",
        message="Python did not find {library}, which by its name is a compiled module",
        likely=NOT_BUILT,
        fix=BUILD_IT,
        needs=_OF_AN_IMPORT,
    ),
    failed_load(
        Cause.VERSION_MISMATCH,
        rf"module '(?P<library>(?:\w+\.)*{_COMPILED_NAME})' has no attribute",
        rf"cannot import name '\w+' from '(?P<library>(?:\w+\.){{0,9}}{_COMPILED_NAME}(?:\.\w+){{0,9}})'",
        r"cannot import name '\w+' from '(?P<library>[\w.]+)' \([^)\n]*\.(?:so|pyd)\)",
        message="the compiled module {library} lacks a name that Python code expects of it",
        likely="The two are of different versions, as after an upgrade or with a stale build; or the build leaves that "
        "part out, as one for the CPU does.",
        fix="Install the versions that belong together, in a build for this device. Remove old builds, and restart "
        "Python.",
        needs=_OF_AN_IMPORT,
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"[Nn]o module named '?(?P<library>(?!pip\.|setuptools\.)(?:\w+\.)+_(?!_|version|testing)\w+)(?![\w.])",
        message="Python did not find {library}, a private part of its package",
        likely="If it is a compiled module, it was built for another Python or system, or never. Or what asks for it "
        "is made for another version of that package.",
        fix="Install {owner} again with this very Python, in the version that the program asks for. Start Python "
        "outside its source folder, which hides the installed copy.",
        needs=_OF_AN_IMPORT,
    ),
    failed_load(
        Cause.VERSION_MISMATCH,
        r"recursion is detected during loading of \"cv2\"",
        r"module 'cv2(?:\.\w+)?' has no attribute '(?:gapi_wip|_registerMatType|DictValue|GStreamer)",
        message="OpenCV's Python files and its compiled module do not belong together",
        likely="Several of OpenCV's wheels are installed in the same folder, or a frozen program has rearranged it.",
        fix="Uninstall opencv-python, opencv-contrib-python and their headless variants, and install one of them.",
        needs=RAISED,
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"cannot import name '(?P<library>_[a-z]\w+|ft2font|etree)' from (?:partially initialized module )?"
        r"'(?P<package>matplotlib|lxml|PIL|scipy|numpy|pandas|h5py|psutil|gevent|grpc|zmq)\b",
        message="Python did not find {library} in {package}, where it is usually a compiled module",
        likely=NOT_BUILT,
        fix=BUILD_IT,
    ),
    failed_load(
        Cause.OTHER,
        r"The detected CUDA version \((?P<found>[\d.]+)\) mismatches the version that was used to compile\s+PyTorch "
        r"\((?P<built>[\d.]+)\)",
        message="an extension cannot be compiled, as the CUDA toolkit is {found} and PyTorch was built with {built}",
        fix="Install the toolkit {built} and set CUDA_HOME to it, or install a PyTorch that is built for CUDA {found}.",
    ),
    failed_load(
        Cause.OTHER,
        r"The function is not implemented\. Rebuild the library with Windows, GTK",
        message="this build of OpenCV cannot open windows",
        likely="opencv-python-headless is installed, perhaps over opencv-python.",
        fix="pip uninstall -y opencv-python-headless opencv-python && pip install opencv-python. If you build OpenCV "
        "yourself, install GTK's headers first, and configure it anew.",
    ),
    failed_load(
        Cause.OTHER,
        r"(?i:(?:not|n't)(?: been)? (?:compiled with|built with|compiled for)|(?:compiled|built) without) "
        r"(?P<feature>[\w+-]+)",
        r"(?:not|n't)(?: been)? built for (?P<feature>(?i:cuda|gpu|rocm|mps|mpi)\w*)",
        r"implementation for device (?P<feature>[a-z]+)(?::\d+)? not found",
        r"No (?P<feature>CUDA|GPU) extension has been built",
        r"doesn't have (?P<feature>\w+) built in",
        r"(?<=: )(?:de|en)coder (?P<feature>\w+) not available",
        r"Compile with USE_(?P<feature>\w+)=1",
        r"Device API (?P<feature>cuda|gpu) is not enabled",
        r"module 'faiss' has no attribute 'Standard(?P<feature>Gpu)Resources'",
        r"\b(?P<feature>CUDA|GPU|MPI|NCCL)[\w ]{0,30} not (?:enabled|included) in this build",
        message="{package} was built without {feature}, which the program asks for",
        fix="Install a build that has it. Or install what it needs, such as the CUDA toolkit, and build {owner} again "
        "without pip's cache (--no-cache-dir).",
        needs=rf"{RAISED}|^\S+ compiled with cuda$",
    ),
    failed_load(
        Cause.ABI_MISMATCH,
        r"(?P<package>xFormers) (?:can't load C\+\+/CUDA extensions|wasn't buil[dt] with CUDA support)",
        message="the CUDA code of {package} did not load",
        likely="It was built for another torch, CUDA or Python than the one that is installed.",
        fix="Install the xformers that is made for this torch, from the same index.",
    )._replace(weight=Weight.WARNING),
    failed_load(
        Cause.NOT_FOUND,
        r"(?P<part>CUDA|cuDNN|ROCm|MKL|MPI) (?:is |was )?not (?:properly )?(?:linked|found|installed|set up)",
        message="{package} could not find or load the libraries of {part}",
        fix="Install them in this environment, in the version that {owner} was built for, and put their folder on the "
        "library path. The next command shows which files were tried.",
        needs=r"(?:Import|OS|Runtime)Error: ",
    ),
    failed_load(
        Cause.OTHER,
        r"(?i:cpu.only) (?:build|version)",
        message="this is a build of {package} for the CPU, and the program asks for more",
        fix="Uninstall it, and install the build for this GPU's CUDA.",
        needs=RAISED,
    ),
    failed_load(
        Cause.IMPORT_FAILED,
        r"ImportError: .{0,200}(?:\w::\w|pybind11|nanobind|Boost\.Python|type not registered)",
        message="an extension module of {package} loaded, and failed as it declared its C++ types",
        likely="Another module whose types it uses is of another version or build, or is installed twice.",
        fix="Uninstall every variant of {owner} and of the compiled packages that it uses, and install one of each.",
    ),
    failed_load(
        Cause.VERSION_MISMATCH,
        r"\b(?:ABI|API|(?i:binary incompatib\w+|compiled|built|linked))\b",
        message="{package} was built for another version of something than the one that it found",
        fix="Install the versions that the message asks for, from one source, or build {owner} again for those here.",
        needs=r"(?:Import|Runtime|Version)Error: (?=.*\d\.\d)(?!.*\b(?:server|endpoint)\b)"
        r"(?=.*(?i:mismatch|incompatib|but |does not match|requires))",
    ),
    failed_load(
        Cause.VERSION_MISMATCH,
        r"extension was built for another version",
        r"link-time .{0,60} is different from compile-time",
        r"unsupported version of sqlite3",
        r"(?i:needs|requires|incompatible with) (?i:numpy|llvmlite|jaxlib|cudnn|openssl|glibc)\W{1,5}\d",
        r"PyCapsule_\w+ (?:called with incorrect name|could not import)",
        r"comes from another PROJ installation",
        r"proj_create\w*: (?:no database context|Cannot find proj\.db)",
        message="{package} found another version of a library than the one that it needs",
        fix="Install the version that the message asks for, and take both from one source, such as pip or conda-forge. "
        "Unset variables that lead to other copies, such as LD_LIBRARY_PATH, PYTHONPATH or PROJ_LIB.",
        needs=IN_ERROR,
    ),
    failed_load(
        Cause.OTHER,
        r"fails to pass (?:a|simple) sanity check",
        r"Polyfit sanity test emitted a warning",
        message="NumPy tested its linear algebra as it was imported, and got a wrong result",
        likely="The BLAS library that it uses has a known fault on this system, or another copy was loaded first.",
        fix="Upgrade NumPy, from a wheel: pip install --upgrade --only-binary :all: numpy.",
        needs=RAISED,
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"no pq wrapper available",
        r"Namespace (?P<library>[A-Z]\w+) not available",
        r"Can't open lib '(?P<library>[^'\n]+)'",
        r"No threading layer could be loaded",
        r"undefined function \w+, check for bool",
        r"'NoneType' object has no attribute '(?:gl|egl|glX|OSMesa)[A-Z]\w+'",
        r"Failed to import any (?:of the following )?[Qq]t binding|No Qt bindings could be found",
        r"Can't find a usable (?:init|tk)\.tcl",
        r"Couldn't find appropriate backend to handle",
        r"UnsatisfiedLinkError: no (?P<library>\S+) in",
        r"Cannot load symbol \w+",
        message="{package} did not find a native library that it wraps",
        likely="The library is not installed, is not where the package looks, or lacks another library that it needs.",
        fix="Install it, as from the system's packages or conda-forge. The next command shows which "
        "files were tried, and why each failed.",
        needs=RAISED,
    ),
    failed_load(
        Cause.WRONG_ARCHITECTURE,
        r"\[Errno (?:8|86)\] (?:Exec format error|Bad CPU type)",
        r"^exec \S+: exec format error",
        message="the program started another, which this system cannot run",
        likely="That file is built for another processor or system, or is a script with no #! line.",
        fix="See what `file` says of it, and install the build for this machine.",
    ),
    failed_load(
        Cause.IMPORT_FAILED,
        r"Interpreter change detected",
        r"does not support loading in subinterpreters",
        message="an extension module was imported in a second interpreter of the process, and supports only one",
        fix="Use one interpreter for each process. With mod_wsgi, set WSGIApplicationGroup to the global one.",
        needs=RAISED,
    ),
    failed_load(
        Cause.IMPORT_FAILED,
        _EXTENSION,
        message="{package} could not import its compiled part",
        likely=NOT_BUILT,
        fix=BUILD_IT,
        needs=rf"{RAISED}.*(?i:not (?:been )?(?:built|compiled|found|available|installed)|missing"
        r"|(?:failed to|unable to|could not|cannot|can't|couldn't) (?:import|load|find))",
    ),
    failed_load(
        Cause.MISSING_DEPENDENCY,
        r"^Referenced from: (?:<\S+> )?(?:\S*/)?(?P<library>[^\s/]+)\nReason: (?:image not found|tried:)",
        message="{library} needs a library that was not found; the line that names it is not in this text",
        fix="See the line before, which begins with `Library not loaded`. Install that library in the version that it "
        "names, from the same source as {library}.",
    ),
    failed_load(
        Cause.OTHER,
        r"Error building extension '(?P<library>\w+)'",
        message="the extension {library} is compiled at its first use, and that failed",
        likely="The compiler or the CUDA toolkit is missing, or does not fit the framework.",
        fix="Read the compiler's first error, further up. Then remove its folder from the build cache, such "
        "as ~/.cache/torch_extensions.",
    ),
    failed_load(
        Cause.OTHER,
        r"nvcc compilation of \S+ failed",
        r"CUDA_HOME environment variable is not set",
        r"Ninja is required to load C\+\+ extensions",
        r"ptxas exited with non-zero",
        r"JIT compilation failed\.",
        message="{package} compiles code for the GPU as it runs, and could not",
        likely="The CUDA toolkit or a build tool is missing, or does not fit this GPU or the C++ compiler.",
        fix="Read the compiler's own error, if it follows. Install a toolkit for this GPU, and set CUDA_HOME to it.",
        needs=RAISED,
    ),
    failed_load(
        Cause.NOT_FOUND,
        r"(?P<library>libcuda\.so|nvcuda\.dll|libnvidia-ml\.so)",
        r"NVML Shared Library Not Found",
        message="{package} did not find the library of NVIDIA's driver",
        fix="Install the driver, or start the container with --gpus all. If nvidia-smi works, run ldconfig on the "
        "folder that has libcuda.so.1; a build also needs the link libcuda.so to it.",
        needs=rf"{RAISED}.*(?i:not (?:be )?(?:found|find))",
    ),
    failed_load(
        Cause.OTHER,
        _OF_A_LIBRARY,
        message="{package} could not find or load a native library",
        likely="It is not installed, is not where the package looks, or lacks a library that it needs.",
        fix="Install the library that it looks for, built for this Python's processor, and put its folder on the "
        "library path before Python starts. The next command shows which files were tried, and why each failed.",
        needs=rf"^(?!.*no version information).*(?:{RAISED}|^Error ).*"
        r"(?i:(?:fail\w* to|unable to|not|n't|error) (?:be )?(?:load|find|found|locat|import|open)"
        r"|(?:load\w*|dlopen) (?:fail|error)|is missing|not installed)|ImportError: .*\.(?:so|dll|dylib|pyd)\b(?!\))",
    ),
)
