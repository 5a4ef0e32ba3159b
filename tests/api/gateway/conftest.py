import pytest

from tests.api.gateway.sinks import Issuer


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running
