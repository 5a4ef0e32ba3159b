import pytest

from tests.api.rejoining.lasting import Lasting
from tests.support.shop import Shop


@pytest.fixture
def shop(adapter):
    with adapter.http() as http:
        yield Shop(http)


@pytest.fixture
def lasting(serve, monkeypatch):
    return Lasting(serve, monkeypatch)
