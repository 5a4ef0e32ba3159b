"""The real LangGraph server behind `adapter serve`: the main job, then what is particular to graphs."""

import json
import re
import subprocess
from pathlib import Path

import httpx
import openai
import pytest

from tests.api.removing.steps import command
from tests.engines.calls import answer, approval_requests, deltas, items, read_until, say, seen, streamed
from tests.engines.conformance.targets.langgraph import LANGGRAPH
from tests.support.adapter import AdapterProcess
from tests.support.processes import virtualenv, wait_until

pytestmark = pytest.mark.engines
AGENTS_SDK = Path(__file__).with_name("agents_sdk")


@pytest.fixture
def target():
    return LANGGRAPH


@pytest.fixture
def client(stack):
    return stack.client


@pytest.fixture
def langgraph(stack):
    with httpx.Client(base_url=stack.engine.url, trust_env=False) as direct:
        yield direct


def test_a_streamed_conversation_across_a_restart_with_a_tool_a_cancel_and_a_failure(
    client, stack, langgraph
):
    def turn(text, after):
        with client.responses.stream(model="agent", input=text, previous_response_id=after) as stream:
            return stream.get_final_response()

    first = turn("My name is Ann.", None)
    second = turn("I like lamps.", first.id)
    stack.adapter.restart()
    third = turn("Who am I?", second.id)
    assert seen(third)["history"][::2] == ["My name is Ann.", "I like lamps."]
    assert seen(third)["session"] == seen(first)["session"], "the graph remembered; it was not reseeded"

    with_tool = turn("tool", third.id)
    [call] = items(with_tool, "mcp_call")
    assert (call.name, call.arguments, call.output) == (
        "weather",
        '{"city":"Oslo"}',
        "sunny in Oslo (tenant=None)",
    )

    with streamed(client, "slow 60", with_tool) as stream:
        running = read_until(stream, "tick ")
        assert client.responses.cancel(running.id).status == "cancelled"
    runs, statuses = f"/threads/{seen(first)['session']}/runs", ["interrupted", *["success"] * 4]
    assert wait_until(lambda: sorted(run["status"] for run in langgraph.get(runs).json()) == statuses)

    with pytest.raises(openai.APIError, match="scripted failure"):
        turn("fail", running.id)
    with pytest.raises(openai.APIStatusError) as failed:
        client.responses.create(model="agent", input="fail")
    assert (failed.value.status_code, failed.value.code) == (424, "upstream_error")


@pytest.fixture
def agents_sdk():
    return virtualenv("agents-sdk", AGENTS_SDK / "requirements.txt") / "python"


def test_the_agents_sdk_approves_an_interrupt(client, agents_sdk):
    command = [agents_sdk, AGENTS_SDK / "approve.py", str(client.base_url), client.api_key, "agent"]

    ran = subprocess.run(command, capture_output=True, text=True)

    round_trip = {"asked": [{"question": "Approve?"}], "output": "resumed with true"}
    assert [json.loads(line) for line in ran.stdout.splitlines()] == [round_trip] * 2, ran.stderr


def test_a_run_that_someone_else_cancels_fails_the_turn(client, langgraph):
    first = say(client, "hello")
    stream = streamed(client, "slow 60", first)
    read_until(stream, "tick ")

    runs = f"/threads/{seen(first)['session']}/runs"
    [run] = langgraph.get(runs, params={"status": "running"}).json()
    langgraph.post(f"{runs}/{run['run_id']}/cancel").raise_for_status()

    with pytest.raises(openai.APIError, match="interrupted"):
        list(stream)


def test_an_agent_can_choose_to_fail_when_its_session_is_lost(client, langgraph):
    first = say(client, "hello", model="strict")
    langgraph.delete(f"/threads/{seen(first)['session']}").raise_for_status()

    with pytest.raises(openai.APIStatusError) as failed:
        client.responses.create(model="strict", input="again", previous_response_id=first.id)

    assert (failed.value.status_code, failed.value.code) == (424, "session_lost")


def test_an_approval_for_a_lost_thread_fails_and_the_conversation_goes_on(client, langgraph):
    first = say(client, "hello")
    paused = say(client, "pause", first)
    langgraph.delete(f"/threads/{seen(first)['session']}").raise_for_status()

    with pytest.raises(openai.APIError) as failed:
        say(client, answer(paused, True), paused)

    assert failed.value.code == "session_lost"
    assert seen(say(client, "again", paused))["history"][::2] == ["hello", "pause"]


def test_a_fork_cannot_use_an_approval_again(client):
    paused = say(client, "pause")
    say(client, answer(paused, True), paused)

    forked = say(client, "yes", paused)

    assert seen(forked)["history"] == ["pause"]  # the question was never among the graph's own messages
    with pytest.raises(openai.BadRequestError):
        say(client, answer(paused, True), forked)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("missing", "no graph or assistant 'missing'.*'agent', 'clerk'"),
        ("wrong-node", "`nodes` names 'model', but the graph has 'agent', 'router', 'tools'"),
        ("wrong-input", "`input_key` to one of its keys: 'messages', 'topic'"),
        ("wrong-output", "`output_key` to one of its keys: 'messages', 'topic'"),
    ],
)
def test_a_wrong_name_fails_before_any_run_and_the_right_ones_are_listed(client, stack, model, words):
    with pytest.raises(openai.APIError, match=f"None of its tools ran.*{words}"):
        say(client, "hello", model=model)
    wait_until(lambda: re.search(words, stack.adapter.output()), what="the log to list them")


