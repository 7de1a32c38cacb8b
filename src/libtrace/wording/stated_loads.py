"""Explains a failed load from the loader's words alone, as a log has them."""

import posixpath
import re
import shlex

from libtrace.deferred import regex
from libtrace.events import Copy, Package
from libtrace.findings import Detail
from libtrace.knowledge.cuda import is_cuda_library
from libtrace.knowledge.demangling import brief, demangle
from libtrace.knowledge.extensions import FRAMEWORK_LIBRARIES, is_extension
from libtrace.knowledge.fixes import JAVA_HOME
from libtrace.knowledge.loader_messages import Symptom
from libtrace.knowledge.packages import (
    distribution_of,
    owner_of_symbol,
    package_at_fault,
    package_of,
    package_of_module,
)
from libtrace.knowledge.paths import file_name
from libtrace.knowledge.system_libraries import ATLAS_LIBRARIES, DRIVER_LIBRARIES
from libtrace.model import FailedLoad, Run
from libtrace.model.failures import symptom_of
from libtrace.vocabulary.verdicts import Cause
from libtrace.wording.misfits import (
    FROM_SOURCE,
    LIBOMP,
    executable_stack_fix,
    libomp_fix,
    missing_library_fix,
    undefined_symbol_fix,
)
from libtrace.wording.stated_dll_loads import LoadWords, windows_words

FRAMEWORKS = {"PyTorch": "torch", "TensorFlow": "tensorflow", "Arrow": "pyarrow"}
OLDER_COPY = "An older copy was loaded first, or comes first in the search."
NEWER_FIRST = "Have a newer copy found first, or import this package before the one that brings the older."
ONE_SOURCE = "Install the packages that use it from one source, and take other copies of it off the library path."
ONE_PROCESSOR = "Python, Homebrew and the terminal must all be for one processor; under Rosetta, that is x86_64."
_OF_LATER_MACOS = regex(r"newer than running|built for (Mac OS X|macOS)|chkstk_darwin")
_EXPECTED_IN = regex(r"Expected in: +(?:<[^>]*> +)?'?([/@][^\s;']+)")
_REFERENCED_FROM = regex(r"Referenced from: +(?:<[^>]*> +)?'?([/@][^\s;']*/[^\s;']+(?:\.so|\.dylib|(?=[;'])))")
_OF_A_BUNDLE = regex(r"[/\\]_MEI\w+[/\\]")  # where PyInstaller unpacks a program, at each start
_OF_SYSTEM_OR_CONDA = regex(r"(?i)^(/usr)?/lib|conda|forge|mamba|/envs/|^[^/]*$")
_OF_A_PLUGIN = regex(r"/(slurm|openmpi|pmix|plugins?)/[^/]+$")
_REFUSAL = regex(r"(incompatible|wrong) architecture|code signature|Incompatible library version")
_OF_FFMPEG = regex(r"lib(av(util|codec|format|device|filter)|sw(scale|resample))\.")
_OF_A_WHEEL = regex(r"-[0-9a-f]{8}\.(?:[\d.]+\.)?so")
_OF_JAVA = regex(r"lib(jvm|java|jli|jawt)\.")
_OF_A_BUILD = regex(r"^(/private)?/(tmp|var/folders)/(?!.*_MEI)|/(build|conda-bld|Users/runner)/")
FOR_A_BUNDLE = (
    "It is unpacked from a PyInstaller bundle at each start: use another build of the program, or run it from source. "
    "For whoever builds it:"
)
FOR_A_FROZEN_PROGRAM = "Build it again with that library; with PyInstaller: --collect-all PACKAGE, or --add-binary."


def _own_stem(symbol: str, path: str) -> str | None:
    """Its namespace or prefix, if that is in the name of the library, or of its package's folder."""
    stem = re.match(r"(?:\w+ )?_*([A-Za-z]{4,}\d*)(?:::|_)", symbol)
    return stem[1] if stem and stem[1].lower() in path.rpartition("-packages/")[2].lower() else None


def _is_its_own(missing: str, path: str) -> bool:
    """Whether it begins with the name of the module's folder."""
    folder = "".join(path.lower().split("/")[-2:-1])
    return len(folder) > 3 and missing.lower().startswith(f"lib{folder}") and "-packages/" not in path


def _is_outside_packages(path: str) -> bool:
    return bool(path) and ("-packages/" not in path or "/../../" in path)


