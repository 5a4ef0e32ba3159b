"""Sends the playground's request through the public API, and relays the reply with the engine's side of it.

A refusal is passed on as it is. A stream becomes lines of JSON: `{"row": ...}` for the exchange with the
engine, and `{"event": ...}` for each event that a caller gets. A row always precedes the events that it made.
"""

import asyncio
from typing import Any

import msgspec

from adapter.api.call import AS_GRANT, WITH_TRACE, Call, Scope
from adapter.api.query import invalid
from adapter.console import access
from adapter.console.live_trace import LiveTrace
from adapter.console.showing import redactor_for
from adapter.engines.redaction import Redactor

# Never the cookie, which `forward_headers` could pass on to an engine.
PASSED_ON = (b"host", b"user-agent", b"content-type", b"content-length")
_REPLACED = ("content-type", "content-length", "cache-control")
# The fields of errors and of tool calls. An answer's own text is shown as its caller gets it.
_MAY_QUOTE_SECRETS = ("message", "arguments", "delta", "output", "content")
_ANSWER_DELTAS = (b"event: response.output_text.delta", b"event: response.reasoning_summary_text.delta")


async def run(call: Call) -> None:
    loaded, key, agent = call.services.loaded, call.query.text("key") or "", call.query.text("agent") or ""
    if key not in loaded.keyring.by_name:
        raise invalid("key", "the name of a configured key")
    if agent not in loaded.agents:
        raise invalid("agent", "the name of a configured agent")
    await access.audit(call, "playground", key=key, agent=agent)
    relay = _Relay(call, redactor_for(loaded, agent, key))
    scope = _api_scope(call.scope, f"/agent/{agent}/responses")
    scope |= {AS_GRANT: loaded.keyring.by_name[key], WITH_TRACE: relay.trace}
    try:
        await call.scope["app"](scope, call.receive, relay.send)
    finally:
        relay.close()


def _api_scope(outer: Scope, path: str) -> Scope:
    same = ("type", "asgi", "http_version", "scheme", "server", "client", "method")
    return {
        **{name: outer[name] for name in same},
        "path": path,
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": b"",
        "headers": [(name, value) for name, value in outer["headers"] if name in PASSED_ON],
    }


class _Relay:
    def __init__(self, call: Call, redactor: Redactor) -> None:
        self.trace = LiveTrace(redactor)
        self._call = call
        self._redactor = redactor
        self._writing = asyncio.Lock()
        self._unfinished = bytearray()  # a long event or reply comes in pieces
        self._watcher: asyncio.Task[None] | None = None

    async def send(self, message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            await self._start(message["status"], {k.decode(): v.decode() for k, v in message["headers"]})
            return
        piece, more = message["body"], message["more_body"]
        self._unfinished += piece
        if self._watcher and (end := piece.rfind(b"\n\n")) >= 0:
            whole = len(self._unfinished) - len(piece) + end + 2
            frames = bytes(self._unfinished[:whole])
            del self._unfinished[:whole]
            await self._write(frames, more=more)
        elif not more:
            await self._call.write(self._hidden(bytes(self._unfinished)))

    def close(self) -> None:
        """The turn may go on, with nobody left to read its trace."""
        self.trace.closed = True
        if self._watcher:
            self._watcher.cancel()

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        call = self._call
        call.reply_headers |= {name: value for name, value in headers.items() if name not in _REPLACED}
        if not headers["content-type"].startswith("text/event-stream"):
            await call.start(headers["content-type"], status)
            return
        self.trace.follow(await call.services.turns.read(headers["x-response-id"].removeprefix("resp_")))
        await call.start("application/x-ndjson")
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """For rows that give the caller nothing, such as a request that is still unanswered."""
        while True:
            await self.trace.news.wait()
            await self._write(b"", more=True)

    async def _write(self, frames: bytes, *, more: bool) -> None:
        async with self._writing:
            lines = [msgspec.json.encode({"row": row}) for row in self.trace.take()]
            for frame in frames.split(b"\n\n"):
                head, _, data = frame.partition(b"\ndata: ")
                if data:
                    lines.append(b'{"event":%s}' % (data if head in _ANSWER_DELTAS else self._hidden(data)))
            if not more:
                self.close()
            # With no lines it is an empty one, which keeps proxies from closing a silent stream.
            await self._call.write(b"\n".join(lines) + b"\n", more=more)

    def _hidden(self, json: bytes) -> bytes:
        return msgspec.json.encode(self._hide(msgspec.json.decode(json)))

    def _hide(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: self._hide(inner, key) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._hide(inner) for inner in value]
        return self._redactor.text(value) if isinstance(value, str) and name in _MAY_QUOTE_SECRETS else value
