"""A gateway feature is one class in the list of stages, and the code that runs a turn knows nothing of it."""

import pytest

from adapter import app
from adapter.engines import Citation, Done, Engine, Text, WholeText, registry
from adapter.model.errors import ApiError
from adapter.model.outlet import Outlet
from adapter.turns.stage import Admission, Stage, Stages
from tests.support.engine import DONE, Hold, failure, text
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal
from tests.support.stored import tables_with


@pytest.fixture
def with_stages(serve, monkeypatch):
    def start(*more, **tables):
        monkeypatch.setattr(app, "Stages", lambda *usual: Stages(*usual, *more))
        return Shop(serve(**tables).http())

    return start


class Watching(Stage):
    def __init__(self, kind):
        self.kind = kind

    def outlet(self, draft, state, onward):
        return self.kind(onward)


class Spelling(Outlet):
    """Makes an entry of each letter, so that no later entry is where the answer would have put it."""

    def add(self, entry):
        for each in entry.upper() if type(entry) is str else [entry]:
            super().add(each)


class Holding(Outlet):
    def __init__(self, onward):
        super().__init__(onward)
        self.held = []

    def add(self, entry):
        self.held.append(entry)

    async def finish(self, done):
        for entry in self.held:
            self.onward.add(entry)
        return await super().finish(done)


class Noting(Stage):
    def __init__(self, name, calls, refuses=False):
        self.name, self.calls, self.refuses = name, calls, refuses

    def apply(self, draft):
        draft.prompt += f" {self.name}"

    async def admit(self, draft):
        self.calls.append(f"admit {self.name}")
        if self.refuses:
            raise ApiError(403, "not_today", "Come back tomorrow.")
        return Admission({f"x-{self.name}": "in"})

    def end(self, state):
        self.calls.append(f"end {self.name} {state.end and state.end.status}")


def test_stages_meet_a_turn_in_their_order(with_stages, engine):
    calls = []
    said = with_stages(Noting("one", calls), Noting("two", calls)).say("hi")

    assert said.texts == ["re: hi one two"] and said.headers["x-one"] == said.headers["x-two"] == "in"
    wait_until(lambda: len(calls) == 4)
    assert calls == ["admit one", "admit two", "end one completed", "end two completed"]


def test_a_refusal_stores_nothing_and_frees_what_earlier_stages_took(with_stages, engine, store_url):
    calls = []
    shop = with_stages(Noting("one", calls, refuses=True), key={"limits": {"turns_at_once": 1}})

    assert [refusal(shop.post("zanzibar")) for _ in range(2)] == [(403, "not_today")] * 2
    assert calls == ["admit one", "end one None"] * 2
    assert not engine.requests and not tables_with(store_url, "zanzibar")


def test_changed_output_is_what_every_reader_and_the_store_get(with_stages, engine, store_url):
    shop = with_stages(Watching(Spelling))
    engine.script(text("zanz"), text("ibar"), DONE)
    events = shop.events()
    response_id = events[-1]["response"]["id"]

    assert [event["delta"] for event in events if "delta" in event] == list("ZANZIBAR")
    assert shop.replay(response_id) == events and shop.read(response_id).texts == ["ZANZIBAR"]
    assert "responses" not in tables_with(store_url, "zanz")


@pytest.mark.parametrize("outlets", [[Spelling], [Holding], [Holding, Spelling], [Spelling, Holding]])
def test_a_rewrite_takes_back_the_right_text_whatever_the_stages_have_made_of_it(
    with_stages, monkeypatch, outlets
):
    class Correcting(Engine):
        Settings = registry.settings_of("workflow")

        async def run(self, turn, link):
            yield Text("THE REFUND IS ", "first")
            yield Text("500.", "first")
            yield Citation("https://example.com/terms", "Terms", 4, 10, "first")
            yield WholeText("first")
            yield Text("BY CHEQUE.", "second")
            yield WholeText("second", "BY CARD.")
            yield Done()

    monkeypatch.setattr("adapter.engines.agent.connector", lambda _: Correcting)
    said = with_stages(*map(Watching, outlets)).say()

    assert said.texts == ["THE REFUND IS 500.\n\nBY CARD."]
    [cited] = said.output[0]["content"][0]["annotations"]
    assert (cited["start_index"], cited["end_index"]) == (4, 10)


def test_what_a_stage_holds_back_is_never_read_and_goes_with_a_failure(with_stages, engine, store_url):
    shop, hold = with_stages(Watching(Holding)), Hold()
    engine.script(text("zanzibar"), hold, failure())
    with shop.http.stream("POST", "/responses", json={"model": "a", "input": "hi", "stream": True}) as reply:
        hold.wait_until_reached()
        assert shop.read(reply.headers["x-response-id"]).texts == []
        hold.release()
        assert b"response.failed" in reply.read() and b"zanzibar" not in reply.content
    assert not tables_with(store_url, "zanzibar")


def test_a_stage_can_fail_a_turn_and_its_engine_is_stopped(with_stages, engine):
    class Refusing(Outlet):
        def add(self, entry):
            if entry == "zanzibar":
                raise ApiError(403, "not_that", "The agent said what it may not.")
            super().add(entry)

    engine.script(text("Well, "), text("zanzibar"), Hold(), DONE)
    failed = with_stages(Watching(Refusing)).fail()

    assert (failed.texts, failed.body["error"]["message"]) == (["Well, "], "The agent said what it may not.")
    engine.await_cancels()
