"""What a release made public is still there. The files in tests/releases/ are never rewritten."""

import inspect
import json

import msgspec
import pytest
from click.testing import CliRunner
from support.interface import interface
from support.lab import ROOT

import libtrace
from libtrace.cli import main
from libtrace.model import Run
from libtrace.tracefile import read_trace


@pytest.mark.parametrize("path", sorted((ROOT / "tests/releases").glob("*.json")), ids=lambda path: path.stem)
def test_every_flag_name_and_field_is_still_there(path):
    released, present = json.loads(path.read_bytes()), interface()
    assert [name for name in released if name not in present] == []
    assert [(name, each) for name, members in released.items() for each in members if each not in present[name]] == []


def test_calls_of_the_release_still_fit():
    assert list(inspect.signature(libtrace.analyze).parameters)[:2] == ["path", "more"]
    assert libtrace.LibtraceError("no trace", remedy="Make one.").remedy == "Make one."


def test_report_holds_plain_values_and_no_enum():
    def types_in(value):
        if isinstance(value, msgspec.Struct):
            value = msgspec.structs.astuple(value)
        if isinstance(value, dict):
            value = [*value, *value.values()]
        return set().union(*map(types_in, value)) if isinstance(value, list | tuple) else {type(value)}

    assert types_in(libtrace.analyze(ROOT / "tests/traces")) == {str, int, float, bool, type(None)}


def test_model_is_replayed_as_in_the_release():
    run = Run("trace")
    for event in read_trace(ROOT / "tests/traces/1.0-run.jsonl"):
        run.apply(event)
    run.settle()
    assert [process.signal for process in run.processes] == ["SIGSEGV"]


def test_a_command_that_runs_inside_a_program_gives_it_the_output():
    result = CliRunner().invoke(main, ["explain", "-"], input="Segmentation fault (core dumped)\n")
    assert "error[crash]" in result.output
