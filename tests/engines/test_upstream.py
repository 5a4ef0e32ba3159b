"""The pool and the link, over real sockets: these faults are in the transport, which a mock would replace."""

import asyncio
import contextlib
import gzip
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from adapter.config.limits import Limits
from adapter.engines import Base64, Done, EngineError, HttpError, Link, Text, Unreachable
from adapter.engines.agent import Agent
from adapter.engines.connectors.workflow import WorkflowSettings
from tests.engines.replay import attachment, turn
from tests.support.processes import free_port

SSE = {"content-type": "text/event-stream"}
DONE = b'data: {"type": "done"}\n\n'


@contextlib.asynccontextmanager
async def serving(handler, port):
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=512).start()
    try:
        yield
    finally:
        await runner.cleanup()


def against(handler, scenario, **settings):
    """Runs `scenario(agent)` with an engine that is `handler`, or with none."""
    port = free_port()
    # By name, since aiohttp would keep no cookies for an address anyway.
    table = WorkflowSettings(engine="workflow", url=f"http://localhost:{port}/run", **settings)

    async def main():
        agent = Agent("agent", table, Limits())
        async with serving(handler, port) if handler else contextlib.nullcontext():
            try:
                async with asyncio.timeout(30):
                    return await scenario(agent)
            finally:
                await agent.upstream.close()

    return asyncio.run(main())


async def run(agent):
    """One turn, left at its last event as the adapter leaves it."""
    seen = []
    async with contextlib.aclosing(agent.engine.run(turn(), Link(agent.upstream))) as events:
        async for event in events:
            seen.append(event)
            if event == Done():
                break
    return seen


def test_an_engines_cookie_does_not_go_with_the_next_turn():
    cookies = []

    async def engine(request):
        cookies.append(request.headers.get("cookie"))
        return web.Response(body=DONE, headers={**SSE, "set-cookie": "session=ann; Path=/"})

    async def two_turns(agent):
        await run(agent)
        await run(agent)

    against(engine, two_turns)

    assert cookies == [None, None]


@pytest.mark.parametrize("warm", [False, True], ids=["new connection", "reused connection"])
@pytest.mark.parametrize("hang_up", ["close", "abort"])
def test_an_engine_that_hangs_up_after_the_request_was_reached_and_is_not_called_again(warm, hang_up):
    calls = []

    async def engine(request):
        calls.append(await request.content.read())
        if len(calls) > warm:
            getattr(request.transport, hang_up)()
        return web.Response(body=DONE, headers=SSE)

    async def turns(agent):
        if warm:
            await run(agent)
        await run(agent)

    with pytest.raises(EngineError) as failed:
        against(engine, turns, connect_retries=3)

    assert not isinstance(failed.value, Unreachable)
    assert len(calls) == 1 + warm


def test_a_refused_connection_is_unreachable():
    with pytest.raises(Unreachable):
        against(None, run)


def test_connect_retries_wait_for_an_engine_that_is_starting():
    async def engine(request):
        return web.Response(body=DONE, headers=SSE)

    async def start_late(agent):
        running = asyncio.create_task(run(agent))
        await asyncio.sleep(0.05)
        async with serving(engine, urlsplit(agent.settings.url).port):
            return await running

    assert against(None, start_late, connect_retries=10) == [Done()]


def test_a_reply_that_breaks_off_is_an_engine_error():
    async def engine(request):
        reply = web.StreamResponse(headers=SSE)
        await reply.prepare(request)
        await reply.write(b'data: {"type": "text", "delta": "half"}\n\n')
        request.transport.close()
        return reply

    with pytest.raises(EngineError, match="broke off"):
        against(engine, run)


def test_the_connection_is_reused_though_the_reply_ends_after_its_last_event():
    peers, left = [], asyncio.Queue()

    async def engine(request):
        peers.append(request.transport.get_extra_info("peername"))
        reply = web.StreamResponse(headers=SSE)
        await reply.prepare(request)
        await reply.write(DONE)
        await left.get()
        return reply

    async def three_turns(agent):
        for _ in range(3):
            await run(agent)
            left.put_nowait(True)
            while agent.upstream.transport.client.connector._acquired:
                await asyncio.sleep(0.005)

    against(engine, three_turns)

    assert peers == [peers[0]] * 3


def test_a_reply_that_never_ends_is_closed_after_the_turn():
    closed = asyncio.Event()

    async def engine(request):
        reply = web.StreamResponse(headers=SSE)
        await reply.prepare(request)
        await reply.write(DONE)
        try:
            await asyncio.Future()
        finally:
            closed.set()

    async def one_turn(agent):
        return await run(agent), closed.is_set(), await closed.wait()

    assert against(engine, one_turn) == ([Done()], False, True)


def test_more_than_a_hundred_turns_run_at_once():
    everyone = asyncio.Barrier(120)

    async def engine(request):
        await everyone.wait()
        return web.Response(body=DONE, headers=SSE)

    async def crowd(agent):
        return await asyncio.gather(*(run(agent) for _ in range(120)))

    assert against(engine, crowd) == [[Done()]] * 120


def test_a_redirect_is_not_followed():
    async def engine(request):
        return web.Response(status=307, headers={"location": "/elsewhere"})

    with pytest.raises(HttpError, match="307: a redirect to /elsewhere"):
        against(engine, run)


def with_a_header_of(size):
    async def engine(request):
        return web.Response(body=DONE, headers={**SSE, "set-cookie": "a" * size})

    return engine


def test_a_reply_header_can_have_64_kib():
    assert against(with_a_header_of(65_000), run) == [Done()]
    with pytest.raises(EngineError, match="65536"):
        against(with_a_header_of(66_000), run)


def test_a_reply_that_was_compressed_unasked_is_read():
    async def engine(request):
        body = gzip.compress(b'data: {"type": "text", "delta": "hi"}\n\n' + DONE)
        return web.Response(body=body, headers={**SSE, "content-encoding": "gzip"})

    assert against(engine, run) == [Text("hi"), Done()]


def test_a_streamed_body_has_a_length_and_is_not_chunked():
    async def engine(request):
        body = (await request.content.read()).decode()
        return web.json_response([request.content_length, request.headers.get("transfer-encoding"), body])

    async def upload(agent):
        return await Link(agent.upstream).call(
            "POST", agent.settings.url, json=Base64(attachment(b"a", b"bc"))
        )

    assert against(engine, upload) == [6, None, '"YWJj"']


@pytest.mark.parametrize(
    ("header", "idle", "reused"),
    [(None, 0.05, True), (None, 1.6, False), ("timeout=1", 0.6, False), ("max=9, Timeout=20", 1.6, True)],
)
def test_an_idle_connection_is_retired_before_its_engine_would_close_it(header, idle, reused):
    ports = []

    async def engine(request):
        ports.append(request.transport.get_extra_info("peername")[1])
        return web.Response(body=DONE, headers=SSE | ({"keep-alive": header} if header else {}))

    async def two_turns(agent):
        await run(agent)
        await asyncio.sleep(idle)
        await run(agent)

    against(engine, two_turns)

    assert (ports[0] == ports[1]) == reused


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_a_written_request_is_not_sent_again_whatever_its_method(method):
    calls = []

    async def engine(request):
        calls.append(request.method)
        if len(calls) > 1:
            request.transport.close()
        return web.Response()

    async def twice(agent):
        for _ in range(2):
            await Link(agent.upstream).call(method, agent.settings.url)
            await asyncio.sleep(0.05)

    with pytest.raises(EngineError):
        against(engine, twice)

    assert calls == [method] * 2
