"""Another key's modest use of the adapter, timed in a process of its own: one stream, and one-delta turns.

The stream's engine sends the time every 10 ms, so a delta's wait is its age on arrival.
"""

import asyncio
import contextlib
import multiprocessing
import re
import time
from dataclasses import dataclass

import aiohttp
from aiohttp import web

from tests.support.processes import free_port

SECRET = "sk-bystander-0123456789"
TICK_SECONDS = 0.01
SECONDS_BETWEEN_TURNS = 0.05
PATIENCE_SECONDS = 60


@dataclass
class Harm:
    longest_wait_ms: float = 0
    slowest_turn_ms: float = 0
    failures: int = 0


class Bystander:
    def __init__(self):
        self.engine_port = free_port()

    def begin(self, url):
        """Returns once its stream runs."""
        self._pipe.send(url)
        self._pipe.recv()

    def end(self):
        """Lets its stream complete, and returns the `Harm` since `begin`."""
        self._pipe.send(None)
        return self._pipe.recv()

    def __enter__(self):
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_stand_by, args=(self.engine_port, theirs), daemon=True)
        self._process.start()
        theirs.close()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()


@contextlib.asynccontextmanager
async def serving(port, handler):
    runner = web.ServerRunner(web.Server(handler, access_log=None), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield
    finally:
        await runner.cleanup()


def _stand_by(engine_port, pipe):
    while True:
        pipe.send(asyncio.run(_Watch(pipe).run(pipe.recv(), engine_port)))


class _Watch:
    def __init__(self, pipe):
        self._pipe = pipe
        self._harm = Harm()
        self._running = asyncio.Event()
        self._over = False

    async def run(self, url, engine_port):
        headers = {"authorization": f"Bearer {SECRET}"}
        timeout = aiohttp.ClientTimeout(sock_read=PATIENCE_SECONDS)
        async with (
            serving(engine_port, self._answer),
            aiohttp.ClientSession(url, headers=headers, timeout=timeout) as self._http,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(self._turn("Tick."))
            await asyncio.wait_for(self._running.wait(), PATIENCE_SECONDS)
            await self._turn("Warm up.")
            self._harm = Harm()
            tasks.create_task(self._take_turns())
            self._pipe.send(None)
            await asyncio.to_thread(self._pipe.recv)
            self._over = True
        return self._harm

    async def _answer(self, request):
        ticks = (await request.json())["input"]["user_prompt"] == "Tick."
        reply = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
        with contextlib.suppress(ConnectionError):
            await reply.prepare(request)
            while True:
                await reply.write(b'{"type": "text", "delta": "%f "}\n' % time.monotonic())
                if self._over or not ticks:
                    break
                await asyncio.sleep(TICK_SECONDS)
            await reply.write(b'{"type": "done"}\n')
        return reply

    async def _take_turns(self):
        while not self._over:
            started = time.monotonic()
            await self._turn("Hello.")
            self._harm.slowest_turn_ms = max(self._harm.slowest_turn_ms, (time.monotonic() - started) * 1000)
            await asyncio.sleep(SECONDS_BETWEEN_TURNS)

    async def _turn(self, prompt):
        body, completed = {"model": "clock", "input": prompt, "stream": True}, False
        with contextlib.suppress(aiohttp.ClientError):
            async with self._http.post("/v1/responses", json=body, read_bufsize=1 << 22) as reply:
                async for line in reply.content:
                    completed |= line == b"event: response.completed\n"
                    if prompt == "Tick." and (sent := re.search(rb'"delta":"([0-9.]+)', line)):
                        self._running.set()
                        wait_ms = (time.monotonic() - float(sent[1])) * 1000
                        self._harm.longest_wait_ms = max(self._harm.longest_wait_ms, wait_ms)
        self._harm.failures += not completed
