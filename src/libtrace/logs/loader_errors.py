"""The ImportError or OSError that Python raises for a load that failed, and the loaders' own lines."""

import itertools
import re
from collections.abc import Iterator

from libtrace.knowledge.packages import package_at_fault, package_in_message, package_of
from libtrace.knowledge.prose import is_in_prose
from libtrace.knowledge.windows_messages import load_error_in
from libtrace.logs.observations import FailedLoad, LogFormat
from libtrace.logs.tracebacks import (
    HEADING,
    NO_KINDS,
    imported_before,
    is_logged_for_debugging,
    is_warning,
    line_at,
    traceback_before,
    traceback_near,
)
from libtrace.vocabulary.records import Platform

MOST_OF_EACH = 100
SEQUEL = 3000  # characters from a warning to the error that follows from it
LOGGED_FIRST = 500  # characters from an error that a package logs to the traceback that it then lets pass
_QUOTE = "[`'\"]?"
_GLIBC = re.compile(
    r"(?:: ?|^(?=undefined|cannot allocate))"
    r"(?:cannot open shared(?: object(?: file(?:: (?P<why>Permission denied))?)?|(?: \w*)?$)"
    r"|(?P<undefined>undefined symbol: ?[\w$]+(?:\.\w+)*(?:, version [\w.]+)?)"
    rf"|version {_QUOTE}(?P<version>[A-Za-z][\w.]*\w){_QUOTE} not found(?: \(required by (?P<user>[^)\s]+))?"
    r"|(?P<other>cannot allocate memory in static TLS block|wrong ELF class: \w+|invalid ELF header|file too short"
    r"|cannot enable executable stack[\w ]*|failed to map segment from shared object|ELF load command [\w /-]+aligned"
    r"|unexpected (?:PLT )?reloc type \w+|cannot restore segment prot after reloc[\w :]*"
    r"|ELF file [\w ]+ (?:invalid|not [\w-]+)|object file has no \w+ \w+|unsupported version \d+ of Ver\w+ record"
    r"|cannot (?:read file data|map zero-fill pages)"
    rf"|symbol \S+ version \S+ not defined in file \S+))",
    re.MULTILINE,
)
_OBJECT = re.compile(r"""(?:^|[\s:'"`(])(?P<object>[^\s:'"`(]+)$""")
_PROGRAM = re.compile(r"([\w./+-]+): error while loading shared libraries")
_OF_A_LINKER = re.compile(r"\b(?:ld|lld)(?:-link)?: error|\berror$")
_MUSL = re.compile(
    r"Error loading shared library (\S*\.so[.\d]*)(?:: No such file|$)"
    r"|(?:Error relocating |^)(\S{1,300}): (\w+): symbol not found",
    re.MULTILINE,
)
_DYLD = re.compile(
    r"(?:dlopen\((?P<name>[^,\n]+), \w+\):\s|dyld(?:\[\d+\])?: |(?=Library not loaded: \S*[/@]|Symbol not found: _))"
    r".*?(?:not loaded: \S|not found|no such file|architecture|mach-o|signature|suitable image|tried: ).*"
    r"(?:\n(?:Referenced from|Reason|Expected in|/\S+: ).*)*"
)
_OTHER_PROCESSOR = re.compile(r"(?P<name>/[^\s']{1,300})' \(mach-o file, but is an incompatible architecture.*")
_OF_A_FROZEN_PROGRAM = re.compile(
    r"Failed to execute script|pyimod0\d_|pyiboot01|cx_Freeze.initscripts|__startup__\.py"
)
_AS_WARNING = re.compile(r"(?P<path>.{1,300}?\.py):\d+: \w+Warning: (?:.{0,60}importing '(?P<other>[\w-]+)')?")
_IMPORT_ERROR = re.compile(r"^ImportError: ", re.MULTILINE)
_OLD_TLS = re.compile("dlopen: cannot load any more object with static TLS")
# `words` are in the system's language. With `there`, the message shows that the file itself exists.
_WINDOWS = (
    r"DLL load failed(?: while importing (?P<name>[\w.]+)| [^:\n]{1,40}(?=:)(?<!\d))?"
    r"(?: with error code (?P<code>-?\d{1,10})|: ?(?P<words>.*))"
    r"(?P<there>)",
    r"(?m:Error ?: |^)DLL load failed(?: while importing (?P<name>\w+))?[.`]*(?!.)(?P<there>)",  # no reason
    r"\[WinError (?P<code>\d+)\](?P<words>.*?)Error loading \"?(?P<name>[^\"\n]+)(?P<there>)",
    r"LoadLibrary failed with error (?P<code>\d+) .{0,200}?when trying to load \"(?P<name>[^\"\n]+)(?P<there>)",
    r"LoadLibrary\w* failed with error:? (?P<code>\d{1,5})\b(?!.*when trying to load)[:.]? ?(?P<words>.*)",
    r"error ?: \((?P<code>\d{1,5}), 'LoadLibrary\w*', '(?P<words>[^'\n]*)",  # pywin32
    r"OSError: (?P<name>[^\n]{1,260}\.(?:dll|pyd)): Windows Error (?P<code>\d{1,5})$",  # PyPy
    r"(?m:^)Error loading \"(?P<name>[^\"\n]+)\" or one of its dependencies(?P<there>)",
    r"Could not find module (?P<missing>)'(?P<name>[^'\n]+)'",
    r"cannot load library '(?P<name>[^'\n]+)': error (?P<code>0x[0-9a-f]{1,8})\b",
    r"Error loading Python DLL '(?P<name>[^'\n]+)'\.?\s+LoadLibrary: (?P<words>.*)",
    r"(?:OS|Windows|FileNotFound)Error: \[(?:Win)?Error (?P<code>126|127|182|193|1114|1455)\] (?!.*Error loading)"
    r"(?P<words>.*)",
)
# Any other wording of a failed load that has one of the loader's codes.
_WITH_A_CODE = (
    r"(?i:(?:fail\w* to|unable to|could not|cannot|error) load(?:ing)?)\b(?=.{0,200}(?i:librar|dll))"
    r"(?:.{0,200}?(?P<name>[\w.+-]{1,80}\.(?i:dll|pyd)))?.{0,80}?(?i:error|code)\W{1,4}(?P<code>126|127|193|1114)\b",
    r"(?:'(?P<name>[^'\n]{1,300}\.dll)':\s+)?LoadLibrary\w* fail\w+: +(?P<words>\S.*)",
    r"WinError\W{1,3}(?P<code>126|127|1114|1455)\b",
    r"(?:(?P<name>[\w.+-]{1,80}\.(?i:dll|pyd))\b.{0,80}?)?(?P<words>(?:is not a valid Win32 application"
    r"|The specified (?:module|procedure) could not be found|A dynamic link library \(DLL\) initialization).*)",
)
_EXTENSION_NEARBY = re.compile(r"[A-Z]:\\[^\n'\"]{1,250}\.pyd\b")
# Before Python 3.8 the message names no module, but the traceback's last line of source does.
_IMPORTED = re.compile(
    r"^(?:-+> ?\d+ )?(?:(?:from \.+ )?import (?P<module>[\w.]+)(?: as \w+)?|from \.*(?P<parent>\w[\w.]*) import .*)"
    r"\n+(?:\d+(?: .*)?\n+){0,3}ImportError: \Z",
    re.MULTILINE,
)


