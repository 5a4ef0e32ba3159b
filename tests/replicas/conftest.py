import pytest

from tests.support.cable import Cable


@pytest.fixture
def cable(postgres):
    with Cable(postgres.port) as relay:
        yield relay
