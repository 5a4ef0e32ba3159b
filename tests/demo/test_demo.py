"""A newcomer's first minutes."""

import re
import subprocess
import sys

import openai
import pytest

from tests.support.adapter import COMMAND, run_command
from tests.support.processes import Process, free_port, wait_until


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    port = free_port()
    with Process([COMMAND, "demo", "--port", port], port, tmp_path_factory.mktemp("demo") / "log") as process:
        wait_until(lambda: "In a browser" in process.output())
        yield process


@pytest.fixture
def responses(demo):
    return openai.OpenAI(base_url=f"{demo.url}/v1", api_key="demo").responses


def test_the_printed_curl_line_and_snippet_work_as_pasted(demo):
    curl = re.search("^curl .*", demo.output(), re.MULTILINE)[0]
    assert "response.completed" in subprocess.check_output(curl, shell=True, text=True)
    snippet = re.search("^from openai.*?\n\n", demo.output(), re.MULTILINE | re.DOTALL)[0]
    assert subprocess.check_output([sys.executable, "-c", snippet], text=True).splitlines() == [
        "Order 1001, a brass desk lamp, is on its way.",
        "Order 1001 arrives in 4 days on the free plan.",
    ]


def test_it_has_a_tool_vars_and_an_approval(responses):
    first = responses.create(model="demo", input="Where is 1002?", extra_body={"vars": {"plan": "business"}})
    assert first.output[1].name == "find_order"
    second = responses.create(model="demo", input="When?", previous_response_id=first.id)
    assert second.output_text == "Order 1002 arrives in 3 days on the business plan."
    request = responses.create(model="demo", input="A refund, please", previous_response_id=second.id).output[
        -1
    ]
    approval = {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": True}
    assert responses.create(model="demo", input=[approval]).output_text == "Done: order 1002 is refunded."
    fork = responses.create(model="demo", input="When?", previous_response_id=first.id)
    assert fork.output_text == second.output_text


def test_a_port_in_use_is_a_clear_error(demo):
    assert f"cannot listen on 127.0.0.1 port {demo.port}" in run_command(
        "demo", "--port", demo.port, status=1
    )
