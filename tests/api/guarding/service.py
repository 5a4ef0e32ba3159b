"""A guard service that speaks both protocols, and what the tests of rules on output share."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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


def lines(logs, event):
    return [line for line in logs if line["event"] == event]


class GuardService:
    """Blocks a text that holds `Lumen`. As `generic` it also turns `Ann Lee` into `<PERSON>`."""

    def __init__(self):
        self.calls, self.headers, self.reply = [], [], None
        self.open = threading.Event()
        self.open.set()
        self.rewrite = lambda said: said.replace("Ann Lee", "<PERSON>")
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                service.headers.append(self.headers)
                service.calls.append(body["texts"] if "texts" in body else body["input"])
                service.open.wait(30)
                status, answer = service.reply or (200, service.answer(self.path, body))
                data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("content-length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

            def handle_error(self, *_):  # the adapter has hung up
                pass

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def rule(self, kind="generic", on=("input", "output"), rule=None, **settings):
        guard = {"kind": kind, "url": self.url, "message": NO, **settings}
        return {"name": "guard", "on": list(on), "guard": guard, **(rule or {})}

    @property
    def texts(self):
        return [said for call in self.calls for said in call]

    def answer(self, path, body):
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

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()
