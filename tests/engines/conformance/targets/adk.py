import json
import shutil

import httpx

from tests.engines.conformance.target import AGENTS, BEYOND_TEXT, CAPABILITIES, Target
from tests.support.processes import Process, virtualenv


def server(port, folder):
    programs = virtualenv("adk", AGENTS / "adk/requirements.txt")
    shutil.copytree(AGENTS / "adk", folder, dirs_exist_ok=True)
    options = ["--host", "127.0.0.1", "--port", port, "--no-reload", "--no_use_local_storage"]
    command = [programs / "adk", "api_server", *options, "."]
    return Process(command, port, folder / "log", cwd=folder, env={"OTEL_SDK_DISABLED": "true"})


def remembers(url, reply):
    seen = json.loads(reply.removeprefix("saw "))
    session = f"{url}/apps/scripted/users/{seen['user']}/sessions/{seen['session']}"
    return httpx.get(session, trust_env=False).status_code != 404


ADK = Target(
    name="adk",
    row="`adk`",
    server=server,
    settings=lambda url: {"engine": "adk", "url": url, "name": "scripted"},
    can=frozenset(CAPABILITIES | BEYOND_TEXT) - {"instructions", "progress"},
    sessions="reports loss",
    approved="refunded 5",
    refused="rejected",
    remembers=remembers,
    agent_for={"format": "typed"},
    variants={
        "team": {"name": "team"},
        "pipeline": {"name": "pipeline"},
        "named-pipeline": {"name": "pipeline", "authors": ["writer"]},
        "slot": {"instructions_via": "var"},
        "typed": {"name": "typed"},
        "missing": {"name": "missing"},
    },
)
TARGETS = [ADK]
