import contextlib

import pytest

from tests.api.backends.fleet import Fleet, Server


@pytest.fixture
def servers():
    with contextlib.ExitStack() as running:
        yield [running.enter_context(Server()) for _ in range(3)]


@pytest.fixture
def old(servers):
    return servers[0]


@pytest.fixture
def new(servers):
    return servers[1]


@pytest.fixture
def spare(servers):
    return servers[2]


@pytest.fixture
def fleet(servers, serve):
    return Fleet(serve)
