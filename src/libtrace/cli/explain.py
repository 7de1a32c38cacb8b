import re
import sys
from typing import TYPE_CHECKING, BinaryIO, cast

import click

from libtrace.cli import completion
from libtrace.cli.format_option import format_option
from libtrace.cli.output import style_for, write_document
from libtrace.cli.progress_bar import progress_bar
from libtrace.errors import LibtraceError

if TYPE_CHECKING:
    from libtrace.dumps.dump import Dump

LARGEST_LOG = 16 * 1024 * 1024
SNIFFED = 4096
_CONTROL = re.compile("[\x01-\x06\x0e-\x1a]")


def _read(path: str) -> "bytes | Dump":
    from libtrace.dumps.opening import read_dump
    from libtrace.knowledge.paths import readable

    try:
        with click.open_file(path, "rb") as stream:
            content: bytes = stream.read(LARGEST_LOG + 1)
            return read_dump(content, cast(BinaryIO, stream), readable(path)) or _checked_log(path, content)
    except OSError as error:
        remedy = "Name a log, a core or a minidump, or - for stdin."
        raise LibtraceError(f"cannot read {path}: {error.strerror}", remedy=remedy) from None


def _checked_log(path: str, content: bytes) -> bytes:
    from libtrace.logs.cleanup import decode

    if len(content) > LARGEST_LOG:
        raise LibtraceError(f"{path} is larger than 16 MiB", remedy="Give the part around the first error.")
    text = decode(content).strip()
    if not text:
        raise LibtraceError(f"{path} is empty", remedy="Give the text that the program or the debugger printed.")
    if len(_CONTROL.findall(text[:SNIFFED])) > len(text[:SNIFFED]) / 20:
        remedy = "Give a log, a Linux core or a Windows minidump. Unpack an archive first."
        raise LibtraceError(f"{path} is not text, and no dump that libtrace reads", remedy=remedy)
    if text.startswith('{"type":"trace"'):
        raise LibtraceError(f"{path} is a trace, not a log", remedy="Read it with `libtrace report`.")
    return content


def _of_log(name: str, content: bytes, is_json: bool) -> str:
    from libtrace.explanation import explain_log
    from libtrace.render.answers import render_explanation
    from libtrace.render.json import render_json

    report = explain_log(name, content)
    return render_json(report) if is_json else render_explanation(report, style_for(sys.stdout))


def _of_dump(name: str, dump: "Dump", is_json: bool) -> str:
    from libtrace.render.dumps import render_dump
    from libtrace.render.json import render_json
    from libtrace.snapshots.dumps import explain_dump

    report = explain_dump(name, dump)
    return render_json(report) if is_json else render_dump(report, style_for(sys.stdout))


@click.command()
@click.argument("log", metavar="LOG|CORE|MINIDUMP|-", shell_complete=completion.files)
@format_option
def explain(log: str, format_: str) -> None:
    """Diagnose a failure from its log or its core file.

    \b
    Examples:
      libtrace explain crash.log
      libtrace explain core

    Use this for a program that was not traced. Give the text that it or a debugger printed, a Linux core file, or a
    Windows minidump. Give - to read from stdin.
    """
    from libtrace.knowledge.paths import readable

    with progress_bar("Reading"):
        content = _read(log)
        name, is_json = readable(log), format_ == "json"
        text = _of_log(name, content, is_json) if isinstance(content, bytes) else _of_dump(name, content, is_json)
    write_document(text, None)
