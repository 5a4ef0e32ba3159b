"""Sends the playground's requests through the public API, as the key that the operator chose."""

from urllib.parse import urlencode

from adapter.api.call import AS_GRANT, WITH_TRACE, Call, Scope
from adapter.api.query import invalid
from adapter.console import access
from adapter.console.relay import Relay
from adapter.console.showing import redactor_for
from adapter.wire.reading.fields import read_response_id

# Never the cookie, which `forward_headers` could pass on to an engine.
PASSED_ON = (b"host", b"user-agent", b"content-type", b"content-length")


async def run(call: Call) -> None:
    key, agent = _chosen(call)
    await access.audit(call, "playground", key=key, agent=agent)
    await _forward(call, "responses", {})


async def resume(call: Call) -> None:
    """The rest of a stream that broke off. The exchange with the engine went with the first connection."""
    response_id = read_response_id(call.query.text("id") or "", "id")
    query = {name: value for name in ("user", "starting_after") if (value := call.query.text(name))}
    await _forward(call, f"responses/{response_id}", {"stream": "true", **query})


def _chosen(call: Call) -> tuple[str, str]:
    loaded, key, agent = call.services.loaded, call.query.text("key") or "", call.query.text("agent") or ""
    if key not in loaded.keyring.by_name:
        raise invalid("key", "the name of a configured key")
    if agent not in loaded.agents:
        raise invalid("agent", "the name of a configured agent")
    return key, agent


async def _forward(call: Call, route: str, query: dict[str, str]) -> None:
    loaded, (key, agent) = call.services.loaded, _chosen(call)
    relay = Relay(call, redactor_for(loaded, agent, key), traced=call.scope["method"] == "POST")
    scope = _api_scope(call.scope, f"/agent/{agent}/{route}", urlencode(query))
    scope |= {AS_GRANT: loaded.keyring.by_name[key], WITH_TRACE: relay.trace}
    try:
        await call.scope["app"](scope, call.receive, relay.send)
    finally:
        relay.close()


def _api_scope(outer: Scope, path: str, query: str) -> Scope:
    same = ("type", "asgi", "http_version", "scheme", "server", "client", "method")
    return {
        **{name: outer[name] for name in same},
        "path": path,
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": query.encode(),
        "headers": [(name, value) for name, value in outer["headers"] if name in PASSED_ON],
    }
