"""The real ADK server behind `adapter serve`: what the conformance suite does not ask of every engine."""

import base64

import httpx
import openai
import pytest

from tests.engines.calls import answer, deltas, items, say, seen
from tests.engines.conformance.target import AGENTS
from tests.engines.conformance.targets.adk import ADK
from tests.engines.conformance.test_beyond_text import LOCATE, Order, annotations
from tests.support.manual import snippet

pytestmark = pytest.mark.engines
OFFER = {"model": "rich", "tools": [LOCATE]}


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


def outputs(asked, output="Bergen"):
    calls = items(asked, "function_call")
    return [{"type": "function_call_output", "call_id": call.call_id, "output": output} for call in calls]


def test_the_recipe_in_the_docs_is_the_one_that_runs_here():
    recipe = (AGENTS / "adk/scripted/callers_tools.py").read_text()

    assert recipe == snippet("docs/engines/adk.md", "python")


def test_tools_are_offered_for_one_turn_and_only_if_the_operator_allows(client):
    first = say(client, "hello", **OFFER)
    others = [
        say(client, "again", first, model="rich"),
        say(client, "hello", **OFFER, tool_choice="none"),
        say(client, "hello", tools=[LOCATE]),
    ]

    assert ["locate" in seen(each)["offered"] for each in (first, *others)] == [True, False, False, False]


def test_a_var_cannot_stand_in_for_the_tools(client):
    with pytest.raises(openai.BadRequestError, match="temp:tools"):
        say(client, "hello", model="rich", extra_body={"vars": {"temp:tools": []}})


def test_a_callers_tool_does_not_take_the_place_of_the_agents_own(client):
    response = say(client, "tool", model="rich", tools=[LOCATE | {"name": "weather"}])

    assert "sunny" in response.output_text and not items(response, "function_call")


def test_an_output_reaches_the_model_beside_the_result_of_the_agents_own_tool(client):
    asked = say(client, "both", **OFFER)

    answered = say(client, outputs(asked), asked, **OFFER)

    assert [call.name for call in items(asked, "mcp_call")] == ["weather"]
    assert "sunny" in answered.output_text and "Bergen" in answered.output_text


def test_instructions_and_an_image_need_no_run_beside_the_outputs(client):
    asked = say(client, "locate", **OFFER)
    image = [{"type": "input_image", "image_url": "data:image/png;base64,aGk="}]

    answered = say(client, outputs(asked, image), asked, **OFFER, instructions="Be brief.")

    assert answered.output_text.startswith("Result: ") and answered.output_text.endswith(" and image/png")


def test_a_message_follows_the_outputs_that_it_came_with(client):
    asked = say(client, "locate", **OFFER)

    answered = say(client, [*outputs(asked), {"role": "user", "content": "think"}], asked, **OFFER)

    assert [item.content[0].text for item in items(answered, "message")] == [
        'Result: {"result": "Bergen"}',
        "42",
    ]


def test_an_abandoned_call_is_closed(client):
    asked = say(client, "locate", **OFFER)

    told = seen(say(client, "never mind", asked, **OFFER))

    assert told["results"] == [{"error": "The caller did not run this tool."}]


def test_a_fork_knows_what_the_callers_tool_gave(client):
    asked = say(client, "locate", **OFFER)
    answered = say(client, outputs(asked), asked, **OFFER)
    first = seen(say(client, "thanks", answered, **OFFER))

    fork = seen(say(client, "again", answered, **OFFER))

    assert fork["session"] != first["session"]
    assert (fork["results"], fork["history"]) == ([{"result": "Bergen"}], first["history"])


def test_the_tool_that_adk_makes_up_for_a_schema_is_hidden(client):
    response = client.responses.parse(model="typed", input="order", text_format=Order)

    assert [item.type for item in response.output] == ["message"]


def test_an_image_in_a_reply_comes_once(client):
    response = say(client, "draw", model="rich")

    [image], [file] = items(response, "image_generation_call"), annotations(response)
    made = b"\x89PNG\r\n\x1a\n\xfb\xff\xfe\xff"
    assert base64.b64decode(image.result) == client.files.content(file.file_id).content == made


def test_an_erasure_takes_a_users_artifacts_and_blanks_their_state(client, stack):
    state = {"extra_body": {"vars": {"user:plan": "gold"}}}
    said = {name: seen(say(client, "hello", user=name, **state)) for name in ("erased", "other")}
    with httpx.Client(base_url=f"{stack.engine.url}/apps/scripted/users", trust_env=False) as direct:
        routes = [f"/{each['user']}/sessions/{each['session']}/artifacts" for each in said.values()]
        for route in routes:
            for name in ("2026/a #1.csv", "user:b.txt"):
                direct.post(route, json={"filename": name, "artifact": {"text": "zebra"}}).raise_for_status()

        assert stack.erase("erased").returncode == 0

        assert [len(direct.get(route).json()) for route in routes] == [0, 2]
        assert direct.get(f"/{said['erased']['user']}/sessions").json() == []
    assert [seen(say(client, "hello", user=name))["plan"] for name in said] == [None, "gold"]
