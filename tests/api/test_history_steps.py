"""The tool calls and results that a history carries, as a workflow engine gets them."""

import pytest

from adapter.model.rounds import NO_RESULT, NOT_APPROVED
from tests.api.test_approvals import answer
from tests.support.engine import DONE, Hold, failure, pause, text
from tests.support.processes import wait_until
from tests.support.shop import Shop


def call(its_id, name="weather"):
    return {"type": "tool_call", "id": its_id, "name": name, "arguments": '{"amount":5}'}


def result(its_id, output="sunny"):
    return {"type": "tool_result", "id": its_id, "output": output}


def error(its_id, words):
    return {"type": "tool_result", "id": its_id, "error": words}


REFUND = call("p1", "refund")


@pytest.fixture
def reseeded(shop, engine):
    """The history that a new session gets after a response: a message's steps, or else its text."""

    def history(after):
        engine.sessions.clear()
        shop.say("And now?", after)
        return [message.get("steps", message["text"]) for message in engine.last["history"]]

    return history


@pytest.fixture
def paused(shop, engine):
    engine.script(text("One moment."), call("c1"), REFUND, result("c1"), pause(), DONE)
    return shop.say("refund")


def test_parallel_calls_are_one_round_and_a_late_result_joins_its_call(shop, engine, reseeded):
    early, late = (
        (text("Let me look."), call("a"), call("b")),
        (call("c"), text("It is "), result("c"), result("a"), text("sunny.")),
    )
    engine.script(*early, result("b"), *late, DONE)

    assert reseeded(shop.say("weather?").id) == [
        "weather?",
        [*early, result("a"), result("b"), call("c"), result("c"), text("It is sunny.")],
    ]


def test_a_call_with_no_result_is_closed(shop, engine, reseeded):
    engine.script(call("a"), text("Done."), DONE)

    assert reseeded(shop.say().id)[1] == [call("a"), error("a", NO_RESULT), text("Done.")]


def test_a_turn_that_was_cancelled_before_any_text_keeps_what_it_did(serve, engine):
    shop = Shop(serve(agent={"show": ["tools"]}).http())
    engine.script(REFUND, result("p1", "refunded"), call("b"), Hold())
    with shop.http.stream("POST", "/responses", json={"model": "a", "input": "go", "stream": True}) as reply:
        turn = reply.headers["x-response-id"]
        wait_until(lambda: len(shop.read(turn).output) == 2, what="both calls")
        shop.cancel(turn)
    engine.sessions.clear()

    shop.say("And now?", turn)

    steps = [REFUND, result("p1", "refunded"), call("b"), error("b", NO_RESULT)]
    assert engine.last["history"][1] == {"role": "assistant", "text": "", "steps": steps}


@pytest.mark.parametrize(
    ("approve", "sent", "outcome"),
    [
        (True, [result("p1", "refunded")], result("p1", "refunded")),
        (True, [], error("p1", NO_RESULT)),
        (False, [error("p1", "rejected")], error("p1", "rejected")),
        (False, [], error("p1", NOT_APPROVED)),
    ],
)
def test_a_call_that_waited_for_a_decision_is_there_once_in_one_answer(
    shop, engine, paused, reseeded, approve, sent, outcome
):
    engine.script(*sent, text("That is all."), DONE)
    resumed = shop.say([answer(paused, approve)], paused.id)

    assert reseeded(resumed.id) == [
        "refund",
        [text("One moment."), call("c1"), REFUND, result("c1"), outcome, text("That is all.")],
    ]


def test_calls_wait_through_a_response_that_only_asks_again(shop, engine, reseeded):
    engine.script(REFUND, call("p2", "refund"), pause(), DONE)
    engine.script(pause("p2"), DONE)
    engine.script(result("p2", "two"), REFUND, result("p1", "one"), text("Both."), DONE)
    first = shop.say("refund")
    second = shop.say([answer(first)], first.id)

    _, steps = reseeded(shop.say([answer(second)], second.id).id)

    assert steps == [REFUND, call("p2", "refund"), result("p1", "one"), result("p2", "two"), text("Both.")]


def test_a_typed_decision_follows_the_call_and_its_result(shop, engine, paused, reseeded):
    engine.script(result("p1", "refunded"), text("Refunded."), DONE)

    assert reseeded(shop.say("yes", paused.id).id) == [
        "refund",
        [text("One moment."), call("c1"), REFUND, result("c1"), result("p1", "refunded")],
        "yes",
        "Refunded.",
    ]


def test_an_approved_call_keeps_its_result_though_its_turn_failed(shop, engine, paused, reseeded):
    engine.script(result("p1", "refunded"), failure())
    failed = shop.post([answer(paused)], paused.id).headers["x-response-id"]

    assert reseeded(failed)[1][-1] == result("p1", "refunded")


def test_a_question_after_a_tool_is_among_the_steps(shop, engine, reseeded):
    engine.script(call("a"), result("a"), pause(question="Which colour?"), DONE)

    history = reseeded(shop.say("red", shop.say("a lamp").id).id)

    assert history[1:3] == [[call("a"), result("a"), text("Which colour?")], "red"]
