"""The real ADK server behind `adapter serve`: what the conformance suite does not ask of every engine."""

import openai
import pytest

from tests.engines.calls import answer, deltas, items, say, seen
from tests.engines.conformance.targets.adk import ADK

pytestmark = pytest.mark.engines


@pytest.fixture
def target():
    return ADK


@pytest.fixture
def client(stack):
    return stack.client


def test_one_end_users_state_never_reaches_another(client):
    say(client, "hello", user="gold member", extra_body={"vars": {"user:plan": "gold"}})
    say(client, "hello", extra_body={"vars": {"user:plan": "anonymous"}})

    plans = [seen(say(client, "hello", user=user))["plan"] for user in ("gold member", "other", openai.omit)]

    assert plans == ["gold", None, None]


def test_state_that_all_users_share_is_refused(client, stack):
    with pytest.raises(openai.BadRequestError, match="app:plan"):
        say(client, "hello", extra_body={"vars": {"app:plan": "gold"}})
    assert stack.tap.runs == 0


def test_instructions_in_a_var_leave_no_trace_in_the_session(client):
    first = say(client, "hello", model="slot", instructions="Be brief.")
    second = seen(say(client, "again", first, model="slot"))

    assert seen(first)["instructions"] == "Be brief."
    assert (second["instructions"], second["history"][0]) == ("", "hello")


def test_seeded_answers_are_the_agents_own_though_its_app_has_another_name(client):
    messages = [("user", "old q"), ("assistant", "old a"), ("user", "hello")]

    response = say(client, [{"role": role, "content": text} for role, text in messages], model="team")

    assert seen(response)["history"] == ["old q", "model:old a"]


def test_an_agent_that_was_handed_the_conversation_is_streamed_in_later_turns(client):
    handed_over = say(client, "transfer", model="team")

    assert [call.name for call in items(handed_over, "mcp_call")] == ["transfer_to_agent"]
    assert handed_over.output_text.startswith("One moment.")
    assert deltas(client, "hello", handed_over, model="team")[0] == "saw "


@pytest.mark.parametrize(
    ("agent", "pieces"), [("pipeline", ["the answer"]), ("named-pipeline", ["the", " ", "answer"])]
)
def test_only_the_last_step_of_a_workflow_is_the_answer(client, agent, pieces):
    assert deltas(client, "hello", model=agent) == pieces


def test_a_confirmed_call_shows_its_true_result(client):
    paused = say(client, "pause")

    resumed = say(client, answer(paused, True), paused)

    calls = [call for response in (paused, resumed) for call in items(response, "mcp_call")]
    assert [(call.name, call.status, call.output, call.error) for call in calls] == [
        ("refund", "incomplete", None, None),
        ("refund", "completed", "refunded 5", None),
    ]


def test_a_request_for_input_is_answered_with_text(client):
    paused = say(client, "ask")

    assert paused.output_text == "Which colour?"
    assert say(client, "green", paused).output_text == 'Result: {"result": "green"}'


def test_a_blocked_reply_is_incomplete(client):
    response = client.responses.create(model="agent", input="blocked")

    assert (response.status, response.incomplete_details.reason) == ("incomplete", "content_filter")


def test_an_unknown_app_fails_the_turn_and_the_error_lists_the_right_ones(client):
    with pytest.raises(openai.APIError, match=r"no app.*pipeline"):
        say(client, "hi", model="missing")
