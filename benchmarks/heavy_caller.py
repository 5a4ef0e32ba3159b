"""A caller of very large requests, with its engine. It holds neither a reply nor what the engine is sent."""

import asyncio
import contextlib
import json

import aiohttp
from aiohttp import web

from benchmarks.drive import WrongReply

MIB = 1 << 20
EVENTS, LINES = "text/event-stream", "application/x-ndjson"
END = b'{"type": "session", "id": "s"}\n{"type": "done"}\n'


def body_of(said, **fields):
    body = {"model": "sink", "input": said, **fields}
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def event_of(text):
    return json.dumps({"type": "text", "delta": text}).encode() + b"\n"


def frame_of(kind, **fields):
    """An AG-UI event, for the agent `graph`."""
    return b"data: %s\n\n" % json.dumps({"type": kind, **fields}).encode()


class HeavyCaller:
    def __init__(self, http):
        self.http = http
        self.answer = [event_of("Read.")]
        """The engine's writes."""
        self.stuck_calls = asyncio.Semaphore(0)
        """Released for each call of the agent `stuck`, which answers none."""
        self._received = 0

    async def engine(self, request):
        async for chunk in request.content.iter_any():
            self._received += len(chunk)
        if request.path == "/stuck":
            self.stuck_calls.release()
            while request.transport:
                await asyncio.sleep(0.1)
        is_graph = request.path == "/graph"
        reply = web.StreamResponse(headers={"content-type": EVENTS if is_graph else LINES})
        with contextlib.suppress(ConnectionError):
            await reply.prepare(request)
            for events in self.answer:
                await reply.write(events)
            await reply.write(frame_of("RUN_FINISHED") if is_graph else END)
        return reply

    async def turn(self, body, *, engine_gets=0, caller_gets=0):
        """The id of a completed response. The engine and the caller must get at least so many bytes."""

        async def pieces():
            for at in range(0, len(body), MIB):
                yield body[at : at + MIB]

        before, headers = self._received, {"content-length": str(len(body))}
        async with self.http.post("/v1/responses", data=pieces(), headers=headers) as reply:
            await drain(reply, caller_gets)
        if self._received - before < engine_gets:
            raise WrongReply(f"the engine got only {self._received - before} bytes")
        return reply.headers["x-response-id"]

    async def status_of(self, body):
        """For a turn that a limit may refuse, or end."""
        async with self.http.post("/v1/responses", data=body) as reply:
            await reply.read()
            return reply.status

    async def say(self, text, after=None):
        return await self.turn(body_of(text, previous_response_id=after))

    async def call(self, method, path, caller_gets=0):
        async with self.http.request(method, path) as reply:
            await drain(reply, caller_gets)

    async def upload(self, content):
        form = aiohttp.FormData()
        form.add_field("file", content, filename="large.pdf")
        async with self.http.post("/v1/files", data=form) as reply:
            reply.raise_for_status()
            return (await reply.json())["id"]


async def drain(reply, least=0):
    """Reads a reply that must be a success, of at least so many bytes."""
    if not reply.ok:
        raise WrongReply(f"{reply.status} {(await reply.text())[:200]}")
    size, tail, completed = 0, b"", reply.content_type != EVENTS
    async for chunk in reply.content.iter_any():
        size += len(chunk)
        completed = completed or b"event: response.completed" in tail + chunk
        tail = (tail + chunk[-64:])[-64:]
    if not completed or size < least:
        raise WrongReply(f"a reply of {size} bytes is short or did not complete")
