import sys

from tests.engines.conformance.target import AGENTS, CAPABILITIES, Target
from tests.support.processes import Process

CAN = frozenset(CAPABILITIES) - {"inner"}


def server(port, folder):
    return Process([sys.executable, AGENTS / "openai-style/agent.py", port], port, folder / "log")


def target(name, row, can, sessions, **settings):
    return Target(
        name=name,
        row=row,
        server=server,
        settings=lambda url: {"url": url, **settings},
        can=can,
        sessions=sessions,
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
