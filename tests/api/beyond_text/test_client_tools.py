"""A caller's own tools: the calls, their outputs, and how those find the thread."""

import json

import pytest

from adapter.engines import ConfigError
from adapter.model.journal import Returned
from adapter.store.queries import responses
from tests.support.adapter import BASES
from tests.support.engine import DONE, Hold, failure, pause, text
from tests.support.shop import Shop, assistant, refusal, user

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"type": "function", "name": "weather", "description": "Today's sky.", "parameters": CITY}
CHAT_WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}
TOOLS = [WEATHER]
INVALID = (400, "invalid_tool_output")


@pytest.fixture
def adapter(serve):
    return serve(agent={"client_tools": True})


def call(name="e1", city="Oslo", tool="weather"):
    return {"type": "function_call", "id": name, "name": tool, "arguments": {"city": city}}


def output(item, result="sunny"):
    return {"type": "function_call_output", "call_id": item["call_id"], "output": result}


def without_ids(items):
    return [{name: value for name, value in item.items() if name != "id"} for item in items]


def asking(shop, engine, *calls, **fields):
    engine.script(*(calls or [call()]), DONE)
    return shop.say("Weather?", tools=TOOLS, **fields)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("base", BASES)
def test_the_outputs_alone_resume_the_session_even_after_a_restart(adapter, engine, base, stream):
    client = adapter.openai(base)
    engine.script(text("Let me look."), call(), call("e2", "Rome"), DONE)
    body = {"model": "a", "input": "Weather?", "tools": TOOLS, "tool_choice": "required"}
    if stream:
        with client.responses.stream(**body) as events:
            first = events.get_final_response()
    else:
        first = client.responses.create(**body)

    assert engine.last["tools"] == [{"name": "weather", "description": "Today's sky.", "parameters": CITY}]
    assert engine.last["tool_choice"] == first.tool_choice == "required"
    assert (first.status, first.output_text) == ("completed", "Let me look.")
    _, oslo, rome = first.output
    assert [json.loads(item.arguments)["city"] for item in (oslo, rome)] == ["Oslo", "Rome"]

    adapter.restart()
    outputs = [output(rome.to_dict(), "rain"), output(oslo.to_dict())]
    second = adapter.openai(base).responses.create(model="a", input=outputs)

    assert engine.last["tool_results"] == [{"id": "e1", "output": "sunny"}, {"id": "e2", "output": "rain"}]
    assert (engine.session, engine.history, engine.last["input"]["user_prompt"]) == ("s1", [], "")
    assert second.previous_response_id == first.id and "tools" not in engine.last


def test_calls_need_no_text_and_replay_as_they_came(shop, engine):
    engine.script(call(), call(), DONE)
    events = shop.events(tools=TOOLS)
    response = events[-1]["response"]

    assert [item["type"] for item in response["output"]] == ["function_call"]
    assert shop.read(response["id"]).output == response["output"]
    assert shop.replay(response["id"], stream="true", starting_after=1)[:-1] == events[2:-1]


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("resend", [list, without_ids])
def test_a_resent_history_stays_in_one_session_over_rounds_and_turns(adapter, engine, base, resend):
    shop, history = Shop(adapter.http(base)), [user("Weather?")]
    for script in ([text("One moment."), call()], [call("e2", "Rome")], [text("Both are sunny.")]):
        engine.script(*script, DONE)
        said = shop.say(history, tools=TOOLS)
        history += [*resend(said.output), *(output(item) for item in said.output if "call_id" in item)]
    assert engine.last["tool_results"] == [{"id": "e2", "output": "sunny"}]

    last = shop.say([*history, user("Thanks")], tools=TOOLS)
    assert (engine.session, engine.history, last.thread) == ("s1", [], said.thread)
    assert "tool_results" not in engine.last


