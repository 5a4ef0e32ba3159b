"""A guard service that speaks both protocols, and what the tests of rules on output share."""

import json
import threading

from tests.credentials.servers import Server
from tests.support.engine import text

CARD = "4111 1111 1111 1111"
NO = "That is not for me to say."
SHOW_ALL = {"show": ["reasoning", "tools", "sources", "files", "progress"], "client_tools": True}


def redacting(on=("output",), **more):
    return {"name": "cards", "on": list(on), "redact": {"detect": ["card"], "replacement": "[card]"}, **more}


def rejecting(when='answer.contains("Lumen")', **more):
    return {"name": "codename", "on": ["output"], "when": when, "reject": {"message": NO}, **more}


def cut(words, size=3, kind="text"):
    return [text(words[at : at + size]) | {"type": kind} for at in range(0, len(words), size)]


class GuardService(Server):
    """Blocks a text that holds `Lumen`. As `generic` it also turns `Ann Lee` into `<PERSON>`."""

    def __init__(self):
        super().__init__()
        self._server.handle_error = lambda *_: None  # the adapter has hung up
        self.calls, self.reply = [], None
        self.open = threading.Event()
        self.open.set()
        self.rewrite = lambda said: said.replace("Ann Lee", "<PERSON>")

    def rule(self, kind="generic", on=("input", "output"), rule=None, **settings):
        guard = {"kind": kind, "url": self.url, "message": NO, **settings}
        return {"name": "guard", "on": list(on), "guard": guard, **(rule or {})}

    @property
    def texts(self):
        return [said for call in self.calls for said in call]

    def answer(self, seen):
        body = json.loads(seen.body)
        self.calls.append(body["texts"] if "texts" in body else body["input"])
        self.open.wait(30)
        return self.reply or (200, self._verdict(seen.target, body))

    def _verdict(self, path, body):
        if path == "/moderations":
            flags = ["Lumen" in said for said in body["input"]]
            results = [
                {
                    "flagged": flag,
                    "categories": {"illicit": flag},
                    "category_scores": {"illicit": 0.1 + flag * 0.8},
                }
                for flag in flags
            ]
            return {"id": "modr-1", "model": "m", "results": results}
        assert path == "/beta/litellm_basic_guardrail_api"
        if any("Lumen" in said for said in body["texts"]):
            return {"action": "BLOCKED", "blocked_reason": f"Found in {body['texts']}"}
        new = list(map(self.rewrite, body["texts"]))
        return (
            {"action": "NONE"} if new == body["texts"] else {"action": "GUARDRAIL_INTERVENED", "texts": new}
        )

    def __exit__(self, *_):
        self.open.set()
        super().__exit__()
