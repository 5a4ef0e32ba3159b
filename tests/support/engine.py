"""A workflow engine on a real socket, whose replies a test scripts and whose requests it reads."""

import asyncio
import json
import threading
from collections import deque

from aiohttp import web

from tests.support.processes import wait_until

DONE = {"type": "done"}
RESET = object()
"""In a script: drop the connection."""


def text(delta):
    return {"type": "text", "delta": delta}


def tool(call_id="c1", name="weather", output="sunny"):
    call = {"type": "tool_call", "id": call_id, "name": name, "arguments": {"city": "Oslo"}}
    return call, {"type": "tool_result", "id": call_id, "output": output}


def pause(pause_id="p1", **more):
    return {"type": "pause", "id": pause_id, "name": "refund", "arguments": {"amount": 5}, **more}


def failure(message="boom"):
    return {"type": "error", "message": message}


class Hold:
    """In a script: wait here until the test lets go."""

    def __init__(self):
        self._reached, self._released = threading.Event(), threading.Event()
        self.abandoned = False

    def wait_until_reached(self):
        assert self._reached.wait(20), "the engine never got this far"

    def release(self):
        self._released.set()

    async def _wait(self):
        self._reached.set()
        try:
            while not self._released.is_set():
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.abandoned = True
            raise


class ScriptedEngine:
    """Unless scripted, it answers `re: PROMPT` and reports 3 + 2 tokens. Sessions are s1, s2, ..."""

    def __init__(self, port=0):
        self._port = port
        self.requests, self.headers, self.cancels = [], [], []
        self.sessions = set()
        self.deletes = []
        self.delete_status = 204
        self.names_sessions = True
        self.cancel_hold = self.delete_hold = None
        self._scripts = deque()
        self._minted = 0

    def script(self, *steps):
        """The next reply: events, raw bytes, a `Hold`, `RESET`, or only an HTTP status and its headers."""
        self._scripts.append(steps)

    def await_cancels(self, count=1):
        """The calls to stop a run, once so many have come. A turn's end waits only 0.1 s for its own."""
        wait_until(lambda: len(self.cancels) >= count, what="the call to stop the run")
        return self.cancels

    def hold(self, first="so far", rest=" and the rest"):
        """Scripts a reply that waits after its first words."""
        hold = Hold()
        self.script(text(first), hold, text(rest), DONE)
        return hold

    @property
    def last(self):
        return self.requests[-1]

    @property
    def session(self):
        return self.last["input"]["session_id"]

    @property
    def history(self):
        return [message["text"] for message in self.last["history"]]

    def __enter__(self):
        self.url = None
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()
        wait_until(lambda: self.url, what="the engine to listen")
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        app = web.Application(client_max_size=1 << 30)
        app.add_routes(
            [
                web.post("/run", self._run),
                web.post("/cancel", self._cancel),
                web.post("/delete", self._delete),
            ]
        )
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self._port).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        await self._stop.wait()
        await runner.cleanup()

    async def _cancel(self, request):
        self.cancels.append(await request.json())
        if self.cancel_hold:
            await self.cancel_hold._wait()
        return web.Response()

    async def _delete(self, request):
        body = await request.json()
        if self.delete_status < 300:
            self.deletes.append(body)
            if self.delete_hold:
                await self.delete_hold._wait()
            self.sessions.discard(body["session_id"])
        return web.Response(status=self.delete_status)

    async def _run(self, request):
        body = await request.json()
        self.headers.append(request.headers)
        self.requests.append(body)
        session = body["input"]["session_id"]
        if session and session not in self.sessions:
            raise web.HTTPNotFound
        usage = {"type": "usage", "input_tokens": 3, "output_tokens": 2}
        usual = (text("re: "), text(body["input"]["user_prompt"]), usage, DONE)
        steps = self._scripts.popleft() if self._scripts else usual
        if steps and isinstance(steps[0], int):
            return web.Response(status=steps[0], text="the engine's own words", headers=dict(*steps[1:]))
        if session is None and self.names_sessions:
            self._minted += 1
            self.sessions.add(session := f"s{self._minted}")
            steps = ({"type": "session", "id": session}, *steps)
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await reply.prepare(request)
        for step in steps:
            if isinstance(step, Hold):
                await step._wait()
            elif step is RESET:
                request.transport.abort()
            else:
                await reply.write(
                    step if isinstance(step, bytes) else f"data: {json.dumps(step)}\n\n".encode()
                )
        return reply
