"""A test file names its `FAMILY` and its `CASES`. Its servers run only while its tests do."""

import pytest

pytest.register_assert_rewrite("tests.oracle.callers_tools", "tests.oracle.compare", "tests.oracle.family")

from tests.oracle.family import Stack  # noqa: E402
from tests.oracle.model import ScriptedModel  # noqa: E402


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def stack(request, model, tmp_path_factory):
    family, cases = request.module.FAMILY, request.module.CASES
    with Stack(family, cases, model, tmp_path_factory.mktemp(family.name)) as running:
        yield running
