"""What `why`, `diff` and `explain` print."""

import textwrap

from libtrace.findings import Finding, Report
from libtrace.queries.diff import Difference
from libtrace.queries.why import Account
from libtrace.render.text import Style, finding_lines, wrapped_row
from libtrace.render.words import printable
from libtrace.wording.grammar import counted

UNRECOGNIZED = """libtrace found no crash that it knows in this text, and will not guess.
It reads native stacks, crash records and exit statuses, and the messages of loaders, CUDA and common libraries.
If the text was cut, give its last lines too. If the program ended without a word, or hung, record it instead:
libtrace run YOUR_COMMAND, and for a hang add --timeout SECONDS.
"""


def render_accounts(accounts: list[Account], failures: list[Finding], report: Report, style: Style) -> str:
    blocks = []
    for account in accounts:
        lines = [
            printable(account.heading),
            *(line for row in account.rows for line in wrapped_row(row.label, row.text, style)),
        ]
        if account.loads > 1 or len(report.processes) > 1:
            where = (
                f"process {account.processes[0]}"
                if len(account.processes) == 1
                else f"{len(account.processes)} processes"
            )
            lines += wrapped_row("seen", f"{counted(account.loads, 'time')}, in {where}", style)
        blocks.append(lines)
    blocks += [list(finding_lines(finding, report, style, frames=0)) for finding in failures]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def render_differences(found: list[Difference], style: Style) -> str:
    if not found:
        return "The two runs loaded the same libraries, in the same order and with the same settings.\n"
    blocks = (
        [
            printable(f"{each.kind}: {each.subject}"),
            *wrapped_row("good", each.good, style),
            *wrapped_row("bad", each.bad, style),
        ]
        for each in found
    )
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def render_explanation(report: Report, style: Style) -> str:
    if not (report.findings and report.explained):
        return UNRECOGNIZED
    blocks = [[f"Read as: {', '.join(report.explained.formats)}."]]
    blocks += [list(finding_lines(finding, report, style, frames=0)) for finding in report.findings]
    blocks.append([printable(f"Next: {report.explained.next_command}")])
    blocks += [textwrap.wrap(remark, style.width, break_on_hyphens=False) for remark in report.explained.remarks]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"