def _failure(platform: Platform, position: int, name: str = "", message: str = "") -> FailedLoad:
    return FailedLoad(format=LogFormat.LOADER_ERROR, platform=platform, position=position, name=name, message=message)


def _found(pattern: re.Pattern[str] | str, text: str) -> Iterator[re.Match[str]]:
    outside_prose = (each for each in re.finditer(pattern, text) if not is_in_prose(text, *each.span()))
    return itertools.islice(outside_prose, MOST_OF_EACH)


def _of_glibc(text: str) -> Iterator[FailedLoad]:
    """Each message is made whole again. It names what was missing: for an import, seldom the module itself."""
    for found in _found(_GLIBC, text):
        before = text[max(found.start() - 500, 0) : found.start()].rpartition("\n")[2]
        named = _OBJECT.search(before)
        subject = name = named["object"] if named and re.search(r"\.|/|lib", named["object"]) else ""
        if not (subject or found["undefined"] or found["other"]) or _OF_A_LINKER.search(before):
            continue
        words = found["undefined"] or found["other"]
        if found["version"]:
            name = found["user"] or ""
            words = f"version `{found['version']}' not found (required by {name})"
        is_dependency = (
            not words and "/" not in subject and bool(re.search("ImportError|error was|libraries: ", before))
        )
        words = words or f"cannot open shared object file: {found['why'] or 'No such file or directory'}"
        failed = _failure(Platform.LINUX, found.start(), "" if is_dependency else name, f"{subject}: {words}")
        failed.is_there = is_dependency or bool(found["version"])
        if is_dependency and (program := _PROGRAM.search(before)):
            failed.name = program[1]
        yield failed
    for found in _found(_MUSL, text):
        words = f"undefined symbol: {found[3]}" if found[3] else "cannot open shared object file: No such file"
        failed = _failure(Platform.LINUX, found.start(), found[2] or "", f"{found[1] or found[2]}: {words}")
        failed.is_there = True
        failed.likely.append("This system has musl, as Alpine does, and a build for glibc does not work there.")
        failed.likely += ["On Alpine, a missing library is installed with apk add."] if found[1] else []
        yield failed
    yield from (_failure(Platform.LINUX, each.start(), message=each[0]) for each in _found(_OLD_TLS, text))


