"""Pauses with more conversation around them, which these connectors must rebuild or resume."""

import pytest

from tests.engines.calls import answer, items, say, seen
from tests.engines.conformance.targets import a2a, ag_ui, openai_style

TARGETS = [each for each in (*a2a.TARGETS, *ag_ui.TARGETS, *openai_style.TARGETS) if "approvals" in each.can]
pytestmark = [pytest.mark.engines, pytest.mark.parametrize("target", TARGETS, ids=lambda each: each.name)]


def test_each_of_several_pauses_gets_its_own_answer_and_the_thread_goes_on(target, stack):
    client = stack.client
    response = say(client, "tool", say(client, "first"))

    for approve in (True, False, True):
        paused = say(client, "pause", response)
        response = say(client, answer(paused, approve), paused)
        assert (target.approved in response.output_text) == approve
    last = say(client, "last", response)

    assert seen(last)["history"][0] == "first"
    assert items(last, "mcp_call") == []


def test_a_fork_from_a_pause_does_not_run_the_waiting_call(target, stack):
    paused = say(stack.client, "pause")
    say(stack.client, answer(paused, False), paused)

    fork = say(stack.client, "hello", paused)

    assert "hello" in seen(fork)["prompt"]
    assert items(fork, "mcp_call") == []


def test_instructions_and_a_reason_do_not_get_in_the_way_of_an_answer(target, stack):
    paused = say(stack.client, "pause")

    given = answer(paused, False, reason="too much")
    text = say(stack.client, given, paused, instructions="Be brief.").output_text

    assert "too much" in text
    assert target.approved not in text
