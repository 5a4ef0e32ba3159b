"""A caller who asks for JSON gets one message of it, or an error."""

import pytest
from pydantic import BaseModel

from tests.support.engine import DONE, pause, text, tool
from tests.support.schemas import data, wanting
from tests.support.shop import Shop, refusal, user


class Order(BaseModel):
    number: int
    items: list[str]


ORDER = Order(number=7, items=["lamp"])
JSON = ORDER.model_dump_json()


ANSWERS = {
    "bare": [text(JSON[:5]), text(JSON[5:])],
    "fenced": [text(f"```json\n{JSON}\n```\n")],
    "after a preamble": [text("Let me look."), *tool(), text(JSON)],
    "the engine's own result": [text("Here it is."), data(ORDER.model_dump())],
}


@pytest.mark.parametrize("show", [[], ["tools", "reasoning"]])
@pytest.mark.parametrize("script", ANSWERS.values(), ids=ANSWERS)
def test_the_sdk_parses_the_answer_on_every_front(serve, engine, script, show):
    client = serve(agent={"show": show}).openai()
    for _ in range(4):
        engine.script(*script, DONE)

    response = client.responses.parse(model="a", input="hi", text_format=Order)
    assert (response.output_parsed, response.output_text) == (ORDER, JSON)
    assert engine.last["format"] == response.text.format.to_dict()
    with client.responses.stream(model="a", input="hi", text_format=Order) as events:
        assert events.get_final_response().output_parsed == ORDER

    sent = engine.last["format"]
    body = {"model": "a", "messages": [user("hi")], "response_format": Order}
    assert client.chat.completions.parse(**body).choices[0].message.parsed == ORDER
    assert engine.last["format"] == sent
    with client.chat.completions.stream(**body) as chunks:
        assert chunks.get_final_completion().choices[0].message.parsed == ORDER
    assert client.responses.retrieve(response.id).output_text == JSON


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([text("secret prose")], "it is not JSON"),
        ([], "it is not JSON"),
        ([data({"number": "secret"})], "$.number"),
    ],
)
def test_a_result_that_breaks_a_strict_schema_fails_and_is_not_kept(shop, engine, script, cause):
    fields = wanting({"type": "object", "properties": {"number": {"type": "integer"}}})
    engine.script(*script, DONE)
    reply = shop.post(**fields)
    assert refusal(reply) == (424, "invalid_output") and cause in reply.json()["error"]["message"]
    assert "secret" not in reply.text and shop.read(reply.headers["x-response-id"]).output == []

    engine.script(*script, DONE)
    events = shop.events(**fields)
    assert [event["type"] for event in events[2:]] == ["error", "response.failed"]
    assert events[2]["code"] == "invalid_output"


@pytest.mark.parametrize(
    "fields", [wanting({"type": "array"}, False), {"text": {"format": {"type": "json_object"}}}]
)
def test_without_strict_any_json_will_do_and_other_text_comes_whole(shop, engine, fields):
    engine.script(text("So:"), *tool(), text(JSON), DONE)
    assert shop.say(**fields).texts == [JSON]
    engine.script(text("So:"), *tool(), text("I cannot."), DONE)
    said = shop.say(**fields)
    assert said.texts == ["So:\n\nI cannot."] and "x-adapter-ignored" not in said.headers


def test_a_pause_and_a_cut_off_answer_are_not_checked(shop, engine):
    engine.script(pause(question="Sure?"), DONE)
    assert shop.say(**wanting({"type": "object"})).texts == ["Sure?"]
    engine.script(text('{"numb'), DONE | {"reason": "max_output_tokens"})
    said = shop.say(**wanting({"type": "object"}))
    assert (said.status, said.texts) == ("incomplete", ['{"numb'])


def test_a_structured_result_is_a_plain_turns_answer_only_if_there_is_no_text(shop, engine):
    engine.script(data({"a": 1}), DONE)
    assert shop.say().texts == ['{"a":1}']
    engine.script(text("Done."), data({"a": 1}), DONE)
    assert shop.say().texts == ["Done."]


def test_omit_keeps_the_schema_from_the_engine_and_still_checks_it(serve, engine):
    shop = Shop(serve(agent={"omit": ["format"]}).http())
    engine.script(data([]), DONE)
    assert refusal(shop.post(**wanting({"type": "object"}))) == (424, "invalid_output")
    assert "format" not in engine.last
