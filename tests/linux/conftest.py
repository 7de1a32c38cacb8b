import pytest
from support.cuda_double import build_double
from support.pages import browser, eventful, show  # noqa: F401


@pytest.fixture
def double(lab):
    return build_double(lab)