def _of_windows(text: str) -> Iterator[FailedLoad]:
    known = [each for pattern in _WINDOWS for each in _found(pattern, text)]
    for found in known or (each for pattern in _WITH_A_CODE for each in _found(pattern, text)):
        groups = found.groupdict()
        if len(known) > 1 and re.search(r"\.(?:so|dylib)\b", groups.get("name") or ""):
            continue  # a package has tried its names for every system
        failed = _failure(
            Platform.WINDOWS,
            found.start(),
            groups.get("name") or "",
            (groups.get("words") or "").strip().removesuffix(".)"),
        )
        stated = groups.get("code") or ("126" if "missing" in groups else None)
        failed.code = (
            int(stated, 16 if "x" in stated else 10) % 2**32 if stated else load_error_in(failed.message)
        ) or 0
        failed.is_there = "there" in groups
        if not failed.name and (imported := _IMPORTED.search(text, max(found.start() - 500, 0), found.start())):
            failed.name = imported["module"] or imported["parent"]
        if not failed.name and (named := _EXTENSION_NEARBY.search(text, found.end(), found.end() + 400)):
            failed.name = named[0]
        yield failed


def _add_warnings_context(failed: FailedLoad, text: str) -> None:
    """A package may only warn of the loader's error, and then fail over what it lacks."""
    if not (warned := _AS_WARNING.match(line_at(text, failed.position))):
        return
    package = package_of(warned["path"])
    failed.imported = warned["other"] or package
    if sequel := _IMPORT_ERROR.search(text, failed.position, failed.position + SEQUEL):
        python = traceback_before(text, sequel.start(), NO_KINDS)
        if package and not warned["other"] and package == package_at_fault(frame.path for frame in python):
            failed.is_serious, failed.python = True, python


def _speaker(text: str, position: int) -> str | None:
    """The package whose tag or source file is on that line, before the loader's words."""
    return package_in_message(text[max(text.rfind("\n", 0, position) + 1, position - 300) : position])


def parse(text: str) -> Iterator[FailedLoad]:
    of_macos = list(_found(_DYLD, text)) or _found(_OTHER_PROCESSOR, text)  # the start may be cut off
    of_dyld = (_failure(Platform.MACOS, each.start(), each["name"] or "", each[0]) for each in of_macos)
    of_dyld = (each for each in of_dyld if each.name != "None")  # a known message tells what that means
    seen, is_frozen = set(), bool(_OF_A_FROZEN_PROGRAM.search(text))
    for failed in (*_of_glibc(text), *of_dyld, *_of_windows(text)):
        failed.is_serious = not (
            is_warning(line_at(text, failed.position)) or is_logged_for_debugging(text, failed.position)
        )
        if "Falling back to [" in text[failed.position : failed.position + LOGGED_FIRST]:
            failed.likely.append(
                "ONNX Runtime went on with its other providers. To do without this one, leave it off the list."
            )
        if (key := (failed.name, failed.message, failed.is_serious)) not in seen:
            seen.add(key)
            failed.python = traceback_before(text, failed.position, "ImportError|OSError") if failed.is_serious else []
            if failed.is_serious and not failed.python and HEADING in text[failed.position :][:LOGGED_FIRST]:
                failed.python = traceback_near(text, failed.position, NO_KINDS)
            _add_warnings_context(failed, text)
            failed.imported = failed.imported or imported_before(text, failed.position, failed.python)
            failed.imported = failed.imported or (
                None if failed.python or failed.name else _speaker(text, failed.position)
            )
            failed.is_frozen = is_frozen
            yield failed
