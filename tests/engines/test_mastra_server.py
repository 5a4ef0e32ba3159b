"""The recipe for Mastra against its real server, in what the conformance suite leaves out."""

import openai
import pytest

from tests.engines.calls import answer, approval_requests, items, say, seen
from tests.engines.conformance.targets.mastra import MASTRA
from tests.engines.mapped.turns import shown

pytestmark = pytest.mark.engines


@pytest.fixture
def target():
    return MASTRA


@pytest.mark.parametrize(
    ("prompt", "reason", "text"),
    [
        ("long", "max_output_tokens", "It is"),
        ("loop", "max_output_tokens", ""),
        ("blocked", "content_filter", "that must not be asked"),
        ("forbidden", "content_filter", ""),
    ],
)
def test_a_run_that_was_stopped_short_is_not_complete(stack, prompt, reason, text):
    response = stack.client.responses.create(model="agent", input=prompt)

    assert (response.status, response.incomplete_details.reason) == ("incomplete", reason)
    assert response.output_text == text


@pytest.mark.parametrize("prompt", ["forbidden", "secret"])
def test_a_stream_that_has_had_text_which_a_processor_changes_fails(stack, prompt):
    with pytest.raises(openai.APIError) as raised:
        say(stack.client, prompt, model=prompt)
    assert raised.value.code == "answer_rewritten"


def test_a_processors_rewrite_is_the_answer(stack):
    assert stack.client.responses.create(model="agent", input="secret").output_text == "It is [hidden]"
    assert say(stack.client, "secret", model="final").output_text == "It is [hidden]"


def test_an_approval_request_names_the_call(stack):
    [request] = approval_requests(say(stack.client, "pause"))
    assert (request.name, request.arguments) == ("refund", '{"amount":5}')


def test_words_before_a_call_or_a_pause_come_once(stack):
    paused = say(stack.client, "pause")
    resumed = say(stack.client, answer(paused, True), paused)

    assert shown(say(stack.client, "tool")) == [
        "Let me see.",
        ("weather", '{"city":"Oslo"}', '"sunny"'),
        'Result: ["sunny"]',
    ]
    assert shown(resumed) == [("refund", '{"amount":5}', '"refunded 5"'), 'Result: ["refunded 5"]']


def test_a_thread_goes_on_after_an_approval_and_a_refusal(stack):
    response = say(stack.client, "first")
    for approve in (True, False):
        paused = say(stack.client, "pause", response)
        response = say(stack.client, answer(paused, approve), paused, instructions="Be brief.")
        assert ("refunded 5" in response.output_text) == approve

    last = say(stack.client, "last", response)

    assert seen(last)["history"][0] == "first" and items(last, "mcp_call") == []
