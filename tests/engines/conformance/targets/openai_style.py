import json
import sys

import httpx

from tests.engines.conformance.target import AGENTS, BEYOND_TEXT, CAPABILITIES, Target
from tests.support.processes import Process

CAN = frozenset(CAPABILITIES | BEYOND_TEXT) - {"inner", "progress"}


def server(port, folder):
    return Process([sys.executable, AGENTS / "openai-style/agent.py", port], port, folder / "log")


def remembers(url, reply):
    response_id = json.loads(reply.removeprefix("saw "))["response"]
    return httpx.get(f"{url}/v1/responses/{response_id}", trust_env=False).status_code != 404


def target(name, row, can, sessions, **settings):
    return Target(
        name=name,
        row=row,
        server=server,
        settings=lambda url: {"url": url, **settings},
        can=can,
        sessions=sessions,
        remembers=None if sessions == "none" else remembers,
        approved="refunded 5",
        refused="not done",
    )


TARGETS = [
    target(
        "chat-completions",
        "`chat-completions`",
        CAN - {"vars", "tools", "approvals"},
        "none",
        engine="chat-completions",
    ),
    target("responses", "`responses`", CAN, "none", engine="responses"),
    target(
        "responses-chained",
        "`responses`, `replay = false`",
        CAN,
        "reports loss",
        engine="responses",
        replay=False,
    ),
]
