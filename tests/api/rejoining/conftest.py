import pytest

from tests.api.rejoining.lasting import Lasting


@pytest.fixture
def lasting(serve, monkeypatch):
    return Lasting(serve, monkeypatch)
