"""The patterns that families share."""

from libtrace.knowledge.messages.row import KnownMessage
from libtrace.vocabulary.verdicts import Cause, Rule

RAISED = r"(?:Error|Exception|\.error|Configured|NotFound|NoLibrary|NotInstalled|\.errors\.\w+)(?::|\(['\"]) ?"
IN_ERROR = rf"{RAISED}|\b(?:ERROR|FATAL|CRITICAL|[Ee]rror:)|\[E(?:rror)?[\]:]"
NATIVE_FILE = r"\.(?:cc|cpp|cxx|c|cu|cuh|h|hpp|mm|rs|[fF]90)"
AT_LINE = r"\"?(?:(?::|,? (?:at )?line:? )\d+|\(\d+\)?)"
SOURCE = rf"(?<![^\s\"'\[(])(?P<source>[^\s\"'\[(]{{1,200}}{NATIVE_FILE}{AT_LINE})"
LIBRARY = (
    r"(?<![\w.+-])(?P<library>[\w.+-]{1,80}\.(?:so(?:\.\d+)*|dll|dylib|pyd)|lib(?!rar|er)[A-Za-z][\w+-]{1,40})"
    r"\b(?![/\\])"
)


def failed_load(
    cause: Cause, *patterns: str, message: str, fix: str, likely: str = "", needs: str = ""
) -> KnownMessage:
    return KnownMessage(
        "a package", patterns, Rule.LOAD_FAILURE, cause, message, fix, likely, needs=needs, parties=(LIBRARY, SOURCE)
    )
