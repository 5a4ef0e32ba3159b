import json

import httpx

from tests.engines.conformance.target import AGENTS, CAPABILITIES, Target
from tests.support.processes import Process, virtualenv


def server(port, folder):
    programs = virtualenv("agno", AGENTS / "agno/requirements.txt")
    command = [programs / "python", AGENTS / "agno/agent.py", port]
    return Process(command, port, folder / "log", cwd=folder, env={"AGNO_TELEMETRY": "false"})


def remembers(url, reply):
    session = json.loads(reply.removeprefix("saw "))["session"]
    return httpx.get(f"{url}/sessions/{session}", trust_env=False).status_code != 404


TEAM = {"name": "desk", "params": {"team": True}}
AGNO = Target(
    name="agno",
    row="`agno`",
    server=server,
    settings=lambda url: {"engine": "agno", "url": url, "name": "support"},
    can=frozenset(CAPABILITIES) - {"instructions", "history"} | {"format", "made_files"},
    sessions="silent loss",
    remembers=remembers,
    approved="refunded 5",
    refused="rejected",
    variants={
        "team": TEAM,
        "rich-team": TEAM | {"show": ["files"]},
        "stateless": {"stateless": True},
    },
)
TARGETS = [AGNO]
