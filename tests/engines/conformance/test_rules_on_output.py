"""Rules on output, before real engines: the text on every front, and pauses that a rule has touched."""

import json

import pytest

from tests.api.guarding.service import NO, rejecting
from tests.api.rejoining.lasting import deltas, shown
from tests.engines.calls import answer, approval_requests, say
from tests.engines.conformance.stack import VISIBLE
from tests.engines.conformance.targets.langgraph import LANGGRAPH
from tests.engines.conformance.test_conformance import every
from tests.support.adapter import BASES
from tests.support.stored import places_with
from tests.support.websocket import Socket

pytestmark = pytest.mark.engines
SECRETS = ["4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "ann@example.com", "+44 20 7946 0958"]
SAID = "Parcel 9400111899223197428490, due 2027-01-04: {} and {}, of {} on {}."
DETECTORS = {"name": "all", "on": ["output"], "redact": {"detect": ["card", "iban", "email", "phone"]}}


@pytest.fixture
def ruled(serve, stack, target):
    def start(*rules):
        agent = VISIBLE | target.settings(stack.tap.url)
        return serve(rules=list(rules), agents={"agent": agent, "a": agent})

    return start


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("target", [LANGGRAPH], ids=["langgraph"])
def test_an_answer_is_redacted_or_rejected_on_every_front(ruled, base):
    adapter = ruled(DETECTORS, rejecting('answer.contains("Lumen")', keys=["other"]))
    for secret, prompt, wanted in (
        ({}, f"echo {SAID.format(*SECRETS)}", SAID.format(*["[redacted]"] * 4)),
        ({"secret": "other"}, "echo It is called Lumen.", NO),
    ):
        client, messages = adapter.openai(base, **secret), [{"role": "user", "content": prompt}]
        events = [event.to_dict() for event in client.responses.create(model="a", input=prompt, stream=True)]
        chunks = client.chat.completions.create(model="a", messages=messages, stream=True)
        with Socket(adapter, base, **secret) as socket:
            socket.send(prompt)
            on_a_socket = socket.rest()
        assert {
            deltas(events),
            deltas(on_a_socket),
            "".join(chunk.choices[0].delta.content or "" for chunk in chunks),
            client.responses.create(model="a", input=prompt).output_text,
            client.chat.completions.create(model="a", messages=messages).choices[0].message.content,
        } == {wanted}
        assert sum("delta" in event for event in events) > 5 or wanted == NO

    # The graph itself still has what it said, and this reply repeats it.
    after = client.responses.create(model="a", input="hi", previous_response_id=events[-1]["response"]["id"])
    assert shown(after.to_dict()) == [("message", NO)]


@pytest.mark.parametrize("target", [LANGGRAPH], ids=["langgraph"])
def test_a_tools_result_is_stored_redacted(ruled, store_url):
    response = say(ruled({"name": "city", "on": ["output"], "redact": {"pattern": "Oslo"}}).openai(), "tool")
    assert json.loads(response.output[0].arguments) == {"city": "[redacted]"}
    assert "sunny in [redacted]" in response.output_text and not places_with(store_url, "Oslo")


@every("approvals")
def test_an_approved_action_runs_as_the_engine_asked_though_its_request_was_redacted(ruled, target):
    adapter = ruled({"name": "most", "on": ["output"], "redact": {"pattern": r"[aeiou5]"}})
    paused = say(adapter.openai(), target.prompt("pause"))
    assert "[redacted]" in paused.output_text and approval_requests(paused)

    adapter.reload(rules=[])

    assert target.approved in say(adapter.openai(), answer(paused, True), paused).output_text


@every("approvals")
def test_a_pause_in_a_rejected_answer_is_never_approved_and_the_thread_goes_on(ruled, target):
    adapter = ruled(rejecting("true"))
    rejected = adapter.openai().responses.create(model="agent", input=target.prompt("pause"))
    assert (rejected.status, rejected.output_text, approval_requests(rejected)) == ("incomplete", NO, [])

    adapter.reload(rules=[])

    after = say(adapter.openai(), "yes", rejected)
    assert after.status == "completed" and target.approved not in after.output_text
