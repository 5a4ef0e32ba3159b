"""The caller's tools and schema, on their way to a Chat Completions or Responses server and back."""

import json

import httpx
import pytest

from adapter.engines import Done, Failure, Message, Text, ToolCall, ToolResult
from adapter.model.events import FunctionCall
from adapter.model.offer import Format, Tool
from adapter.model.rounds import NO_RESULT
from adapter.model.turn import NOT_RUN
from tests.engines.calls import items
from tests.engines.replay import only, sent, sse
from tests.engines.test_openai_style import (
    BOTH,
    CHAT,
    RESPONSES,
    SEARCH,
    Server,
    chunk,
    completed,
    delta,
    done,
    event,
    message,
)

PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}}
FIND = {"name": "find", "description": "Finds it.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", **FIND}]
OFFERED = (Tool(**FIND), Tool("now", "", {}))
ONE, TWO = '{"n":1}', '{"n":2}'
SCHEMA = {"name": "count", "schema": PARAMETERS, "strict": True}


def piece(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def call(arguments, call_id="c", **fields):
    return {"type": "function_call", "name": "find", "call_id": call_id, "arguments": arguments, **fields}


def announced(index, item):
    return event("output_item.added", item=item, output_index=index)


def fragment(index, text):
    return event("function_call_arguments.delta", delta=text, output_index=index)


def asks(kind, *arguments):
    """A server that gives every call the same id."""
    if kind == RESPONSES:
        return sse(completed(message("Looking."), *map(call, arguments)))
    calls = (piece(each, "find", index=index, id="c") for index, each in enumerate(arguments))
    return sse(chunk(content="Looking."), *calls, chunk("tool_calls"))


def says(kind, text):
    return sse(chunk("stop", content=text) if kind == CHAT else completed(message(text)))


def ask(client, given="Hi", after=None, **options):
    previous = {"previous_response_id": after.id} if after else {}
    return client.responses.create(model="a", input=given, **{"tools": TOOLS, **previous, **options})


def outputs(response, *texts):
    calls = zip(items(response, "function_call"), texts, strict=True)
    return [{"type": "function_call_output", "call_id": each.call_id, "output": text} for each, text in calls]


def thread(body):
    """What a server got, in either API. An output is given with the arguments of the call that it names."""
    lines, arguments = [], {}
    for item in body.get("messages") or body["input"]:
        calls = [(each["id"], each["function"]) for each in item.get("tool_calls", ())]
        calls += [(item["call_id"], item)] if item.get("type") == "function_call" else []
        for id, function in calls:
            assert id and id not in arguments
            arguments[id] = function["arguments"]
        if item.get("role") == "tool":
            lines.append((arguments[item["tool_call_id"]], item["content"]))
        elif item.get("type") == "function_call_output":
            lines.append((arguments[item["call_id"]], item["output"]))
        elif item.get("content") is not None:
            lines.append(item["content"])
    return lines


WHOLE_CALLS = [{"function": {"name": "find", "arguments": each}} for each in (ONE, TWO)]
TWO_CALLS = {
    "in fragments, by turns": [
        piece("", "find", index=0, id="a"),
        piece('{"n"', "find", index=1, id="b"),
        piece(ONE, index=0),
        piece(":2}", index=1),
    ],
    "with one index": [piece(ONE, "find", index=0, id="a"), piece(TWO, "find", index=0, id="b")],
    "with one id": [piece(ONE, "find", id="a"), piece(TWO, "find", id="a")],
    "with no id or index": [piece("{", "find"), piece('"n":1}'), piece("{", "find"), piece('"n":2}')],
    "with the name in each fragment": [
        *(piece(text, "find", index=0, id="a") for text in ('{"n"', ":1}")),
        piece(TWO, "find", index=1),
    ],
    "with the name in fragments": [piece(None, "fi", index=0), piece(ONE, "nd", index=0), piece(TWO, "find")],
    "announced as empty": [piece("{}", "find", index=0), piece(ONE, index=0), piece(TWO, "find", index=1)],
    "sent twice": [*[piece(ONE, "find", index=0, id="a")] * 2, piece(TWO, "find", index=1)],
    "as objects": [piece({"n": 1}, "find", index=0), piece({"n": 2}, "find", index=1)],
    "with text after them": [piece(ONE, "find", index=0), chunk(content="And"), piece(TWO, "find", index=1)],
    "in a whole message": [{"choices": [{"message": {"tool_calls": WHOLE_CALLS}}]}],
    "again in a whole message": [piece(ONE, "find"), {"choices": [{"message": {"tool_calls": WHOLE_CALLS}}]}],
}
TWO_ITEMS = {
    "only in fragments": [
        announced(0, call("", "a")),
        announced(1, call("{}", "b")),
        *(fragment(index, text) for index, text in [(0, '{"n"'), (1, TWO), (0, ":1}")]),
        completed(),
    ],
    "only as items": [done(call(ONE)), done(call(ONE)), done(call(TWO)), completed()],
    "with no ids": [completed(call(ONE, None), call(TWO, None))],
    "with new ids at the end": [
        done(call(ONE, "a")),
        done(call(TWO, "b")),
        completed(call(ONE, "x"), call(TWO, "y")),
    ],
    "with no arguments at the end": [
        done(call(ONE, "a")),
        done(call(TWO, "b")),
        completed(call("", "a"), call("", "b")),
    ],
    "before a message": [done(call(ONE)), done(call(TWO)), delta("Wait."), completed(message("Wait."))],
}


@pytest.mark.parametrize("case", [*TWO_CALLS, *TWO_ITEMS])
def test_two_calls_are_two_however_they_come(case):
    kind, frames = (
        (CHAT, [*TWO_CALLS[case], chunk("stop")]) if case in TWO_CALLS else (RESPONSES, TWO_ITEMS[case])
    )

    events = Server(kind, sse(*frames), client_tools=True).run(tools=OFFERED)

    calls = only(events, FunctionCall)
    assert [(each.name, each.arguments) for each in calls] == [("find", ONE), ("find", TWO)]
    assert len({each.id for each in calls} - {""}) == 2
    assert (only(events, ToolCall), events[-1]) == ([], Done())


def test_braces_in_a_string_do_not_begin_another_call():
    pieces = [piece(text, "find", index=0) for text in ('{"tex":"{a}', '{b}"}')]

    events = Server(CHAT, sse(*pieces, chunk("tool_calls")), client_tools=True).run(tools=OFFERED)

    assert [each.arguments for each in only(events, FunctionCall)] == ['{"tex":"{a}{b}"}']


@pytest.mark.parametrize(
    ("kind", "frames", "last"),
    [
        (CHAT, [piece('{"n', "find"), chunk("length")], Done("max_output_tokens")),
        (RESPONSES, [completed(call('{"n'), status="incomplete")], Done("max_output_tokens")),
        (CHAT, [piece(ONE, "find"), piece(ONE, "other"), chunk("tool_calls")], None),
        (RESPONSES, [completed(call(ONE), call(ONE, "d", name="other"))], None),
    ],
)
def test_a_call_that_is_cut_off_or_beside_an_unknown_one_is_not_asked_for(kind, frames, last):
    events = Server(kind, sse(*frames), client_tools=True).run(tools=OFFERED)

    assert events[-1] == (last or Failure("the model waits for its client to run a tool: other"))
    assert only(events, FunctionCall) == []


@pytest.mark.parametrize("streams", [True, False])
def test_a_call_that_the_server_has_answered_is_not_the_callers(streams):
    output = [call(ONE), {"type": "function_call_output", "call_id": "c", "output": "here"}, message("Here.")]
    frames = [announced(0, call("")), *map(done, output)] if streams else []

    journal = Server(RESPONSES, sse(*frames, completed(*output)), client_tools=True).journal(tools=OFFERED)

    assert journal == [ToolCall("c", "find", ONE), ToolResult("c", "here"), "Here.", Done()]


@pytest.mark.parametrize("kind", BOTH)
def test_calls_and_outputs_are_sent_again_in_pairs_and_a_fork_has_them(behind, kind):
    replies = (
        asks(kind, ONE, TWO),
        asks(kind, "{}"),
        says(kind, "Done."),
        asks(kind, ONE),
        *[says(kind, "Ok.")] * 2,
    )
    client, calls = behind(kind, *replies, client_tools=True)

    first = ask(client)
    second = ask(client, outputs(first, "one", "two")[::-1], first)
    third = ask(client, outputs(second, "none"), second)
    so_far = ["Hi", "Looking.", (ONE, "one"), (TWO, "two"), "Looking.", ("{}", "none")]
    assert (thread(sent(calls)), third.output_text) == (so_far, "Done.")

    ask(client, "Stop", ask(client, "More", third))
    assert thread(sent(calls)) == [*so_far, "Done.", "More", "Looking.", (ONE, NOT_RUN), "Stop"]
    ask(client, "Fork", third, tools=[])
    assert thread(sent(calls)) == [*so_far, "Done.", "Fork"]
    assert "tools" not in sent(calls)


def test_a_tool_that_the_server_ran_is_not_sent_back_as_the_callers(behind):
    client, calls = behind(RESPONSES, sse(completed(SEARCH, call(ONE))), "01-answer", client_tools=True)

    asked = ask(client)
    ask(client, [*outputs(asked, "one"), {"role": "user", "content": "Hurry"}], asked)

    assert thread(sent(calls)) == ["Hi", (ONE, "one"), "Hurry"]


@pytest.mark.parametrize("kind", BOTH)
def test_outputs_have_their_calls_when_the_history_goes_in_the_prompt(behind, kind):
    client, calls = behind(kind, asks(kind, ONE), "01-answer", client_tools=True, history_via="prompt")

    asked = ask(client)
    ask(client, outputs(asked, "one"), asked)

    assert (ONE, "one") in thread(sent(calls))


def test_a_server_that_keeps_the_thread_gets_only_outputs_until_it_has_lost_it(behind):
    replies = *[asks(RESPONSES, ONE)] * 3, httpx.Response(404), says(RESPONSES, "Done.")
    client, calls = behind(RESPONSES, *replies, client_tools=True, replay=False)

    first = ask(client)
    second = ask(client, outputs(first, "one"), first)
    output = {"type": "function_call_output", "call_id": "c"}
    assert (sent(calls)["previous_response_id"], sent(calls)["input"]) == (
        "resp_up",
        [output | {"output": "one"}],
    )

    third = ask(client, "Again", second)
    assert sent(calls)["input"] == [
        output | {"output": NOT_RUN},
        {"type": "message", "role": "user", "content": "Again"},
    ]

    assert ask(client, outputs(third, "three"), third).output_text == "Done."
    assert thread(sent(calls))[:3] == ["Hi", "Looking.", (ONE, "one")]
    assert "three" in thread(sent(calls))[-1]


@pytest.mark.parametrize(
    ("kind", "tool", "choice"),
    [
        (CHAT, {"type": "function", "function": FIND | {"strict": True}}, {"function": {"name": "find"}}),
        (RESPONSES, {"type": "function", **FIND, "strict": True}, {"name": "find"}),
    ],
)
def test_the_callers_tools_join_the_operators(behind, kind, tool, choice):
    hosted = {"type": "web_search"}
    client, calls = behind(kind, "01-answer", client_tools=True, options={"tools": [hosted]})

    ask(client, tools=[TOOLS[0] | {"strict": True}], tool_choice={"type": "function", "name": "find"})

    assert (sent(calls)["tools"], sent(calls)["tool_choice"]) == (
        [hosted, tool],
        {"type": "function", **choice},
    )


@pytest.mark.parametrize("kind", BOTH)
def test_tools_stay_with_the_caller_unless_the_agent_takes_them(behind, kind):
    client, calls = behind(kind, "01-answer")

    ask(client, tool_choice="required")

    assert not sent(calls).keys() & {"tools", "tool_choice"}


@pytest.mark.parametrize(
    ("settings", "tools", "choice"),
    [
        ({}, OFFERED, "required"),
        ({}, (), None),
        ({"omit": ["tool_choice"]}, OFFERED, None),
        ({"options": {"tool_choice": "auto"}}, OFFERED, "auto"),
    ],
)
def test_a_choice_is_sent_with_tools_unless_the_operator_decides(settings, tools, choice):
    server = Server(CHAT, "01-answer", client_tools=True, **settings)

    server.run(tools=tools, tool_choice="required")

    assert sent(server.calls).get("tool_choice") == choice


STRICT, ANY_JSON = Format("json_schema", **SCHEMA), Format("json_object")
OWN = {"type": "grammar"}


@pytest.mark.parametrize(
    ("kind", "wanted", "settings", "extra_fields", "field"),
    [
        (CHAT, STRICT, {}, {}, {"type": "json_schema", "json_schema": SCHEMA}),
        (CHAT, ANY_JSON, {}, {}, {"type": "json_object"}),
        (CHAT, STRICT, {"omit": ["format"]}, {}, None),
        (CHAT, STRICT, {"omit": ["response_format"]}, {}, None),
        (CHAT, STRICT, {"options": {"response_format": OWN}}, {}, OWN),
        (CHAT, STRICT, {"omit": ["response_format"]}, {"response_format": OWN}, OWN),
        (RESPONSES, STRICT, {}, {}, {"format": {"type": "json_schema", **SCHEMA}}),
        (RESPONSES, STRICT, {"omit": ["format"]}, {}, None),
        (RESPONSES, STRICT, {"omit": ["text"]}, {}, None),
        (RESPONSES, ANY_JSON, {}, {"text": {"format": OWN}}, {"format": OWN}),
        (
            RESPONSES,
            ANY_JSON,
            {"options": {"text": {"verbosity": "low"}}},
            {},
            {"format": {"type": "json_object"}, "verbosity": "low"},
        ),
    ],
)
def test_the_schema_is_sent_unless_it_is_omitted_or_its_field_is_taken(
    kind, wanted, settings, extra_fields, field
):
    server = Server(kind, says(kind, f"```json\n{ONE}\n```"), **settings)

    server.run(format=wanted, extra_fields=extra_fields)

    assert sent(server.calls).get("response_format" if kind == CHAT else "text") == field
    assert json.loads(server.answer) == {"n": 1}


def test_a_call_that_the_server_ran_is_sent_again_only_with_its_output_and_in_a_form_that_it_takes():
    steps = (
        *(
            ToolCall("i" * 65, "shop.find it", ONE),
            ToolCall("search", "web_search"),
            ToolCall("lost", "find"),
        ),
        *(ToolResult("i" * 65, "here"), ToolResult("search", ""), ToolResult("lost", error=NO_RESULT)),
        *(Text("Found."), ToolCall("waits", "refund")),
    )
    server = Server(RESPONSES, sse(completed(message("Yes."))))

    server.run("Sure?", history=(Message("m", "assistant", "Found.", steps=steps),))

    made, gave, *rest = sent(server.calls)["input"]
    assert (made["type"], made["name"], made["arguments"]) == ("function_call", "shop_find_it", ONE)
    assert gave == {"type": "function_call_output", "call_id": made["call_id"], "output": "here"}
    assert len(made["call_id"]) <= 64
    assert [each["content"] for each in rest] == ["Found.", "Sure?"]
