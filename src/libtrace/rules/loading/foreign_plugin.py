"""shadowed-library: a library loaded another package's plugin, which is built on a second copy of it, and then died."""

import re
from collections.abc import Iterator

from libtrace.findings import Detail, Finding
from libtrace.model import Crash, Lifetime, Process, Run
from libtrace.model.linkage import Linkage
from libtrace.rules.verdict import Verdict
from libtrace.vocabulary.verdicts import Cause, Rule
from libtrace.wording.faults import add_fault
from libtrace.wording.fields import new_finding, set_library
from libtrace.wording.grammar import alternative
from libtrace.wording.misfits import headless_fix
from libtrace.wording.ownership import copy_of, copy_words


def _project(library: Lifetime) -> str:
    """Without its version, and the hash by which a wheel keeps its copy apart."""
    return re.sub(r"(-[0-9a-f]{8,})*\..*", "", library.name)


def foreign_plugin(run: Run) -> Iterator[Verdict]:
    for process in run.processes:
        crash = process.fatal_crash
        if crash is None or crash.is_sent or not crash.moment.python:
            continue
        linkage, on_stack = Linkage(run, crash.image), {frame.library for frame in crash.moment.native}
        for plugin in (each for each in crash.image.lifetimes if each.request and not each.requested):
            asked = plugin.request.moment if plugin.request else crash.moment
            host = next((frame.library for frame in asked.native_callers), None)
            if host is None or host not in on_stack or asked.python != crash.moment.python or plugin.rolled_back:
                continue
            copies = (each for each in linkage.closure(plugin) if each is not host and _project(each) == _project(host))
            if (second := next(copies, None)) and run.facts_of(second).package != run.facts_of(host).package:
                yield Verdict(_finding(run, process, crash, host, plugin, second), crash)


def _finding(run: Run, process: Process, crash: Crash, host: Lifetime, plugin: Lifetime, second: Lifetime) -> Finding:
    first_copy, plugin_copy = copy_of(run, host), copy_of(run, plugin)
    whose = f"a plugin of {plugin_copy.package.name}" if plugin_copy.package else f"the plugin {plugin.name}"
    message = f"{host.name} loaded {whose}, which uses a second copy of {_project(host)}"
    finding = new_finding(run, process, Rule.SHADOWED_LIBRARY, "error", message, Cause.FOREIGN_PLUGIN)
    set_library(finding, run, plugin)
    finding.details = [
        Detail("first", copy_words(first_copy)),
        Detail("plugin", copy_words(plugin_copy)),
        Detail("second", copy_words(copy_of(run, second))),
    ]
    finding.fix = f"Make {host.name} load only its own plugins: find what has set their search path."
    if "Qt" in host.name:
        finding.fix = "Remove QT_QPA_PLATFORM_PLUGIN_PATH and QT_PLUGIN_PATH from os.environ before Qt starts."
    if headless := headless_fix(plugin_copy.package):
        finding.fix = f"Use the headless wheel, which has no Qt: {headless}. {alternative(finding.fix)}"
    add_fault(finding, run, process, crash)
    return finding
