"""Pydantic AI, with an AG-UI route for each agent."""

import json
import uuid

from tests.oracle.case import APPROVE, Failed, Paused
from tests.oracle.family import AGENTS, Family
from tests.support.processes import Process, virtualenv

QUIET = {"PYDANTIC_AI_NO_VERSION_CHECK": "1", "PYDANTIC_AI_NO_BANNER": "1"}


def server(port, folder, env, names):
    programs = virtualenv("oracle-ag-ui-servers", AGENTS / "ag_ui_servers/requirements.txt")
    return Process(
        [programs / "python", AGENTS / "ag_ui/server.py", port], port, folder / "log", env=env | QUIET
    )


def address(url, name):
    """Nothing shows that the route of `remembering` keeps the messages itself."""
    return {"engine": "ag-ui", "url": f"{url}/{name}"} | ({"replay": False} if name == "remembering" else {})


class Conversation:
    def __init__(self, http, case):
        self._http, self._path, self._thread = http, f"/{case.name}/run", uuid.uuid4().hex

    def say(self, prompt):
        said = {"prompt": prompt} if isinstance(prompt, str) else {"approve": prompt is APPROVE}
        run = {"thread": self._thread} | said
        # The server drops its connection after an exception.
        reply = self._http.post(self._path, json=run, headers={"connection": "close"})
        if reply.status_code == 500:
            return Failed()
        result = reply.raise_for_status().json()
        if "waiting" in result:
            return Paused(result["waiting"])
        output = result["output"]
        return json.dumps(output, separators=(",", ":")) if isinstance(output, list) else output


AG_UI = Family("ag_ui", server, address, Conversation)
