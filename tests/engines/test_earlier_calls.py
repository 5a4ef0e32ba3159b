"""What a fork, or a session in place of a lost one, knows of the tools that ran, with the real servers."""

import json

import httpx
import pytest

from tests.engines.calls import say, seen
from tests.engines.conformance.target import discover
from tests.engines.conformance.targets.hosted import VERTEX

pytestmark = pytest.mark.engines


def on(*names):
    targets = {target.name: target for target in discover()}
    return pytest.mark.parametrize("target", [targets[name] for name in names], ids=names)


def fork_after(client, prompt):
    first = say(client, prompt)
    say(client, "later", first)
    return seen(say(client, "hello", first))


@on("responses", "responses-chained", "foundry", "foundry-chained", "mlflow", "mlflow-remembering", "mastra")
def test_the_agent_gets_a_call_and_its_result_as_such(target, stack):
    report = fork_after(stack.client, "tool")

    [(name, result)] = report["results"]
    assert (name, "sunny" in json.dumps(result)) == ("weather", True)
    assert "later" not in json.dumps(report)


@on("vertex", "agentcore")
def test_an_engine_with_no_field_for_them_gets_them_in_the_prompt(target, stack):
    prompt = fork_after(stack.client, "tool")["prompt"]

    assert '<used_tool>weather with {"city":"Oslo"} gave: ' in prompt.replace('": "', '":"')


@on("vertex")
def test_a_fork_on_agent_engine_has_the_state_of_its_parent(target, stack):
    before = say(stack.client, "hello")
    parent = say(stack.client, "tool", before)
    say(stack.client, "later", parent)

    cities = [seen(say(stack.client, "hello", each))["city"] for each in (before, parent)]

    assert cities == [None, "Oslo"]


@pytest.mark.parametrize("target", [VERTEX], ids=["vertex"])
def test_a_fork_on_agent_engine_has_the_artifacts_of_its_parent(target, stack):
    fork = fork_after(stack.client, "report")

    given = {"user_id": fork["user"], "session_id": fork["session"], "filename": "2026/orders #1.csv"}
    asked = {"class_method": "async_load_artifact", "input": given}
    reply = httpx.post(f"{stack.engine.url}/api/reasoning_engine", json=asked, trust_env=False)
    assert "bGFtcCwy" in reply.text