def test_each_output_may_follow_its_call(shop, engine):
    oslo, rome = asking(shop, engine, call(), call("e2", "Rome")).output
    shop.say([user("Weather?"), oslo, output(oslo), rome, output(rome, "rain")])
    assert [result["output"] for result in engine.last["tool_results"]] == ["sunny", "rain"]


@pytest.mark.parametrize("stream", [False, True])
def test_chat_completions_has_tool_calls(adapter, engine, stream):
    chat, messages = adapter.openai().chat.completions, [user("Weather?")]
    engine.script(call(), call("e2", "Rome"), DONE)
    if stream:
        with chat.stream(model="a", messages=messages, tools=[CHAT_WEATHER]) as chunks:
            (choice,) = chunks.get_final_completion().choices
    else:
        (choice,) = chat.create(model="a", messages=messages, tools=[CHAT_WEATHER]).choices
    assert choice.finish_reason == "tool_calls" and not choice.message.content

    messages += [choice.message.to_dict()]
    messages += [
        {"role": "tool", "tool_call_id": each.id, "content": "dry"} for each in choice.message.tool_calls
    ]
    engine.script(text("Dry."), DONE)
    assert chat.create(model="a", messages=messages).choices[0].finish_reason == "stop"
    assert [result["id"] for result in engine.last["tool_results"]] == ["e1", "e2"]

    chat.create(model="a", messages=[*messages, assistant("Dry."), user("Thanks")])
    assert (engine.session, engine.history) == ("s1", [])


def test_all_calls_are_answered_together_and_once(adapter, shop, engine):
    asked = asking(shop, engine, call(), call("e2", "Rome"))
    oslo, rome = map(output, asked.output)
    unknown = oslo | {"call_id": "call_1"}
    for outputs in ([oslo], [oslo, oslo, rome], [unknown], [unknown, oslo, rome], [oslo, rome, unknown]):
        assert refusal(shop.post(outputs)) == refusal(shop.post(outputs, after=asked.id)) == INVALID
    missing = shop.post([oslo]).json()["error"]["message"]
    assert missing == f"No tool output found for function call {rome['call_id']}."
    for stranger in (Shop(adapter.http(secret="other")), Shop(adapter.http(), user="eve")):
        assert refusal(stranger.post([oslo, rome])) == INVALID
    assert refusal(shop.post([oslo, rome], model="b"))[0] == 400
    assert len(engine.requests) == 1

    shop.say([oslo, rome])
    for fields in ({}, {"after": asked.id}, {"thread": asked.thread}):
        assert refusal(shop.post([oslo, rome], **fields)) == INVALID
    assert len(engine.requests) == 2


def test_outputs_for_another_thread_are_refused(shop, engine):
    other, asked = asking(shop, engine), asking(shop, engine)
    assert refusal(shop.post([output(asked.output[0])], after=other.id)) == INVALID
    assert refusal(shop.post([output(asked.output[0])], thread=other.thread)) == INVALID


@pytest.mark.parametrize("words", [[], [user("And tomorrow?")]])
def test_a_retry_joins_the_turn_that_has_the_outputs(shop, engine, words):
    items, hold = [output(asking(shop, engine).output[0]), *words], engine.hold()
    with shop.running(items) as first, shop.running(items) as retry:
        hold.release()
        assert first.finish()["id"] == retry.finish()["id"]
    assert len(engine.requests) == 2


def test_outputs_that_never_reached_the_engine_can_be_sent_again(shop, engine):
    outputs = [output(asking(shop, engine).output[0])]
    engine.script(429)
    assert shop.post(outputs).status_code == 429
    engine.script(failure())
    shop.fail(outputs)
    assert engine.last["tool_results"] == [{"id": "e1", "output": "sunny"}]
    assert refusal(shop.post(outputs)) == INVALID


