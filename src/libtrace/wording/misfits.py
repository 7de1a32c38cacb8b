"""The words for packages that do not fit together, which `run` and `check` share."""

from collections.abc import Sequence
from typing import NamedTuple

from libtrace.events import Copy, Misfit, Package
from libtrace.findings import Detail
from libtrace.knowledge.paths import file_name
from libtrace.knowledge.system_libraries import DRIVER_LIBRARIES, HEADLESS_WHEELS, SYSTEM_LIBRARIES
from libtrace.vocabulary.records import OF_THE_SYSTEM, BuiltFor, PackageManager
from libtrace.vocabulary.verdicts import Cause
from libtrace.wording.ownership import copy_words, owner_name

VISUAL_RUNTIME = ("msvcp", "vcruntime", "vcomp", "concrt")
OF_VISUAL_STUDIO = "libomp140"  # no redistributable has it
LIBOMP = "libomp.dylib"
LIBOMP_OF_ARM_HOMEBREW, LIBOMP_OF_INTEL_HOMEBREW = "/opt/homebrew/opt/libomp/", "/usr/local/opt/libomp/"
OF_PYTORCHS_INDEX = ("torchvision", "torchaudio", "torchao", "torchcodec")
FROM_SOURCE = "--force-reinstall --no-deps --no-cache-dir --no-build-isolation --no-binary :all:"
USES_DNF = ("Fedora", "Red Hat", "CentOS", "Rocky", "AlmaLinux", "Amazon", "Oracle")
USES_APT = ("Debian", "Ubuntu", "Mint", "Pop!_OS")


class Account(NamedTuple):
    cause: Cause
    message: str
    details: list[Detail]
    fix: str


def named(package: Package) -> str:
    return " ".join(filter(None, package[:2]))


def owner_words(copy: Copy) -> str:
    return named(copy.package) if copy.package else file_name(copy.path)


def _is_condas(package: Package | None) -> bool:
    return package is not None and package.manager == PackageManager.CONDA


def _install(package: Package, versions: str) -> str:
    return f'{"conda" if _is_condas(package) else "pip"} install "{package.name}{versions}"'


def _upgrade(package: Package) -> str:
    return f"conda update {package.name}" if _is_condas(package) else f"pip install --upgrade {package.name}"


def reinstall(package: Package) -> str:
    if _is_condas(package):
        return f"conda install --force-reinstall {package.name}"
    return f"python -m pip install --force-reinstall --no-deps {'=='.join(filter(None, package[:2]))}"


def _of_python(misfit: Misfit, installed: Package) -> Account:
    package = misfit.copy.package
    message = f"{owner_words(misfit.copy)} was built for Python {misfit.wanted}, and this is {named(installed)}"
    cure = f"Install it with this Python: {reinstall(package)}" if package else "Build it again with this Python"
    fix = f"If that file's folder comes from PYTHONPATH, remove it there. {cure}. Or use Python {misfit.wanted}."
    return Account(Cause.WRONG_PYTHON, message, [], fix)


def _of_numpy(misfit: Misfit, numpy: Package) -> Account:
    package = misfit.copy.package
    message = f"{owner_words(misfit.copy)} was built for NumPy 1, and {named(numpy)} is installed"
    cure = f"Get a build for NumPy 2: {_upgrade(package)}" if package else "Build it again, against NumPy 2"
    details = [] if misfit.is_certain else [Detail("danger", "it imports, and may fail once it is given an array")]
    return Account(Cause.ABI_MISMATCH, message, details, f"{cure}. Or go back: {_install(numpy, '<2')}.")


def _matching_install(package: Package, framework: Package) -> str:
    """PyTorch marks the builds of its own indexes in their versions, as in 2.5.1+cpu."""
    pinned = _install(framework, f"=={framework.version}")
    if _is_condas(framework):
        return f"{pinned} {package.name}"
    build = (framework.version or "").partition("+")[2]
    has_index = framework.name == "torch" and package.name in OF_PYTORCHS_INDEX and build
    index = f" --index-url https://download.pytorch.org/whl/{build}" if has_index else ""
    return f"pip uninstall -y {package.name} && {pinned} {package.name}{index}"


def _of_framework(misfit: Misfit, framework: Package) -> Account:
    who, package, name = owner_words(misfit.copy), misfit.copy.package, framework.name
    kind = "ROCm" if "hip" in (misfit.gpu_library or "") else "CUDA"
    details = [Detail("GPU", f"it is a {kind} build, and this {name} has no {misfit.gpu_library}")]
    fix = f"Install or make a build of {owner_name(misfit.copy)} for {named(framework)}"
    if package and (misfit.wanted or package.name in OF_PYTORCHS_INDEX or _is_condas(package)):
        fix = f"Install the {package.name} that is made for {named(framework)}: {_matching_install(package, framework)}"
    elif package:
        fix += f": pip install {FROM_SOURCE} {package.name}"
    if misfit.built_for == BuiltFor.GPU:
        message = f"{who} is a {kind} build, and {named(framework)} is not"
        return Account(Cause.ABI_MISMATCH, message, details, f"{fix}. Or install {name}'s build for {kind}.")
    wanted = f"{name} {misfit.wanted.removeprefix('==')}" if misfit.wanted else f"another {name}"
    fix += f". Or get the {name} that it requires: {_install(framework, misfit.wanted)}." if misfit.wanted else "."
    message = f"{who} was built for {wanted}, and {named(framework)} is installed"
    return Account(Cause.ABI_MISMATCH, message, details if misfit.gpu_library else [], fix)


