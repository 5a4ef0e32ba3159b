"""Fixtures for tests of real engines. A test names its engine with a `target` parameter or fixture."""

import contextlib

import httpx
import pytest

from tests.engines.conformance.stack import Stack
from tests.engines.replay import URL
from tests.engines.test_openai_style import Server


@pytest.fixture(scope="session")
def stack_of(tmp_path_factory):
    """Starts each target's servers once, when a test first needs them."""
    stacks = {}
    with contextlib.ExitStack() as running:

        def stack_of(target):
            if target.name not in stacks:
                stacks[target.name] = None
                stack = running.enter_context(Stack(target, lambda: tmp_path_factory.mktemp(target.name)))
                stack.start()
                stacks[target.name] = stack
            return stacks[target.name] or pytest.fail(f"{target.name} did not start; see its first test")

        yield stack_of


@pytest.fixture
def stack(stack_of, target):
    stack = stack_of(target)
    stack.tap.reset()
    yield stack
    stack.check_replies()


@pytest.fixture
def behind(serve):
    """An `openai` client for an adapter before an OpenAI-style server with these replies, and its calls."""

    def behind(kind, *replies, **settings):
        server = Server(kind, *replies)
        agents = {"a": {"engine": kind, "url": URL, "show": ["reasoning"], **settings}}
        adapter = serve(agents=agents, transport=httpx.MockTransport(server.routes.async_handler))
        return adapter.openai(), server.calls

    return behind
