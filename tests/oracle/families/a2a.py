"""A2A servers: those on the SDK of protocol 1.0, those on that of 0.3, and LangGraph's."""

import json
import shutil
import uuid

from tests.oracle.case import APPROVE, REFUSE, Failed, Paused
from tests.oracle.families import langgraph
from tests.oracle.family import AGENTS, Family
from tests.support.processes import Process, virtualenv

QUIET = {
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "GOOGLE_API_KEY": "none",
}
FORGETFUL = ("adk_workflow", "ag2", "framework", "openai")
"""Their own clients send the conversation each time."""
GRAPH_NAMESPACE = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
"""LangGraph's server makes a graph's default assistant id in it."""


def server_of(version, *modules):
    def server(port, folder, env, names):
        programs = virtualenv(f"oracle-a2a{version}", AGENTS / f"a2a/requirements{version}.txt")
        command = [programs / "python", AGENTS / "a2a/server.py", port, *modules]
        return Process(command, port, folder / "log", env=env | QUIET, start_seconds=240)

    return server


def graph_server(port, folder, env, names):
    programs = virtualenv("oracle-langgraph", AGENTS / "langgraph/requirements.txt")
    for file in ("a2a/graphs.py", "langgraph/shop.py"):
        shutil.copy(AGENTS / file, folder)
    graphs = {name: f"graphs:{name}" for name in names}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    command = [programs / "langgraph", *langgraph.OPTIONS, port]
    return Process(command, port, folder / "log", cwd=folder, env=env | langgraph.QUIET)


def path_of(name):
    if name.startswith("agno"):
        return f"/a2a/{'teams' if name == 'agno_team' else 'agents'}/{name}"
    return f"/{name}/"


def graph_path(name):
    return f"/a2a/{uuid.uuid5(GRAPH_NAMESPACE, name)}"


class Conversation:
    """In protocol 1.0, with ADK's kind of pause or the plain one."""

    def __init__(self, http, case):
        self._http, self._name, self._place, self._waiting, self._said = http, case.name, {}, [], []
        self._metadata = {}

    def say(self, prompt):
        if prompt is APPROVE or prompt is REFUSE:
            parts = self.decision(prompt is APPROVE)
        else:
            parts = self.words(prompt)
            self._said.append(prompt)
        message = {"messageId": uuid.uuid4().hex, "parts": parts, "metadata": self._metadata, **self._place}
        task = self.send(message)
        status = task["status"]
        state = status["state"].lower().removeprefix("task_state_").replace("_", "-")
        self._place = {"contextId": task["contextId"]}
        self._metadata = status.get("message", {}).get("metadata", {}) if "ag2" in self._name else {}
        if state == "input-required":
            self._place["taskId"] = task["id"]
            return self.pause(task)
        self._waiting = []
        if state != "completed":
            return Failed()
        self._said.append(answer := self.answer(task))
        return answer

    def send(self, message):
        result = self._call("SendMessage", {"message": {**message, "role": "ROLE_USER"}})
        task = result["task"]
        while task["status"]["state"] in (
            "TASK_STATE_SUBMITTED",
            "TASK_STATE_WORKING",
        ):  # FastA2A never waits
            task = self._call("GetTask", {"id": task["id"]})
        return task

    def words(self, text):
        earlier = self._said if self._name.startswith(FORGETFUL) else []
        return [{"text": "\n".join([*earlier, text])}]

    def decision(self, approve):
        calls = [part["data"] for part in self._waiting if "data" in part]
        return [_adk_response(call, approve) for call in calls] or [{"text": "yes" if approve else "no"}]

    def pause(self, task):
        self._waiting = task["status"]["message"]["parts"]
        return _text(self._waiting) if self._name == "asking" else Paused(len(self._waiting))

    def answer(self, task):
        closing = [task["status"].get("message", {})] if "ag2" in self._name else []
        said = reversed(task.get("history", []) + task.get("artifacts", []) + closing)
        return next(filter(None, (_text(each.get("parts", [])) for each in said))).strip()

    def _call(self, method, params, path=None, version="1.0"):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = self._http.post(path or path_of(self._name), json=request, headers={"a2a-version": version})
        assert "result" in reply.raise_for_status().json(), reply.text
        return reply.json()["result"]


class OldConversation(Conversation):
    """In protocol 0.3, with Strands' interrupts."""

    def send(self, message):
        path = path_of(self._name) + ("/v1/message:send" if self._name.startswith("agno") else "")
        message |= {"role": "user", "metadata": {"userId": "a" * 32}}
        return self._call("message/send", {"message": message}, path, "0.3")

    def words(self, text):
        return self._responses(text) or [{"text": text}]

    def decision(self, approve):
        return self._responses("y" if approve else "" if self._name == "strands_tool_asks" else "n")

    def pause(self, task):
        self._waiting = task["status"]["message"]["parts"][-1]["data"]["interrupts"]
        return self._waiting[0]["reason"] if "users_turn" in self._name else Paused(len(self._waiting))

    def _responses(self, response):
        given = ({"interruptId": each["interruptId"], "response": response} for each in self._waiting)
        return [{"data": {"interruptResponse": each}} for each in given]


class GraphConversation(Conversation):
    def send(self, message):
        params = {"message": {**message, "role": "ROLE_USER"}}
        return self._call("SendMessage", params, graph_path(self._name))["task"]

    def decision(self, approve):
        decisions = [{"type": "approve" if approve else "reject"} for _ in self._waiting]
        return [{"data": {"resume": {self._interrupt: {"decisions": decisions} if decisions else approve}}}]

    def pause(self, task):
        [interrupt] = (part["data"] for part in task["artifacts"][0]["parts"])
        self._interrupt, value = interrupt["id"], interrupt["value"]
        self._waiting = value["action_requests"] if isinstance(value, dict) else []
        return Paused(len(self._waiting) or 1)


def _adk_response(call, approve):
    response = {"confirmed" if call["name"] == "adk_request_confirmation" else "result": approve}
    data = {"id": call["id"], "name": call["name"], "response": response}
    return {"data": data, "metadata": {"adk_type": "function_response"}}


def _text(parts):
    return "".join(part["text"] if "text" in part else _returned(part["data"]) for part in parts)


def _returned(data):
    """A structured result, or what a tool returned."""
    if "result" in data:
        return json.dumps(data)
    return "".join(each["content"] for each in data.get("tool_results", ())) or (
        data.get("response", {}).get("result") or ""
    )


def address_by(path):
    return lambda url, name: {"engine": "a2a", "url": url + path(name)}


MODULES = ("handmade", "of_adk", "of_ag2", "of_agent_framework", "of_openai_agents", "of_pydantic_ai")
A2A = Family("a2a", server_of("", *MODULES), address_by(path_of), Conversation)
A2A_V03 = Family("a2a_v03", server_of("-v03", "of_strands", "of_agno"), address_by(path_of), OldConversation)
A2A_LANGGRAPH = Family("a2a_langgraph", graph_server, address_by(graph_path), GraphConversation)
