"""The manual agrees with the product."""

import json
import re
import shlex
import sys

import click
import pytest
from support.lab import ROOT
from support.schemas import validator

from libtrace.cli import main
from libtrace.vocabulary.verdicts import Diagnosis, Rule

PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
MANUAL = "\n".join(PAGES.values())


def shown_sample(section):
    sample, shown = re.search(r"\$ scripts/demo (\w+)\n(.*?)```", section, re.DOTALL).groups()
    stored = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "samples" / sample).glob("*.txt"))
    assert [line for line in shown.splitlines() if line not in stored.splitlines()] == []
    return shown


@pytest.mark.parametrize("rule", [rule.value for rule in Rule])
def test_rule_has_a_section_with_a_samples_output(rule):
    shown = shown_sample(MANUAL.split(f"\n## `{rule}`\n")[1].partition("\n## ")[0])
    assert f"[{rule}]" in shown or rule == "incomplete-trace"


@pytest.mark.parametrize("diagnosis", [each.value for each in Diagnosis])
def test_diagnosis_has_a_section_with_a_samples_output(diagnosis):
    assert "error[crash]" in shown_sample(MANUAL.split(f"\n### `{diagnosis}`\n")[1].partition("\n#")[0])


def test_every_link_leads_somewhere():
    def anchors(text):
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"^#+ (.*)", text, re.M)}

    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(PAGES[target]), (page.name, name, anchor)


def test_every_option_is_documented():
    options = [each.opts for command in main.commands.values() for each in command.params if each.opts[0][0] == "-"]
    assert [names for names in options if not any(name in PAGES[ROOT / "docs/commands.md"] for name in names)] == []


def test_readme_lists_every_page():
    listing = PAGES[ROOT / "README.md"].partition("\n## The manual\n")[2]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in listing] == []


def test_first_report_is_the_samples_own():
    sample = ROOT / "samples/static_destructor"
    assert (sample / "summary.txt").read_text(encoding="utf-8") in PAGES[ROOT / "README.md"]
    tutorial = PAGES[ROOT / "docs/getting-started.md"]
    assert "error[use-after-unload]" in shown_sample(tutorial)
    assert re.search(r"```python\n(.*?)```", tutorial, re.DOTALL)[1] in (sample / "train.py").read_text("utf-8")


def parsed_name(line):
    """Raises click's error if the line is no valid call."""
    _, name, *arguments = shlex.split(line.replace("PID", "4312"))
    main.commands[name].make_context(name, arguments)
    return name


def test_symptoms_lead_to_valid_commands():
    table = PAGES[ROOT / "README.md"].partition("| What you see |")[2].partition("\n\n")[0]
    names = {parsed_name(line) for line in re.findall(r"\| `(libtrace [^`]*)`", table)}
    assert names == set(main.commands) - {"report", "export"}


@pytest.mark.parametrize("name", main.commands)
def test_help_is_whole_and_its_examples_are_valid(name):
    command = main.commands[name]
    assert command.help.partition("\n")[0] in main.get_help(click.Context(main, terminal_width=78)), "cut in the list"
    assert [each.name for each in command.params if isinstance(each, click.Option) and not each.help] == []
    examples = re.findall(r"^ +(libtrace .*)", command.help.partition("\b")[2].partition("\n\n")[0], re.M)
    assert {parsed_name(line) for line in examples} == ({name} if command.params else set())


def test_schemas_are_up_to_date(lab):
    lab.run(sys.executable, ROOT / "scripts/write_schemas.py", ".")
    for name in ("report", "trace"):
        fresh = json.loads((lab.folder / f"{name}.schema.json").read_text())
        fields = [
            {key: set(kind["properties"]) for key, kind in each["$defs"].items() if "properties" in kind}
            for each in (fresh, validator(name).schema)
        ]
        assert fields[0] == fields[1], "run scripts/write_schemas.py"
