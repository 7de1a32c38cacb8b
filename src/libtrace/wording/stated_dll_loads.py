"""Explains a failed load on Windows from its error code alone, as a log has it."""

import re
from typing import NamedTuple

from libtrace.deferred import regex
from libtrace.knowledge.fixes import OLDER_PROCESSOR, VISUAL_RUNTIME_UPDATE
from libtrace.knowledge.paths import file_name
from libtrace.knowledge.windows_codes import ILLEGAL_INSTRUCTION, load_error_words
from libtrace.model import FailedLoad
from libtrace.model.failures import symptom_of
from libtrace.vocabulary.verdicts import Cause

_NEEDS_CUDA = regex(r"(?i)cuda|cudnn|cublas|nvvm|nvrtc|nvinfer|tensorrt")
_OF_AN_OLD_PYTHON = regex(r"(?i)python(27|3[3-7])\b")
_OF_CONDA = regex(r"(?i)conda|miniforge|mamba")
_OF_PYWIN32 = regex(r"_?win32[a-z]+|pywintypes|pythoncom")
_OF_PYTHON = regex(r"_(ctypes|ssl|hashlib|sqlite3|bz2|lzma|tkinter|socket)|pyexpat")
FOR_A_MISSING_DLL = (
    "Install Microsoft's Visual C++ Redistributable, which is missing most often; and for a GPU build, the CUDA and "
    "cuDNN that it was built for."
)
WHERE_DLLS_ARE_SOUGHT = (
    "Python 3.8 and later look for a dependency beside the module and in the folders of os.add_dll_directory, not on "
    "PATH. Earlier ones need its folder on PATH."
)
FOR_CONDA = (
    "Activate the conda environment before Python starts. Install the package and its libraries from one channel, in a "
    "new environment, without mixing in pip's."
)
BEFORE_PYTHON_38 = "Put the folder of its DLLs on PATH; with conda, activate the environment."
FOR_PYWIN32 = (
    "Install pywin32 again with this very Python, and remove other copies of pywintypes*.dll, as from System32 or "
    "conda's Library\\bin."
)
FOR_PYTHON = (
    "It is a part of Python, whose own DLLs are missing or hidden by others. With conda, activate the environment "
    "first. Otherwise take the folders of other Pythons off PATH and PYTHONPATH, and repair or install Python again."
)
WINDOWS_FIXES = {
    5: "Check the file's permissions, and whether a virus scanner holds it.",
    1455: "Enlarge the paging file, or start fewer worker processes: each commits memory for all of its DLLs.",
    14001: "Install the Visual C++ Redistributable of the year that it was built with, such as 2008 for Python 2.",
    4551: "Have the file allowed by the policy, such as Smart App Control, or install a signed build.",
}


class LoadWords(NamedTuple):
    cause: Cause
    message: str  # what follows the library's name
    fix: str
    likely: str = ""


def _own_fix(name: str) -> str:
    return FOR_PYWIN32 if _OF_PYWIN32.fullmatch(name) else FOR_PYTHON if _OF_PYTHON.fullmatch(name) else ""


def _missing_dll_fix(failed: FailedLoad, name: str) -> str:
    """Windows does not say which DLL it is, so this goes by who needs it, and by the kind of Python."""
    if _NEEDS_CUDA.search(name):
        needs = "TensorRT and its CUDA" if re.search("(?i)nvinfer|tensorrt", name) else "CUDA and cuDNN"
        return (
            f"Install {needs}, in the major versions that it was built for. Put their bin folders on PATH, and give "
            "them to os.add_dll_directory."
        )
    if provider := re.match(r"onnxruntime_providers_(openvino|dnnl|qnn|migraphx)", name):
        return (
            f"Install the runtime of {provider[1]}, in the version that it was built for, and give the folder of its "
            "DLLs to os.add_dll_directory."
        )
    if name.startswith(("libtorchcodec", "libtorio", "libtorchaudio_ffmpeg")):
        return (
            "Install an FFmpeg with shared libraries, in a version that it supports, and give its bin folder to "
            "os.add_dll_directory."
        )
    paths = " ".join(frame.path for frame in failed.moment.python)
    if _OF_CONDA.search(paths):
        fix = f"{FOR_CONDA} Otherwise: {FOR_A_MISSING_DLL}"
    elif _OF_AN_OLD_PYTHON.search(paths):
        fix = f"{BEFORE_PYTHON_38} {FOR_A_MISSING_DLL}"
    else:
        fix = f"{FOR_A_MISSING_DLL} {WHERE_DLLS_ARE_SOUGHT}"
    if name == "fbgemm.dll":
        return f"If this is torch 2.4.0, upgrade it: that release needs libomp140.x86_64.dll. Otherwise: {fix}"
    return _own_fix(name) or fix


def _not_found(failed: FailedLoad, name: str, user: str, *, has_package: bool) -> LoadWords:
    fix = _missing_dll_fix(failed, name)
    if failed.is_there:
        return LoadWords(Cause.MISSING_DEPENDENCY, "is there, but a DLL that it needs was not found", fix)
    if name == failed.name:
        first = "Install what has it, for this Python's processor, and load it by its full path"
    elif has_package:
        first = f"Install {user} and what it uses in versions that belong together, and check this path"
    else:
        first = "Check its path"
    fix = f"{first}. If it is there: {fix}" if name else fix
    return LoadWords(Cause.NOT_FOUND, "was not found, or lacks a DLL that it needs", fix)


def windows_words(failed: FailedLoad, user: str, *, has_package: bool) -> LoadWords:
    """`user` is what the advice calls the package that needs it."""
    cause, code, name = symptom_of(failed).cause, failed.failure.code, file_name(failed.name or "")
    if cause is Cause.NOT_FOUND:
        return _not_found(failed, name, user, has_package=has_package)
    if cause is Cause.UNDEFINED_SYMBOL:
        likely = f"An older copy of that DLL was found first, or {user} was built for another version of what it uses."
        fix = f"Install {user} and what it uses in versions that belong together, from one source."
        return LoadWords(cause, "needs a function that one of its DLLs lacks", _own_fix(name) or fix, likely)
    if cause is Cause.INIT_FAILED:
        likely = "An old msvcp140.dll was loaded first, from the system or from another package. Or the processor "
        likely += "lacks instructions that it needs, such as AVX."
        fix = f"{VISUAL_RUNTIME_UPDATE} Import {user} before other packages, such as PyQt."
        return LoadWords(cause, "did not load, as its initializer, or that of a DLL that it needs, failed", fix, likely)
    if cause is Cause.WRONG_ARCHITECTURE:
        fix = f"Install {user} and its DLLs in builds for this Python: all 64-bit, or all 32-bit."
        return LoadWords(cause, "could not be loaded: it, or a DLL that it needs, is for another processor", fix)
    if code == ILLEGAL_INSTRUCTION:
        said = "did not load, as it ran an illegal instruction while it started"
        likely = "It was built for a newer processor than this one, as with AVX."
        return LoadWords(Cause.INIT_FAILED, said, OLDER_PROCESSOR.format(package=user), likely)
    if words := load_error_words(code):
        return LoadWords(cause, f"could not be loaded: {words}", WINDOWS_FIXES.get(code, f"Install {user} again."))
    likely = "The reason cannot be read from the log. Most often, a DLL that it needs is missing or too old."
    return LoadWords(cause, "could not be loaded", f"{VISUAL_RUNTIME_UPDATE} Then install {user} again.", likely)
