"""The real servers that run the agents in `agents/`. Each one's log holds its ledger."""

import shutil
from pathlib import Path

import httpx

from tests.engines.conformance.target import AGENTS
from tests.engines.conformance.targets.langgraph import QUIET
from tests.support.processes import Process, free_port, virtualenv

OWN_AGENTS = Path(__file__).with_name("agents")
RUNS_AT_ONCE = 100


def langgraph(folder):
    programs, port = virtualenv("langgraph", AGENTS / "langgraph/requirements.txt"), free_port()
    home = shutil.copytree(OWN_AGENTS, folder / "langgraph")
    command = [programs / "langgraph", "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1"]
    command += ["--port", port, "--n-jobs-per-worker", RUNS_AT_ONCE]
    return Process(command, port, folder / "langgraph.log", cwd=home, env=QUIET)


def a2a(folder):
    programs, port = virtualenv("a2a", AGENTS / "a2a/requirements.txt"), free_port()
    command = [programs / "python", OWN_AGENTS / "a2a_server.py", port]
    return Process(command, port, folder / "a2a.log", env={"OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"})


def busy_threads(server):
    """LangGraph's, which include those whose run still waits in its queue and so is in no ledger."""
    query = {"status": "busy", "limit": 1000}
    return httpx.post(f"{server.url}/threads/search", json=query, trust_env=False).raise_for_status().json()


ENGINES = {"langgraph": langgraph, "a2a": a2a}
