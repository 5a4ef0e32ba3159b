"""An installed connector may call its engine with a client of its own. Its tools still run once."""

import asyncio

import pytest

from adapter.engines import Done, Engine, EngineError, Session, Text, Unreachable, registry
from tests.support.shop import Shop, refusal

KEYED = {"idempotency-key": "k"}


@pytest.fixture
def direct(serve, monkeypatch):
    """Gives a shop and the calls of its connector, which yields events, sleeps and raises errors."""

    def start(*steps, **tables):
        calls = []

        class Direct(Engine):
            Settings = registry.settings_of("workflow")

            async def run(self, turn, link):
                calls.append("run")
                for step in steps:
                    if isinstance(step, Exception):
                        raise step
                    if isinstance(step, float):
                        await asyncio.sleep(step)
                    else:
                        yield step

            async def cancel(self, turn, link):
                calls.append("cancel")

        monkeypatch.setattr("adapter.engines.agent.connector", lambda _: Direct)
        return Shop(serve(**tables).http()), calls

    return start


def test_a_delta_with_no_text_is_passed_over(direct):
    shop, _ = direct(Text(None), Text(""), Text("a"), Done())
    assert shop.say().texts == ["a"]


def test_its_events_are_signs_of_life(direct):
    shop, _ = direct(*[Text("a"), 0.1] * 25, Done(), limits={"silence_seconds": 1.5})
    assert shop.say().texts == ["a" * 25]


@pytest.mark.parametrize(
    "steps",
    [
        (Text("Refunding"), 60.0),
        (Session("s"), 60.0),
        (60.0,),
        (EngineError("broke"),),
        (Text("Refunding"), Unreachable("the second call failed")),
    ],
    ids=["text", "session", "no event", "error", "unreachable too late"],
)
def test_a_turn_that_fails_is_stopped_and_not_run_again(direct, steps):
    shop, calls = direct(*steps, limits={"silence_seconds": 0.3})
    for _ in range(2):
        reply = shop.post(headers=KEYED)
        assert reply.status_code == 424
        assert "may have run" in reply.json()["error"]["message"]
    assert calls == ["run", "cancel"]


def test_it_can_say_that_nothing_ran(direct):
    shop, calls = direct(Unreachable("down"))
    for _ in range(2):
        assert refusal(shop.post(headers=KEYED)) == (502, "upstream_unreachable")
    assert calls == ["run", "run"]