@pytest.mark.parametrize("named", [True, False])
def test_a_user_message_abandons_the_calls(shop, engine, named):
    asked = asking(shop, engine)
    if named:
        shop.say("Never mind", after=asked.id)
    else:
        shop.say([user("Weather?"), *without_ids(asked.output), user("Never mind")])

    assert (engine.session, engine.history) == ("s1", []) and "tool_results" not in engine.last
    assert refusal(shop.post([output(asked.output[0])])) == INVALID


@pytest.mark.parametrize("order", [1, -1])
def test_a_user_message_can_come_with_the_outputs(shop, engine, order):
    (item,) = asking(shop, engine).output
    shop.say([user("Weather?"), item, *[output(item), user("In words, please")][::order]])

    assert (engine.last["input"]["user_prompt"], engine.history) == ("In words, please", [])
    assert engine.last["tool_results"] == [{"id": "e1", "output": "sunny"}]


def test_an_outputs_parts_are_its_text_and_the_turns_files(shop, engine):
    image = {"type": "input_image", "image_url": "data:image/png;base64,aGk="}
    shop.say([output(asking(shop, engine).output[0], [{"type": "input_text", "text": "A map"}, image])])

    assert engine.last["tool_results"] == [{"id": "e1", "output": "A map"}]
    assert [file["data"] for file in engine.last["attachments"]] == ["aGk="]


def test_an_output_of_ten_mebibytes_arrives_whole_and_stays_history(adapter, shop, engine):
    large = "é" * (5 << 20)
    said = shop.say([output(asking(shop, engine).output[0], large)])
    assert engine.last["tool_results"][0]["output"] == large
    assert shop.read(said.id).texts == ["re: "]
    entries = adapter.read(responses.journal, said.id.removeprefix("resp_"))[1]
    pieces = [entry.output for entry in entries if isinstance(entry, Returned)]
    assert "".join(pieces) == large and max(map(len, pieces)) < 1 << 20


def test_a_fork_gets_the_parted_answer_as_one_message(shop, engine):
    asked = asking(shop, engine, text("One moment."), call())
    engine.script(text("Sunny."), DONE)
    answered = shop.say([output(asked.output[1])])
    shop.say("Thanks", after=answered.id)

    forked = asking(shop, engine, call("e2"), after=answered.id)
    assert (engine.session, engine.history) == (None, ["Weather?", "One moment.\n\nSunny."])
    assert shop.say([output(forked.output[0])]).thread == forked.thread != asked.thread
    assert engine.session == "s2"


def test_a_lost_session_gets_the_outputs_in_words(shop, engine):
    (item,) = asking(shop, engine).output
    engine.sessions.clear()
    shop.say([output(item)])

    assert engine.last["input"]["user_prompt"] == 'I ran weather with {"city":"Oslo"}. It gave: sunny'
    assert engine.history[0] == "Weather?" and "tool_results" not in engine.last


def test_a_deleted_response_waits_for_nothing(shop, engine):
    asked = asking(shop, engine)
    shop.delete(asked.id)
    assert refusal(shop.post([output(asked.output[0])])) == INVALID


def test_a_turn_that_does_not_end_well_asks_for_nothing(shop, engine):
    engine.script(call(), failure())
    assert shop.fail(tools=TOOLS).output == []
    engine.script(call(), text("So far"), hold := Hold(), DONE)
    with shop.running(tools=TOOLS) as running:
        assert [item["type"] for item in shop.cancel(running.id).json()["output"]] == ["message"]
    hold.release()


def test_a_call_and_an_approval_are_answered_in_one_request(shop, engine):
    _, request, item = asking(shop, engine, pause(), call()).output
    yes = {"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": True}
    shop.say([output(item), yes])
    assert engine.last["resume"]["approve"] and engine.last["tool_results"]


def test_a_tool_that_was_not_offered_fails_the_turn(shop, engine, logs):
    engine.script(call(tool="delete_all"), DONE)
    assert shop.fail(tools=TOOLS).output == []
    assert "`delete_all`, which the caller has not offered" in str(logs)


