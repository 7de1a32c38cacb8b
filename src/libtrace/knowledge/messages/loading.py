"""What NumPy, PyTorch, JAX, Qt and extension modules print when they were built for something else."""

from libtrace.knowledge.messages.row import KnownMessage, Weight, load_failure
from libtrace.vocabulary.verdicts import Cause, Rule

_FOR_NUMPY_2 = 'Get a build for NumPy 2: pip install --upgrade {name}. Or go back: pip install "numpy<2".'
_FOR_THIS_TORCH = (
    "Install the {name} that is made for this torch and its CUDA: uninstall both, and install them in one command, "
    "from one index."
)
_QT_PLUGIN = r"""Could not load the Qt platform plugin "(?P<plugin>\w+)" in \""""
_ONLY_WAYLAND = r'"wayland" in "(?!(?s:.*)(?:failed to start|Abort))'
_QT_DEBUG = "QT_DEBUG_PLUGINS=1 shows which library it lacks."
_JAX_LACKS = "It sees no GPU, or lacks its CUDA plugin, or the libraries of the CUDA that it was built for."
_JAX_WITH_CUDA = (
    'Install JAX with its own CUDA, as in pip install --upgrade "jax[cuda12]", and take other copies off '
    "LD_LIBRARY_PATH."
)


_OF_NUMPY = (
    load_failure(
        "NumPy",
        Cause.ABI_MISMATCH,
        r"numpy\.dtype size changed, may indicate binary incompatibility\. Expected 96 from C header, got 88",
        r"compiled using NumPy 1\.x cannot be run in\s+NumPy 2",
        r"compiled against ABI version 0x1000009 but this version of numpy is 0x2",
        r"(?:Error|NumPy): _ARRAY_API not found",
        message="{package} was built for NumPy 1, and NumPy 2 is installed",
        fix=_FOR_NUMPY_2,
    ),
    load_failure(
        "NumPy",
        Cause.ABI_MISMATCH,
        r"compiled against (?:API|ABI|NumPy C-API) version 0x\w+ .{0,30}but (?:this|the running)",
        r"numpy\.\w+ size changed, may indicate binary incompatibility\. Expected \d+ from C header",
        message="{package} was built for a later NumPy than the one that is installed",
        fix="Upgrade NumPy: pip install --upgrade numpy. Or build it for this one: pip install --force-reinstall "
        "--no-deps --no-cache-dir --no-build-isolation --no-binary :all: {name}.",
    ),
    load_failure(
        "NumPy",
        Cause.ABI_MISMATCH,
        r"Error: numpy\._?core\.(?:multiarray|umath|_multiarray_umath) failed to import",
        r"Error: Numpy is not available",
        r"numpy\.\w+ (?:size changed, may indicate|has the wrong size, try)(?: binary incompatibility| recompiling)",
        r"initialization of _internal failed without raising an exception",
        message="{package} could not use the NumPy that is installed",
        likely="It was built for another version of NumPy.",
        fix='Upgrade both: pip install --upgrade {name} numpy. If it has no build for NumPy 2: pip install "numpy<2".',
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "NumPy",
        Cause.WRONG_PYTHON,
        r"No module named '(?P<package>numpy)\._?core\._multiarray_umath'",
        message="NumPy has no compiled part for this Python",
        likely="It was installed for another Python or system, and is found through PYTHONPATH or was copied here.",
        fix="Install it with this Python: python -m pip install --force-reinstall numpy.",
    )._replace(weight=Weight.SYMPTOM),
)
_OF_TORCH = (
    load_failure(
        "PyTorch",
        Cause.ABI_MISMATCH,
        r"operator (?P<package>\w+)::\w+ does not exist",
        r"No such operator (?P<package>\w+)::\w+",
        r"'_OpNamespace' (?:'\w+' )?object has no attribute '\w+'",
        r"Couldn't load custom C\+\+ ops\. This can happen",
        r"Could not load this library: .*-packages[/\\](?P<package>(?!torchcodec)\w+)[/\\]",
        r"initialized module '(?P<package>torchvision)' has no attribute 'extension'",
        message="the operators of {package} are missing, as its library did not load",
        likely="It was built for another torch than the one that is installed, and has hidden the loader's error.",
        fix=_FOR_THIS_TORCH,
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "PyTorch",
        Cause.ABI_MISMATCH,
        r"Could not run '(?P<package>(?!aten|quantized)\w+)::\w+' with arguments from the 'CUDA' backend",
        r"PyTorch and (?P<package>\w+) were compiled with different CUDA",
        message="{package} and torch are not built for the same CUDA",
        fix=_FOR_THIS_TORCH,
    ),
)
_OF_EXTENSIONS = (
    load_failure(
        "an extension module",
        Cause.ABI_MISMATCH,
        r"Warning: (?!numpy|builtins)(?P<other>\w+)\.[\w.]+ size changed, may indicate binary incompatibility",
        message="an extension module was built for another version of {other} than the one that it found, which can "
        "crash",
        fix="Build the package that uses {other} again here (pip install --no-binary), or install the version of "
        "{other} that it was built for.",
    )._replace(weight=Weight.WARNING),
    load_failure(
        "an extension module",
        Cause.ABI_MISMATCH,
        r"Error: (?!numpy)(?P<other>\w+)\.[\w.]+ size changed, may indicate binary incompatibility",
        r"Error: (?!numpy)(?P<other>\w+)\.[\w.]+ has the wrong size, try recompiling",
        r"(?P<other>\w+)\.[\w.]+ does not export expected C (?:function|variable)",
        r"C function (?P<other>\w+)\.[\w.]+ has wrong signature",
        message="a compiled module was built for another version of {other} than the one that it found",
        fix="Uninstall every copy of {other}. Then install it and the packages that use it in one command.",
    ),
    load_failure(
        "an extension module",
        Cause.WRONG_PYTHON,
        r"module was compiled for Python (?P<version>[\d.]+\d), but the interpreter version is incompatible",
        r"module was compiled for version (?P<version>[\d.]+\d), while the interpreter",
        r"Module use of (?P<version>python\d+\.dll) conflicts with this version",
        message="{package} was built for another Python ({version})",
        fix="Install or build it with this Python. If its folder comes from PYTHONPATH, remove it there.",
    ),
    load_failure(
        "Cython",
        Cause.IMPORT_FAILED,
        r"type object '(?P<package>\w+)\.[\w.]+' has no attribute '__(?:reduce|setstate)_cython__'",
        message="a compiled module of {package} could not start",
        likely="It is being imported a second time, as after a failed import; or it was built for another NumPy.",
        fix="Start Python anew, and read the first error. Then upgrade {name} and numpy together.",
    ),
    load_failure(
        "an extension module",
        Cause.IMPORT_FAILED,
        r"does not define (?:module export|init) function \((?P<symbol>\w+)\)",
        message="the file that was imported has no {symbol}",
        likely="It is built for another Python, was renamed, or is a plain library.",
        fix="Build it for this Python, under the name of its module.",
    ),
    load_failure(
        "Python",
        Cause.NOT_FOUND,
        r"Error: No module named '?(?P<library>_(?:ctypes|ssl|sqlite3|bz2|lzma|tkinter|curses))\b(?!\.)",
        message="this Python lacks its own extension module {library}",
        likely="It was built on a system without the headers of the library that this module wraps.",
        fix="Install those (on Debian: libffi-dev, libssl-dev, libsqlite3-dev, libbz2-dev, liblzma-dev, tk-dev or "
        "libncurses-dev), and build Python again, as with pyenv install. A system's Python may have it in a package, "
        "such as python3-tk.",
    )._replace(weight=Weight.SYMPTOM, is_catch_all=True),
    load_failure(
        "pybind11",
        Cause.IMPORT_FAILED,
        r"generic_type: type \"(?P<type>[^\"\n]+)\" is already registered",
        r"nanobind: type '(?P<type>[^'\n]+)' was already registered",
        message="two extension modules have each registered the C++ type {type}",
        likely="Two versions or variants of one package are installed, or one module was imported twice.",
        fix="Uninstall all of its variants, and install one. In a notebook, restart the kernel.",
    ),
    load_failure(
        "pybind11",
        Cause.ABI_MISMATCH,
        r"generic_type: type \"(?P<type>[^\"\n]+)\" referenced unknown base type",
        message="the base of the C++ type {type} is not known to {package}",
        likely="The module with that base is not imported yet, or was built with another pybind11 or compiler.",
        fix="Import that module first, and install builds of the two that belong together.",
    ),
    load_failure(
        "HDF5",
        Cause.VERSION_MISMATCH,
        r"Headers are (?P<built>[\d.]+\d), library is (?P<found>[\d.]+\d)",
        message="{package} was built for HDF5 {built}, and runs with {found}",
        fix="Install the packages that use HDF5 from one source, and take other copies of it off the library path.",
    ),
)
_OF_JAX = (
    load_failure(
        "JAX",
        Cause.VERSION_MISMATCH,
        r"Outdated (?P<part>\w+) installation found\.(?s:.{1,100}?)Minimum supported: (?P<built>\d+)\s+"
        r"Installed version: (?P<found>\d+)",
        r"Found (?P<part>(?!cuDNN)\w+) version (?P<found>\d+), but JAX was built against version (?P<built>\d+)",
        message="JAX needs {part} {built} or later, and found {found}",
        fix=f"{_JAX_WITH_CUDA} With conda, upgrade that library, or install a jaxlib that is made for it.",
    ),
    load_failure(
        "JAX",
        Cause.OTHER,
        r"RuntimeError: (?:Unable to initialize backend '(?:cuda|gpu)'|Backend 'cuda' failed to initialize)",
        message="JAX could not start CUDA",
        likely=_JAX_LACKS,
        fix=f"Check that nvidia-smi shows the GPU. {_JAX_WITH_CUDA}",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "JAX",
        Cause.OTHER,
        r"CUDA backend failed to initialize: ",
        r"a CUDA-enabled jaxlib is not installed\. Falling back",
        message="JAX could not start CUDA, and goes on without the GPU",
        likely=_JAX_LACKS,
        fix=f"Check that nvidia-smi shows the GPU. {_JAX_WITH_CUDA}",
    )._replace(weight=Weight.WARNING),
)
_OF_QT = (
    load_failure(
        "Qt",
        Cause.OTHER,
        r"qt\.qpa\.xcb: (?:QXcbConnection: )?[Cc]ould not connect to display",
        r"QXcbConnection: Could not connect to display",
        message="Qt's xcb plugin found no display to connect to",
        fix="Set DISPLAY to a running X server, or run it under xvfb-run. With no windows, set "
        "QT_QPA_PLATFORM=offscreen.",
    )._replace(signal=""),
    KnownMessage(
        "Qt",
        (r"""the Qt platform plugin "(?P<plugin>\w+)" in "[^"\n]*cv2[/\\]qt""",),
        Rule.SHADOWED_LIBRARY,
        Cause.FOREIGN_PLUGIN,
        "Qt could not load the {plugin} plugin that OpenCV brings",
        "Use the headless wheel: pip uninstall -y opencv-python opencv-python-headless && pip install "
        "opencv-python-headless.",
        "`import cv2` has pointed another Qt, such as PyQt's, at OpenCV's plugins.",
    ),
    load_failure(
        "a window system",
        Cause.OTHER,
        r": cannot connect to X server",
        r"bad X server connection\. DISPLAY=",
        r"X11: (?:Failed to open display|The DISPLAY environment variable is missing)",
        r"(?:Gtk|Gdk)-WARNING .*cannot open display",
        message="it found no display to connect to",
        fix="Set DISPLAY to a running X server, run it under xvfb-run, or use a build that draws off the screen.",
    )._replace(signal=""),
    load_failure(
        "Qt",
        Cause.MISSING_DEPENDENCY,
        r"xcb-cursor0 or libxcb-cursor0 is needed to load",
        message="Qt's xcb plugin is there, and could not load",
        likely="It needs libxcb-cursor.so.0. Qt names that library whichever is missing.",
        fix=f"Install it: apt-get install libxcb-cursor0, or dnf install xcb-util-cursor. If it is there, {_QT_DEBUG}",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Qt",
        Cause.MISSING_DEPENDENCY,
        rf"{_QT_PLUGIN}[^\"\n]*\" even though it was found",
        message="Qt's {plugin} plugin is there, and could not load",
        likely="It lacks one of the system's libraries, or belongs to another copy of Qt.",
        fix=f"{_QT_DEBUG} On Debian, it is often one of libxcb-xinerama0, libxcb-icccm4 and libxkbcommon-x11-0.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Qt",
        Cause.NOT_FOUND,
        rf"not find the Qt platform plugin {_ONLY_WAYLAND}",
        message="Qt did not find its wayland plugin, and usually goes on with xcb",
        fix="If the windows work, ignore it, or set QT_QPA_PLATFORM=xcb.",
    )._replace(weight=Weight.WARNING),
    load_failure(
        "Qt",
        Cause.NOT_FOUND,
        rf"not find (?:or load )?the Qt platform plugin\s+(?!{_ONLY_WAYLAND})\"(?P<plugin>\w+)\"",
        message="Qt did not find its {plugin} plugin",
        fix="Unset QT_QPA_PLATFORM, QT_PLUGIN_PATH and QT_QPA_PLATFORM_PLUGIN_PATH, or point them at this Qt's own "
        "plugins. Keep one package of Qt in the environment.",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Qt",
        Cause.OTHER,
        r"failed to start because no Qt platform plugin could be initialized",
        message="Qt could load no platform plugin",
        fix=f"The lines before this one say which. {_QT_DEBUG}",
    )._replace(weight=Weight.SYMPTOM),
    load_failure(
        "Qt",
        Cause.VERSION_MISMATCH,
        r"Cannot mix incompatible Qt library \((?:version )?(?P<first>[\w.]+)\) with this library \((?:version )?"
        r"(?P<second>[\w.]+)\)",
        message="two versions of Qt met in the process, {first} and {second}",
        fix="Keep one Qt in the environment, from pip or from conda. Take other copies off LD_LIBRARY_PATH and "
        "QT_PLUGIN_PATH.",
    ),
)
LOADING = (
    *(row._replace(provider="numpy") for row in _OF_NUMPY),
    *(row._replace(provider="torch") for row in _OF_TORCH),
    *_OF_EXTENSIONS,
    *_OF_JAX,
    *_OF_QT,
)
