import pytest

from tests.support.shop import Shop


@pytest.fixture
def shop(adapter):
    with adapter.http() as http:
        yield Shop(http)
