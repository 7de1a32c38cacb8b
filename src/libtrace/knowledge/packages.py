"""Whose a file or a symbol is, by its name alone."""

import re
from collections.abc import Iterable

from libtrace.deferred import regex

_INSTALLED = regex(r".*(?:(?:site|dist)-packages|\.egg(?:-tmp)?|/egg)[/\\]+(?P<name>[A-Za-z_]\w*)")
_BESIDE_ITS_PACKAGE = regex(r"/\.\./(?P<name>\w+)\.libs/[^/]+$")  # where auditwheel puts a wheel's libraries
_BUILT_BY_CYTHON = regex(r"(?P<name>[a-z_]\w*)[/\\].*\.pyx$")
# A frozen program's paths begin at the package, and writers shorten others.
_WITHOUT_ITS_START = regex(
    r"(?:.*\.\.\.[/\\])?(?P<name>torch\w*|numpy|scipy|pandas|sklearn|cv2|tensorflow|jax|onnxruntime|llama_cpp|numba"
    r"|pyarrow|matplotlib|PIL|transformers|paddle)[/\\]"
)
# Where the name to install is not the name to import.
_DISTRIBUTIONS = {
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "PIL": "pillow",
    "paddle": "paddlepaddle",
    "osgeo": "gdal",
    "google": "protobuf",
    "grpc": "grpcio",
    "zmq": "pyzmq",
    "llama_cpp": "llama-cpp-python",
    "flash_attn_2_cuda": "flash-attn",
    "flash_attn": "flash-attn",
    "vtkmodules": "vtk",
    "OpenGL": "PyOpenGL",
    "Crypto": "pycryptodome",
    "simtk": "openmm",
    "torio": "torchaudio",
    "tensorflow_core": "tensorflow",
    "magic": "python-magic",
    "wx": "wxPython",
    "gi": "PyGObject",
    "yaml": "PyYAML",
    "fitz": "PyMuPDF",
    "MySQLdb": "mysqlclient",
    "usb": "pyusb",
    "cupy_backends": "cupy",
    "openslide": "openslide-python",
    "_soundfile_data": "soundfile",
    "_sounddevice_data": "sounddevice",
    "MinkowskiEngineBackend": "MinkowskiEngine",
}
# They load or run code on behalf of others.
_PASSING = regex(
    r"[/\\](?:cffi|ctypes\w*|pkg_resources|setuptools|PyInstaller|_pytest|pluggy|IPython|ipykernel|debugpy|six"
    r"|lazy_loader"
    r"|shiboken\w+|wrapt)[/\\.]|[/\\]torch[/\\](?:_ops|_classes|library|_library|utils[/\\]cpp_extension)"
    r"|[/\\]framework[/\\](?:load_library|errors_impl)\.py"
)
# Of a demangled symbol.
_SYMBOL_OWNERS = (
    (r"(at|c10d?|torch|caffe2)::|THP|THC|(aoti_)?torch_", "PyTorch"),
    (r"(tensorflow|tsl|xla|stream_executor)::|TF_", "TensorFlow"),
    (r"absl::", "Abseil"),
    (r"google::protobuf::", "protobuf"),
    (r"(arrow|parquet)::", "Arrow"),
    (r"cv::", "OpenCV"),
    (r"Q[A-Z]\w+::|qt_", "Qt"),
    (r"boost::", "Boost"),
    (r"std::|__cxa_|operator (new|delete)", "the C++ library"),
    (r"_?Py[A-Z_]", "Python"),
    (r"_*nvJitLink", "NVIDIA's nvJitLink"),
    (r"nccl", "NCCL"),
    (r"cudnn", "cuDNN"),
    (r"_*(cublas|cusparse|cusolver|cupti|cuda|cu[A-Z])", "CUDA"),
    (r"omp_|GOMP_|__kmp", "OpenMP"),
    (r"mkl_|MKL_", "MKL"),
    (r"iJIT_", "Intel's profiling interface, which MKL had until 2024.0"),
    (r"cblas_|[sdcz](ge|sy|po|tr)\w{2,3}_(64_)?$|[sdcz][a-z]{3,6}_$|[sdcz]ge(mm|mv|sdd|sv|trf)$", "BLAS or LAPACK"),
    (r"ffi_", "libffi"),
    (r"LLVM|llvm::", "LLVM"),
    (r"(EVP|SSL|SSLv\d+|TLSv?\w*|OPENSSL|OSSL|CRYPTO|ERR|BIO|X509|FIPS)_", "OpenSSL"),
    (r"H5", "HDF5"),
    (r"(P?MPI[RDL]?|ompi|opal)_", "MPI"),
    (r"sqlite3_", "SQLite"),
    (r"TIFF", "libtiff"),
    (r"_?GDAL|OGR|OSR", "GDAL"),
    (r"_gfortran_", "libgfortran"),
    (r"SDL_", "SDL"),
    (r"GEOS", "GEOS"),
    (r"proj_|pj_", "PROJ"),
    (r"nc_", "netCDF"),
    (r"krb5|k5_", "Kerberos"),
    (r"curl_", "curl"),
    (r"FT_", "FreeType"),
    (r"tbb::", "TBB"),
    (r"fftwf?_", "FFTW"),
    (r"gsl_", "GSL"),
    (r"(av|avcodec|avformat|sws)_", "FFmpeg"),
    (r"g_[a-z]+_", "GLib"),
    (r"xml[A-Z]", "libxml2"),
    (r"libiconv", "libiconv"),
)


