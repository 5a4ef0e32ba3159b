"""LangGraph's development servers, for Python and for JavaScript. They have one API."""

import contextlib
import json
import shutil

import httpx

from tests.oracle.case import APPROVE, REFUSE, Cut, Failed, Paused
from tests.oracle.family import AGENTS, Family
from tests.support.node import node_packages, node_path
from tests.support.processes import Process, virtualenv, wait_until

QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
OPTIONS = ["dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port"]
BARE_INPUT = {"functional_string": str, "functional_list": lambda text: [{"role": "user", "content": text}]}
STRUCTURED_STEP = {"classified"}
"""Their structured result is a step towards the answer."""
DECISIONS = {
    "decision_form": {APPROVE: {"approved": True}, REFUSE: {"approved": False}},
    "decision_words": {APPROVE: "approve", REFUSE: "reject"},
    "offered_words": {APPROVE: "yes", REFUSE: False},
    "inbox": {APPROVE: [{"type": "accept"}], REFUSE: [{"type": "ignore"}]},
    "inbox_in_tool": {APPROVE: [{"type": "accept"}], REFUSE: [{"type": "response", "args": "refused"}]},
    "only_edits": {
        APPROVE: {
            "decisions": [{"type": "edit", "edited_action": {"name": "refund", "args": {"order": "7"}}}]
        },
        REFUSE: {"decisions": [{"type": "respond", "message": "refused"}]},
    },
}
"""What a client that was written for the graph would send."""
USERS_TURN = "Ready for user input."
CUT = {"length": "max_output_tokens", "content_filter": "content_filter"}


def python_server(port, folder, env, names):
    programs = virtualenv("oracle-langgraph", AGENTS / "langgraph/requirements.txt")
    shutil.copytree(AGENTS / "langgraph", folder, dirs_exist_ok=True)
    graphs = {name: f"graphs:{name}" for name in names}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    command = [programs / "langgraph", *OPTIONS, port, "--n-jobs-per-worker", 2]
    return Process(command, port, folder / "log", cwd=folder, env=env | QUIET)


class _JavaScriptServer(Process):
    """Its port can be open for a moment before the server itself is there."""

    def start(self):
        super().start()
        wait_until(self._answers, 120, "the JavaScript server to answer")
        return self

    def _answers(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/ok", trust_env=False).is_success
        return False


def javascript_server(port, folder, env, names):
    packages = node_packages("oracle-langgraph-js", AGENTS / "langgraph_js") / "node_modules"
    shutil.copytree(AGENTS / "langgraph_js", folder, dirs_exist_ok=True)
    (folder / "node_modules").symlink_to(packages)
    graphs = {name: f"./graphs.mjs:{name}" for name in names}
    (folder / "langgraph.json").write_text(json.dumps({"node_version": "22", "graphs": graphs}))
    env = env | QUIET | {"PATH": node_path()}
    command = [packages / ".bin/langgraphjs", *OPTIONS, port]
    return _JavaScriptServer(command, port, folder / "log", cwd=folder, env=env)


def address(url, name):
    return {"engine": "langgraph", "url": url, "name": name}


class Conversation:
    def __init__(self, http, case):
        self._http, self._case, self._interrupts = http, case, []
        self._thread = "/threads/" + http.post("/threads", json={}).raise_for_status().json()["thread_id"]

    def say(self, prompt):
        run = {"assistant_id": self._case.name, **self._input(prompt)}
        state = self._http.post(f"{self._thread}/runs/wait", json=run).raise_for_status().json()
        if isinstance(state, str):
            return state
        if isinstance(state, list):
            return _said(state[-1])
        self._interrupts = state.get("__interrupt__") or []
        if "__error__" in state:
            return Failed()
        if self._interrupts and self._interrupts[0]["value"] != USERS_TURN:
            return Paused(sum(len(_actions(each)) or 1 for each in self._interrupts))
        if self._interrupts and "messages" not in state:  # JavaScript gives only the interrupt
            state = self._http.get(f"{self._thread}/state").raise_for_status().json()["values"]
        if self._case.output_key:
            return state[self._case.output_key]
        structured = state.get("structured_response") or state.get("structuredResponse")
        return (
            structured
            if structured and self._case.name not in STRUCTURED_STEP
            else _said(state["messages"][-1])
        )

    def _input(self, prompt):
        if self._interrupts:
            return {
                "command": {"resume": {each["id"]: self._value(each, prompt) for each in self._interrupts}}
            }
        if self._case.name in BARE_INPUT:
            return {"input": BARE_INPUT[self._case.name](prompt)}
        if self._case.input_key:
            return {"input": {self._case.input_key: prompt}}
        return {"input": {"messages": [{"role": "user", "content": prompt}]}}

    def _value(self, interrupt, prompt):
        if isinstance(prompt, str):
            return json.loads(prompt) if prompt.startswith("{") else prompt
        if self._case.name in DECISIONS:
            return DECISIONS[self._case.name][prompt]
        decision = {"type": "approve" if prompt is APPROVE else "reject"}
        if actions := _actions(interrupt):
            return {"decisions": [decision] * len(actions)}
        return decision if "tool_approval" in str(interrupt["value"]) else prompt is APPROVE


def _actions(interrupt):
    value = interrupt["value"] if isinstance(interrupt["value"], dict) else {}
    return value.get("action_requests") or value.get("actionRequests") or []


def _said(message):
    text = message["content"] or message["additional_kwargs"].get("refusal")
    reason = CUT.get(message["response_metadata"].get("finish_reason"))
    return Cut(text, reason) if reason else text


PYTHON = Family("langgraph", python_server, address, Conversation)
JAVASCRIPT = Family("langgraph_js", javascript_server, address, Conversation)
