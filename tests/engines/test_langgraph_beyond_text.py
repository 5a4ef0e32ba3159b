"""The caller's tools in each of LangGraph's ways, typed results and files, on the real server."""

import json

import openai
import pytest

from tests.engines.calls import answer, deltas, items, say, seen
from tests.engines.conformance.targets.langgraph import LANGGRAPH
from tests.engines.conformance.test_beyond_text import LOCATE
from tests.support.processes import wait_until

pytestmark = pytest.mark.engines
EVERY_WAY = pytest.mark.parametrize("model", ["copilot", "handwritten", "headless"])
PLACES = {"1001": "Bergen", "1002": "Oslo"}


@pytest.fixture
def target():
    return LANGGRAPH


@pytest.fixture
def ask(stack, model):
    def ask(given, after=None, **options):
        return say(stack.client, given, after, **{"model": model, "tools": [LOCATE], **options})

    return ask


def outputs(asked):
    places = {
        each.call_id: PLACES[json.loads(each.arguments)["order"]] for each in items(asked, "function_call")
    }
    return [
        {"type": "function_call_output", "call_id": key, "output": place} for key, place in places.items()
    ]


@EVERY_WAY
def test_parallel_calls_get_their_outputs_and_no_words_are_repeated(ask):
    asked = ask("locate locate-other", ask("hello"))
    answered = ask(outputs(asked), asked)

    assert [item.type for item in asked.output] == ["message", "function_call", "function_call"]
    assert asked.output_text == "On it."
    assert [item.type for item in answered.output] == ["message"]
    assert sorted(seen(answered)["results"]) == ["Bergen", "Oslo"]
    assert seen(answered)["history"] == ["hello"]


@EVERY_WAY
def test_a_message_can_come_with_the_outputs(ask):
    asked = ask("locate")
    answered = ask([*outputs(asked), {"role": "user", "content": "thanks"}], asked)

    last = seen(answered)
    assert (last["results"], last["history"], last["prompt"]) == (["Bergen"], ["locate"], "thanks")


@EVERY_WAY
def test_an_abandoned_call_is_closed(ask):
    assert seen(ask("never-mind", ask("locate")))["results"] == ["The caller did not run this tool."]


@pytest.mark.parametrize("model", ["copilot", "headless"])
def test_an_output_reaches_the_model_though_the_graph_ran_its_own_tool_beside_the_call(ask):
    asked = ask("locate stock")
    answered = ask(outputs(asked), asked)

    assert [(call.name, call.output) for call in items(asked, "mcp_call")] == [("stock", "3 lamps")]
    assert sorted(seen(answered)["results"]) == ["3 lamps", "Bergen"]


@pytest.mark.parametrize("model", ["copilot"])
def test_a_call_beside_one_that_needs_approval_comes_after_the_approval(ask):
    paused = ask("locate refund")
    asked = ask(answer(paused, True), paused)

    assert not items(paused, "function_call")
    assert sorted(seen(ask(outputs(asked), asked))["results"]) == ["Bergen", "refunded"]


@pytest.mark.parametrize("model", ["copilot", "handwritten"])
def test_tools_hold_for_one_turn(ask):
    first = ask("hello")

    assert "locate" in seen(first)["offered"]
    assert "locate" not in seen(ask("again", first, tools=[]))["offered"]


@pytest.mark.parametrize("model", ["handwritten"])
@pytest.mark.parametrize(
    ("choice", "offered", "forced"),
    [
        ("none", [], None),
        ("required", ["locate", "other"], "any"),
        ({"type": "function", "name": "other"}, ["other"], "other"),
    ],
)
def test_the_tool_choice_reaches_the_model(ask, choice, offered, forced):
    report = seen(ask("hello", tools=[LOCATE, LOCATE | {"name": "other"}], tool_choice=choice))

    assert (report["offered"], report["choice"]) == (offered, forced)


@pytest.mark.parametrize("model", ["handwritten"])
def test_a_graph_that_ends_on_a_call_that_was_not_offered_fails_the_turn(ask):
    with pytest.raises(openai.APIError, match="`stock`, which the caller has not offered"):
        ask("stock")


@pytest.mark.parametrize("model", ["rich-typed"])
def test_a_tool_that_the_graph_runs_is_its_own_whatever_the_caller_offers(ask):
    response = ask("stock", tools=[LOCATE | {"name": "stock"}])

    assert [item.type for item in response.output if "call" in item.type] == ["mcp_call"]


def test_the_log_tells_of_a_graph_that_has_no_key_for_tools(stack):
    assert seen(say(stack.client, "hello", model="rich-typed", tools=[LOCATE]))["offered"] == [
        "stock",
        "Order",
    ]
    wait_until(lambda: "graph_takes_no_tools" in stack.adapter.output(), what="the log to tell")


def test_copilotkits_middleware_does_not_hold_the_text_back(stack):
    assert deltas(stack.client, "hello", model="copilot")[0] == "saw "


def test_the_call_that_carries_a_structured_result_is_hidden(stack):
    response = say(stack.client, "order", say(stack.client, "stock", model="typed"), model="typed")

    assert not items(response, "mcp_call")
    assert response.output_text.endswith('{"item":"lamp","days":2}')


def test_a_file_that_is_not_shown_is_named(stack):
    assert say(stack.client, "report").output_text == "[The agent made a file, not shown: report.csv]"
