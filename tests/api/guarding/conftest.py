import pytest

from tests.api.guarding.service import GuardService


@pytest.fixture
def guard():
    with GuardService() as running:
        yield running
