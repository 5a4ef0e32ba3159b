"""Relays the API's reply to the playground, with what a caller is not told.

A refusal is passed on as it is. A stream becomes lines of JSON: `{"event": ...}` for each event that a caller
gets, `{"row": ...}` for the exchange with the engine, and `Remarks`. These precede the events they are about.
"""

import asyncio
import contextlib
from typing import Any

import msgspec

from adapter.api.call import Call
from adapter.console.live_trace import LiveTrace
from adapter.console.remarks import Remarks
from adapter.engines.secrets import Redactor

_REPLACED = ("content-type", "content-length", "cache-control")
# The fields of errors and of tool calls. An answer's own text is shown as its caller gets it.
_MAY_QUOTE_SECRETS = ("message", "arguments", "delta", "output", "content")
_ANSWER_DELTAS = (
    b"event: response.output_text.delta",
    b"event: response.refusal.delta",
    b"event: response.reasoning_summary_text.delta",
)


class Relay:
    """Takes the API's reply as ASGI messages, and writes it to the page."""

    def __init__(self, call: Call, redactor: Redactor, *, traced: bool) -> None:
        self.trace = LiveTrace(redactor)
        self._traced = traced
        self._call = call
        self._redactor = redactor
        self._writing = asyncio.Lock()
        self._unfinished = bytearray()  # a long event or reply comes in pieces
        self._watcher: asyncio.Task[None] | None = None
        self._attending = contextlib.ExitStack()
        self._remarks: Remarks | None = None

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
        self._attending.close()
        if self._watcher:
            self._watcher.cancel()

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        call = self._call
        call.reply_headers |= {name: value for name, value in headers.items() if name not in _REPLACED}
        if not headers["content-type"].startswith("text/event-stream"):
            await call.start(headers["content-type"], status)
            return
        attendance = await call.services.turns.follow(headers["x-response-id"].removeprefix("resp_"))
        journal = self._attending.enter_context(attendance).journal
        if self._traced:
            self.trace.follow(journal)
        self._remarks = Remarks(call.services.db, journal)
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
            if self._remarks and frames:
                lines += map(msgspec.json.encode, await self._remarks.take())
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
