"""Gives the playground's requests to the API's own routes, as the key that the operator chose."""

import contextlib
from typing import Any
from urllib.parse import urlencode

from adapter.api.call import AS_GRANT, Call
from adapter.api.edge import answer
from adapter.api.query import invalid
from adapter.api.routes import create, responses
from adapter.console import access
from adapter.console.relay import Relay, without_secrets
from adapter.console.showing import redactor_for
from adapter.wire.bases import AGENT
from adapter.wire.reading.fields import read_response_id
from adapter.wire.responses.front import ResponsesFront

# Never the cookie, which `forward_headers` could pass on to an engine.
PASSED_ON = (b"host", b"user-agent", b"content-type", b"content-length")


class _AsTheKey(Call):
    """The operator's request as a caller's, under /agent/{agent}. No reply to it shows a secret."""

    def __init__(self, call: Call, query: dict[str, str], response_id: str = "") -> None:
        loaded = call.services.loaded
        key, agent = (call.query.text(name) or "" for name in ("key", "agent"))
        if key not in loaded.keyring.by_name:
            raise invalid("key", "the name of a configured key")
        if agent not in loaded.agents:
            raise invalid("agent", "the name of a configured agent")
        scope = call.scope | {
            AS_GRANT: loaded.keyring.by_name[key],
            "path_params": {"agent": agent, "response_id": response_id},
            "query_string": urlencode(query).encode(),
            "headers": [(name, value) for name, value in call.scope["headers"] if name in PASSED_ON],
        }
        super().__init__(call.services, AGENT, scope, call.receive, call.send)
        self.reply_headers = call.reply_headers | self.reply_headers
        self.redactor = redactor_for(loaded, agent, key)

    async def json(self, value: Any, status: int = 200) -> None:
        await super().json(without_secrets(value, self.redactor), status)


async def run(call: Call) -> None:
    inner = _AsTheKey(call, {})
    await access.audit(call, "playground", key=inner.scope[AS_GRANT].key, agent=inner.path_param("agent"))
    with contextlib.closing(Relay(inner, inner.redactor)) as relay:
        inner.trace = relay.trace
        await answer(inner, lambda _: create.create_turn(inner, ResponsesFront, relay))


async def resume(call: Call) -> None:
    """The rest of a stream that broke off. The exchange with the engine went with the first connection."""
    response_id = read_response_id(call.query.text("id") or "", "id")
    query = {name: value for name in ("user", "starting_after") if (value := call.query.text(name))}
    inner = _AsTheKey(call, {"stream": "true", **query}, response_id)
    with contextlib.closing(Relay(inner, inner.redactor)) as relay:
        await answer(inner, lambda _: responses.retrieve(inner, relay))
