import pytest

from tests.api.guarding.service import GuardService
from tests.api.rejoining.lasting import Lasting


@pytest.fixture
def guard():
    with GuardService() as running:
        yield running


@pytest.fixture
def lasting(serve, monkeypatch):
    return Lasting(serve, monkeypatch)
