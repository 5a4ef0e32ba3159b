"""The Agno preset against the real AgentOS, in what the conformance suite leaves out."""

import json
import re
import tomllib

import httpx
import openai
import pytest
from pydantic import BaseModel

from tests.engines.calls import answer, approval_requests, items, read_until, say, seen, streamed
from tests.engines.conformance.targets.agno import AGNO, TEAM
from tests.engines.mapped.turns import annotations, downloaded, failure, shown, tokens, with_files
from tests.support.manual import snippet
from tests.support.processes import wait_until

pytestmark = pytest.mark.engines
agent_and_team = pytest.mark.parametrize("model", ["agent", "team"])


@pytest.fixture
def target():
    return AGNO


@pytest.fixture
def client(stack):
    return stack.client


def refunds(stack):
    return re.findall("refund: (.*)", stack.engine.output())


def exists(stack, session):
    return httpx.get(f"{stack.engine.url}/sessions/{session}", trust_env=False).status_code != 404


def test_the_agents_of_the_docs_are_those_of_the_tests():
    config = snippet("docs/engines/agno.md", "toml")
    support, desk = tomllib.loads(config)["agents"].values()
    assert support.items() >= AGNO.settings(support["url"]).items()
    assert desk == AGNO.settings(desk["url"]) | TEAM


@pytest.mark.parametrize(
    ("model", "prompt"), [("agent", ""), ("team", ""), ("team", "delegate "), ("stateless", "")]
)
def test_each_confirmation_of_a_pause_gets_its_own_answer(client, stack, model, prompt):
    before, large = refunds(stack), 2**70 + 1
    paused = say(client, f"{prompt}refund 1 2 {large}", model=model)
    given = answer(paused, True)
    given[1] |= {"approve": False, "reason": "too much"}
    assert [json.loads(each.arguments)["amount"] for each in approval_requests(paused)] == [1, 2, large]
    assert refunds(stack) == before

    resumed = say(client, given, paused, model=model)

    assert refunds(stack) == [*before, "1", str(large)]
    assert "too much" in resumed.output_text
    assert [call.output for call in items(resumed, "mcp_call")] == ["refunded 1", f"refunded {large}"]


@agent_and_team
def test_a_run_that_pauses_again_asks_only_for_what_is_new(client, stack, model):
    before = refunds(stack)
    first = say(client, "twice", model=model)
    second = say(client, answer(first, True), first, model=model)
    last = say(client, answer(second, True), second, model=model)

    assert [request.arguments for request in approval_requests(second)] == ['{"amount":2}']
    assert refunds(stack) == [*before, "1", "2"]
    assert seen(say(client, "thanks", last, model=model))["history"][0] == "twice"


@pytest.mark.parametrize("prompt", ["form", "outside"])
def test_a_pause_that_is_no_confirmation_fails_the_turn(client, prompt):
    assert "can only answer a confirmation" in failure(client, prompt)[0]


def test_a_team_answers_with_its_leaders_words_and_counts_its_members_tokens(client):
    response = say(client, "delegate tool", model="team")

    assert [call.name for call in items(response, "mcp_call")] == ["delegate_task_to_member", "weather"]
    assert response.output_text == "Result: Let me see.Result: sunny"
    assert tokens(response) == (44, 28)


def test_a_team_remembers_and_its_session_goes_with_the_thread(client, stack):
    first = say(client, "one", model="team", extra_body={"vars": {"tenant": "acme"}})
    told = seen(second := say(client, "two", first, model="team"))
    assert (told["history"][0], told["vars"]) == ("one", "acme") and exists(stack, told["session"])

    client.responses.delete(second.id)

    wait_until(lambda: not exists(stack, told["session"]))


def test_a_teams_failure_fails_the_turn_and_a_members_does_not(client):
    assert "scripted failure" in failure(client, "fail", model="team")[0]
    assert say(client, "delegate fail", model="team").output_text.startswith("Result: ")


def test_a_teams_run_is_cancelled(client, stack):
    waiting, stopped = stack.waiting_runs(), stack.stopped_runs()
    running = read_until(stream := streamed(client, "slow 60", model="team"), "tick ")
    wait_until(lambda: stack.waiting_runs() > waiting, 30)

    client.responses.cancel(running.id)

    assert list(stream)[-1].type == "response.incomplete"
    wait_until(lambda: stack.stopped_runs() > stopped, 30)


@agent_and_team
def test_a_post_hook_has_the_last_word(client, model):
    assert client.responses.create(model=model, input="secret").output_text == "It is [hidden]"
    with pytest.raises(openai.APIError) as raised:
        say(client, "secret", model=model)
    assert raised.value.code == "answer_rewritten"
    assert "that must not be said" in failure(client, "forbidden", model=model)[0]


def test_a_tool_that_fails_shows_its_error(client):
    [call] = items(say(client, "broken"), "mcp_call")
    assert "out of order" in str(call.error)


def test_words_before_a_call_come_once(client):
    assert shown(say(client, "tool")) == [
        "Let me see.",
        ("weather", '{"city":"Oslo"}', "sunny"),
        "Result: sunny",
    ]


def test_a_stateless_agent_is_told_everything_and_leaves_no_session(client, stack):
    told = seen(say(client, "two", say(client, "one", model="stateless"), model="stateless"))
    assert "<user>one</user>" in told["prompt"] and told["history"] == []
    assert not exists(stack, told["session"])


def test_files_alone_arrive_and_an_unknown_type_fails_the_turn(client):
    told = seen(say(client, with_files("", ("a.png", "image/png", b"pixels"), ("a.csv", "text/csv", b"1,2"))))
    assert (told["images"], told["files"]) == (["pixels"], ["1,2"])
    assert "Unsupported file type" in failure(client, with_files("hi", ("a.xyz", "model/stl", b"x")))[0]


@pytest.mark.parametrize("model", ["rich", "rich-team"])
def test_made_files_in_base64_arrive_and_one_at_a_url_is_left(client, model):
    assert sorted(downloaded(client, say(client, "pictures", model=model)).values()) == [
        b"%PDF\xff",
        b"\x89PNG",
    ]


def test_a_models_citation_is_carried(client):
    [source] = annotations(say(client, "sourced"))
    assert (source.url, source.title) == ("https://example.com/berries", "Berries")


def test_a_null_that_agno_leaves_out_does_not_pass_a_strict_schema(client):
    class Order(BaseModel):
        item: str
        days: int | None

    with pytest.raises(openai.APIError) as raised:
        client.responses.parse(model="agent", input="order unknown", text_format=Order)
    assert raised.value.code == "invalid_output"


def test_a_prompt_arrives_whole_up_to_the_servers_limit(client):
    largest = "a\r\nb\n" + "x" * (2**20 - 5)
    assert seen(say(client, largest))["prompt"] == largest
    assert "maximum size" in failure(client, largest + "x")[0]


def test_an_approval_for_a_run_that_agno_has_lost_fails(client, stack):
    first = say(client, "hello")
    paused, before = say(client, "pause", first), refunds(stack)
    httpx.delete(f"{stack.engine.url}/sessions/{seen(first)['session']}", trust_env=False).raise_for_status()

    failure(client, answer(paused, True), paused)

    assert refunds(stack) == before
