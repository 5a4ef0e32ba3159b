import tomllib

import httpx
import pytest
import respx

URL = "http://engine.test/api"
SHOW_ALL = {"show": ["reasoning", "tools"], "expose_errors": True}


@pytest.fixture
def router():
    """Langflow and Flowise refuse to list a session's messages, unless a test mocks the route `check`."""
    router = respx.Router(base_url="http://engine.test", assert_all_called=False)
    router.get(path__regex="/api/v1/(chatmessage|monitor)/", name="check").respond(401)
    return router


@pytest.fixture
def connect(serve, router):
    """An `openai` client for an agent named `agent`, whose engine is `router`. A mapping is given as TOML."""

    def connect(mapping=None, *, key=None, limits=None, **settings):
        own = {"engine": "mapped", "mapping": tomllib.loads(mapping)} if mapping else {}
        agents = {"agent": {"url": URL, **SHOW_ALL, **own, **settings}}
        transport = httpx.MockTransport(router.async_handler)
        return serve(agents=agents, key=key, limits=limits or {}, transport=transport).openai()

    return connect
