"""Runs some of the tests of Linux on arm64: on this machine if it is one, or else under QEMU, in one boot."""

import os
import platform
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.caches import built_once
from support.lab import ROOT

from arm64.bench import obstacle, run_in_guest

pytestmark = pytest.mark.arm64

# Each takes the guest several seconds. `scripts/arm64 'pytest ...'` runs any other.
SCENARIOS = [
    "test_arm64.py::test_signed_return_addresses_and_landing_pads",
    "test_arm64.py::test_routines_of_one_instruction_side_by_side_are_all_probed",
    "test_arm64.py::test_attach_leaves_the_scalable_registers",
    "test_arm64.py::test_numpy_gives_no_warning",
    "test_attach.py::test_static_destructors_of_a_program_without_python",
    "test_attach_safety.py::test_system_calls_registers_and_signal_masks_are_undisturbed",
    "test_blas_crash.py::test_call_that_a_longjmp_has_left_is_over",
    "test_cores.py::test_unloaded_library_is_named_with_its_caller_and_holder[faulthandler-kernel_core]",
    "test_cuda.py::test_sticky_error_with_a_test_double_for_a_gpu",
    "test_dangling.py::test_thread_of_the_program_that_will_return_into_the_library",
    "test_deep_audit.py::test_thread_local_of_another_thread",
    "test_hangs.py::test_loader_deadlock[constructor-pthread_join(thread, 0)-None]",
    "test_python_api.py::test_block_is_recorded_and_leaves_the_caller_as_it_was",
    "test_stacks.py::test_loader_deadlock[call]",
    "test_use_after_unload.py::test_thread_of_the_library[returns]",
    "test_use_after_unload.py::test_unloaded_by_the_parent_and_called_in_two_forks",
]
IS_NATIVE = platform.machine() == "aarch64"
GUEST_SECONDS = 1500  # only against a guest that hangs


def _skip_or_fail(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _run(scenarios, folder):
    arguments = ["pytest", "-v", f"--junitxml={folder}/results.xml", *(f"tests/linux/{each}" for each in scenarios)]
    folder.mkdir()
    with (folder / "output").open("wb") as output:
        if IS_NATIVE:
            subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, stdout=output, stderr=output, check=False)
        else:
            run_in_guest(shlex.join(arguments), shared=[folder], seconds=GUEST_SECONDS, output=output)


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """Pytest's own account of each scenario that is selected. Parallel workers share one run."""
    if not IS_NATIVE and (reason := obstacle()):
        _skip_or_fail(reason)
    selected = [item.callspec.params["scenario"] for item in request.session.items if item.path == request.path]
    base = tmp_path_factory.getbasetemp().resolve()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / "arm64"
    built_once(folder, lambda folder: _run(selected, folder))
    output = (folder / "output").read_text(errors="replace")
    assert (folder / "results.xml").exists(), output
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    found = {f"{case.get('classname').split('.')[-1]}.py::{case.get('name')}": case for case in cases}
    assert set(found) == set(selected), output
    return found


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_arm64(outcomes, scenario):
    if (skipped := outcomes[scenario].find("skipped")) is not None:
        _skip_or_fail(skipped.get("message"))
    troubles = [f"{trouble.tag}: {trouble.text}" for trouble in outcomes[scenario]]
    assert not troubles, "\n\n".join(troubles)
