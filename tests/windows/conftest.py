import contextlib

import pytest

pytest.register_assert_rewrite("windows.lab")
from windows.bench import IS_NATIVE, NativeBench, WineBench, missing_tools  # noqa: E402
from windows.lab import KERNEL, REGISTRY, WindowsLab, require  # noqa: E402


@pytest.fixture(scope="session")
def bench():
    require(missing_tools())
    with contextlib.nullcontext(NativeBench()) if IS_NATIVE else WineBench().kept_running() as found:
        yield found


@pytest.fixture
def lab(bench, tmp_path):
    with contextlib.ExitStack() as stack:
        yield WindowsLab(tmp_path.resolve(), bench, stack)


@pytest.fixture
def kernel(lab):
    """kernel.dll, with `scale`."""
    return lab.library("kernel", KERNEL)


@pytest.fixture
def registry(lab):
    """registry.dll, which keeps a callback in the global `saved`, and calls it from `fire`."""
    return lab.library("registry", REGISTRY)
