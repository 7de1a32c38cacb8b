"""Each sample gives the summary that is stored beside it."""

import os
import shutil
import sys

import pytest
from lab import ROOT, without_what_varies

# One with a build.py is for Windows.
SAMPLES = sorted(
    path.parent.name for path in ROOT.glob("samples/*/train.py") if not path.with_name("build.py").exists()
)


def trace_sample(lab, name, path):
    shutil.copytree(ROOT / "samples", lab.folder / "samples", ignore=shutil.ignore_patterns("build"))
    (lab.folder / "python").symlink_to(os.path.realpath(sys.executable))
    return lab.traced("python", "train.py", cwd=lab.folder / "samples" / name, env={"PATH": f"{lab.folder}:{path}"})


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(lab, name):
    if list((ROOT / "samples" / name).glob("*.cpp")) and not shutil.which("c++"):
        pytest.skip("install a c++ compiler")
    run = trace_sample(lab, name, os.environ["PATH"])
    assert without_what_varies(run.stderr) == without_what_varies((ROOT / "samples" / name / "summary.txt").read_text())


def test_first_sample_needs_only_a_c_compiler(lab):
    (lab.folder / "tools").mkdir()
    for tool in ("cc", "as", "ld"):
        (lab.folder / "tools" / tool).symlink_to(shutil.which(tool))
    finding = trace_sample(lab, "static_destructor", str(lab.folder / "tools")).finding
    assert (finding.symbol, finding.handler.symbol) == ("jit_release_module", "destroy_kernel_cache")
