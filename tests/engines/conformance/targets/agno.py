import json

import httpx

from tests.engines.conformance.target import AGENTS, CAPABILITIES, Target
from tests.support.processes import Process, virtualenv


def server(port, folder, auth="", secret=""):
    programs = virtualenv("agno", AGENTS / "agno/requirements.txt")
    command = [programs / "python", AGENTS / "agno/agent.py", port, auth]
    return Process(
        command, port, folder / "log", cwd=folder, env={"AGNO_TELEMETRY": "false", "SECRET": secret}
    )


def remembers(url, reply):
    session = json.loads(reply.removeprefix("saw "))["session"]
    return httpx.get(f"{url}/sessions/{session}?db_id=main", trust_env=False).status_code != 404


TEAM = {"name": "desk"}
OTHERS = "no-db no-history undescribed own-db pipeline assistant crew gate skip amount review fork"
AGNO = Target(
    name="agno",
    row="`agno`",
    server=server,
    settings=lambda url: {"engine": "agno", "url": url, "name": "support"},
    can=frozenset(CAPABILITIES) - {"instructions", "history"} | {"format", "made_files"},
    sessions="reports loss",
    remembers=remembers,
    approved="refunded 5",
    refused="rejected",
    variants={
        "team": TEAM,
        "rich-team": TEAM | {"show": ["files"]},
        "named-team": TEAM | {"params": {"team": True}},
        # An agent that has withdrawn text holds it from then on, so each such test has its own.
        "hooked": {},
        "hooked-team": TEAM,
        "stateless": {"stateless": True},
        **{name: {"name": name} for name in OTHERS.split()},
    },
)
TARGETS = [AGNO]
