"""How the LangGraph connector joins a broken stream again, in ways that only the production server shows."""

import asyncio
import json

import httpx
import pytest

from adapter.engines import ConnectionLost, Done, EngineError, Failure
from adapter.engines.base import Abilities
from tests.engines.replay import Pieces, sse, texts
from tests.engines.test_langgraph import RUN, Server, chunk, kept

A, B = chunk("m", "a"), chunk("m", "b")
KEPT = kept("m", "aab")
OWN_ERROR = (None, ("error", {"error": "HTTPException", "message": "503: the link to the run broke"}))


class BreaksOff(Pieces):
    async def __aiter__(self):
        async for piece in super().__aiter__():
            yield piece
        raise httpx.ReadError("reset")


def stream(*events, kind=Pieces, rest=""):
    """Each event is (id, (name, data))."""
    frames = (
        f"event: {name}\r\ndata: {json.dumps(data)}\r\n" + (f"id: {its_id}\r\n" if its_id else "") + "\r\n"
        for its_id, (name, data) in events
    )
    return httpx.Response(200, stream=kind(("".join(frames) + rest).encode(), 7))


def asked_after(server):
    return [call.request.headers["last-event-id"] for call in server.rejoins.calls]


def statuses(server, *first):
    left = list(first)
    server.status.side_effect = lambda _: httpx.Response(
        200, json={"status": left.pop(0) if left else "success"}
    )


def test_it_goes_on_from_the_last_id_through_any_5xx():
    server = Server(stream(("1", RUN), ("2", A), kind=BreaksOff))
    down = [httpx.Response(status) for status in (500, 503, 429)]
    rest = [stream(("3", A), kind=BreaksOff), stream(("4", B), ("5", KEPT)), stream()]
    server.rejoins.side_effect = [*down, httpx.ConnectError("refused"), *rest]

    assert texts(server.run()) == ["a", "a", "b"]
    assert (server.events[-1], server.runs.call_count) == (Done(), 1)
    assert asked_after(server)[-3:] == ["2", "3", "5"]


def test_events_that_share_an_id_are_neither_lost_nor_doubled():
    first, second, third = (f"170000000000{millisecond}-0" for millisecond in "123")
    server = Server(stream((first, RUN), (second, A), kind=BreaksOff))
    again = [(second, A), (second, B), (third, kept("m", "ab"))]
    server.rejoins.side_effect = [stream(*again, *again[1:]), stream(again[-1])]

    assert texts(server.run()) == ["a", "b"]
    assert asked_after(server) == [first, second]


def test_an_event_that_is_cut_in_two_is_asked_for_again():
    server = Server(stream(("1", RUN), ("2", A), rest='event: messages\r\ndata: [{"type": "AIM'))
    server.rejoins.side_effect = [stream(("3", A), ("4", B), ("5", KEPT)), stream()]

    assert texts(server.run()) == ["a", "a", "b"]


def test_an_error_of_the_apis_own_does_not_end_a_healthy_run():
    server = Server(stream(("1", RUN), ("2", A), OWN_ERROR))
    server.rejoins.side_effect = [stream(("3", A), ("4", B), ("5", KEPT)), stream()]
    statuses(server, "running", "running")

    assert (texts(server.run()), server.events[-1]) == (["a", "a", "b"], Done())


def test_an_error_in_the_runs_own_stream_ends_it_at_once():
    server = Server(stream(("1", RUN), ("2", ("error", {"error": "ValueError", "message": "no"}))))

    assert (server.run()[-1], server.status.called) == (Failure("ValueError: no"), False)


def test_it_tries_for_longer_than_the_makers_sdk_and_then_gives_up(monkeypatch):
    now, sleep = [0.0], asyncio.sleep

    async def pass_time(seconds):
        now[0] += seconds
        await sleep(0)

    clock = type(
        "Clock", (), {"monotonic": staticmethod(lambda: now[0] + 1e9), "sleep": staticmethod(pass_time)}
    )
    monkeypatch.setattr("adapter.engines.toolkit.rejoining.time", clock)
    monkeypatch.setattr("adapter.engines.toolkit.rejoining.asyncio", clock)
    server = Server(stream(("1", RUN), ("2", A), kind=BreaksOff))
    server.rejoins.respond(503)

    with pytest.raises(EngineError, match="could not be joined again: HTTP 503") as error:
        server.run()

    assert not isinstance(error.value, ConnectionLost)  # or the driver would wait as long again
    assert 20 <= now[0] == pytest.approx(Abilities().rejoin_seconds)
    assert server.rejoins.call_count < 25


def test_a_run_that_an_earlier_turn_left_in_the_queue_is_stopped_first():
    server = Server(sse(RUN, kept("m", "Hi.")))
    ours = {"started_by": "responses-adapter"}
    listed = [("a", "running", ours), ("b", "pending", ours), ("c", "pending", {}), ("d", "success", ours)]
    server.others.respond(
        json=[dict(zip(("run_id", "status", "metadata"), each, strict=True)) for each in listed]
    )

    server.run(session_id="t-1")

    assert [call.request.url.path.split("/")[-2] for call in server.cancels.calls] == ["b", "a"]
    assert server.others.call_count == 1
