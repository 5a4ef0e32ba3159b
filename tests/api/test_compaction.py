"""A compaction is a handle to the caller's own history. No engine runs for it."""

import pytest

from tests.support.adapter import AGENT, PLAIN, STATEFUL
from tests.support.engine import DONE, pause
from tests.support.shop import Shop, assistant, refusal, user

TRIGGER = {"type": "compaction_trigger"}
INVALID = (400, "invalid_input")


def compact(shop, **body):
    reply = shop.http.post("/responses/compact", json={"model": "a", **body})
    assert reply.status_code == 200, reply.text
    return reply.json()["output"]


@pytest.mark.parametrize("base", [PLAIN, AGENT])
def test_the_sdk_compacts_and_goes_on_in_the_same_session(adapter, engine, base):
    responses = adapter.openai(base).responses
    first = responses.create(model="a", input="a secret")
    for named in ({"previous_response_id": first.id}, {"input": [user("a secret"), *first.output]}):
        compacted = responses.compact(model="a", **named)
        assert [item.type for item in compacted.output] == ["compaction"] and len(engine.requests) == 1
    assert "secret" not in compacted.to_json()

    adapter.restart().openai(base).responses.create(model="a", input=[*compacted.output, user("two")])
    assert (engine.session, engine.history) == ("s1", [])


def test_a_closing_trigger_compacts(shop, engine):
    first = shop.say("one")
    events = shop.events([user("one"), *first.output, TRIGGER])
    (item,) = events[-1]["response"]["output"]
    assert (item["type"], len(engine.requests)) == ("compaction", 1)

    shop.say([user("one"), item, user("two")])
    assert (engine.session, engine.history) == ("s1", [])


def test_an_unused_compaction_does_not_move_the_thread(shop, engine):
    first = shop.say("one")
    compact(shop, previous_response_id=first.id)
    assert (shop.say("two", after=first.id).thread, engine.session) == (first.thread, "s1")


def test_new_history_reaches_the_engine_with_the_next_turn_and_once(shop, engine):
    (item,) = compact(shop, input=[user("one"), assistant("A"), user("two")])
    history = [{"type": "compaction", "encrypted_content": item["encrypted_content"]}, user("three")]
    shop.say(history)
    assert engine.history == ["one", "A", "two"]

    shop.say([*history, assistant("re: three"), user("four")])
    assert (engine.session, engine.history) == ("s1", [])
    shop.say([history[0], user("another way")])
    assert (engine.session, engine.history) == (None, ["one", "A", "two"])


def test_what_waits_in_the_thread_still_waits(serve, engine):
    shop = Shop(serve(agent={"client_tools": True}).http())
    engine.script(pause(), {"type": "function_call", "id": "e1", "name": "clock"}, DONE)
    asked = shop.say(tools=[{"type": "function", "name": "clock"}])
    answers = [
        {"type": "function_call_output", "call_id": asked.output[2]["call_id"], "output": "noon"},
        {"type": "mcp_approval_response", "approval_request_id": asked.output[1]["id"], "approve": True},
    ]
    for answer in answers:
        assert refusal(shop.post([answer, TRIGGER])) == INVALID

    shop.say([*compact(shop, previous_response_id=asked.id), *answers])
    assert engine.session == "s1" and engine.last["resume"]["approve"] and engine.last["tool_results"]


def test_a_handle_is_only_its_owners_and_never_reruns_a_prompt(adapter, shop, engine):
    (item,) = compact(shop, input="one")
    for stranger in (Shop(adapter.http(secret="other")), Shop(adapter.http(), user="eve")):
        assert refusal(stranger.post([item, user("two")])) == INVALID
    assert refusal(shop.post([user("one"), item])) == INVALID
    assert engine.requests == []


def test_its_text_passes_the_rules_and_the_limits(serve, engine):
    no = {"status": 403, "code": "forbidden_here", "message": "No."}
    rules = [
        {"name": "r", "when": 'prompt.contains("lumen")', "reject": no},
        {"name": "pins", "redact": {"pattern": r"\d{4}", "replacement": "[pin]"}},
    ]
    shop = Shop(serve(rules=rules, key={"limits": {"requests_per_minute": 2}}).http())
    assert refusal(shop.post([user("lumen"), TRIGGER])) == (403, "forbidden_here")
    shop.say([*compact(shop, input=[user("1234"), assistant("5678"), user("9012")]), user("two")])
    assert engine.history == ["[pin]"] * 3
    assert shop.post([user("three"), TRIGGER]).status_code == 429


def test_it_needs_a_model_and_a_base_that_has_it(adapter, shop, engine):
    assert refusal(shop.http.post("/responses/compact", json={"input": "hi"}))[0] == 400
    said = Shop(adapter.http(STATEFUL)).say([user("one"), TRIGGER])
    assert (said.texts, said.headers["x-adapter-ignored"]) == (["re: one"], "compaction_trigger")


@pytest.mark.parametrize("names", ["the handle", "the response", "nothing"])
@pytest.mark.parametrize("waits", ["pause", "function_call"])
def test_what_waits_outlasts_a_compaction_that_brings_a_message(serve, engine, waits, names):
    shop, tools = Shop(serve(agent={"client_tools": True}).http()), [{"type": "function", "name": "refund"}]
    engine.script(pause() | {"type": waits}, DONE)
    asked = shop.say(tools=tools)
    handle, item = compact(shop, previous_response_id=asked.id, input="A note"), asked.output[-1]
    answer = {"type": "mcp_approval_response", "approval_request_id": item["id"], "approve": True}
    if waits == "function_call":
        answer = {"type": "function_call_output", "call_id": item["call_id"], "output": "done"}
    sent = [*handle, answer] if names == "the handle" else [answer]
    after = asked.id if names == "the response" else None

    assert shop.say(sent, after, tools=tools).thread == asked.thread
    assert (engine.session, engine.history) == ("s1", ["A note"])
    assert ("resume" if waits == "pause" else "tool_results") in engine.last
    assert shop.post(sent, after, tools=tools).status_code == 400
