import json
import shutil

import httpx

from tests.engines.conformance.target import AGENTS, BEYOND_TEXT, CAPABILITIES, Target
from tests.support.processes import Process, virtualenv

GRAPHS = json.loads((AGENTS / "langgraph/langgraph.json").read_text())["graphs"]
QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


def server(port, folder):
    """The dev server keeps its threads in the folder where it runs."""
    programs = virtualenv("langgraph", AGENTS / "langgraph/requirements.txt")
    shutil.copytree(AGENTS / "langgraph", folder, dirs_exist_ok=True)
    options = ["--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", port]
    return Process([programs / "langgraph", "dev", *options], port, folder / "log", cwd=folder, env=QUIET)


def remembers(url, reply):
    thread = json.loads(reply.removeprefix("saw "))["session"]
    return httpx.get(f"{url}/threads/{thread}", trust_env=False).status_code != 404


LANGGRAPH = Target(
    name="langgraph",
    row="`langgraph`",
    server=server,
    settings=lambda url: {"engine": "langgraph", "url": url, "name": "agent"},
    can=frozenset(CAPABILITIES | BEYOND_TEXT),
    sessions="reports loss",
    approved="resumed with true",
    refused="resumed with false",
    remembers=remembers,
    outlasts_cuts=True,
    agent_for={"client_tools": "copilot", "format": "typed"},
    variants={
        **{graph: {"name": graph} for graph in GRAPHS},
        **{graph: {"name": graph, "client_tools": True} for graph in ("copilot", "handwritten", "headless")},
        "rich-typed": {"name": "typed", "client_tools": True},
        "named-supervisor": {"name": "supervisor", "nodes": ["writer"]},
        "named-drafts": {"name": "drafts", "nodes": ["writer"]},
        "missing": {"name": "missing"},
        "wrong-node": {"nodes": ["model"]},
        "wrong-input": {"input_key": "question"},
        "wrong-output": {"output_key": "answer"},
        "strict": {"on_lost_session": "fail"},
    },
)
TARGETS = [LANGGRAPH]
