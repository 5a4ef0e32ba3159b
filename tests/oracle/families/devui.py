"""Agent Framework's DevUI, as a `responses` server."""

import uuid

from tests.oracle.case import APPROVE, REFUSE, Failed, Paused
from tests.oracle.family import AGENTS, Family
from tests.support.processes import Process, virtualenv


def server(port, folder, env, names):
    programs = virtualenv("oracle-devui", AGENTS / "devui/requirements.txt")
    command = [programs / "python", AGENTS / "devui/server.py", port, *names]
    return Process(command, port, folder / "log", env=env)


def address(url, name):
    return {"engine": "responses", "url": url, "name": name}


class Conversation:
    def __init__(self, http, case):
        self._http, self._path, self._thread = http, f"/direct/{case.name}", uuid.uuid4().hex

    def say(self, prompt):
        run = {"thread": self._thread, "prompt": {APPROVE: True, REFUSE: False}.get(prompt, prompt)}
        # The server drops its connection after an exception.
        reply = self._http.post(self._path, json=run, headers={"connection": "close"})
        if reply.status_code == 500:
            return Failed()
        result = reply.raise_for_status().json()
        return Paused(result["waiting"]) if "waiting" in result else result["output"]


DEVUI = Family("devui", server, address, Conversation)