# By a folder of their sources, their namespace, or the tag on their lines.
_OWN_WORDS = (
    (r"grpc", "grpcio"),
    (r"libzmq|zeromq", "pyzmq"),
    (r"geos", "GEOS"),
    (r"xla/", "XLA"),
    (r"bitsandbytes", "bitsandbytes"),
    (r"flash.att", "flash-attn"),
    (r"netcdf", "netCDF"),
    (r"hdf5", "HDF5"),
    (r"cupy", "cupy"),
    (r"cudf|rmm[/:]", "cudf"),
    (r"cuml", "cuml"),
    (r"ggml|llama\.cpp", "llama.cpp"),
    (r"deepspeed", "deepspeed"),
    (r"vllm", "vllm"),
    (r"mlx[/:.]", "mlx"),
    (r"vtk", "vtk"),
    (r"operations_research|ortools", "ortools"),
    (r"taichi", "taichi"),
    (r"openmm", "openmm"),
    (r"torchvision", "torchvision"),
    (r"torchaudio", "torchaudio"),
    (r"mmcv", "mmcv"),
    (r"detectron2", "detectron2"),
    (r"tiny-?cuda-?nn", "tinycudann"),
    (r"dlib[/:]", "dlib"),
    (r"llvm", "LLVM"),
    (r"d?mumps", "MUMPS"),
    (r"spconv", "spconv"),
    (r"onnxruntime", "onnxruntime"),
    (r"opencv|cv::", "opencv-python"),
    (r"lightgbm", "lightgbm"),
    (r"xgboost", "xgboost"),
    (r"catboost", "catboost"),
    (r"faiss", "faiss"),
    (r"mediapipe", "mediapipe"),
    (r"sentencepiece", "sentencepiece"),
    (r"open3d", "open3d"),
    (r"paddle", "paddlepaddle"),
    (r"mxnet", "mxnet"),
    (r"dgl[/:]", "dgl"),
    (r"tvm[/:]", "tvm"),
    (r"triton[/:]", "triton"),
    (r"arrow[/:]", "pyarrow"),
    (r"duckdb", "duckdb"),
    (r"polars", "polars"),
    (r"tokenizers", "tokenizers"),
    (r"ray[/:]", "ray"),
    (r"jaxlib", "jaxlib"),
    (r"tensorflow[/:]", "tensorflow"),
    (r"pytorch|aten/|c10d?[/:]|torch/csrc", "torch"),
)


def package_in_message(words: str) -> str | None:
    """For a source file's path or a C++ type. The innermost name counts, as one project may hold another."""
    found = (
        (each.start(), package)
        for pattern, package in _OWN_WORDS
        for each in re.finditer(rf"(?<![a-z])(?:{pattern})", words.lower().replace("\\", "/"))
    )
    return max(found, default=(0, None))[1]


def package_of(path: str) -> str | None:
    """The name to install. A path may pass through a package's folder, and leave it again."""
    found = _INSTALLED.match(path) or _BUILT_BY_CYTHON.match(path) or _WITHOUT_ITS_START.match(path)
    if beside := _BESIDE_ITS_PACKAGE.search(path):
        return beside["name"].replace("_", "-")
    is_bare_module = found and found["name"].startswith("_") and path[found.end() :].startswith(".")
    if found is None or is_bare_module or "/../../" in path:
        return None
    return _DISTRIBUTIONS.get(found["name"], found["name"])


def distribution_of(module: str) -> str:
    return _DISTRIBUTIONS.get(module, module)


def package_of_module(dotted: str) -> str | None:
    top, _, rest = dotted.partition(".")
    is_module = rest and re.fullmatch(r"[A-Za-z]\w*", top) and not re.search(r"\.(?i:so|dll|dylib|pyd)\b", dotted)
    return _DISTRIBUTIONS.get(top, top) if is_module else None


def package_of_symbol(symbol: str) -> str | None:
    """Cython puts its package into a function's name, behind that name's length."""
    found = re.match(r"__pyx_[a-z_]+?_(\d+)(\w+)", symbol)
    name = found and found[2][: int(found[1])]
    return name and _DISTRIBUTIONS.get(name, name)


def package_at_fault(paths: Iterable[str], besides: str = "") -> str | None:
    """The innermost of a Python stack."""
    packages = (package_of(path) for path in paths if not _PASSING.search(path))
    return next((each for each in packages if each and each != besides), None)


def owner_of_symbol(demangled: str) -> str | None:
    if cut := re.match(r"_?_Z(?:T[IVS])?NK?(\d+)(\w+)", demangled):  # a paste has cut it, so it stayed mangled
        demangled = f"{cut[2][: int(cut[1])]}::"
    name = re.sub(r"^(?:\w+ for |[\w:<>*& ]+? (?=[\w:]+[<(]))", "", demangled)  # as in `vtable for`; or its result
    return next((owner for pattern, owner in _SYMBOL_OWNERS if re.match(pattern, name)), None)
