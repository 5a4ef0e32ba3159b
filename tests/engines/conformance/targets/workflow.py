import json
import sys

import httpx

from tests.engines.conformance.target import AGENTS, BEYOND_TEXT, CAPABILITIES, Target
from tests.support.processes import Process


def server(port, folder):
    return Process([sys.executable, AGENTS / "workflow/agent.py", port], port, folder / "log")


def remembers(url, reply):
    prompt = json.loads(reply.removeprefix("saw "))["prompt"]
    return httpx.get(f"{url}/holds", params={"text": prompt}, trust_env=False).json()


TARGETS = [
    Target(
        name="workflow",
        row="`workflow`",
        server=server,
        settings=lambda url: {"engine": "workflow", "url": f"{url}/run", "delete_url": f"{url}/delete"},
        remembers=remembers,
        deletes="with `delete_url`",
        can=frozenset(CAPABILITIES | BEYOND_TEXT) - {"inner"},
        sessions="reports loss",
        approved="refunded 5",
        refused="not refunded",
    )
]
