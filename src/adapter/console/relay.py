"""Gives the playground a turn's events, with what a caller is not told.

A stream is lines of JSON: `{"event": ...}` for each event that a caller gets, `{"row": ...}` for the exchange
with the engine, and `Remarks`. These precede the events they are about.
"""

import asyncio
from typing import Any

import msgspec

from adapter.api.call import Call
from adapter.api.channels import Channel
from adapter.console.live_trace import LiveTrace
from adapter.console.remarks import Remarks
from adapter.engines.secrets import Redactor
from adapter.turns.journal import Journal
from adapter.wire.responses import stream_events

# The fields of errors and of tool calls. An answer's own text is shown as its caller gets it.
_MAY_QUOTE_SECRETS = ("message", "arguments", "delta", "output", "content")
_ANSWER_DELTAS = (
    stream_events.TextDeltaEvent,
    stream_events.RefusalDeltaEvent,
    stream_events.SummaryDeltaEvent,
)


class Relay(Channel):
    def __init__(self, call: Call, redactor: Redactor) -> None:
        self.trace = LiveTrace(redactor)
        self._call = call
        self._redactor = redactor
        self._writing = asyncio.Lock()
        self._watcher: asyncio.Task[None] | None = None
        self._remarks: Remarks | None = None

    async def open(self, journal: Journal) -> None:
        if self._call.trace:
            self.trace.follow(journal)
        self._remarks = Remarks(self._call.services.db, journal)
        self._call.reply_headers["x-accel-buffering"] = "no"
        await self._call.start("application/x-ndjson")
        self._watcher = asyncio.create_task(self._watch())

    async def send(self, events: list[msgspec.Struct], *, is_last: bool) -> None:
        async with self._writing:
            lines: list[Any] = [{"row": row} for row in self.trace.take()]
            if self._remarks and events:
                lines += await self._remarks.take()
            for event in events:
                is_answer = isinstance(event, _ANSWER_DELTAS)
                lines.append({"event": event if is_answer else without_secrets(event, self._redactor)})
            if is_last:
                self.close()
            # With no lines it is an empty one, which keeps proxies from closing a silent stream.
            text = msgspec.json.Encoder(enc_hook=str).encode_lines(lines) or b"\n"
            await self._call.write(text, more=not is_last)

    def close(self) -> None:
        """Stops the trace, since the turn may go on with nobody left to read it."""
        self.trace.closed = True
        if self._watcher:
            self._watcher.cancel()

    async def _watch(self) -> None:
        """Sends the rows that give the caller nothing, such as a request that is still unanswered."""
        while True:
            await self.trace.news.wait()
            await self.send([], is_last=False)


def without_secrets(reply: Any, redactor: Redactor) -> Any:
    def hide(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: hide(inner, key) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [hide(inner) for inner in value]
        return redactor.text(value) if isinstance(value, str) and name in _MAY_QUOTE_SECRETS else value

    return hide(msgspec.to_builtins(reply, enc_hook=str))
