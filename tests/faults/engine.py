"""A workflow engine that answers each turn by its script, well or badly, and notes what it knew."""

import asyncio
import contextlib
import json

from aiohttp import web

from tests.faults.record import EngineRun, names_in

BAD_ENDINGS = ("hang", "reset", "garbage", "error", "short", "http_500")


class FaultyEngine:
    def __init__(self, record):
        self._record = record
        self._sessions = {}
        self._minted = 0
        self._texts = {}
        """By session: its user, and each request that it was sent."""
        self._begun_by = {}
        self.is_down = False

    def forget_sessions(self):
        self._sessions.clear()
        self._texts.clear()

    def holds_any_of(self, user):
        return any(texts[0] == user for texts in self._texts.values())

    def all_text(self):
        return " ".join(text for texts in self._texts.values() for text in texts).encode()

    @contextlib.asynccontextmanager
    async def serving(self):
        app = web.Application(client_max_size=1 << 30, middlewares=[self._unless_down])
        app.add_routes(
            [web.post("/run", self._run), web.post("/delete", self._delete), web.post("/sink", _sink)]
        )
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.port = runner.addresses[0][1]
            yield self
        finally:
            await runner.cleanup()

    @web.middleware
    async def _unless_down(self, request, handler):
        if self.is_down:
            request.transport.abort()
            raise web.HTTPServiceUnavailable
        return await handler(request)

    async def _delete(self, request):
        body = await request.json()
        session_id = body["session_id"] or self._begun_by.get(body["response_id"])
        self._sessions.pop(session_id, None)
        self._texts.pop(session_id, None)
        return web.Response(status=204)

    async def _run(self, request):
        body = await request.json()
        turn = self._record.turns[body["input"]["user_prompt"].split()[0]]
        session_id = body["input"]["session_id"]
        if session_id is None:
            self._minted += 1
            self._sessions[session_id := f"s{self._minted}"] = []
            self._texts[session_id], self._begun_by[body["response_id"]] = [body["user"]], session_id
        elif session_id not in self._sessions:
            raise web.HTTPNotFound
        session = self._sessions[session_id]
        self._texts[session_id].append(json.dumps(body).replace("." * 64, ""))
        session += [(said["role"], name) for said in body["history"] for name in set(names_in(said["text"]))]
        run = EngineRun(turn.name, body["user"], body["response_id"], body["thread_id"], session[:])
        self._record.engine_runs.append(run)
        session += [("user", turn.name), ("assistant", turn.name)]
        if turn.script.ending == "http_500":
            raise web.HTTPInternalServerError
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await reply.prepare(request)
            await _send(reply, type="session", id=session_id)
            for word in turn.words:
                await asyncio.sleep(turn.script.pause)
                await _send(reply, type="text", delta=word)
            await _send(reply, type="usage", input_tokens=3, output_tokens=2)
            await _end(request, reply, turn.script.ending, run)
        return reply


async def _sink(request):
    async for _ in request.content.iter_any():
        pass
    return web.json_response([{"type": "text", "delta": "Read."}, {"type": "done"}])


async def _end(request, reply, ending, run):
    match ending:
        case "done":
            run.finished = True
            await _send(reply, type="done")
        case "hang":
            await asyncio.Future()
        case "reset":
            request.transport.abort()
        case "garbage":
            await reply.write(b'data: {"type": "te\xff\x00<html>\n\ndata: {"type": "done"}\n\n')
        case "error":
            await _send(reply, type="error", message="boom")


async def _send(reply, **event):
    await reply.write(f"data: {json.dumps(event)}\n\n".encode())
