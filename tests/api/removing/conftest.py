import pytest

from tests.support.shop import Shop


@pytest.fixture
def adapter(serve, engine):
    """Its agent `a` can delete sessions, and `b` cannot."""
    return serve(agent={"delete_url": f"{engine.url}/delete", "show": ["tools", "reasoning", "files"]})


@pytest.fixture
def ann(adapter):
    return Shop(adapter.http(), "zebra-ann")
