"""An a2a-sdk server, with a card and a route for each agent."""

import uuid

from tests.oracle.case import APPROVE, Failed, Paused
from tests.oracle.families import ag_ui
from tests.oracle.family import AGENTS, Family
from tests.support.processes import Process, virtualenv


def server(port, folder, env, names):
    programs = virtualenv("oracle-a2a", AGENTS / "a2a/requirements.txt")
    env = env | ag_ui.QUIET | {"OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false", "GOOGLE_API_KEY": "none"}
    return Process([programs / "python", AGENTS / "a2a/server.py", port], port, folder / "log", env=env)


def address(url, name):
    return {"engine": "a2a", "url": f"{url}/{name}/"}


class Conversation:
    def __init__(self, http, case):
        self._http, self._path, self._place, self._waiting = http, f"/{case.name}/", {}, []

    def say(self, prompt):
        message = {
            "messageId": uuid.uuid4().hex,
            "role": "ROLE_USER",
            "parts": list(map(_confirmation, self._waiting)) if prompt is APPROVE else [{"text": prompt}],
            **self._place,
        }
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        reply = self._http.post(self._path, json=request, headers={"a2a-version": "1.0"})
        task = reply.raise_for_status().json()["result"]["task"]
        self._place = {"contextId": task["contextId"]}
        if task["status"]["state"] == "TASK_STATE_INPUT_REQUIRED":
            self._place["taskId"] = task["id"]
            self._waiting = task["status"]["message"]["parts"]
            return Paused(len(self._waiting))
        if task["status"]["state"] != "TASK_STATE_COMPLETED":
            return Failed()
        answers = (
            _answer(each["parts"]) for each in reversed(task.get("history", []) + task.get("artifacts", []))
        )
        return next(filter(None, answers))


def _confirmation(call):
    data = {"id": call["data"]["id"], "name": call["data"]["name"], "response": {"confirmed": True}}
    return {"data": data, "metadata": {"adk_type": "function_response"}}


def _answer(parts):
    """Their text, or what an ADK tool returned."""
    return "".join(part.get("text") or part["data"].get("response", {}).get("result") or "" for part in parts)


A2A = Family("a2a", server, address, Conversation)
