"""Dropped streams."""

import time

import pytest

from tests.support.adapter import STATEFUL
from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal

EVERYTHING = ({"type": "reasoning", "delta": "Hm"}, text("a"), text("b"), *tool(), text("c"))


@pytest.mark.parametrize("ending", [[DONE], [failure()], [pause(), DONE]])
def test_a_stream_cut_after_any_event_and_resumed_equals_the_uncut_one(serve, engine, ending):
    adapter = serve(agent={"show": ["reasoning", "tools"]})
    engine.script(*EVERYTHING, *ending)
    uncut = Shop(adapter.http()).events()
    shop, response_id = Shop(adapter.restart().http()), uncut[0]["response"]["id"]
    assert shop.replay(response_id) == uncut
    for cut in range(len(uncut)):
        assert uncut[: cut + 1] + shop.replay(response_id, starting_after=cut) == uncut


def test_a_turn_outlives_its_client_and_can_be_followed_live(adapter, engine):
    shop, hold = Shop(adapter.http()), engine.hold()
    with shop.running(instructions="Be brief.") as turn:
        pass
    wait_until(lambda: not any(run.journal.readers for run in adapter.services.runs))
    seen = turn.events[-1]["sequence_number"]
    resumed = adapter.openai().responses.retrieve(turn.id, stream=True, starting_after=seen)
    hold.release()
    first, *_, last = resumed
    assert (first.sequence_number, first.delta) == (seen + 1, " and the rest")
    assert (last.response.output_text, last.response.instructions) == ("so far and the rest", None)


def test_the_sdks_helper_resumes(adapter):
    responses = adapter.openai().responses
    said = responses.create(model="a", input="hi")
    with responses.stream(response_id=said.id, starting_after=4) as stream:
        assert next(iter(stream)).sequence_number == 5
        assert stream.get_final_response().output_text == "re: hi"


def test_a_cancelled_stream_replays_as_it_was_under_the_stateful_base(adapter, engine):
    shop = Shop(adapter.http(STATEFUL))
    engine.hold()
    with shop.running() as turn:
        shop.cancel(turn.id)
        turn.finish()
    assert shop.replay(turn.id) == turn.events


def test_events_expire_after_24_hours_and_the_response_does_not(shop, monkeypatch):
    said, now = shop.say(), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 24 * 3600 + 1)
    assert refusal(shop.get(f"/responses/{said.id}", stream="true")) == (410, "events_expired")
    assert shop.read(said.id).body == said.body


def test_an_agent_can_cancel_when_its_last_client_leaves(serve, engine):
    adapter = serve(agent={"cancel_on_disconnect": True})
    shop, key = Shop(adapter.http()), {"idempotency-key": "k"}
    engine.hold()
    with shop.running(headers=key) as turn:
        with shop.running(headers=key):
            pass
        wait_until(lambda: [run.journal.readers for run in adapter.services.runs] == [1])
        assert shop.read(turn.id).status == "in_progress"
    wait_until(lambda: shop.read(turn.id).status == "cancelled")
    assert len(engine.await_cancels()) == 1
