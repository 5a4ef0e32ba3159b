"""For tests of whole `adapter serve` processes: their config, and a turn that is held in mid-stream."""

import contextlib
import json

from tests.support.adapter import SECRET
from tests.support.processes import wait_until


def config_text(store_url, engine, more=""):
    """`more` follows the last table."""
    return f"""
[store]
url = "{store_url}"

[[keys]]
name = "shop"
secret = "{SECRET}"

[agents.a]
engine = "workflow"
url = "{engine.url}/run"
cancel_url = "{engine.url}/cancel"
{more}
"""


def ask(http, prompt="hi", *, headers=None, **fields):
    return http.post("/responses", json={"model": "a", "input": prompt, **fields}, headers=headers)


def text_of(response):
    return "".join(part["text"] for item in response["output"] for part in item["content"])


def code_of(reply):
    return reply.status_code, reply.json()["error"]["code"]


def events_of(reply):
    return (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {"))


def wait_for_text(http, response_id):
    """From a replica that does not run the turn, this is also the wait for a flush."""
    return wait_until(lambda: text_of(http.get(f"/responses/{response_id}").json()), 30, "the text so far")


class HeldTurn:
    """A stream that has given `so far`. After `release()` the engine adds ` and the rest`, and is done."""

    def __init__(self, http, engine, *, headers=None, **fields):
        self._hold = engine.hold()
        body = {"model": "a", "input": "held", "stream": True, **fields}
        self.reply = http.send(
            http.build_request("POST", "/responses", json=body, headers=headers), stream=True
        )
        self.id, self.thread_id = self.reply.headers["x-response-id"], self.reply.headers["x-thread-id"]
        self.path = f"/responses/{self.id}"
        self._events = events_of(self.reply)
        self.seen = []
        while not self.seen or self.seen[-1]["type"] != "response.output_text.delta":
            self.seen.append(next(self._events))

    def release(self):
        self._hold.release()

    def rest(self):
        """Reads the stream to its end."""
        with contextlib.closing(self.reply):
            return list(self._events)

    def finish(self):
        self.release()
        return self.rest()[-1]["response"]
