import sys

from tests.engines.conformance.target import AGENTS, BEYOND_TEXT, CAPABILITIES, Target
from tests.support.processes import ROOT, Process


def server(port, folder):
    return Process([sys.executable, AGENTS / "mapped/agent.py", port], port, folder / "log")


def settings(mapping):
    file = str(ROOT / f"config/mappings/{mapping}.toml")
    return lambda url: {"engine": "mapped", "url": url, "mapping_file": file}


TARGETS = [
    Target(
        name="mapped-jobs",
        row=None,
        server=server,
        settings=settings("jobs"),
        can=frozenset(CAPABILITIES | BEYOND_TEXT) - {"inner"},
        sessions="reports loss",
        approved="refunded 5",
        refused="not refunded",
    ),
    Target(
        name="mapped-polled",
        row=None,
        server=server,
        settings=settings("polled"),
        can=frozenset({"instructions", "files", "usage", "tools", "cancel"}),
        delivery="poll",
        sessions="reports loss",
    ),
]
