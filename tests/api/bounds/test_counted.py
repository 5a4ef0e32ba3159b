"""Memory that no connector or query declares is counted all the same."""

import pytest

from adapter.config.limits import MIB
from adapter.engines import Done, Engine, Memo, Session, Text, registry
from tests.support.engine import DONE, text
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal


@pytest.fixture
def serve_connector(serve, monkeypatch):
    def start(run, **limits):
        connector = type("Own", (Engine,), {"Settings": registry.settings_of("workflow"), "run": run})
        monkeypatch.setattr("adapter.engines.agent.connector", lambda _: connector)
        return serve(agent={"expose_errors": True}, limits=limits)

    return start


def test_only_the_last_memo_counts_and_one_that_is_too_large_is_not_kept(serve_connector):
    found = []

    async def run(_, turn, link):
        found.append(turn.memo)
        yield Session("s")
        for letter in "abc":
            yield Memo(letter * int(turn.prompt))
        yield Text("Noted.")
        yield Done()

    shop = Shop(serve_connector(run, output_bytes=2000).http())
    first = shop.say("1500")
    assert "limits.output_bytes" in shop.fail("2500", first.id).body["error"]["message"]
    shop.say("1", thread=first.thread)
    assert found == [None, "c" * 1500, "c" * 1500]


@pytest.mark.parametrize("where", ["a variable", "an object", "the notes", "nowhere"])
def test_what_a_connector_keeps_of_its_reply_is_bounded(serve_connector, engine, where):
    class Reader:
        def __init__(self):
            self.frames = {}

    async def run(self, turn, link):
        kept, reader = [], Reader()
        body = {"input": {"session_id": None, "user_prompt": ""}}
        async with link.open("POST", self.settings.url, json=body) as reply:
            async for _, data in reply.frames():
                if where == "a variable":
                    kept.append(data)
                elif where == "an object":
                    reader.frames[len(reader.frames)] = data.decode()
                elif where == "the notes":
                    turn.notes.setdefault("frames", []).append(data)
        yield Text("Read.")
        yield Done()

    adapter = serve_connector(run, output_bytes=MIB // 4, upstream_event_bytes=MIB // 4)
    engine.script(*[text("x" * 100_000)] * 80, DONE)
    reply = Shop(adapter.http()).post()
    if where == "nowhere":
        assert reply.status_code == 200
    else:
        assert refusal(reply) == (424, "upstream_error") and "the connector holds more" in reply.text
    wait_until(lambda: not adapter.services.memory.used, what="the memory to be free")


def test_a_history_that_can_never_fit_is_refused_and_its_thread_goes_on(serve, engine):
    adapter = serve(limits={"in_flight_bytes": 16 * MIB, "text_bytes": MIB // 2, "output_bytes": MIB // 2})
    shop, said = Shop(adapter.http()), [None]
    for _ in range(12):
        engine.script(text("Read."), DONE)
        said.append(shop.say("x" * 400_000, said[-1]).id)

    assert refusal(shop.post("A fork.", said[-2])) == (400, "context_length_exceeded")
    whole = adapter.http("/api/agents/{agent}/v1").get(f"/responses/{said[-1]}/input_items")
    assert refusal(whole) == (400, "context_length_exceeded")
    assert len(shop.get(f"/responses/{said[-1]}/input_items", limit=4).json()["data"]) == 4
    assert shop.say("An early fork.", said[3]).status == "completed" and len(engine.history) == 6
    assert shop.say("And on.", said[-1]).status == "completed" and engine.session == "s1"
    wait_until(lambda: not adapter.services.memory.used, what="the memory to be free")
