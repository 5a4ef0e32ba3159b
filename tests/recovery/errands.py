"""A real LangGraph server whose runs wait at gates, for tests in which a turn outlives its process."""

import contextlib
import json
import tempfile
from pathlib import Path

import httpx

from tests.engines.conformance.targets import langgraph
from tests.support.adapter import SECRET
from tests.support.processes import free_port, wait_until
from tests.support.serving import events_of
from tests.support.toml import inline

WHOLE = ["Let me look.", "fetch: fetched", "One two three."]


def server(folder, jobs=8):
    process = langgraph.server(free_port(), folder)
    process.command += ["--n-jobs-per-worker", str(jobs)]
    (folder / "langgraph.json").write_text(
        json.dumps({"dependencies": ["."], "graphs": {"a": "./errand.py:graph"}})
    )
    return process


def config_text(store_url, url, **tables):
    where = {"url": url} if isinstance(url, str) else {"backends": [{"url": each} for each in url]}
    usual = {
        "store": {"url": store_url},
        "server": {"drain_seconds": 0.5},
        "keys": [{"name": "shop", "secret": SECRET}],
        "agents": {"a": {"engine": "langgraph", "show": ["tools"], **where}},
    }
    return "".join(f"{name} = {inline(table)}\n" for name, table in (usual | tables).items())


class Errand:
    """One conversation with the graph `errand`."""

    def __init__(self, parent, *open_gates):
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.id = self._reply = None
        self.open(*open_gates)

    def open(self, *gates):
        for name in gates:
            (self.folder / name).touch()

    @property
    def ledger(self):
        path = self.folder / "ledger"
        return path.read_text().splitlines() if path.exists() else []

    def reach(self, line):
        wait_until(lambda: line in self.ledger, 60, line)

    def start(self, adapter, said=None):
        http = adapter.http()
        body = {
            "model": "a",
            "input": said or str(self.folder),
            "stream": True,
            "previous_response_id": self.id,
        }
        self._reply = http.send(http.build_request("POST", "/responses", json=body), stream=True)
        self.id = self._reply.headers["x-response-id"]
        return self

    def approve(self, adapter, reason):
        """Starts the turn that approves what the last one asks, once that has ended."""
        request = self.ended(adapter)["output"][-1]
        yes = {"type": "mcp_approval_response", "approval_request_id": request["id"], "approve": True}
        return self.start(adapter, [yes | {"reason": reason}])

    def events(self):
        """All that its stream gives, until that ends or breaks."""
        seen = []
        with contextlib.suppress(httpx.TransportError):
            seen.extend(events_of(self._reply))
        return seen

    def leave(self):
        self._reply.close()

    def read(self, adapter):
        with adapter.http() as http:
            return http.get(f"/responses/{self.id}").json()

    def ended(self, adapter):
        wait_until(lambda: self.read(adapter)["status"] != "in_progress", 60, "the turn's end")
        return self.read(adapter)

    def resumed(self, adapter, after):
        with adapter.http() as http:
            return list(events_of(http.get(f"/responses/{self.id}", params={"starting_after": after})))


def words(response):
    return [
        item["content"][0]["text"] if "content" in item else f"{item['name']}: {item.get('output')}"
        for item in response["output"]
    ]
