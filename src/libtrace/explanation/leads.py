"""What a crash in a log is likely to be, from its signal and its place, where no diagnosis is certain."""

import re
from itertools import takewhile

from libtrace.events import PythonFrame
from libtrace.findings import Detail, Finding
from libtrace.knowledge import fixes
from libtrace.knowledge.crash_places import CRASH_PLACES, DAMAGED_EARLIER, PYTHON_PLACES
from libtrace.knowledge.crash_signs import PYTHON_EVALUATION, TERMINATE
from libtrace.knowledge.frame_names import BINDS_A_LIBRARY, STARTS_A_LIBRARY
from libtrace.knowledge.packages import owner_of_symbol, package_at_fault, package_in_message
from libtrace.knowledge.paths import file_name
from libtrace.knowledge.windows_codes import CPP_EXCEPTIONS, FAST_FAIL, ILLEGAL_INSTRUCTION
from libtrace.logs.observations import Fault, LogFormat
from libtrace.model import Moment
from libtrace.model.diagnoses import is_of_a_runtime
from libtrace.vocabulary.records import Platform
from libtrace.wording.crashes import UNKNOWN_OWNER

_STANDARD = re.compile(r"[/\\]lib(64)?[/\\](python[\d.]+t?[/\\]|(?!python))(?!.*-packages)", re.IGNORECASE)
SHARED_MEMORY = "If workers share data, give /dev/shm more room, as with docker run --shm-size=8g."
NO_LIBRARY = "The log does not show which library it was. The next command does."
NO_PLACE = "No place can be read from the log. The next command shows it; python -X faulthandler shows the Python line."


def _is_illegal_instruction(finding: Finding, fault: Fault) -> bool:
    return finding.signal in ("SIGILL", "STATUS_ILLEGAL_INSTRUCTION") and not fault.message


def _add_misfit(finding: Finding, fault: Fault, likely: str) -> None:
    """An illegal instruction has a lead of its own, which says how the code does not fit."""
    if not _is_illegal_instruction(finding, fault):
        finding.likely.append(likely)


def _add_guess(finding: Finding, likely: str, fix: str) -> None:
    """A guess may be wrong, so it is never the only way on."""
    finding.likely.append(likely)
    finding.fix = f"{fix} If that is not the cause, the next command shows more."


def _add_place(finding: Finding, fault: Fault) -> None:
    """With no native stack, the innermost Python frame shows who called native code."""
    package, path = package_at_fault(frame.path for frame in fault.python[:3]) or fault.imported, ""
    finding.fix = NO_PLACE if fault.format != LogFormat.FAULTHANDLER else NO_LIBRARY
    if fault.during and not fault.python:
        finding.fix = NO_LIBRARY if fault.during[0] in "'\"" else f"Run that alone. {NO_LIBRARY}"
    if fault.is_of_another_program:
        finding.fix = "That program crashed, and not Python. Run its command alone, and read its own output."
    for frame in fault.python[:1]:
        finding.details.append(_called_at(frame))
        finding.fix, path = f"Check what that line passes to native code. {NO_LIBRARY}", frame.path
    if fault.is_in_collector or (_STANDARD.search(path) and not (fault.is_in_import or "ctypes" in path)):
        line = " ".join(f"{each.path}!{each.function}" for each in fault.python[:1]).replace("\\", "/")
        place = next((each for each in PYTHON_PLACES if re.search(each.pattern, line)), DAMAGED_EARLIER)
        place = DAMAGED_EARLIER if fault.is_in_collector else place
        _add_guess(finding, place.likely, place.fix)
        if caller := package_at_fault(frame.path for frame in fault.python):
            finding.details.append(Detail("under", f"a call that {caller} made"))
        return
    if fault.is_in_import and fault.platform == Platform.WINDOWS and fault.code != ILLEGAL_INSTRUCTION:
        finding.likely.append(
            "On Windows, a crash in an import often comes from an old msvcp140.dll, which a package may bring."
        )
    if package and fault.is_imported_alone:
        finding.message += f", as {package} was imported"
        _add_misfit(
            finding, fault, f"{package}, or a library that it loads, is not built for this system, or is damaged."
        )
        finding.fix = f"Install {package} anew, or in another version. The next command shows which library it is."
    elif package and (fault.is_in_import or fault.imported):
        finding.message += f", as {package} was imported"
        _add_misfit(
            finding, fault, "It clashes with a library that was loaded before it, or is not built for this system."
        )
        finding.fix = f"Import {package} alone. If that works, import it first; if not, install it anew."
    elif fault.is_in_import:
        finding.message += ", as an extension module was imported"
        _add_misfit(
            finding, fault, "It clashes with a library that was loaded before it, or is not built for this Python."
        )
        finding.fix = "Run that line's import alone. If that works, have it come first; if not, install it anew."
    elif package:
        finding.message += f", in a call that {package} made"
        finding.fix = f"Check the values that reach {package} there. If they are sound, try another version of it, and "
        finding.fix += "send this report to its maintainers."
    elif re.search(r"[/\\]ctypes[/\\]", path):
        finding.fix = "Check the address that ctypes was given there."
    finding.package = package


