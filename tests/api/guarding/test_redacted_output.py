"""`redact` on output covers all that a caller can get, and all that is stored."""

import base64
import json

import openai
import pytest

from adapter.engines import Done, Failure, Memo, MessageStart, Session, Text, ToolCall, ToolResult, WholeText
from tests.api.guarding.service import CARD, SHOW_ALL, cut, redacting
from tests.api.rejoining.lasting import FOUND, HANGS, deltas, shown
from tests.support.adapter import BASES, SECRET
from tests.support.console import KEYS, Operator, lines_of
from tests.support.engine import DONE, Hold, failure, pause, text
from tests.support.logs import lines
from tests.support.processes import wait_until
from tests.support.shop import Shop
from tests.support.stored import places_with
from tests.support.websocket import Socket

SAID, WANTED = f"The card on file is {CARD}.", "The card on file is [card]."


def made_file(name, media_type, data):
    return {
        "type": "file",
        "filename": name,
        "media_type": media_type,
        "data": base64.b64encode(data).decode(),
    }


@pytest.mark.parametrize("base", BASES)
def test_a_number_that_is_cut_across_deltas_reaches_no_caller_and_no_store(
    serve, engine, store_url, logs, base
):
    adapter = serve(rules=[redacting()])
    client, messages = adapter.openai(base), [{"role": "user", "content": "Which card?"}]
    for _ in range(5):
        engine.script(*cut(SAID), DONE)

    assert client.responses.create(model="a", input=messages).output_text == WANTED
    events = list(client.responses.create(model="a", input=messages, stream=True))
    assert deltas(event.to_dict() for event in events) == WANTED
    assert client.chat.completions.create(model="a", messages=messages).choices[0].message.content == WANTED
    chunks = client.chat.completions.create(model="a", messages=messages, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == WANTED
    with Socket(adapter, base) as socket:
        assert shown(socket.ask()) == [("message", WANTED)]
    assert not places_with(store_url, "1111 1111") and "1111 1111" not in str(logs)
    assert [(line["rule"], line["on"]) for line in lines(logs, "rule_hit")] == [("cards", "output")] * 5


def test_a_rule_is_on_input_alone_unless_it_says_otherwise(serve, engine):
    shop = Shop(serve(rules=[{"name": "cards", "redact": {"detect": ["card"]}}]).http())
    engine.script(text(SAID), DONE)
    assert shop.say(SAID).texts == [SAID]
    assert engine.last["input"]["user_prompt"] == "The card on file is [redacted]."


def test_a_rule_on_output_alone_leaves_the_request(serve, engine):
    assert Shop(serve(rules=[redacting()]).http()).say(CARD).texts == ["re: [card]"]
    assert engine.last["input"]["user_prompt"] == CARD


@pytest.mark.parametrize("ending", ["cancel", "failure"])
def test_the_rest_streams_and_what_is_held_goes_with_a_cancel_or_a_failure(serve, engine, store_url, ending):
    shop, hold = Shop(serve(rules=[redacting()]).http()), Hold()
    engine.script(text("Your card is 4111 1111 "), hold, failure())
    with shop.running() as running:
        assert deltas(running.events) == "Your card is " and shop.read(running.id).texts == ["Your card is "]
        shop.cancel(running.id) if ending == "cancel" else hold.release()
        assert shown(running.finish()) == [("message", "Your card is ")]
    assert not places_with(store_url, "4111 1111")


def test_a_tool_call_does_not_wait_for_the_last_word_before_it(serve, engine):
    rule = redacting() | {"redact": {"detect": ["card", "iban", "email", "phone"]}}
    shop, hold = Shop(serve(rules=[rule], agent=SHOW_ALL).http()), Hold()
    engine.script(text("Let me look."), {"type": "tool_call", "id": "c", "name": "look"}, hold, DONE)
    with shop.running() as running:
        wanted = [("message", "Let me look."), ("mcp_call", "look: None")]
        wait_until(lambda: shown(shop.read(running.id).body) == wanted)
        hold.release()


def test_everything_that_can_be_shown_is_redacted(serve, engine, store_url):
    client = serve(rules=[redacting()], agent=SHOW_ALL).openai()
    engine.script(
        *cut(f"It must be {CARD}", kind="reasoning"),
        {"type": "progress", "text": f"Charging {CARD}"},
        {"type": "tool_call", "id": "c1", "name": "charge", "arguments": {"card": 4111111111111111}},
        {"type": "tool_result", "id": "c1", "output": json.dumps({"note": f"on\n{CARD}"})},
        {"type": "tool_call", "id": "c2", "name": "charge", "arguments": {}},
        {"type": "tool_result", "id": "c2", "error": f"{CARD} was declined"},
        *cut(f"{CARD} has paid for the lamp."),
        {
            "type": "citation",
            "url": "https://bank.example/4111111111111111",
            "title": CARD,
            "start": 37,
            "end": 41,
        },
        made_file(f"{CARD}.csv", "text/csv", f"Zoë;{CARD}\r\n".encode("utf-16")),
        pause(arguments={"card": CARD}, question=f"Refund {CARD}?"),
        DONE,
    )
    response = client.responses.create(model="a", input="hi")

    thought, progress, call, failed, message, approval = response.output
    assert [item.summary[0].text for item in (thought, progress)] == ["It must be [card]", "Charging [card]"]
    assert (json.loads(call.arguments), json.loads(call.output)) == (
        {"card": "[card]"},
        {"note": "on\n[card]"},
    )
    assert "[card] was declined" in failed.to_json()
    assert (words := message.content[0].text) == "[card] has paid for the lamp.\n\nRefund [card]?"
    page, file = message.content[0].annotations
    assert (page.url, page.title) == ("https://bank.example/[card]", "[card]")
    assert words[page.start_index : page.end_index] == "lamp"
    assert file.filename == client.files.retrieve(file.file_id).filename == "[card].csv"
    assert client.files.content(file.file_id).content.decode("utf-16") == "Zoë;[card]\r\n"
    assert json.loads(approval.arguments) == {"card": "[card]"}
    assert not places_with(store_url, "1111 1111") + places_with(store_url, "1111111111")


def test_a_call_of_the_callers_tool_is_redacted_and_an_image_is_left_alone(serve, engine):
    client, image = serve(rules=[redacting()], agent=SHOW_ALL).openai(), b"\x89PNG " + CARD.encode()
    call = {"type": "function_call", "id": "c", "name": "pay", "arguments": {"with": CARD}}
    engine.script(made_file("a.png", "image/png", image), call, DONE)
    output = client.responses.create(
        model="a", input="hi", tools=[{"type": "function", "name": "pay"}]
    ).output
    assert json.loads(output[-1].arguments) == {"with": "[card]"}
    assert base64.b64decode(next(it for it in output if it.type == "image_generation_call").result) == image


def test_a_refusal_is_redacted(lasting):
    refusal = [MessageStart("m", refusal=True), Text("Not 4111 1111 ", "m"), Text("1111 1111.", "m"), Done()]
    [part] = lasting.start(refusal, rules=[redacting()]).post().json()["output"][0]["content"]
    assert part["refusal"] == "Not [card]."


def test_a_hidden_call_is_stored_redacted(serve, engine, store_url):
    call = {"type": "tool_call", "id": "c", "name": "look", "arguments": {"card": CARD}}
    engine.script(
        *cut(SAID, kind="reasoning"), call, {"type": "tool_result", "id": "c", "output": SAID}, DONE
    )
    Shop(serve(rules=[redacting()]).http()).say()
    assert places_with(store_url, WANTED) and not places_with(store_url, "1111 1111")


@pytest.mark.parametrize(
    "reply",
    [
        [failure(f"No funds on {CARD}")],
        [b'data: {"type": 4111111111111111\n\n'],
        [f'data: {{"a": "{CARD}", "b": "{"x" * 150} {CARD}\n\n'.encode()],
    ],
)
def test_an_error_is_redacted_for_the_caller_the_store_and_the_log(serve, engine, store_url, logs, reply):
    engine.script(*reply)
    failed = Shop(serve(rules=[redacting()], agent={"expose_errors": True}).http()).fail()
    assert "[card]" in failed.body["error"]["message"] and "[card]" in lines(logs, "turn")[0]["detail"]
    assert not places_with(store_url, "1111 1111") + places_with(store_url, "1111111111")


@pytest.mark.parametrize("asks", [{}, {"text": {"format": {"type": "json_object"}}}])
def test_an_answer_in_json_stays_json(serve, engine, asks):
    engine.script(*cut('{"card": 4111111111111111, "note": "a\\n4111 1111 1111 1111"}'), DONE)
    sent = deltas(Shop(serve(rules=[redacting()]).http()).events(**asks))
    assert json.loads(sent) == {"card": "[card]", "note": "a\n[card]"}


@pytest.mark.parametrize("kind", ["string", "integer"])
def test_a_strict_result_still_fits_its_schema_or_the_turn_fails(serve, engine, kind):
    schema = {"type": "object", "properties": {"card": {"type": kind}}, "required": ["card"]}
    wanted = {"format": {"type": "json_schema", "name": "card", "strict": True, "schema": schema}}
    engine.script(text(json.dumps({"card": CARD if kind == "string" else 4111111111111111})), DONE)
    create = serve(rules=[redacting()]).openai().responses.create
    if kind == "string":
        assert json.loads(create(model="a", input="hi", text=wanted).output_text) == {"card": "[card]"}
    else:
        with pytest.raises(openai.APIStatusError, match="does not fit the strict schema") as raised:
            create(model="a", input="hi", text=wanted)
        assert "4111" not in raised.value.body["message"]


def test_a_long_answer_and_a_long_result_are_redacted_in_their_order(serve, engine):
    long = f"{'word ' * 30}{CARD}, " * 90
    call = {"type": "tool_call", "id": "c", "name": "look"}
    engine.script(
        *cut(long, 5001), call, {"type": "tool_result", "id": "c", "output": long}, *cut(SAID), DONE
    )
    said = Shop(serve(rules=[redacting()], agent=SHOW_ALL).http()).say()
    short = long.replace(CARD, "[card]")
    assert shown(said.body) == [("message", short), ("mcp_call", f"look: {short}"), ("message", WANTED)]


@pytest.mark.parametrize("size", [1, 5000])
def test_a_failure_keeps_the_calls_and_withdrawals_that_came_before_it(lasting, size):
    calls = [
        ToolCall("a", "look"),
        ToolResult("a", "x" * size),
        ToolCall("b", "refund", f'{{"to": "{CARD}"}}'),
    ]
    script = [*calls, Text("Wrong words. ", "m"), WholeText("m", "Right. 4111 1111"), Failure("no")]
    output = lasting.start(script, rules=[redacting()], agent=SHOW_ALL).fail().output
    assert [item.get("arguments") for item in output[:2]] == ["{}", '{"to": "[card]"}']
    assert shown({"output": output[2:]}) == [("message", "Right. ")]


@pytest.mark.parametrize("secret_stays", [True, False])
def test_a_memo_is_stored_redacted_and_its_connector_gets_it_whole(lasting, store_url, secret_stays):
    memo = {"state": {"card": CARD, "again": 4111111111111111, "items": 2}}
    first = lasting.start([Session("s"), Memo(memo), Text("Ok."), Done()], rules=[redacting()]).say()
    assert not places_with(store_url, "1111 1111") + places_with(store_url, "1111111111")

    secret = SECRET if secret_stays else "another"
    lasting.adapter.reload(keys=[{"name": "shop", "secret": secret}])
    Shop(lasting.adapter.http(secret=secret)).say(after=first.id)
    assert lasting.found[-1][1] == (
        memo if secret_stays else {"state": {"card": "[card]", "again": 0, "items": 2}}
    )


def test_when_chooses_by_the_request_or_by_the_answer(serve, engine):
    rules = [
        redacting(when='user != "auditor"'),
        {"name": "pin", "on": ["output"], "when": 'answer.contains("PIN")', "redact": {"pattern": r"\b7+\b"}},
    ]
    http = serve(rules=rules).http()
    assert Shop(http, "auditor").say(f"{CARD} or 77").texts == [f"re: {CARD} or 77"]
    assert (
        deltas(Shop(http, "ann").events(f"{CARD} or 77 is the PIN")) == "re: [card] or [redacted] is the PIN"
    )


def test_a_rule_on_output_that_cannot_be_evaluated_refuses_before_the_agent_acts(serve, engine):
    reply = Shop(serve(rules=[redacting(when="vars.plan == 1")]).http()).post()
    assert (reply.status_code, reply.json()["error"]["code"], engine.requests) == (403, "rule_failed", [])


def test_an_audit_holds_nothing_back_and_counts(serve, engine, logs):
    shop, hold = Shop(serve(rules=[redacting(mode="audit")]).http()), Hold()
    engine.script(text("4111 1111"), hold, text(" 1111 1111"), DONE)
    with shop.running() as running:
        assert deltas(running.events) == "4111 1111"
        hold.release()
        assert shown(running.finish()) == [("message", CARD)]
    [hit] = wait_until(lambda: lines(logs, "rule_hit"))
    assert (hit["on"], hit["mode"], hit["action"]) == ("output", "audit", "redact")


def test_a_takeover_goes_on_under_the_same_rule_though_the_request_is_gone(lasting, store_url):
    rule = redacting(when='headers[?"x-team"].orValue("") == "blue" && vars.plan == "free"')
    half = [FOUND, Session("s"), Text(f"Not {CARD} but 4111 1111"), HANGS]
    lasting.start(half, [Session("s"), Text(f"Not {CARD} but {CARD}."), Done()], rules=[rule])
    response_id, events = lasting.stream(headers={"x-team": "blue"}, metadata={"plan": "free"})

    lasting.adapter.restart()

    assert deltas(events) == "Not [card] but "
    assert shown(lasting.ended(response_id)) == [("message", "Not [card] but [card].")]
    assert not places_with(store_url, "4111 1111") + places_with(store_url, "x-team")


def test_the_playground_shows_no_more_than_the_caller_gets(serve, engine):
    operator = Operator(serve(keys=KEYS, rules=[redacting()]).url).sign_in()
    engine.script(*cut(SAID, 8), DONE)
    reply = operator.play()
    assert deltas(lines_of(reply, "event")) == WANTED
    assert ["text"] in [row.get("events") for row in lines_of(reply, "row")]
    assert "111 1" not in reply.text
    assert operator.read("overview")["rule_hits"] == [{"rule": "cards", "on": "output", "hits": 1}]