class StatedLoad:
    """It has the public attributes of an `Explanation`."""

    def __init__(self, run: Run, failed: FailedLoad) -> None:
        self._run, self._failed, self._symptom = run, failed, symptom_of(failed)
        self.library, self.path = file_name(failed.name or "") or None, None
        of_its_name = package_of(failed.name or "") or (run.is_windows and package_of_module(failed.name or ""))
        name = of_its_name or (
            None if failed.imported else package_at_fault(frame.path for frame in failed.moment.python)
        )
        if "/torch_extensions/" in (failed.name or ""):  # the workers that wait for its build print at once
            name = "deepspeed" if any("/deepspeed/ops/" in frame.path for frame in failed.moment.python) else name
        self._package = Package(name, None, "") if name else None
        is_missing = self._symptom.cause is Cause.NOT_FOUND and not failed.is_there
        # An import statement may name the user's own module, so no command installs that.
        name = name or (failed.imported and distribution_of(failed.imported))
        is_for_torch = any(re.search(r"torch[/\\]_ops\.py$", frame.path) for frame in failed.moment.python)
        name_for_advice = name or ("this extension of PyTorch's" if is_for_torch else None)
        self._user = name_for_advice or (not is_missing and self.library) or "the package that needs it"
        self._is_bundled = bool(_OF_A_BUNDLE.search(failed.name or ""))
        self.symbol: str | None = None
        self.details = [Detail("package", name)] if name else []
        self.other_copies: list[Detail] = []
        words = (
            windows_words(failed, self._user, has_package=bool(self._package))
            if run.is_windows
            else self._of_message(self._symptom)
        )
        who = self.library or ("an extension module" if failed.is_there else "a library")
        self.cause, self.message, self.fix = words.cause, f"{who} {words.message}", words.fix
        if self._is_bundled:
            self.fix = f"{FOR_A_BUNDLE} {self.fix}"
        self.likely = [words.likely] if words.likely else []
        if failed.is_frozen and not self._is_bundled and self.cause in (Cause.NOT_FOUND, Cause.MISSING_DEPENDENCY):
            self.likely.append("This is a frozen program, and the library was left out of its bundle.")
            self.fix = f"{FOR_A_FROZEN_PROGRAM} If the import fails from source too: {self.fix}"
        if said := failed.failure.text.removesuffix(" (required by )"):
            self.details.append(Detail("loader", said[:600].removeprefix(": ")))

    def _of_message(self, symptom: Symptom) -> LoadWords:
        subject, cause = symptom.subject or self._failed.name or "", symptom.cause
        # dyld says "not loaded" also of a dependency that it has found and refused.
        if twice := re.search(r"'([^'\n]+)' \(duplicate LC_RPATH '([^'\n]+)'", self._failed.message):
            return self._repeated_rpath(twice[1], twice[2])
        if cause is Cause.MISSING_DEPENDENCY and (refusal := _REFUSAL.search(self._failed.message)):
            return self._refused_dependency(file_name(subject), refusal[0])
        if cause in (Cause.NOT_FOUND, Cause.MISSING_DEPENDENCY):
            return self._missing(subject)
        if symptom.version and not symptom.symbol:
            return self._lacking_version(subject, symptom.version)
        if symptom.symbol:
            return self._lacking_symbol(demangle(symptom.symbol), cause)
        if cause is Cause.STATIC_TLS:
            fix = f"Import {self._package.name if self._package else 'the package that needs it'} before the others"
            fix += f", or start the program with LD_PRELOAD={posixpath.normpath(subject)} set." if subject else "."
            likely = "Libraries that were loaded before it have used up the room."
            return LoadWords(cause, "needs static TLS, and too little is left", fix, likely)
        if cause is Cause.EXECUTABLE_STACK:
            fix = executable_stack_fix(Copy(subject, self._package))
            likely = "The system has glibc 2.41 or later, or is WSL 1."
            return LoadWords(cause, "asks for an executable stack, which this system refuses", fix, likely)
        if cause is Cause.WRONG_ARCHITECTURE:
            return self._other_processor()
        return self._unfit(self._failed.message.removeprefix(f"{self._failed.name}: "))

    def _repeated_rpath(self, path: str, rpath: str) -> LoadWords:
        name = file_name(path)
        words = f"could not be loaded, as {'it' if name == self.library else name} has the same LC_RPATH twice"
        fix = f"Upgrade the package that has {name}. Or remove the repeat: install_name_tool -delete_rpath "
        fix += f"{shlex.quote(rpath)} on that file, and then codesign --force --sign - on it."
        return LoadWords(Cause.OTHER, words, fix, "macOS refuses that since 15.4, and older build tools let it pass.")

    def _refused_dependency(self, name: str, reason: str) -> LoadWords:
        needs = "was found" if name == self.library else f"needs {name}, which was found"
        if "architecture" in reason:
            fix = f"Install a build of {name} for this Python's processor. {ONE_PROCESSOR}"
            return LoadWords(Cause.WRONG_ARCHITECTURE, f"{needs}, but is built for another processor", fix)
        if "version" in reason:
            return LoadWords(Cause.VERSION_MISMATCH, f"{needs}, but is too old", f"Upgrade {name}. {ONE_SOURCE}")
        fix = f"Install {name} again, or sign it again (codesign --force --sign -)."
        return LoadWords(Cause.OTHER, f"{needs}, but its code signature is not accepted", fix)

    def _other_processor(self) -> LoadWords:
        both = re.search(r"have ['(]*([\w,]+).*?need (?:'arm64e' or )?['(]*(\w+)", self._failed.message)
        words = f"is built for {both[1]}, and this Python for {both[2]}" if both else "is built for another processor"
        fix = f"Install {self._user} again with this very Python, and without pip's cache (--no-cache-dir)."
        if self.library and not (package_of(self._failed.name or "") or is_extension(self.library)):
            fix = f"Install a build of {self.library} for this Python's processor, and have that one found first."
        if self._run.is_macos:
            fix += f" {ONE_PROCESSOR}"
        return LoadWords(Cause.WRONG_ARCHITECTURE, words, fix)

    def _unfit(self, said: str) -> LoadWords:
        fix, likely = f"Install {self._user} again, in a build for this system.", ""
        if "failed to map segment" in said:
            likely = "Its folder is mounted noexec, or ulimit -v is too low."
            fix = "Move it to a file system that allows code to run, or raise that limit."
        elif "signature" in said and self._is_bundled:
            fix = "Have PyInstaller sign the files inside it (--codesign-identity); signing it afterwards does not."
        elif "signature" in said:
            fix = f"Sign it again (codesign --force --sign -), or install {self._user} again."
        elif "Permission denied" in said:
            fix = "Let this user read the file, and enter its folders."
        elif "aligned" in said:
            likely = "It is built for smaller pages than this system has; or strip or patchelf has damaged it."
            fix = (
                f"Install another build of {self._user}, such as conda-forge's, or build it here; and do not strip it."
            )
        elif re.search("ELF header|too short|mach-o", said):
            likely = "The file is damaged or cut short, or was built for another system."
        reasons = re.findall(r"' \((?!no such file)([^'\n]*\w)", said)  # dyld gives one for each path that it tried
        reasons = ["its code signature is not valid"] if "signature" in said else reasons
        return LoadWords(Cause.OTHER, f"could not be loaded: {next(iter(reasons), said)[:200]}", fix, likely)

    def _missing(self, path: str) -> LoadWords:
        missing, likely = file_name(path), ""
        referrer = _REFERENCED_FROM.search(self._failed.message)
        needer = file_name(referrer[1]) if referrer and not package_of(referrer[1]) else None
        needer = None if needer == self.library else needer
        fix = missing_library_fix([missing], self._package, None)
        if _OF_JAVA.match(missing):
            likely, fix = "Java is not installed, or is looked for in the wrong folder.", JAVA_HOME
        elif "/torch_extensions/" in path:
            likely = "It is compiled at its first use, and that build failed, or ran in another process."
            fix = (
                "Read the compiler's first error, further up. Install a CUDA toolkit that fits torch, and ninja. Then "
            )
            fix += "remove its folder under torch_extensions."
        elif "-packages/" in path and missing == self.library:
            likely = "The package was installed from source, or from a wheel for another processor, and so lacks it."
            fix = f"Upgrade {self._user}, from a wheel for this system. Otherwise install the library itself."
        elif "/" in path and missing == self.library:
            fix = (
                "Nothing is at that path. Install it there, or correct the setting that leads there. If a build should "
            )
            fix += "have made it, its own error is further up in the log."
        elif FRAMEWORK_LIBRARIES.match(missing):
            framework = "tensorflow" if "tensorflow" in missing else "pyarrow" if "arrow" in missing else "torch"
            likely = f"It was built for another version or build of {framework}, which has this library."
            fix = f"Import {framework} first. If that does not help, get a build of {self._user} that is made for it."
        elif is_cuda_library(missing) and not missing.startswith(DRIVER_LIBRARIES):
            likely = (
                "It is one of NVIDIA's libraries: not installed, not on the library path, or here in another version."
            )
            fix = f"Install a build of {self._user} for the version here; or install {missing}, and put its folder on "
            fix += "LD_LIBRARY_PATH before Python starts."
        elif missing.startswith(("libc.musl", "ld-musl")):
            likely = "It was built on Alpine, or another system with musl, and this one has glibc."
            fix = f"Install or build {self._user} on a system like this one."
        elif missing.startswith("ld-linux"):
            fix = f"Install a build of {self._user} for musl (a musllinux wheel), or use a system with glibc."
        elif missing.startswith("libpython"):
            variable = "DYLD_FALLBACK_LIBRARY_PATH" if self._run.is_macos else "LD_LIBRARY_PATH"
            fix = f"Put this Python's lib folder on {variable}. If it is not there, the build is for another."
        elif _OF_FFMPEG.match(missing):
            likely = "It is a part of FFmpeg, and each major version of that has other numbers."
            fix = f"Install the FFmpeg that has {missing}, with its shared libraries; or a build for the FFmpeg here."
        elif re.match(r"lib(GLX|EGL)_nvidia", missing):
            fix = "It comes with NVIDIA's driver. A container needs NVIDIA_DRIVER_CAPABILITIES=all to get it."
        elif _OF_A_WHEEL.search(missing):
            likely = "The hash in its name marks a copy that a wheel brings, in a folder such as numpy.libs."
            fix = (
                f"Install {self._user} again, from a wheel: pip install --force-reinstall. If it was copied or frozen, "
            )
            fix += "take that folder along."
        elif missing in ATLAS_LIBRARIES:
            fix = "Install it. On Debian and Raspberry Pi OS up to version 12: apt-get install libatlas3-base."
        elif self._run.is_macos and _OF_A_BUILD.search(path):
            likely = "That path is in the folder where it was built, which is gone, or was on another machine."
            fix = f"Install another release or a wheel of {self._user}. Or find {missing}, and point the file that "
            fix += "needs it there with install_name_tool -change."
        elif missing == LIBOMP and (path.startswith("/") or "tried: " in self._failed.message):
            fix = libomp_fix(self._failed.message, self._package)
        elif missing == LIBOMP:  # an older dyld does not say where it has looked
            fix = f"If {self._user} should have brought it, install that again. Otherwise brew install libomp, and put "
            fix += "that package's lib folder on DYLD_FALLBACK_LIBRARY_PATH before Python starts."
        elif _is_its_own(missing, self._failed.name or ""):
            variable = "DYLD_FALLBACK_LIBRARY_PATH" if self._run.is_macos else "LD_LIBRARY_PATH"
            likely = "By its name, it is a part of the same package."
            fix = f"If you built that, finish its installation, and put the folder with {missing} on {variable}. "
            fix += "Otherwise install the package again."
        elif self._run.is_macos:
            fix = "Install it (with Homebrew or conda). If another version of it is installed, "
            user = f"the package that has {needer}" if needer else self._user
            fix += f"install {user} again, in a build for that version."
            if "/" not in path:
                fix += " If Homebrew has it on an Arm Mac, set DYLD_FALLBACK_LIBRARY_PATH=/opt/homebrew/lib."
        elif re.search(r"\.so\.\d", missing) and fix.startswith("Install the package that has"):
            fix += " If it is installed, put its folder on LD_LIBRARY_PATH before Python starts."
            fix += f" If another version of it is installed, {self._user} was built for an older or a newer one."
        if missing == self.library:
            return LoadWords(Cause.NOT_FOUND, "was not found", fix, likely)
        who = f"{needer}, which it uses," if needer else "it"
        words = f"is there, but {who} needs {missing}, which was not found"
        return LoadWords(Cause.MISSING_DEPENDENCY, words, fix, likely)

    def _lacking_version(self, used: str, version: str) -> LoadWords:
        likely, fix = OLDER_COPY, NEWER_FIRST
        if version.startswith("GLIBC_"):
            likely = "It was built on a newer system than this one."
            fix = f"Install a build of {self._user} for older systems, build it here, or move to a newer system or "
            fix += "container. Never replace the system's glibc."
        elif version.startswith(("GLIBCXX_", "CXXABI_")) and not _OF_SYSTEM_OR_CONDA.search(used):
            fix = f"That copy is not the system's. Take its folder off LD_LIBRARY_PATH, or replace it. {NEWER_FIRST}"
        elif version.startswith(("GLIBCXX_", "CXXABI_")):
            fix = "In a conda environment: conda install -c conda-forge libstdcxx-ng, and have its lib folder come "
            fix += f"first. Otherwise upgrade the system's libstdc++, or build {self._user} here."
        return LoadWords(Cause.VERSION_MISMATCH, f"needs {version}, which {used} lacks", fix, likely)

    def _lacking_symbol(self, symbol: str, cause: Cause) -> LoadWords:
        self.symbol, owner, user = symbol, owner_of_symbol(symbol), self._user
        words = f"is there, but it needs {brief(symbol)}, which none of its libraries has"
        likely, fix = "", f"{undefined_symbol_fix(symbol, user)} If that fails too, try another release of it."
        if owner:
            self.details.append(Detail("whose", f"that symbol belongs to {owner}"))
        if owner in FRAMEWORKS and FRAMEWORKS[owner] != user:
            likely = f"{user} was built for another version of {owner} than the one that is installed."
            fix = f"Install the build of {user} that is made for this {FRAMEWORKS[owner]}, or make one"
            fix += f": pip install {FROM_SOURCE} {self._package.name}." if self._package else "."
            fix += f" If you load it by hand, import {FRAMEWORKS[owner]} before it."
        elif symbol.startswith("iJIT_"):
            fix = 'Install an older MKL: conda install "mkl<2024.1". Or upgrade PyTorch.'
        elif (self.library or "").startswith("libmkl_") and owner in ("OpenMP", "MKL"):
            likely = (
                "MKL's parts expect the program to load the others, and an OpenMP runtime; or their versions differ."
            )
            fix = "Keep one MKL, and link to libmkl_rt alone, which loads the rest. For OpenMP, start Python with "
            fix += "LD_PRELOAD set to Intel's libiomp5.so, or with MKL_THREADING_LAYER=SEQUENTIAL."
        elif owner == "Python" and "/lib-dynload/" in (self._failed.name or ""):
            likely = "A program that embeds Python hides Python's symbols, or this folder is another Python's."
            fix = "Have that program load libpython with RTLD_GLOBAL, or start it with libpython in LD_PRELOAD. "
            fix += "Otherwise unset PYTHONHOME and PYTHONPATH."
        elif owner and owner != "Python":
            likely = f"Another version of {owner} was found or loaded first; or it is not linked to {owner} at all."
            fix = ONE_SOURCE + " If you build it yourself, link it to that library."
        elif (
            not owner and _is_outside_packages(self._failed.name or "") and _OF_A_PLUGIN.search(self._failed.name or "")
        ):
            likely = "It is a plugin, and expects the symbols of its main library, which Python loads as hidden."
            fix = "Start Python with that library in LD_PRELOAD, or load it first with ctypes.RTLD_GLOBAL."
        elif not owner and (stem := _own_stem(symbol, self._failed.name or "")):
            likely = (
                f"By its name, the symbol belongs to {stem} itself. An older copy of its library was loaded, parts "
            )
            likely += "of two builds are mixed, or the build left it out."
            fix = (
                f"Upgrade the {stem} library, if that is installed apart. Otherwise remove every copy and build folder "
            )
            fix += f"of {user}, and install it again."
        elif not (owner or is_extension(self.library or "")) and _is_outside_packages(self._failed.name or ""):
            likely = (
                f"{self.library} and the library that should have that symbol are of different versions or sources."
            )
            fix = f"Upgrade {self.library} and what it uses together, from one source, such as one channel of conda. "
            fix += "Take other copies off the library path."
        expected, needer = (each.search(self._failed.message) for each in (_EXPECTED_IN, _REFERENCED_FROM))
        if needer and (name := file_name(needer[1])) != self.library:
            words = f"is there, but {name}, which it uses, needs {brief(symbol)} and does not find it"
            user = package_of(needer[1]) or name
        if _OF_LATER_MACOS.search(self._failed.message):
            likely = "It was built for a later macOS than this one."
            fix = f"Install a build of {user} for this macOS, or upgrade macOS."
        elif expected and expected[1].startswith(("/usr/lib/", "/System/")):
            likely = f"It was built for a later macOS than this one, or for another {file_name(expected[1])} than the "
            likely += "system's."
            fix = f"Install a build of {user} for this macOS, or build it here. Unset DYLD_LIBRARY_PATH, if it is set."
        elif expected and owner not in FRAMEWORKS:
            likely = f"It was built for another version of {file_name(expected[1])} than {expected[1]}."
            fix = f"Build or install {user} again for that library. {ONE_SOURCE}"
        return LoadWords(cause, words, fix, likely)
