"""The scenarios again, with the requests that the real Open WebUI made for each of the user's actions."""

import json
import re

import pytest

from tests.chat_uis import recordings
from tests.chat_uis.scenarios import APIS
from tests.support.adapter import Adapter

CALL_ID = re.compile("call_[0-9a-f]{33,}")


class Replay:
    """Stands for the browser and its users."""

    def __init__(self, adapter, http, steps):
        self.adapter, self._http, self.steps = adapter, http, steps
        self._reply, self._call_id = None, ""

    def new_user(self, role="user"):
        return self

    def say(self, *_, ends=True):
        for recorded in self.steps.pop(0):
            # Each run gives a tool call another id.
            body = CALL_ID.sub(self._call_id, json.dumps(recorded["body"]))
            headers = recorded["headers"]
            request = self._http.build_request("POST", recorded["path"], content=body, headers=headers)
            reply = self._http.send(request, stream=not ends)
            if ends and (call := CALL_ID.search(reply.text)):
                self._call_id = call[0]
            if not headers["x-openwebui-task"]:
                self._reply, self._lines, self._shown = reply, reply.iter_lines(), ""

    hesitate = regenerate = continue_answer = edit = say

    def stop(self):
        self._reply.close()

    def sees(self, text):
        while text not in self._shown:
            line = next(self._lines, None)
            assert line is not None, f"the reply has only {self._shown!r}"
            self._shown += _words(line.removeprefix("data: "))

    def _makes_no_request(self, *_, **__):
        pass

    new_chat = attach = switch_branch = _makes_no_request


def _words(line):
    event = json.loads(line) if line.startswith("{") else {}
    if event.get("error"):
        return event["error"]["message"]
    return event.get("delta") or "".join(it["delta"].get("content") or "" for it in event.get("choices", ()))


@pytest.mark.parametrize("api", APIS)
def test_from_the_recording(scenario, api, tables, engine, tmp_path):
    with Adapter(tables, tmp_path) as adapter, adapter.http("") as http:
        replay = Replay(adapter, http, recordings.load(scenario, api))
        scenario.play(replay, engine)
    assert replay.steps == []
