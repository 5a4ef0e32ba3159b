"""Gives the playground's requests to the API's own routes, as the key that the operator chose."""

import contextlib
import time
from typing import Any
from urllib.parse import urlencode

from adapter.api.call import AS_GRANT, Call
from adapter.api.edge import answer
from adapter.api.query import invalid
from adapter.api.routes import create, responses
from adapter.console import access
from adapter.console.relay import Relay, without_secrets
from adapter.console.showing import redactor_for
from adapter.store.console import withdrawals
from adapter.wire.bases import AGENT
from adapter.wire.reading.fields import IDEMPOTENCY_KEY_CHARACTERS, read_response_id
from adapter.wire.responses.front import ResponsesFront

# Never the cookie, which `forward_headers` could pass on to an engine.
PASSED_ON = (b"host", b"user-agent", b"content-type", b"content-length", b"idempotency-key")


class _AsTheKey(Call):
    """The operator's request as a caller's, under /agent/{agent}. No reply to it shows a secret."""

    def __init__(
        self, call: Call, key: str, agent: str, query: dict[str, str], response_id: str = ""
    ) -> None:
        loaded = call.services.loaded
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
    if call.query.choice("withdraw", "true"):
        await _withdraw(call)
        return
    key, agent = await _chosen(call)
    inner = _AsTheKey(call, key, agent, {})
    await access.audit(call, "playground", key=key, agent=agent)
    with contextlib.closing(Relay(inner, inner.redactor)) as relay:
        inner.trace = relay.trace
        await answer(inner, lambda _: create.create_turn(inner, ResponsesFront, relay))


async def resume(call: Call) -> None:
    """The rest of a stream that broke off. The exchange with the engine went with the first connection."""
    response_id = read_response_id(call.query.text("id") or "", "id")
    key, agent = await _chosen(call)
    query = {"stream": "true", **_given(call, "user", "starting_after")}
    inner = _AsTheKey(call, key, agent, query, response_id)
    await access.audit(call, "playground_resume", key=key, agent=agent, response_id=f"resp_{response_id}")
    with contextlib.closing(Relay(inner, inner.redactor)) as relay:
        await answer(inner, lambda _: responses.retrieve(inner, relay))


async def _withdraw(call: Call) -> None:
    """Names the turn that the request with this `Idempotency-Key` began. If there is none, none can begin."""
    idempotency_key = call.headers.get("idempotency-key", "")
    if not 0 < len(idempotency_key) <= IDEMPOTENCY_KEY_CHARACTERS:
        raise invalid("Idempotency-Key", "that of the request to withdraw")
    key, agent = await _chosen(call)
    inner = _AsTheKey(call, key, agent, _given(call, "user"))
    await access.audit(call, "playground_withdraw", key=key, agent=agent)

    async def name_turn(_: Call) -> None:
        write = call.services.db.write
        found = await write(withdrawals.withdraw, inner.caller(), idempotency_key, inner.id, time.time())
        await inner.json({"id": found and f"resp_{found}"})

    await answer(inner, name_turn)


async def _chosen(call: Call) -> tuple[str, str]:
    """The query's key and agent. One that the operator does not see is refused as one that does not exist.

    A key that has a role or has expired is refused later, by `authenticate`, as it is in the API.
    """
    operator, loaded = await access.operator(call), call.services.loaded
    name, agent = (call.query.text(name) or "" for name in ("key", "agent"))
    if name not in loaded.keyring.by_name or not operator.sees(name):
        raise invalid("key", "the name of a configured key")
    if agent not in loaded.agents_of(operator.keys):
        raise invalid("agent", "the name of a configured agent")
    return name, agent


def _given(call: Call, *names: str) -> dict[str, str]:
    return {name: value for name in names if (value := call.query.text(name))}
