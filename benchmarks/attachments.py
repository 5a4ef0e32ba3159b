"""What large files cost the adapter, and a stream that runs beside them. Linux only.

Usage: python -m benchmarks.attachments [--runs N] [WORKLOAD ...]

Each run starts a fresh `adapter serve` on SQLite. A neighbour, in a process of its own, reads a stream whose
engine sends the time every 5 ms; a delta's delay is its age on arrival. Memory is how far the adapter's peak
resident size rose above its size before the work. The work's own engine checks every byte of its files.
"""

import argparse
import asyncio
import base64
import contextlib
import json
import multiprocessing
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
from aiohttp import web

from tests.support.processes import Process, free_port

MIB = 1 << 20
SECRET = "sk-bench-0123456789abcdef"
TICK_SECONDS = 0.005
CONFIG = """
[[keys]]
name = "bench"
secret = "{secret}"

[agents.sink]
engine = "workflow"
url = "http://127.0.0.1:{sink}/"

[agents.clock]
engine = "workflow"
url = "http://127.0.0.1:{clock}/"
"""


class Work:
    """Each workload prepares, then returns the step that is measured."""

    def __init__(self, http, sink):
        self._http = http
        self._sink = sink
        self._file = random.Random(0).randbytes(25 * MIB)

    async def idle(self):
        """Nothing, for 3 s: the machine's own noise"""
        return lambda: asyncio.sleep(3)

    async def upload(self):
        """Upload 16 files of 25 MiB, all at once"""
        return self._upload

    async def by_id(self):
        """A turn with 16 files of 25 MiB, by id"""
        body = json.dumps({"model": "sink", "input": "Read these.", "attachments": await self._upload()})
        return self._turn(body, self._file, 16)

    async def inline(self):
        """A turn with 4 files of 23 MiB inline: a body of 123 MiB"""
        file = self._file[: 23 * MIB]
        part = {
            "type": "input_file",
            "file_data": "data:application/pdf;base64," + base64.b64encode(file).decode(),
        }
        return self._turn(
            json.dumps({"model": "sink", "input": [{"role": "user", "content": [part] * 4}]}), file, 4
        )

    async def text(self):
        """A turn with a prompt of 16 MiB"""
        return self._turn(
            json.dumps({"model": "sink", "input": "a long, long tale\n" * (16 * MIB // 18)}), b"", 0
        )

    async def _upload(self):
        async def one():
            form = aiohttp.FormData()
            form.add_field("file", self._file, filename="large.pdf")
            async with self._http.post("/v1/files", data=form) as reply:
                return (await reply.json())["id"]

        return await asyncio.gather(*(one() for _ in range(16)))

    def _turn(self, body, file, count):
        encoded = body.encode()
        self._sink.expect(file, count)

        async def pieces():
            for at in range(0, len(encoded), MIB):
                yield encoded[at : at + MIB]

        async def run():
            async with self._http.post("/v1/responses", data=pieces()) as reply:
                assert (await reply.json())["status"] == "completed"

        return run


WORKLOADS = {work.__name__: work for work in (Work.idle, Work.upload, Work.by_id, Work.inline, Work.text)}


class Sink:
    """An engine that keeps what it gets, to be checked when the clock has stopped."""

    def __init__(self):
        self._chunks, self._expected = [], None

    def expect(self, file, count):
        self._expected = [base64.b64encode(file).decode()] * count

    async def run(self, request):
        self._chunks += [chunk async for chunk in request.content.iter_any()]
        return web.json_response([{"type": "text", "delta": "Read."}, {"type": "done"}])

    def check(self):
        if self._expected is not None:
            files = json.loads(b"".join(self._chunks))["attachments"]
            assert [file["data"] for file in files] == self._expected, "the engine got other bytes"


@contextlib.asynccontextmanager
async def engine(port, handler):
    app = web.Application()
    app.add_routes([web.post("/", handler)])
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield
    finally:
        await runner.cleanup()


def client(url):
    return aiohttp.ClientSession(url, headers={"authorization": f"Bearer {SECRET}"}, raise_for_status=True)


async def tick(request):
    reply = web.StreamResponse(headers={"content-type": "application/x-ndjson"})
    await reply.prepare(request)
    while True:
        await reply.write(b'{"type": "text", "delta": "%f "}\n' % time.monotonic())
        await asyncio.sleep(TICK_SECONDS)


async def watch(url, port, pipe):
    """Says when its stream runs. Given a span of time, it answers with the delays of that span's deltas."""
    seen, span = [], None
    body = {"model": "clock", "input": "Tick.", "stream": True}
    async with engine(port, tick), client(url) as http, http.post("/v1/responses", json=body) as reply:
        async for line in reply.content:
            if not (delta := re.search(rb'"delta":"([0-9. ]+)"', line)):
                continue
            if not seen:
                pipe.send("running")
            seen += [(float(sent), time.monotonic()) for sent in delta[1].split()]
            span = span or (pipe.poll() and pipe.recv())
            if span and seen[-1][0] > span[1]:
                pipe.send([arrived - sent for sent, arrived in seen if span[0] <= sent <= span[1]])
                return


def neighbour(*arguments):
    asyncio.run(watch(*arguments))


def memory_mib(pid, name):
    return int(re.search(rf"{name}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


async def measure(workload, folder):
    ports, sink = {"sink": free_port(), "clock": free_port()}, Sink()
    config, port = folder / "adapter.toml", free_port()
    config.write_text(CONFIG.format(secret=SECRET, **ports))
    command = [sys.executable, "-m", "adapter", "serve", "--config", config, "--port", port]
    adapter = Process(command, port, folder / "adapter.log")
    spawn = multiprocessing.get_context("spawn")
    pipe, far_end = spawn.Pipe()
    watcher = spawn.Process(target=neighbour, args=(adapter.url, ports["clock"], far_end), daemon=True)
    with adapter:
        async with engine(ports["sink"], sink.run), client(adapter.url) as http:
            work = await workload(Work(http, sink))
            if workload is Work.by_id:
                adapter.restart()  # or memory that the uploads left behind could hide the turn's
            watcher.start()
            far_end.close()
            await asyncio.to_thread(pipe.recv)
            before, started = memory_mib(adapter.pid, "VmRSS"), time.monotonic()
            await work()
            ended, peak = time.monotonic(), memory_mib(adapter.pid, "VmHWM")
        pipe.send((started, ended))
        delays = sorted(pipe.recv())
        watcher.join()
    sink.check()
    middle, high = delays[len(delays) // 2], delays[len(delays) * 99 // 100]
    return ended - started, peak - before, middle * 1000, high * 1000, delays[-1] * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(unknown)}")
    print("| Work | Seconds | Added memory, MiB | Delay p50, ms | p99 | Longest |\n|---|--:|--:|--:|--:|--:|")
    for name in options.workloads or WORKLOADS:
        runs = []
        for _ in range(options.runs):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(asyncio.run(measure(WORKLOADS[name], Path(folder))))
        figures = (f"{statistics.median(column):.1f}" for column in zip(*runs, strict=True))
        print(f"| {WORKLOADS[name].__doc__} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
