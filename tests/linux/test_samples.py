"""Each sample gives the summary that is stored beside it."""

import os
import re
import shutil
import sys

import pytest
from support.lab import ROOT, without_what_varies
from support.runtime_files import loud, need
from support.samples import Sample

# These give the same summary on any machine. The others show paths or versions, so only their verdicts are compared.
SAMPLES = (
    "dangling_key",
    "plugin_vtable",
    "stack_overflow",
    "static_destructor",
    "thread_in_library",
    "endless_reloads",
)
OTHERS = ("captured_symbol", "crowded_pools", "loader_deadlock", "missing_dependency", "odd_rank", "replaced_file")
OTHERS += ("stuck_queue", "wrong_copy", "piled_models")


def trace_sample(lab, name, path):
    shutil.copytree(ROOT / "samples", lab.folder / "samples", ignore=shutil.ignore_patterns("build"))
    (lab.folder / "python").symlink_to(os.path.realpath(sys.executable))
    sample = lab.folder / "samples" / name
    flags = (sample / "options.txt").read_text().split() if (sample / "options.txt").exists() else []
    return lab.traced("python", "train.py", flags=flags, cwd=sample, env={"PATH": f"{lab.folder}:{path}"})


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(lab, name):
    if list((ROOT / "samples" / name).glob("*.cpp")) and not shutil.which("c++"):
        pytest.skip("install a c++ compiler")
    run = trace_sample(lab, name, os.environ["PATH"])
    assert without_what_varies(run.stderr) == without_what_varies((ROOT / "samples" / name / "summary.txt").read_text())


@pytest.mark.parametrize("name", OTHERS)
def test_sample_gives_its_verdicts(lab, name):
    stored = "".join(path.read_text() for path in (ROOT / "samples" / name).glob("*.txt"))
    found = trace_sample(lab, name, os.environ["PATH"]).report.findings
    headings = re.findall(r"^(\w+)\[([\w-]+)\]: ([^(\n]*)", stored, re.MULTILINE)
    assert [(each.severity, each.rule, each.message.partition("(")[0]) for each in found] == headings


def test_command_to_confirm_the_wrong_copy_gives_a_clean_run(lab):
    sample = Sample(lab, "wrong_copy")
    preload = re.match(r"LD_PRELOAD=(\S+)", sample.trace().finding.experiment.command)[1]
    again = sample.trace(LD_PRELOAD=preload)
    assert (again.status, loud(again)) == (0, [])


def test_fork_hang(lab):
    [finding] = loud(trace_sample(lab, "fork_hang", os.environ["PATH"]))
    assert f"error[{finding.rule}]: {finding.message}\n" in (ROOT / "samples/fork_hang/summary.txt").read_text()
    assert [step.where for step in finding.history] == ["train.py:17", "train.py:22", "train.py:17"]


def test_short_operand(lab):
    need("numpy")
    sample = ROOT / "samples/short_operand"
    [finding] = loud(lab.traced(sys.executable, sample / "train.py", flags=["--blas"]))
    assert finding.message.rpartition(": ")[2] in (sample / "summary.txt").read_text()
    assert (finding.call.operand, finding.call.site) == ("B", f"{sample}/train.py:21")


def test_bad_kernel(lab):
    sample = ROOT / "samples/bad_kernel"
    run = lab.traced(sys.executable, "train.py", flags=["--cuda"], cwd=sample)
    summary, stored = run.stderr.replace(sys.executable, "python"), (sample / "summary.txt").read_text()
    assert without_what_varies(summary.partition("error[")[2]) == without_what_varies(stored.partition("error[")[2])


def test_first_sample_needs_only_a_c_compiler(lab):
    (lab.folder / "tools").mkdir()
    for tool in ("cc", "as", "ld"):
        (lab.folder / "tools" / tool).symlink_to(shutil.which(tool))
    finding = trace_sample(lab, "static_destructor", str(lab.folder / "tools")).finding
    assert (finding.symbol, finding.handler.symbol) == ("jit_release_module", "destroy_kernel_cache")
