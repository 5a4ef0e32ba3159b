"""A response leads to the engine's run, and the run leads back."""

import httpx
import openai
import pytest

from tests.engines.calls import answer, say, streamed
from tests.engines.conformance.test_conformance import TARGETS, start_slow
from tests.support.processes import wait_until

pytestmark = pytest.mark.engines
# These test servers send none. For AgentCore that is the service's part.
NO_RUN_ID = ("workflow", "mapped-polled", "agentcore", "mlflow")


def targets(*names):
    chosen = [each for each in TARGETS if not names or each.name in names]
    return pytest.mark.parametrize("target", chosen, ids=lambda target: target.name)


def logged(stack, response):
    def lines():
        return [line for line in stack.adapter.log_lines("turn") if line["response_id"] == response.id]

    wait_until(lines, what="the turn's line in the log")
    return lines()[0]


def labels(line):
    names = ("response_id", "thread_id", "key", "agent")
    return {f"adapter_{name}": line[name] for name in names}


def get(stack, path, **query):
    return httpx.get(stack.engine.url + path, params=query, trust_env=False).raise_for_status().json()


@targets()
def test_a_turn_is_logged_with_the_engines_ids_however_it_ends(target, stack):
    first = say(stack.client, "hello")
    stream = streamed(stack.client, target.prompt("fail"))
    failed = next(stream).response
    with pytest.raises(openai.APIError):
        list(stream)
    stream, cancelled, _ = start_slow(target, stack, first)
    stack.client.responses.cancel(cancelled.id)
    list(stream)

    lines = [logged(stack, each) for each in (first, failed, cancelled)]

    assert [line["status"] for line in lines] == ["completed", "failed", "cancelled"]
    if target.sessions != "none":
        assert lines[0]["engine_session_id"] == lines[2]["engine_session_id"]
    if target.delivery == "whole":  # it may have said nothing before the cancel
        lines.pop()
    if not target.name.startswith(NO_RUN_ID):
        assert all(line["engine_run_id"] for line in lines)


@targets("langgraph")
def test_langgraph_has_the_logged_run_with_our_ids_outside_its_state(target, stack):
    paused = say(stack.client, target.prompt("pause"), user="ann-lee")
    for response in (paused, say(stack.client, answer(paused, True), paused, user="ann-lee")):
        line = logged(stack, response)
        thread = f"/threads/{line['engine_session_id']}"
        run = get(stack, f"{thread}/runs/{line['engine_run_id']}")

        assert labels(line).items() <= run["metadata"].items()
        assert "ann-lee" not in str(run)
        assert "adapter_" not in str([get(stack, thread)["values"], run["kwargs"]["context"]])


@targets("adk")
def test_adk_has_the_logged_invocation_with_our_ids_outside_its_state(target, stack):
    first = say(stack.client, "hello")
    line = logged(
        stack, say(stack.client, "again", first, extra_body={"extra_fields": {"adapter_key": "mine"}})
    )

    its_id = line["engine_session_id"]
    session = get(stack, f"/apps/scripted/users/{its_id}/sessions/{its_id}")

    events = [each for each in session["events"] if each["invocationId"] == line["engine_run_id"]]
    assert [each["customMetadata"] for each in events] == [labels(line) | {"adapter_key": "mine"}] * 2
    assert "adapter_" not in str(session["state"])


@targets("agno")
def test_agno_has_the_logged_run_with_our_ids_outside_its_state(target, stack):
    line = logged(stack, say(stack.client, "again", say(stack.client, "hello")))

    run = get(stack, f"/agents/support/runs/{line['engine_run_id']}", session_id=line["engine_session_id"])

    assert run["metadata"] == labels(line)
    assert "adapter_" not in str([run.get("session_state"), run["messages"]])


@targets(next(each.name for each in TARGETS if each.name.startswith("a2a")))
def test_an_a2a_agent_has_the_logged_task_with_our_ids(target, stack):
    line = logged(stack, say(stack.client, "hello"))

    asked = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": line["engine_run_id"]}}
    url = get(stack, "/.well-known/agent-card.json")["supportedInterfaces"][0]["url"]
    task = httpx.post(url, json=asked, headers={"a2a-version": "1.0"}, trust_env=False).json()["result"]

    assert task["contextId"] == line["engine_session_id"]
    assert labels(line).items() <= task["history"][0]["metadata"].items()
