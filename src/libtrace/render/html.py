"""The report as one page that needs no network. Text from a trace is only ever data, which page/ shows as text."""

import base64
import hashlib
import importlib.resources
import string

import msgspec

from libtrace.findings import Report
from libtrace.render.page_data import page_data

SCRIPTS = (
    *("dom.js", "axis.js", "rows.js", "shapes.js", "timeline.js", "table.js"),
    *("findings.js", "details.js", "gestures.js", "main.js"),
)


def _asset(name: str) -> str:
    return (importlib.resources.files("libtrace.render") / "page" / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render_html(report: Report) -> str:
    data = msgspec.json.encode(page_data(report)).decode().replace("<", "\\u003c")
    script, style = "\n".join(['"use strict";', *map(_asset, SCRIPTS)]), _asset("page.css")
    policy = f"default-src 'none'; img-src data:; script-src {_source(script)}; style-src {_source(style)}"
    return string.Template(_asset("page.html")).substitute(policy=policy, style=style, data=data, script=script)
