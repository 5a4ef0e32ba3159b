"""Engines that can go down and come back, and an adapter whose list of them changes."""

from tests.api.gateway.test_reload import switch
from tests.support.engine import ScriptedEngine
from tests.support.metrics import samples
from tests.support.processes import free_port
from tests.support.shop import Shop

# A mapping whose deletes arrive in a server's `cancels`.
DELETING = {
    "engine": "mapped",
    "mapping": {
        "request": {
            "url": "/run",
            "body": {"input": {"user_prompt": "{{ prompt }}", "session_id": "{{ session_id }}"}},
        },
        "delete": {"method": "POST", "url": "/cancel", "body": {"deleted": "{{ session_id }}"}},
        "rules": [
            {"when": 'event.type == "session"', "session": "event.id"},
            {"when": 'event.type == "text"', "text": "event.delta"},
            {"when": 'event.type == "error"', "error": "event.message"},
            {"when": 'event.type == "done"', "done": True},
        ],
    },
}


class Server(ScriptedEngine):
    """Each numbers its sessions from s1, so an id that goes to the wrong one may be taken for its own."""

    def __init__(self):
        super().__init__(free_port())
        self._is_up = False

    @property
    def name(self):
        return f"{self.url}/run"

    @property
    def prompts(self):
        return [request["input"]["user_prompt"] for request in self.requests]

    @property
    def deleted(self):
        return [body["deleted"] for body in self.cancels]

    def start(self):
        self._is_up = True
        return super().__enter__()

    def stop(self):
        if self._is_up:
            self._is_up = False
            super().__exit__()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


def agent_on(servers, **settings):
    """`servers` gives each its weight, or is the one at a plain `url`."""

    def address(server):
        if "mapping" in settings:
            return {"url": server.url}
        return {"url": server.name, "cancel_url": f"{server.url}/cancel"}

    if isinstance(servers, Server):
        return {"engine": "workflow", **address(servers), **settings}
    backends = [address(server) | {"weight": weight} for server, weight in servers.items()]
    return {"engine": "workflow", "backends": backends, **settings}


class Fleet:
    def __init__(self, serve):
        self._serve = serve
        self.adapter = None

    def use(self, servers, **settings):
        """Starts the adapter or reloads it, and returns a client."""
        agents = {"a": agent_on(servers, **settings)}
        if self.adapter:
            self.adapter.tables["agents"] = agents
            switch(self.adapter)
        else:
            self.adapter = self._serve(agents=agents, key={"admin": True})
        return Shop(self.adapter.http())

    def metrics(self):
        return samples(self.adapter.http("").get("/metrics"))
