"""An engine pauses for a person."""

import httpx
import pytest
import respx

from tests.support.adapter import BASES
from tests.support.engine import DONE, failure, pause, text
from tests.support.shop import Shop, refusal, user

INVALID = (400, "invalid_approval")


def answer(paused, approve=True, **more):
    request_id = paused.output[-1]["id"]
    return {"type": "mcp_approval_response", "approval_request_id": request_id, "approve": approve, **more}


@pytest.fixture
def paused(shop, engine):
    engine.script(pause(question="Refund 5?"), DONE)
    return shop.say("refund")


@pytest.mark.parametrize("base", BASES)
def test_an_approval_names_its_thread_and_works_across_a_restart(adapter, engine, paused, base):
    question, request = paused.output
    assert question["content"][0]["text"] == "Refund 5?"
    assert (request["type"], request["name"], request["arguments"]) == (
        "mcp_approval_request",
        "refund",
        '{"amount":5}',
    )
    resumed = Shop(adapter.restart().http(base)).say([user("refund"), *paused.output, answer(paused)])
    assert (resumed.thread, engine.session, engine.history) == (paused.thread, "s1", [])
    assert engine.last["resume"] == {"id": "p1", "approve": True, "text": ""}


def test_a_refusal_carries_its_reason(shop, engine, paused):
    shop.say([answer(paused, False, reason="Too much")], paused.id)
    assert engine.last["resume"] == {"id": "p1", "approve": False, "text": "Too much"}


def test_plain_text_answers_and_overtakes_the_request(shop, engine, paused):
    shop.say("make it 3", paused.id)
    assert engine.last["resume"] == {"id": "p1", "approve": None, "text": "make it 3"}
    assert refusal(shop.post([answer(paused)])) == INVALID
    shop.say(thread=paused.thread)
    assert "resume" not in engine.last


@pytest.mark.parametrize("ending", [DONE, failure()])
def test_an_approval_works_once(shop, engine, paused, ending):
    engine.script(text("Refunding"), ending)
    resumed = shop.post([answer(paused)]).headers["x-response-id"]
    for name in ({}, {"after": paused.id}, {"after": resumed}, {"thread": paused.thread}):
        assert refusal(shop.post([answer(paused)], **name)) == INVALID
    assert len(engine.requests) == 2


def test_a_fork_never_resumes(shop, engine, paused):
    shop.say([answer(paused)])
    assert shop.say("yes", paused.id).thread != paused.thread
    assert "resume" not in engine.last


def test_while_it_runs_a_retry_joins_and_another_answer_is_refused(shop, engine, paused):
    engine.hold()
    with shop.running([answer(paused)]) as turn, shop.running([answer(paused)]) as retry:
        assert retry.id == turn.id
        assert refusal(shop.post([answer(paused, False)])) == INVALID


def test_malformed_answers_leave_the_request_open(shop, engine, paused):
    unknown = answer(paused) | {"approval_request_id": "mcpr_1"}
    for items in ([unknown], [answer(paused), answer(paused, False)], [answer(paused), user("and hurry")]):
        assert refusal(shop.post(items, paused.id)) == INVALID
    assert refusal(shop.post([answer(paused)], shop.say().id)) == INVALID
    assert shop.say([answer(paused)]).status == "completed"


def test_an_answered_approval_in_resent_history_is_only_history(shop, engine, paused):
    history = [user("refund"), *paused.output, answer(paused)]
    resumed = shop.say(history)
    assert shop.say([*history, *resumed.output, user("thanks")]).thread == paused.thread
    assert "resume" not in engine.last and engine.history == []


def test_an_approval_is_not_replayed_into_a_new_session(shop, engine, paused):
    engine.sessions.clear()
    assert refusal(shop.post([answer(paused)])) == (424, "session_lost")
    shop.say("hello?", thread=paused.thread)
    assert "resume" not in engine.last and engine.history == ["refund", "Refund 5?"]


def test_an_approval_that_never_reached_the_engine_can_be_sent_again(serve):
    router = respx.Router()
    replies = [httpx.Response(200, json=[event, DONE]) for event in (pause(), text("Refunded"))]
    router.post().side_effect = [replies[0], httpx.ConnectError("refused"), replies[1]]
    shop = Shop(serve(transport=httpx.MockTransport(router.async_handler)).http())
    paused = shop.say()
    assert paused.texts == ['Approve refund with {"amount":5}?']
    assert refusal(shop.post([answer(paused)])) == (502, "upstream_unreachable")
    assert shop.say([answer(paused)]).texts == ["Refunded"]


def test_the_approved_call_shows_with_its_result(serve, engine):
    shop = Shop(serve(agent={"show": ["tools"]}).http())
    engine.script(pause(), DONE)
    engine.script({"type": "tool_result", "id": "p1", "output": "done"}, text("Refunded"), DONE)
    call, _ = shop.say([answer(shop.say())]).output
    assert (call["name"], call["output"]) == ("refund", "done")


def test_a_turn_that_fails_after_its_pause_asks_nothing(shop, engine):
    engine.script(pause(), failure())
    failed = shop.fail()
    shop.say(thread=failed.thread)
    assert failed.output == [] and "resume" not in engine.last
