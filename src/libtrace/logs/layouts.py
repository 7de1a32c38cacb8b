"""How each tool prints a frame of a native stack."""

import re
from typing import NamedTuple

from libtrace.knowledge.messages.row import HEX
from libtrace.logs.observations import LogFormat
from libtrace.vocabulary.records import Platform


class Layout(NamedTuple):
    """Its pattern is for one line, and may have these groups.

    number, address, module, symbol and source; offset, from the module's base; distance, from the symbol, or from the
    module's base where there is none; unloaded, for a module; resolved, for a better name than symbol; first, for a
    stack's first frame; and handler, for the way back from a signal's handler.
    """

    format: LogFormat
    pattern: re.Pattern[str]
    platform: Platform | None = None
    is_of_exception: bool = False  # libraries also print it for errors that the program survives
    starts_in_handler: bool = False  # of the signal
    is_outermost_first: bool = False


def _layout(format_: LogFormat, pattern: str, platform: Platform | None = None, **traits: bool) -> Layout:
    return Layout(format_, re.compile(pattern), platform, **traits)


_ADDRESS = f"(?P<address>{HEX})"
_NUMBER = r"(?P<number>\d{1,6})"
_SYMBOLS = rf"(?P<module>[^\s(]+) ?(?:\((?P<symbol>.*?) ?(?:\+ ?(?P<distance>{HEX}|\d+))?\))? ?\[{_ADDRESS}\]"
_GDB_PLACE = (
    r"(?P<symbol>.*?)(?: \((?:\w+=.*?|\.\.\.)?\)"
    r"(?: (?:from|at(?= \S+\.so[.\d]*$)) (?P<module>\S+)| at (?P<source>\S+:\d+)|$)| \(\w+=| \(\) |$)"
)