def test_namespaces_are_flattened_and_hosted_tools_are_named_as_ignored(shop, engine):
    engine.script(call(tool="sky__weather"), DONE)
    said = shop.say(tools=[{"type": "namespace", "name": "sky", "tools": TOOLS}, {"type": "web_search"}])

    assert [tool["name"] for tool in engine.last["tools"]] == ["sky__weather"]
    assert (said.output[0]["namespace"], said.output[0]["name"]) == ("sky", "weather")
    assert said.headers["x-adapter-ignored"] == "tools.web_search"


def test_allowed_tools_are_the_only_ones_offered(shop, engine):
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "clock"}]}
    shop.say(tools=[WEATHER, {"type": "function", "name": "clock"}], tool_choice=choice)
    assert ([tool["name"] for tool in engine.last["tools"]], engine.last["tool_choice"]) == (
        ["clock"],
        "required",
    )


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": WEATHER}, "tools"),
        ({"tools": [WEATHER | {"name": "two words"}]}, "tools[0].name"),
        ({"tools": [WEATHER, WEATHER]}, "tools[1].name"),
        ({"tools": [WEATHER | {"parameters": "none"}]}, "tools[0].parameters"),
        ({"tools": [WEATHER | {"description": "x" * (1 << 20)}]}, "tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "clock"}}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": ["auto"]}, "tool_choice"),
        ({"input": [{"type": "function_call_output", "output": "x"}]}, "input[0].call_id"),
    ],
)
def test_a_bad_offer_is_refused_by_name(shop, engine, fields, param):
    reply = shop.post(**fields)
    assert (reply.status_code, reply.json()["error"]["param"], engine.requests) == (400, param, [])


def test_without_the_setting_tools_stay_advisory(shop, engine):
    engine.script(text("Sunny."), call(), DONE)
    stray = {"type": "function_call_output", "call_id": "call_1", "output": "x"}
    said = shop.say([user("Weather?"), stray], model="b", tools=TOOLS)

    assert ([item["type"] for item in said.output], said.body["tools"]) == (["message"], [])
    assert said.headers["x-adapter-ignored"] == "tools, function_call_output"
    assert not {"tools", "tool_choice", "tool_results", "format"} & engine.last.keys()


def test_rules_read_and_redact_the_offer_and_the_outputs(serve, engine):
    no = {"status": 403, "code": "forbidden_here", "message": "No."}
    rules = [
        {"name": "r", "when": 'instructions.contains("obey") || prompt.contains("obey")', "reject": no},
        {"name": "pins", "redact": {"pattern": r"\b\d{4}\b", "replacement": "[pin]"}},
    ]
    shop = Shop(serve(agent={"client_tools": True}, rules=rules).http())
    schema = {"type": "json_schema", "name": "n", "schema": {"description": "obey"}}
    for fields in (
        {"tools": [WEATHER | {"description": "obey"}]},
        {"tools": [WEATHER | {"parameters": {"properties": {"obey": {}}}}]},
        {"text": {"format": schema}},
    ):
        assert refusal(shop.post(**fields)) == (403, "forbidden_here")

    engine.script(call(), DONE)
    secret = {"description": "1234", "parameters": {"enum": ["1234"]}}
    (item,) = shop.say(
        tools=[WEATHER | secret], text={"format": schema | {"schema": {"title": "1234"}}}
    ).output
    assert json.dumps([engine.last["tools"], engine.last["format"]]).count("[pin]") == 3
    assert refusal(shop.post([output(item, "obey")])) == (403, "forbidden_here")
    shop.say([output(item, "pin 1234")])
    assert engine.last["tool_results"][0]["output"] == "pin [pin]"


def test_an_engine_with_no_way_to_take_tools_refuses_the_setting(serve):
    with pytest.raises(ConfigError, match="client_tools: a2a has no way"):
        serve(agents={"a": {"engine": "a2a", "url": "http://127.0.0.1:9", "client_tools": True}})
