"""Each client runs a tool of its own through to a real AG-UI server, whose agent knows nothing of it."""

import json

import pytest

from tests.clients.snippets import RESULT_TOOLS, TYPED
from tests.clients.test_clients import STREAMING, each_client, printed
from tests.oracle.families.ag_ui import AG_UI
from tests.oracle.model import ScriptedModel
from tests.oracle.script import Reply, call, say, together
from tests.support.adapter import BASES, PLAIN
from tests.support.processes import free_port

pytestmark = [pytest.mark.clients, each_client]
PLACE = {"city": "Oslo", "floor": 3}
STREAMS = STREAMING | {
    "OpenAI for Python": """
def streamed(**request):
    with client.responses.stream(**request) as stream:
        return stream.get_final_response()
client.responses.parse = streamed
""",
    "OpenAI for Node": """
client.responses.parse = (request) => client.responses.stream(request).finalResponse();
""",
    "Pydantic AI": """
from functools import partialmethod
async def watch(_, events):
    async for _ in events:
        pass
Agent.run = partialmethod(Agent.run, event_stream_handler=watch)
""",
    "LlamaIndex": "",  # its agent always streams
    "Vercel AI SDK": """
const generateText = async (request) => ({ output: await streamText(request).output });
""",
}


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    env = {"MODEL_URL": model.url, "OTEL_SDK_DISABLED": "true"}
    with AG_UI.server(free_port(), tmp_path_factory.mktemp("ag-ui"), env, ()) as running:
        yield running


@pytest.fixture
def check(run, serve, server, model, snippet):
    """The model asks for three devices in two rounds, with a tool of the agent's own between."""

    def check(agent, base, before="", **settings):
        seen = ["Be brief.", "Where is my phone?", "order 7 left on Monday"]
        seen += (f"The {device} is in Oslo, on floor 3." for device in ("phone", "watch", "tablet"))
        if name := RESULT_TOOLS.get(snippet.client):
            result = Reply(calls=((name, PLACE),), sees=tuple(seen))
        else:
            result = say(f"```json\n{json.dumps(PLACE)}\n```", *seen)
        both = together(call("locate", device="watch"), call("locate", device="tablet"))
        replies = [call("locate", "Let me look.", device="phone"), call("get_order", order="7"), both, result]
        script = model.play({"main": replies}, instructions="Be brief.")
        support = AG_UI.address(server.url, agent) | {"client_tools": True, **settings}

        assert printed(run(TYPED, serve(agents={"support": support}), base, before)) == ["Oslo 3"]
        script.check()

    return check


@pytest.mark.parametrize("base", BASES)
def test_a_client_runs_its_tool_and_gets_a_typed_result(check, base):
    check("tools", base)


def test_so_it_does_in_a_stream_that_shows_the_agents_own_tool(check, snippet):
    check("tools", PLAIN, STREAMS[snippet.client], show=["tools"])


def test_so_it_does_with_a_server_that_keeps_the_thread(check):
    check("remembering", PLAIN)
