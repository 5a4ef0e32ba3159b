"""A test file names its `FAMILY` and its `CASES`. Its servers run only while its tests do."""

import pytest

from tests.oracle.a2a_cuts import CutStack
from tests.oracle.family import Stack
from tests.oracle.model import ScriptedModel
from tests.support.stream_relay import StreamRelay


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def stack(request, model, tmp_path_factory):
    family, cases = request.module.FAMILY, request.module.CASES
    with Stack(family, cases, model, tmp_path_factory.mktemp(family.name)) as running:
        yield running


@pytest.fixture(scope="module")
def cut_stack(request, stack, tmp_path_factory):
    module = request.module
    with CutStack(stack, module.FAMILY, module.CASES, tmp_path_factory.mktemp("cut")) as running:
        yield running


@pytest.fixture(scope="module")
def stream_relay(stack):
    with StreamRelay(stack.url) as running:
        yield running
