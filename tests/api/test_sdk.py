"""The official SDK, unmodified, under each base."""

import openai
import pytest

from tests.support.adapter import BASES, STATEFUL
from tests.support.engine import DONE, failure, text, tool
from tests.support.processes import wait_until

pytestmark = pytest.mark.parametrize("base", BASES)


def test_three_turns_share_one_session_across_a_restart(adapter, engine, base):
    responses = adapter.openai(base).responses
    first = responses.create(model="a", input="one")
    *_, last = responses.create(model="a", input="two", previous_response_id=first.id, stream=True)
    adapter.restart()
    with responses.stream(model="a", input="three", previous_response_id=last.response.id) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        third = stream.get_final_response()

    assert (first.output_text, last.response.output_text, deltas) == ("re: one", "re: two", ["re: ", "three"])
    assert [(sent["input"]["session_id"], sent["history"]) for sent in engine.requests] == [
        (None, []),
        ("s1", []),
        ("s1", []),
    ]
    stored = responses.retrieve(third.id)
    assert (stored.output_text, stored.previous_response_id) == ("re: three", last.response.id)
    assert (stored.usage.input_tokens, stored.usage.total_tokens) == (3, 5)
    said = [item.content[0].text for item in responses.input_items.list(third.id, order="asc", limit=2)]
    assert said == ["one", "re: one", "two", "re: two", "three"]
    responses.delete(third.id)
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(third.id)


def test_reasoning_and_tools_show(serve, engine, base):
    engine.script({"type": "reasoning", "delta": "Hm."}, *tool(), text("Sunny."), DONE)
    responses = serve(agent={"show": ["reasoning", "tools"]}).openai(base).responses
    with responses.stream(model="a", input="weather?") as stream:
        thought, call, message = stream.get_final_response().output
    assert thought.summary[0].text == "Hm."
    assert (call.type, call.name, call.arguments, call.output) == (
        "mcp_call",
        "weather",
        '{"city":"Oslo"}',
        "sunny",
    )
    assert message.content[0].text == "Sunny."


def test_cancel_keeps_the_text_and_stops_the_engine(adapter, engine, base):
    hold, responses = engine.hold(), adapter.openai(base).responses
    stream = responses.create(model="a", input="go", stream=True)
    response_id = next(stream).response.id
    next(event for event in stream if event.type == "response.output_text.delta")
    running = responses.retrieve(response_id)
    cancelled = responses.cancel(response_id)

    assert (running.status, running.output_text) == ("in_progress", "so far")
    assert (cancelled.status, cancelled.output_text) == ("cancelled", "so far")
    assert [*stream][-1].type == "response.incomplete"
    assert engine.await_cancels() == [{"session_id": "s1", "response_id": response_id}]
    wait_until(lambda: hold.abandoned)
    later = "completed" if base == STATEFUL else "cancelled"
    assert responses.retrieve(response_id).status == responses.cancel(response_id).status == later


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_raises_and_is_not_retried(adapter, engine, base, stream):
    engine.script(text("Start"), failure())
    with pytest.raises(openai.APIError) as raised:
        list(adapter.openai(base, max_retries=2).responses.create(model="a", input="go", stream=stream))
    assert raised.value.code == "upstream_error"
    assert len(engine.requests) == 1