def add_pythons_side(finding: Finding, fault: Fault) -> None:
    """For a crash that has a diagnosis or a known message, and no native stack."""
    package = package_at_fault(frame.path for frame in fault.python[:3]) or fault.imported
    finding.package = finding.package or package
    if package and (fault.is_in_import or fault.imported):
        finding.details.append(Detail("when", f"as {package} was imported"))
    elif package:
        finding.details += [_called_at(frame) for frame in fault.python[:1]]


def add_exceptions_lead(finding: Finding) -> None:
    """For a C++ exception whose message the log lacks."""
    owner = finding.package or package_in_message(finding.library or "") or "its package"
    finding.fix = (
        "Its message is not in this text; run from a terminal, the program may print it. Check the values and files "
        f"that reach that code. If they are sound, try another version of {owner}."
    )


def _called_at(frame: PythonFrame) -> Detail:
    """A frame that the paste has cut has no line."""
    return Detail("called at", f"{frame.path}:{frame.line} in {frame.function}" if frame.line else f"{frame.path}...")


def _add_signals_lead(finding: Finding, fault: Fault) -> None:
    name = finding.package or finding.library or "that package"
    if _is_illegal_instruction(finding, fault):
        likely = "The code was built for a newer processor than this one, or than its emulator offers."
        _add_guess(finding, likely, fixes.OLDER_PROCESSOR.format(package=name))
    elif finding.signal == "SIGBUS" and fault.platform == Platform.LINUX and fault.native:
        finding.likely.append("It used a bad pointer, or a mapped file that is cut short, as when /dev/shm is full.")
    elif finding.signal == "SIGBUS" and fault.platform == Platform.LINUX:
        likely = "A mapped file or library is cut short, or /dev/shm is full. On Arm, it can be a misaligned access."
        _add_guess(
            finding,
            likely,
            f"Check that the file that it was reading is whole, or read it without a mapping. {SHARED_MEMORY}",
        )
    elif finding.signal == "SIGBUS" and fault.platform == Platform.MACOS and not fault.native:
        finding.likely.append("On macOS this is mostly a bad pointer or a thread's full stack, as SIGSEGV is.")
    elif fault.code == FAST_FAIL and not fault.native and fault.tells_of_cpp_exception:
        finding.likely.append(
            "The log also has the code of a C++ exception, so nothing caught one, and abort followed."
        )
    elif fault.code == FAST_FAIL and not (fault.native or fault.last_words):
        finding.likely.append("A check failed, nothing caught an exception, or a library such as cuDNN did not load.")
        finding.fix = f"Run it from a terminal, where it may print why. {finding.fix}"


def _add_loads_lead(finding: Finding, fault: Fault) -> None:
    """As a library loads, the program has given it no values yet."""
    names, who = [frame.symbol or "" for frame in fault.native], finding.package or "the package"
    if any(map(BINDS_A_LIBRARY.match, names[:3])):
        finding.likely.append(
            "The loader was reading a library's tables. A file is damaged or was replaced while in use, or a library "
            "that it binds to was unloaded."
        )
        finding.fix = (
            "Find the last file with LD_DEBUG=files, and install its package again. The next command shows it too."
        )
    elif any(map(STARTS_A_LIBRARY.match, names)) and not any(
        map(PYTHON_EVALUATION.match, takewhile(_is_inside, names))
    ):
        _add_misfit(
            finding,
            fault,
            "A library was starting up. It may clash with one that was loaded before it, or is not built for this "
            "system.",
        )
        finding.fix = f"Import {who} alone. If that works, import it first; if not, install it anew."


def add_copies_lead(finding: Finding, fault: Fault) -> None:
    """A wheel's copy of a library has a hash in its name."""
    names = sorted({file_name(frame.module or "") for frame in fault.native})
    for name in names:
        stem = re.match(r"(lib[\w+]+)-[0-9a-f]{8}\.", name)
        others = (each for each in names if stem and each != name and each.startswith((f"{stem[1]}.", f"{stem[1]}-")))
        if other := next(others, None):
            finding.likely.append(f"The stack passes through two copies of one library: {name} and {other}.")
            finding.fix = (
                "Have the packages that use it share one copy: take them from conda-forge, or build them here."
            )
            return


