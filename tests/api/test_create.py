"""What each field of a create request does."""

import uuid

import pytest

from tests.support.adapter import STATEFUL
from tests.support.shop import Shop, assistant, refusal, user

REFUSED = [
    ({"input": None}, 400, "invalid_input"),
    ({"input": []}, 400, "invalid_input"),
    ({"input": " "}, 400, "invalid_input"),
    ({"input": 5}, 400, "invalid_input"),
    ({"input": [assistant("hello")]}, 400, "invalid_input"),
    ({"input": [user("a"), user([])]}, 400, "invalid_input"),
    ({"input": [{"role": "tool", "content": "a"}, user("a")]}, 400, "invalid_input"),
    ({"input": [user("a")] * 10_001}, 400, "invalid_input"),
    ({"after": "resp_123"}, 400, "invalid_response_id"),
    ({"after": str(uuid.uuid4())}, 404, "response_not_found"),
    ({"thread": "new"}, 400, "invalid_thread_id"),
    ({"thread": str(uuid.uuid4())}, 404, "thread_not_found"),
    ({"vars": []}, 400, "invalid_vars"),
    ({"metadata": "x"}, 400, "invalid_vars"),
    (
        {"vars": {str(n): n for n in range(20)}, "metadata": {f"m{n}": "" for n in range(13)}},
        400,
        "invalid_vars",
    ),
    ({"vars": {"big": "x" * 65_536}}, 400, "invalid_vars"),
    ({"extra_fields": []}, 400, "invalid_extra_fields"),
    *(
        ({"extra_fields": {name: 1}}, 400, "invalid_extra_fields")
        for name in ("user_prompt", "session_id", "model")
    ),
    ({"background": True}, 400, "unsupported_parameter"),
    ({"conversation": "conv_1"}, 400, "unsupported_parameter"),
    ({"stream": "yes"}, 400, "invalid_type"),
    ({"temperature": "hot"}, 400, "invalid_type"),
    ({"top_p": True}, 400, "invalid_type"),
    ({"max_output_tokens": 0}, 400, "invalid_value"),
    ({"parallel_tool_calls": 1}, 400, "invalid_type"),
    ({"include": "all"}, 400, "invalid_type"),
    ({"instructions": 1}, 400, "invalid_type"),
    ({"user": 1}, 400, "invalid_type"),
]


def test_a_refused_request_writes_nothing_and_never_reaches_the_engine(shop, engine):
    for fields, *expected in REFUSED:
        assert refusal(shop.post(**fields)) == tuple(expected), str(fields)[:200]
    assert engine.requests == shop.get("/threads").json()["data"] == []


def test_refusals_name_their_cause(shop):
    assert "session_id" in shop.post(extra_fields={"session_id": 1}).json()["error"]["message"]
    assert "previous_response_id" in shop.post(conversation={}).json()["error"]["message"]


def test_the_engine_gets_exactly_the_workflow_request(serve, engine):
    agent = {"instructions": "Own.", "vars": {"plan": "free", "a": 1}, "headers": {"X-Engine": "k"}}
    shop = Shop(serve(agent=agent, key={"vars": {"tenant": "t"}}).http(STATEFUL), "ann")
    said = shop.say(
        [user("1"), assistant([{"type": "output_text", "text": "2"}]), {"type": "function_call"}, user("3")],
        instructions=[{"role": "system", "content": [{"type": "input_text", "text": "Be brief."}]}],
        metadata={"plan": "gold", "m": "x", "x_alien_a": "1"},
        vars={"plan": "business", "n": 2.5, "tenant": "mine", "x_alien_b": 1},
        extra_fields={"locale": "pt"},
        temperature=0,
    )
    assert engine.last == {
        "input": {"user_prompt": "3", "session_id": None, "model": "a", "locale": "pt"},
        "instructions": "Own.\n\nBe brief.",
        "vars": {"a": 1, "plan": "business", "m": "x", "n": 2.5, "tenant": "t"},
        "key": "shop",
        "user": "ann",
        "history": [{"role": "user", "text": "1"}, {"role": "assistant", "text": "2"}],
        "attachments": [],
        "response_id": said.id,
        "thread_id": said.thread,
    }
    assert engine.headers[0]["x-engine"] == "k" and "authorization" not in engine.headers[0]
    assert said.body["metadata"] == {"plan": "business", "m": "x", "n": "2.5", "tenant": "mine"}
    assert (said.body["instructions"], said.body["user"]) == ("Be brief.", "ann")
    assert shop.read(said.id).body == {**said.body, "instructions": None, "user": None}


def test_instructions_and_extra_fields_hold_for_one_turn(shop, engine):
    shop.say(after=shop.say(instructions="Shout.", extra_fields={"locale": "pt"}).id)
    assert engine.last["instructions"] == "" and "locale" not in engine.last["input"]


def test_vars_are_replaced_left_or_cleared(shop, engine):
    thread = shop.say(vars={"a": 1}).thread
    for fields in ({}, {"vars": None}, {"metadata": {"b": "2"}}, {"vars": {}}, {}):
        shop.say(thread=thread, **fields)
    assert [sent["vars"] for sent in engine.requests] == [{"a": 1}] * 3 + [{"b": "2"}, {}, {}]


def test_the_reserved_prefix_can_be_set(serve, engine):
    Shop(serve(server={"reserved_var_prefixes": ["_"]}).http()).say(vars={"_a": 1, "x_alien_b": 2})
    assert engine.last["vars"] == {"x_alien_b": 2}


def test_fields_without_effect_are_named(shop):
    said = shop.say(
        [user("hi"), assistant("Well,")],
        **{"tools": [], "top_p": 1, "store": False, "background": False, "text": None, "a,\r\nb": 1},
    )
    ignored = "tools, top_p, a%2C%0D%0Ab, store, assistant_messages_after_prompt"
    assert (said.headers["x-adapter-ignored"], said.body["store"]) == (ignored, True)
    assert "x-adapter-ignored" not in shop.say(vars={"a": 1}, stream=False, store=True).headers


def test_a_previous_id_can_be_bare_or_upper_case(shop, engine):
    said = shop.say()
    for spell in (str.upper, lambda name: name.removeprefix("resp_")):
        previous, said = said, shop.say(after=spell(said.id))
        assert (said.body["previous_response_id"], said.thread) == (previous.id, previous.thread)


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'"hi"', b"\xff"])
def test_a_body_must_be_a_json_object(shop, body):
    assert refusal(shop.http.post("/responses", content=body)) == (400, "invalid_json")


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(serve):
    http = serve(limits={"body_bytes": 1000}).http()
    body = b'{"model": "a", "input": "hi"}'.ljust(1000)
    assert http.post("/responses", content=body).status_code == 200
    for content in (body + b" ", iter([body, b" "])):
        assert refusal(http.post("/responses", content=content)) == (413, "request_too_large")
