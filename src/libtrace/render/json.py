"""The report as JSON."""

import re

import msgspec

from libtrace.findings import Report

# JSON allows these raw, but some terminals act on them.
_C1_CONTROLS = re.compile("[\x7f-\x9f]")


def render_json(document: Report | dict[str, object], *, indent: int = 2) -> str:
    text = msgspec.json.format(msgspec.json.encode(document), indent=indent).decode()
    return _C1_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