@pytest.mark.parametrize("name", ["thread_id", "checkpoint_id", "user_id"])
def test_a_var_that_would_pick_a_thread_or_a_user_is_refused(client, stack, name):
    with pytest.raises(openai.BadRequestError, match=name):
        say(client, "hello", extra_body={"vars": {name: "other"}})
    assert stack.tap.runs == 0


@pytest.mark.parametrize(
    ("graph", "pieces"),
    [
        ("supervisor", ["the answer"]),
        ("named-supervisor", ["the ", "answer"]),
        ("named-drafts", ["the ", "answer"]),
        ("undeclared", ["the answer"]),
        ("nested", ["the ", "answer"]),
        ("copied", ["the ", "answer"]),
        ("plain", ["the answer"]),
        ("pair", ["the answer"]),
    ],
)
def test_each_shape_of_graph_gives_its_answer_once(client, graph, pieces):
    first = say(client, "hello", model=graph)

    assert first.output_text == "the answer"
    assert deltas(client, "again", first, model=graph) == pieces


def test_a_draft_is_no_part_of_the_answer_though_the_graph_keeps_it(client):
    assert say(client, "hello", model="drafts").output_text == "the answer"


def test_parallel_nodes_do_not_write_into_each_other(client):
    assert sorted(say(client, "hello", model="parallel").output_text.split("\n\n")) == ["aaa", "bb"]


def test_a_static_breakpoint_goes_on_only_if_approved(client):
    one, other = (say(client, "hello", model="stops") for _ in range(2))

    assert say(client, answer(one, True), one, model="stops").output_text == "the answer"
    assert say(client, answer(other, False), other, model="stops").output_text == "(no reply)"


def test_a_reason_waits_while_the_graph_asks_again(client):
    one = say(client, "start", model="twice")
    two = say(client, "not today", one, model="twice")
    done = say(client, answer(two, True), two, model="twice")

    assert [each.output_text for each in (one, two)] == ["One?", "Two?"]
    assert done.output_text == "got [false, true]\n\nheard not today"


def test_each_call_that_the_middleware_holds_has_its_own_answer(client):
    paused = say(client, "refunds", model="clerk")
    assert [request.arguments for request in approval_requests(paused)] == ['{"amount":5}', '{"amount":7}']

    given = [answer(paused, True)[0], answer(paused, False, reason="too much")[1]]
    resumed = say(client, given, paused, model="clerk")

    assert "refunded 5" in resumed.output_text
    assert "too much" in resumed.output_text
    assert "refunded 7" not in resumed.output_text


def test_plain_text_is_no_yes_to_a_tool_that_asks(client):
    paused = say(client, "cancel", model="clerk")

    assert [request.name for request in approval_requests(paused)] == ["cancel_order"]
    assert paused.output_text == "Cancel the order?"
    assert say(client, "why?", paused, model="clerk").output_text == "heard kept\n\nheard why?"


def test_a_stream_that_is_cut_is_joined_again(client, stack):
    stack.tap.cut_after = b"tick "
    stack.tap.before_cut = stack.tap.reset

    assert deltas(client, "slow 1") == ["tick ", "tock"]


def test_a_run_that_outlives_the_adapter_keeps_its_thread_until_it_is_cancelled(client, stack):
    first, waiting, stopped = say(client, "hello"), stack.waiting_runs(), stack.stopped_runs()
    with streamed(client, "slow 600", first) as stream:
        running = read_until(stream, "tick ")
        wait_until(lambda: stack.waiting_runs() > waiting, 30, "the run to wait")
        stack.adapter.kill()
    stack.adapter.start()

    with pytest.raises(openai.ConflictError):
        say(client, "again", running)
    assert client.responses.cancel(running.id).status == "cancelled"
    assert seen(say(client, "again", running))["session"] == seen(first)["session"]
    assert stack.stopped_runs() > stopped


def test_an_erasure_takes_what_graphs_keep_in_the_store_under_the_users_id(client, stack, langgraph):
    ann, bob = (seen(say(client, "hello", user=name))["user"] for name in ("stored ann", "stored bob"))

    def places(user):
        many = [([user, "memories"], f"fact {number}") for number in range(103)]
        return [*many, (["memories", user], "a"), (["app", "todo", user, "open"], "b"), (["users"], user)]

    for namespace, key in places(ann) + places(bob):
        langgraph.put(
            "/store/items", json={"namespace": namespace, "key": key, "value": {}}
        ).raise_for_status()

    assert stack.erase("stored ann").returncode == 0

    left = langgraph.post("/store/items/search", json={"namespace_prefix": [], "limit": 1000}).json()["items"]
    assert sorted((item["namespace"], item["key"]) for item in left) == sorted(places(bob))


def test_a_first_turn_that_a_crash_cut_off_is_stopped_and_erased(stack, langgraph, tmp_path):
    stopped = stack.stopped_runs()
    with AdapterProcess(stack.adapter.config.read_text(), tmp_path) as crashing:
        read_until(stream := streamed(crashing.openai(agent="agent"), "slow 60", user="ann"), "tick ")
        crashing.popen.kill()
        stream.close()

    (thread,) = (
        each["thread_id"] for each in langgraph.post("/threads/search", json={"status": "busy"}).json()
    )

    assert command(crashing, "erase", "--key", "suite", "--user", "ann").returncode == 0

    wait_until(lambda: stack.stopped_runs() > stopped, what="the run to stop")
    assert langgraph.get(f"/threads/{thread}").status_code == 404
