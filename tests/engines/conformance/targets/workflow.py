import sys

from tests.engines.conformance.target import AGENTS, BEYOND_TEXT, CAPABILITIES, Target
from tests.support.processes import Process


def server(port, folder):
    return Process([sys.executable, AGENTS / "workflow/agent.py", port], port, folder / "log")


TARGETS = [
    Target(
        name="workflow",
        row="`workflow`",
        server=server,
        settings=lambda url: {"engine": "workflow", "url": f"{url}/run"},
        can=frozenset(CAPABILITIES | BEYOND_TEXT) - {"inner"},
        sessions="reports loss",
        approved="refunded 5",
        refused="not refunded",
    )
]
