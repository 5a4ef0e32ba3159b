"""`adk api_server`, with an app for each agent."""

import shutil

from tests.oracle.case import APPROVE, Cut, Failed, Paused
from tests.oracle.family import AGENTS, Family
from tests.support.processes import ROOT, Process, virtualenv

CONFIRMATION = "adk_request_confirmation"
CUT = {"MAX_TOKENS": "max_output_tokens", "SAFETY": "content_filter"}


def server(port, folder, env, names):
    programs = virtualenv("adk", ROOT / "tests/engines/agents/adk/requirements.txt")
    apps = shutil.copytree(AGENTS / "adk", folder / "apps")
    for name in names:
        (apps / name).mkdir()
        (apps / name / "agent.py").write_text(f"from shop import {name} as root_agent\n")
    options = ["--host", "127.0.0.1", "--port", port, "--no-reload", "--no_use_local_storage"]
    env = env | {"GOOGLE_API_KEY": "none"}
    return Process([programs / "adk", "api_server", *options, "."], port, folder / "log", cwd=apps, env=env)


def address(url, name):
    return {"engine": "adk", "url": url, "name": name}


class Conversation:
    def __init__(self, http, case):
        self._http, self._waiting = http, []
        session = http.post(f"/apps/{case.name}/users/ada/sessions", json={}).raise_for_status().json()
        self._run = {"appName": case.name, "userId": "ada", "sessionId": session["id"]}

    def say(self, prompt):
        confirmed = {"name": CONFIRMATION, "response": {"confirmed": True}}
        approvals = [{"functionResponse": confirmed | {"id": each["id"]}} for each in self._waiting]
        message = {"role": "user", "parts": approvals if prompt is APPROVE else [{"text": prompt}]}
        # The server drops its connection after an exception.
        run = self._run | {"newMessage": message}
        reply = self._http.post("/run", json=run, headers={"connection": "close"})
        if reply.status_code == 500:
            return Failed()
        events = reply.raise_for_status().json()
        calls = [part["functionCall"] for event in events for part in _parts(event) if "functionCall" in part]
        self._waiting = [each for each in calls if each["name"] == CONFIRMATION]
        if self._waiting:
            return Paused(len(self._waiting))
        return _result([event for event in events if "output" in event or _parts(event)][-1])


def _parts(event):
    return event.get("content", {}).get("parts", [])


def _result(event):
    if "output" in event:
        return event["output"]
    if event["actions"].get("skipSummarization"):
        return _parts(event)[0]["functionResponse"]["response"]
    text = "".join(part["text"] for part in _parts(event) if not part.get("thought")).strip()
    reason = CUT.get(event.get("finishReason"))
    return Cut(text, reason) if reason else text


ADK = Family("adk", server, address, Conversation)
