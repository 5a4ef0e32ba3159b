import pytest

from tests.support.console import KEYS, Operator


@pytest.fixture
def adapter(serve):
    return serve(keys=KEYS)


@pytest.fixture
def operator(adapter):
    return Operator(adapter.url).sign_in()
