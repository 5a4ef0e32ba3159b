"""A stream is never silent for long, however it was opened."""

import asyncio
import itertools

import pytest

from adapter.config.settings import ServerSettings
from tests.support import strict
from tests.support.engine import DONE, Hold, text, tool
from tests.support.shop import Shop, user
from tests.support.websocket import Socket

QUICK = {"heartbeat_seconds": 0.05}
COMMENT = ": keep-alive"
CODEX = {"originator": "codex_exec"}
ASKED = {
    "/responses": {"model": "a", "input": "hi", "stream": True},
    "/chat/completions": {"model": "a", "messages": [user("hi")], "stream": True},
}


class Busy(Hold):
    """Waits only for a moment, so that a script of many keeps the journal growing."""

    async def _wait(self):
        await asyncio.sleep(0.005)


def read_past(reply, mark, hold):
    """All of a stream's lines. The engine goes on once two of them were `mark`."""
    lines = []
    for line in reply.iter_lines():
        lines.append(line)
        if lines.count(mark) == 2:
            hold.release()
    assert lines.count(mark) >= 2
    return lines


def test_the_default_leaves_room_for_a_late_timer_within_five_seconds():
    assert ServerSettings().heartbeat_seconds <= 4


@pytest.mark.parametrize("path", ASKED)
def test_events_that_show_nothing_do_not_put_it_off(serve, engine, path):
    hidden = itertools.chain.from_iterable((*tool(f"c{number}"), Busy()) for number in range(100))
    engine.script(*hidden, text("ok"), DONE)

    raw = serve(server=QUICK).http().post(path, json=ASKED[path]).text

    assert raw.count(COMMENT) >= 2 and "keepalive" not in raw


@pytest.mark.parametrize("query", [{"stream": "true"}, {"starting_after": 1000}])
def test_a_resumed_stream_has_it(serve, engine, query):
    shop, hold = Shop(serve(server=QUICK).http()), engine.hold()
    with shop.running() as turn, shop.http.stream("GET", f"/responses/{turn.id}", params=query) as reply:
        assert read_past(reply, COMMENT, hold)[-2] == "data: [DONE]"


def test_codex_gets_an_event_that_takes_no_number(serve, engine):
    shop, hold = Shop(serve(server=QUICK).http()), engine.hold()
    with shop.http.stream("POST", "/responses", json=ASKED["/responses"], headers=CODEX) as reply:
        lines = read_past(reply, "event: keepalive", hold)

    events = strict.read_events("".join(f"{line}\n" for line in lines).encode())
    assert events == shop.replay(reply.headers["x-response-id"])


def test_on_a_socket_codex_gets_that_event_in_its_lane(serve, engine):
    engine.script(Hold())
    with Socket(serve(server=QUICK), headers=CODEX) as socket:
        socket.send(stream_id="main")
        socket.until("response.in_progress")
        assert socket.line.recv(30) == '{"stream_id":"main","type":"keepalive"}'
