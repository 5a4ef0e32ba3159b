"""The caller's tools, a typed result, citations, files and progress, on each engine that has them."""

import json

import pytest
from pydantic import BaseModel

from tests.engines.calls import items, say, seen
from tests.engines.conformance.target import discover

pytestmark = pytest.mark.engines
LOCATE = {
    "type": "function",
    "name": "locate",
    "description": "Finds an order.",
    "parameters": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
}


class Order(BaseModel):
    item: str
    days: int


def every(capability):
    chosen = [
        pytest.param(each, each.agent_for.get(capability, "rich"), id=each.name)
        for each in discover()
        if capability in each.can and capability not in each.proven_by
    ]
    return pytest.mark.parametrize(("target", "model"), chosen)


def annotations(response):
    return [each for item in items(response, "message") for part in item.content for each in part.annotations]


@every("client_tools")
def test_the_callers_tool_is_called_and_its_output_reaches_the_engine(target, model, stack):
    asked = say(stack.client, target.prompt("locate"), model=model, tools=[LOCATE])
    [call] = items(asked, "function_call")
    assert (call.name, json.loads(call.arguments)) == ("locate", {"order": "1001"})
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Bergen"}

    answered = say(stack.client, [output], asked, model=model, tools=[LOCATE])

    assert "Bergen" in answered.output_text
    assert [item.type for item in asked.output + answered.output if "call" in item.type] == ["function_call"]
    assert seen(say(stack.client, "thanks", answered, model=model, tools=[LOCATE]))["prompt"] == "thanks"


@every("client_tools")
def test_a_message_abandons_the_callers_tool_and_the_thread_goes_on(target, model, stack):
    first = say(stack.client, "remember-me", model=model, tools=[LOCATE])
    asked = say(stack.client, target.prompt("locate"), first, model=model, tools=[LOCATE])
    assert items(asked, "function_call")

    told = json.dumps(seen(say(stack.client, "never-mind", asked, model=model, tools=[LOCATE])))

    assert [told.count(each) for each in ("remember-me", "never-mind")] == [1, 1]


@every("format")
def test_parse_gets_a_typed_result(target, model, stack):
    response = stack.client.responses.parse(model=model, input=target.prompt("order"), text_format=Order)

    assert response.output_parsed == Order(item="lamp", days=2)


@every("citations")
def test_a_citation_points_at_its_words(target, model, stack):
    response = say(stack.client, target.prompt("cite"), model=model)

    [source] = annotations(response)
    assert response.output_text == "Blåbær 🫐 keep for a week."
    assert source.url == "https://example.com/berries"
    assert response.output_text[source.start_index : source.end_index] == "a week"


@every("made_files")
def test_a_made_file_can_be_downloaded(target, model, stack):
    [file] = annotations(say(stack.client, target.prompt("report"), model=model))

    assert stack.client.files.content(file.file_id).content == b"lamp,2"


@every("progress")
def test_progress_comes_as_reasoning_and_only_if_it_is_shown(target, model, stack):
    shown, plain = (say(stack.client, target.prompt("steps"), model=each) for each in (model, "agent"))

    reports = [part.text for item in items(shown, "reasoning") for part in item.summary or item.content]
    assert "Searching" in " ".join(reports)
    assert shown.output_text == "Found it"
    assert "Searching" not in plain.model_dump_json()