def account_of(misfit: Misfit) -> Account:
    wordings = {BuiltFor.PYTHON.value: _of_python, BuiltFor.NUMPY_1.value: _of_numpy}
    account = wordings.get(misfit.built_for, _of_framework)(misfit, misfit.installed or Package("another", None, ""))
    return account._replace(details=[Detail("file", copy_words(misfit.copy)), *account.details])


def headless_fix(package: Package | None) -> str | None:
    if package is None or (headless := HEADLESS_WHEELS.get(package.name.lower())) is None:
        return None
    return f"pip uninstall -y {package.name} {headless} && pip install {headless}"  # the two share their files


def _system_command(names: Sequence[str], user: Package | None, system: str) -> str:
    providers = [SYSTEM_LIBRARIES[name] for name in names if name in SYSTEM_LIBRARIES]
    rows = [(each.debian, each.fedora, each.conda) for each in providers]
    debian, fedora, conda = (" ".join(dict.fromkeys(column)) for column in zip(*rows, strict=True))
    if _is_condas(user):
        return f"conda install -c conda-forge {conda}"
    commands = {USES_APT: f"apt-get install {debian}", USES_DNF: f"dnf install {fedora}"}
    fitting = [command for marks, command in commands.items() if any(mark in system for mark in marks)]
    return ", or ".join(fitting or commands.values())


def libomp_fix(places: str, user: Package | None) -> str:
    """`places` has the paths at which dyld looks for it. Homebrew keeps its copy out of every usual folder."""
    if _is_condas(user):
        return "Install it: conda install -c conda-forge llvm-openmp."
    if LIBOMP_OF_ARM_HOMEBREW in places:
        return "macOS has no OpenMP runtime, and this build looks for Homebrew's: brew install libomp."
    if LIBOMP_OF_INTEL_HOMEBREW in places:
        return (
            "macOS has no OpenMP runtime, and this build looks for that of Homebrew for Intel. On an Intel Mac: "
            "brew install libomp. On an Arm Mac, use a Python and a build for arm64."
        )
    get = "Get LLVM's OpenMP runtime, and put its folder on DYLD_FALLBACK_LIBRARY_PATH before Python starts."
    return f"{get} But if {user.name} should have brought it, install that again: {reinstall(user)}." if user else get


def missing_library_fix(names: Sequence[str], user: Package | None, system: str | None) -> str:
    """`names` are all that are missing, and the first is the one at which the load stops."""
    first = names[0]
    if first.lower().startswith(VISUAL_RUNTIME):
        return "Install Microsoft's Visual C++ Redistributable, or the package msvc-runtime."
    if user and first.lower().startswith(OF_VISUAL_STUDIO):
        return f"Upgrade {user.name}: this release needs a file that only Visual Studio has. {_upgrade(user)}"
    if first.startswith(DRIVER_LIBRARIES):
        return "It comes with NVIDIA's driver. Install that, or start the container with --gpus all."
    if first not in SYSTEM_LIBRARIES:
        unless = f" If {user.name} should have brought it, install that again: {reinstall(user)}." if user else ""
        return f"Install the package that has {first}.{'' if user and user.manager in OF_THE_SYSTEM else unless}"
    fix = f"Install it: {_system_command(names, user, system or '')}."
    headless = SYSTEM_LIBRARIES[first].is_graphical and headless_fix(user)
    return f"{fix} Or, if it opens no window, use the headless wheel: {headless}." if headless else fix


def executable_stack_fix(copy: Copy) -> str:
    newer = f"A later release may not ask for one: {_upgrade(copy.package)}. Or clear" if copy.package else "Clear"
    return f"{newer} the flag: patchelf --clear-execstack {copy.path}. If you build it, link with -z noexecstack."


def has_new_abi(symbol: str) -> bool:
    return "__cxx11" in symbol or "[abi:cxx11]" in symbol


def near_match_fix(wanted: str, alike: str, user: str, provider: str) -> str:
    if ("(" in wanted) != ("(" in alike):
        return f'Declare it extern "C" on both sides, and build {user} again.'
    if has_new_abi(wanted) != has_new_abi(alike):
        flag = f"-D_GLIBCXX_USE_CXX11_ABI={int(has_new_abi(alike))}"
        return f"Build {user} with {flag}, or install a build of it for this {provider}."
    return f"It is built for another version of {provider}: build or install {user} for this one."


def undefined_symbol_fix(symbol: str, user: str) -> str:
    """For one that no library has."""
    if symbol.startswith(("Py", "_Py")):
        return f"It is built for another version or build of Python: install {user} with this one."
    return f"Install a build of {user} that is made for the installed versions of its dependencies."