def _is_inside(name: str) -> bool:
    return not STARTS_A_LIBRARY.match(name)


def _add_owner(finding: Finding, fault: Fault) -> None:
    """A log may give a library without its folder, or a function alone. Their names can still show the package."""
    extension = re.match(r"([A-Za-z]\w{4,})\.(?:cpython-|cp\d|abi3)", finding.library or "")
    namespace = re.match(r"\w+::", finding.symbol or "")
    owner = package_in_message(finding.library or (namespace[0] if namespace else "")) or (extension and extension[1])
    owner = owner or package_at_fault(frame.module or "" for frame in fault.native)
    sources = " ".join(frame.source or "" for frame in fault.native[:3])
    checkout = re.search(r"/(\w{4,})/\1/", sources)  # a repository, and the package in it
    owner = owner or package_in_message(sources) or (checkout and checkout[1])
    if not owner and finding.symbol and not any(frame.module for frame in fault.native[:1]):
        owner = next(
            (each for each in [owner_of_symbol(finding.symbol)] if each not in ("Python", "the C++ library")), None
        )
    if owner and not finding.package and UNKNOWN_OWNER in (finding.fix or ""):
        first = "Look for its reason in the lines before the stack." if fault.signal == "SIGABRT" else ""
        finding.fix = (
            f"{first or f'Check the values that reach {owner}.'} Then try another version of {owner}, and send this "
            "report to its maintainers. The next command shows the Python line."
        )


def add_leads(finding: Finding, fault: Fault, moment: Moment) -> None:
    if not (fault.signal or fault.code or fault.is_called_a_crash):
        finding.message = re.sub("^a crash in", "a crash or a hang in", finding.message)
        finding.likely.append(
            "No signal can be read from the log. The advice is for a crash; for a hang, add --timeout SECONDS."
        )
    if not fault.native:
        _add_place(finding, fault)
    elif not any(frame.library for frame in moment.native):
        finding.fix = "It ran where no library is, and the log does not show who called there. The next command does."
    elif all(is_of_a_runtime(frame) and not (frame.is_interpreter or frame.is_bridge) for frame in moment.native):
        name = finding.library or file_name(fault.native[0].module or "")
        finding.fix = f"{name} only does what it is asked, and the log does not show who asked. The next command does."
        if fault.code in CPP_EXCEPTIONS:
            finding.message = "nothing caught a C++ exception"
        elif fault.signal == "SIGABRT":
            finding.message = "native code aborted the process"
        if any(TERMINATE.match(frame.symbol or "") for frame in fault.native):
            finding.likely.append("Nothing caught a C++ exception, or a thread was still at work as Python ended.")
    _add_owner(finding, fault)
    _add_loads_lead(finding, fault)
    if fault.is_after_the_work:
        finding.likely.append("The tests had finished, so it crashed as Python ended and its libraries shut down.")
        finding.fix = "Close windows, pools and other native objects before the end. The next command shows which "
        finding.fix += "destructor or exit handler it was."
    if fault.last_words and not fault.message:
        finding.details.append(Detail("just before", fault.last_words))
        is_sure = fault.signal == "SIGABRT" or fault.code == FAST_FAIL
        package = package_in_message(fault.last_words)
        finding.package, whose = finding.package or package, f", which {package} printed" if package else ""
        lead = "Start from the line just before" if is_sure else "The line just before may say what led to it"
        rest = "The next command shows the place." if finding.fix in (NO_PLACE, NO_LIBRARY) else finding.fix
        finding.fix = f"{lead}{whose}. {rest}"
        if fault.signal == "SIGABRT" and re.match(r"[A-Z]\w+Error: ", fault.last_words):
            finding.likely.append("That exception was raised in a callback. PyQt, for one, then aborts the process.")
    _add_signals_lead(finding, fault)
    if fault.is_under_a_limit:
        finding.likely = ["It reached the limit that `ulimit -v` sets. OpenBLAS reserves addresses for each core."]
        finding.fix = "Raise that limit, or start Python with OPENBLAS_NUM_THREADS=1."
    innermost = " ".join(f"{file_name(frame.module or '')}!{frame.symbol or ''}" for frame in fault.native[:8])
    place = next((each for each in CRASH_PLACES if re.search(each.pattern, innermost)), None)
    if any("/lib-dynload/" in (frame.module or "") and "_ctypes" not in innermost for frame in fault.native[:1]):
        place = place or DAMAGED_EARLIER
    if place:
        _add_guess(finding, place.likely, place.fix)