LAYOUTS = (
    _layout(
        LogFormat.PYTORCH,
        rf"frame #{_NUMBER}: (?P<symbol>.+?) \+ (?P<distance>{HEX}|\d+) \({_ADDRESS} in (?P<module>.+?)\)",
        is_of_exception=True,
    ),
    _layout(
        LogFormat.PYTORCH,
        rf"#{_NUMBER} (?P<symbol>.+?) from (?P<module>/\S+):(?P<offset>\d{{1,12}})$",
        is_of_exception=True,
    ),
    _layout(
        LogFormat.PYTORCH,
        r"(?P<address>[0-9A-F]{16})(?: ?[0-9A-F]{16})? (?P<module>\S+\.(?i:dll|pyd|exe))!(?P<symbol>.+?) \[.*",
        Platform.WINDOWS,
        is_of_exception=True,
        starts_in_handler=True,
    ),
    _layout(LogFormat.DGL, rf"\[bt\] ?\({_NUMBER}\) ?{_SYMBOLS}", is_of_exception=True),
    _layout(
        LogFormat.LLDB,
        rf"(?:\* )?frame #{_NUMBER}: {_ADDRESS}(?: (?P<module>[^`\s]+)(?:`(?P<symbol>.*?)"
        r"(?:\(\w+=.*| \+ \d+(?:\D.*)?| at \S+:\d+.*| \[inlined\].*)?$)?|$)",
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"(?:#{_NUMBER} +)?{_ADDRESS} in (?P<symbol>.+?)(?P<inside> \+ {HEX})? from(?: (?P<module>\S+?))?"
        rf"(?(inside)|\+{HEX})$",  # of ROOT and FreeCAD
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.COREDUMPCTL,
        rf"#{_NUMBER} +{_ADDRESS} (?!in )(?P<symbol>\S.*?) \((?P<module>[^\s():]+)(?: \+ (?P<offset>{HEX}))?\)$",
    ),
    _layout(
        LogFormat.ADDRESS_SANITIZER,
        rf"#{_NUMBER} +{_ADDRESS} +(?:in (?P<symbol>.+?) )?\((?P<module>[^\s()]+?)(?::\w+)?\+(?P<offset>{HEX})\)",
    ),
    _layout(
        LogFormat.ADDRESS_SANITIZER,
        rf"#{_NUMBER} {_ADDRESS} in (?P<symbol>.+?)(?<! at)(?<! from) (?P<source>[^\s()]+\.\w{{1,3}}(?::\d+)?)"
        r"(?::\d+)?$",
    ),
    _layout(
        LogFormat.GDB,
        rf"#{_NUMBER} +(?:(?P<handler><signal handler called>)|(?:{_ADDRESS} in |(?=.* \((?:\w+=|\)))){_GDB_PLACE})",
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"""#\d+ +(?:Object "(?P<module>.*?)", at {_ADDRESS}, in|Source "(?P<source>.*?)", line \d+, in) ?"""
        rf"""(?P<symbol>.*?)(?: \[{HEX}\])?$""",
        is_outermost_first=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        r"(?P<symbol>[\w:~.]+|unknown function \(.*\)) at "
        r"(?:(?P<module>\S+) \(unknown line\)|(?P<source>/\S+\.(?:c|cc|cpp|h):\d+)(?: \[inlined\])?)$",  # of Julia
    ),
    _layout(LogFormat.BACKTRACE, rf"(?P<module>\S+\.(?i:dll|pyd|exe)) +:{_ADDRESS} +(?P<symbol>\S+)", Platform.WINDOWS),
    _layout(
        LogFormat.BACKTRACE,
        r"(?P<address>[0-9A-F]{8,16})(?: [0-9A-F]{8,16}){3} +(?P<module>[\w.+-]+)!"
        r"(?:0x\w+|(?P<symbol>[^\s+]+)(?:\+(?P<distance>0x\w+))?)",  # of Dr. Mingw
        Platform.WINDOWS,
    ),
    _layout(
        LogFormat.BACKTRACE,
        r"(?P<module>\S+) +(?P<address>[0-9A-F]{16}) +(?P<symbol>\S+) +(?:Unknown|\d+) +\S+$",  # of Intel's Fortran
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        r"(?P<module>/\S+\.so[.\d]*): (?P<symbol>[A-Za-z_][\w:~]*(?:[<(].*)?)$",  # of Taichi
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"{_ADDRESS}, (?P<module>.+?)\({HEX}\) \+ (?P<offset>{HEX}) byte\(s\)"
        rf"(?:, (?P<symbol>.+?)\(\) \+ {HEX})?",  # of LLVM
        Platform.WINDOWS,
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"{_ADDRESS}: (?:(?P<handler>KiUserExceptionDispatcher)|Unknown Function|(?P<symbol>\S+)) in "
        r"(?P<module>\S+\.(?i:dll|pyd|exe))$",  # of Taichi
        Platform.WINDOWS,
        starts_in_handler=True,
    ),
    _layout(LogFormat.GDB, rf"{_ADDRESS} in {_GDB_PLACE}"),  # where it stopped
    _layout(LogFormat.GDB, r"(?P<symbol>[\w:~]+) \((?:\w+=.*)?\) at (?P<source>\S+\.\w{1,3}:\d+)$"),
    _layout(
        LogFormat.BACKTRACE,
        rf"#{_NUMBER} +{_ADDRESS} (?P<symbol>[\w:~(].*?)(?: \((?P<source>\S+?:\d+)(?::\d+)?\))?$",
    ),
    _layout(
        LogFormat.FAULTHANDLER,
        rf"""Binary file "(?P<module>.+?)"(?:, at (?P<symbol>\S*?)\+(?P<distance>{HEX}))? \[{_ADDRESS}\]""",
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"(?:\[ ?|#)?(?:{_NUMBER}[\]:]? +)?(?=[\w./:-]*[/.(]){_SYMBOLS}(?: (?P<resolved>[\w:~]{{3}}.*))?",
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"{_NUMBER} +(?P<offset>{HEX}) (?P<symbol>\S+)\(\) +(?P<source>\S+):\d+$",
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.GLOG,
        rf"(?P<first>PC: )?@ +{_ADDRESS} +(?:(?:\d+|\(unknown\)) +)?"
        rf"(?:\((?P<module>/.+)\+(?P<offset>{HEX})\)$|(?P<symbol>.+))",
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.JVM,
        rf"(?:# )?[CV] +\[(?P<module>[^\]\s]+)\+(?P<offset>{HEX})\](?: +(?P<symbol>.+?)\+{HEX})?",
    ),
    _layout(
        LogFormat.MACOS_REPORT,
        rf"(?:\[ ?)?{_NUMBER}(?:\] \d+)?\s+(?P<module>(?!Thread\s)\S+)\s+(?P<address>{HEX}|0{{16,}}) "
        rf"(?:(?:{HEX}|\?\?\?|0) \+ (?P<offset>\d+)"
        r"|(?P<symbol>.+?)(?: \+ (?P<distance>\d+)|$))",
        Platform.MACOS,
    ),
    _layout(
        LogFormat.MACOS_REPORT,
        rf"{_NUMBER}\s+(?P<module>\S+\.(?:dylib|so)|[A-Z]\w+)\s+(?P<symbol>\S.*?) \+ \d+$",
        Platform.MACOS,
    ),
    _layout(
        LogFormat.MACOS_REPORT,
        r"(?P<module>[\w.+-]+\.(?:dylib|so)) +(?P<symbol>\w+::[\w:~]+(?:\(.*\))?|_?Py\w+)$",  # shortened by its writer
        Platform.MACOS,
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"\[\d+\] ?PETSC ERROR: #{_NUMBER} (?P<symbol>\w+)\(\)(?: at (?P<source>\S+:\d+)| line \d+ in .*)?$",
    ),
    _layout(
        LogFormat.BACKTRACE,
        rf"{_NUMBER}# (?:{_ADDRESS}|(?P<symbol>.+?)) "
        r"(?:in (?P<module>\S*[/.]\S+|python\S*|lib\S+)|at (?:(?P<source>\S+:\d+)|\S+:\?))$",  # of Boost
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        r"(?P<address>0x[0-9A-F]{16})\s+(?P<symbol>[A-Za-z_][\w:~]*)$",  # of TensorFlow
        Platform.WINDOWS,
        starts_in_handler=True,
    ),
    _layout(
        LogFormat.VALGRIND,
        rf"(?:(?P<first>at)|by) {_ADDRESS}: (?P<symbol>.+?)(?: \((?:in (?P<module>\S+)|(?P<source>\S+:\d+))\))?$",
    ),
    _layout(
        LogFormat.TVM,
        r"""File "(?P<source><unknown>|\S+\.(?:c|cc|cpp|h|S))", line \d+, in (?P<symbol>.+)""",
        is_of_exception=True,
    ),
    _layout(
        LogFormat.RUST,
        rf"{_NUMBER}: +(?:{_ADDRESS} - )?(?P<symbol><?\w+::.*?|_*rust_\w+|<unknown>|_?Py\w+)(?:::h[0-9a-f]{{16}})?"
        r"(?: at (?P<source>\S+))?$",
        is_of_exception=True,
    ),
    _layout(
        LogFormat.PADDLE,
        rf"{_NUMBER} {{2,3}}(?P<symbol>[\w:<]+::.*|\w+\([\w:*&,<> ]*\)|[A-Za-z]*_\w+|[a-z]+[A-Z]\w+)$",
        is_of_exception=True,
        is_outermost_first=True,
    ),
    _layout(
        LogFormat.BACKTRACE,
        r"(?P<symbol>\w+::[\w:~<>]+|_?Py[A-Z_]\w+|\w+(?= \w+\.cpp)) (?::|(?P<source>\w+\.c(?:pp)?:\d+))$",  # of QGIS
        Platform.WINDOWS,
    ),
    _layout(
        LogFormat.VISUAL_STUDIO,
        r"(?:\[Inline Frame\] )?(?P<module>[\w.-]+\.(?i:dll|pyd|exe))!(?:(?P<address>[0-9a-fA-F]{8,16})\(\)|"
        r"(?P<symbol>.+?))(?: ?\+ ?0x.*|\s+Line \d+.*|\s+(?:Unknown|C|C\+\+))?$",
        Platform.WINDOWS,
    ),
    _layout(
        LogFormat.WINDBG,
        r"(?:(?:[0-9a-f]{2,3}|[0-9a-f`]{8,17}|\(Inline(?: Function)?\)|-[-`]*|:)\s+)*"
        r"(?:<Unloaded_(?P<unloaded>[^>]+)>|(?P<module>[\w.-]+)(?:!(?P<symbol>.+?))?)"
        r"(?:\+(?P<distance>0x[0-9a-f`]+)(?![^\[]*>\+0x)|(?(symbol)(?: \[.*)?$|(?!)))",
        Platform.WINDOWS,
    ),
)
