"""Each sample gives the summary that is stored beside it."""

import os
import shutil
import sys

import pytest
from lab import ROOT, without_what_varies
from runtime_files import loud, need

# One with a build.py is for Windows. One with options.txt shows runtimes, whose versions differ between machines.
SAMPLES = sorted(
    path.parent.name
    for path in ROOT.glob("samples/*/train.py")
    if not (path.with_name("build.py").exists() or path.with_name("options.txt").exists())
)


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


def test_first_sample_needs_only_a_c_compiler(lab):
    (lab.folder / "tools").mkdir()
    for tool in ("cc", "as", "ld"):
        (lab.folder / "tools" / tool).symlink_to(shutil.which(tool))
    finding = trace_sample(lab, "static_destructor", str(lab.folder / "tools")).finding
    assert (finding.symbol, finding.handler.symbol) == ("jit_release_module", "destroy_kernel_cache")
