"""`adk api_server`, with an app for each agent."""

import shutil

from tests.oracle.case import APPROVE, REFUSE, Cut, Failed, Paused
from tests.oracle.family import AGENTS, Family
from tests.support.processes import ROOT, Process, virtualenv

ASKING = ("adk_request_confirmation", "adk_request_input", "get_user_choice")
RESPONSES = {
    "shall_i": ({"result": True}, {"result": False}),
    "boolean_schema": ({"result": True}, {"result": False}),
    "decision_form": ({"approved": True}, {"approved": False}),
    "offered_words": ({"result": "Yes"}, {"result": "No"}),
    "confirmation_payload": (
        {"confirmed": True, "payload": {"euros": 40}},
        {"confirmed": False, "payload": {"euros": 0}},
    ),
}
"""The approval and the refusal that a client would send which was written for the agent."""
APP = """
from google.adk.apps import App
from shop import {name} as made

app = made if isinstance(made, App) else App(name="{name}", root_agent=made)
"""
CUT = {"MAX_TOKENS": "max_output_tokens", "SAFETY": "content_filter"}


def server(port, folder, env, names):
    programs = virtualenv("adk", ROOT / "tests/engines/agents/adk/requirements.txt")
    apps = shutil.copytree(AGENTS / "adk", folder / "apps")
    for name in names:
        (apps / name).mkdir()
        (apps / name / "agent.py").write_text(APP.format(name=name))
    options = ["--host", "127.0.0.1", "--port", port, "--no-reload", "--no_use_local_storage"]
    env = env | {"GOOGLE_API_KEY": "none"}
    return Process([programs / "adk", "api_server", *options, "."], port, folder / "log", cwd=apps, env=env)


def address(url, name):
    return {"engine": "adk", "url": url, "name": name}


class Conversation:
    def __init__(self, http, case):
        self._http, self._waiting = http, []
        approval, refusal = RESPONSES.get(case.name, ({"confirmed": True}, {"confirmed": False}))
        self._decisions = {APPROVE: approval, REFUSE: refusal}
        session = http.post(f"/apps/{case.name}/users/ada/sessions", json={}).raise_for_status().json()
        self._run = {"appName": case.name, "userId": "ada", "sessionId": session["id"]}

    def say(self, prompt):
        response = self._decisions.get(prompt) or {"result": prompt}
        answers = [
            {"functionResponse": {"id": each["id"], "name": each["name"], "response": response}}
            for each in self._waiting
        ]
        message = {"role": "user", "parts": answers or [{"text": prompt}]}
        # The server drops its connection after an exception.
        run = self._run | {"newMessage": message}
        reply = self._http.post("/run", json=run, headers={"connection": "close"})
        if reply.status_code == 500:
            return Failed()
        events = reply.raise_for_status().json()
        calls = [part["functionCall"] for event in events for part in _parts(event) if "functionCall" in part]
        self._waiting = [each for each in calls if each["name"] in ASKING]
        if self._waiting:
            return Paused(len(self._waiting))
        spoken = [event for event in events if "output" in event or _parts(event)]
        if spoken[-1]["actions"].get("escalate"):  # a loop's result is what it said before its tool left it
            del spoken[-2:]
        return _result(spoken[-1])


def _parts(event):
    return event.get("content", {}).get("parts", [])


def _result(event):
    if "output" in event:
        return event["output"]
    if event["actions"].get("skipSummarization") and len(_parts(event)) == 1:
        return _parts(event)[0]["functionResponse"]["response"]
    text = "".join(part.get("text", "") for part in _parts(event) if not part.get("thought")).strip()
    reason = CUT.get(event.get("finishReason"))
    return Cut(text, reason) if reason else text


ADK = Family("adk", server, address, Conversation)
