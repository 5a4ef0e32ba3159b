"""A terse client for tests of exact wire behaviour, where an SDK would hide the detail."""

import contextlib
import json

from tests.support import strict


class Shop:
    def __init__(self, http, user=None):
        self.http = http
        self.query = {"user": user} if user else {}

    def post(self, input="hi", after=None, thread=None, headers=None, **fields):
        body = {"model": "a", "input": input, "previous_response_id": after, **self.query, **fields}
        headers = {**({"x-thread-id": thread} if thread else {}), **(headers or {})}
        return self.http.post("/responses", json=body, headers=headers)

    def say(self, *args, **fields):
        """A turn that must succeed, as a `Said`."""
        return Said(self.post(*args, **fields))

    def fail(self, *args, **fields):
        """A turn that must fail in the engine, as a `Said`."""
        reply = self.post(*args, **fields)
        assert reply.status_code == 424, reply.text
        return self.read(reply.headers["x-response-id"])

    def read(self, response_id):
        return Said(self.get(f"/responses/{response_id}"))

    def get(self, path, **query):
        return self.http.get(path, params=self.query | query)

    def delete(self, response_id):
        return self.http.delete(f"/responses/{response_id}", params=self.query)

    def cancel(self, response_id):
        return self.http.post(f"/responses/{response_id}/cancel", params=self.query)

    def transcript(self, response_id):
        items = self.get(f"/responses/{response_id}/input_items", order="asc", limit=100).json()["data"]
        return [item["content"][0].get("text") for item in items]

    def events(self, *args, **fields):
        return strict.read_events(self.post(*args, stream=True, **fields).content)

    def replay(self, response_id, **query):
        return strict.read_events(
            self.get(f"/responses/{response_id}", **(query or {"stream": "true"})).content
        )

    @contextlib.contextmanager
    def running(self, input="go", after=None, headers=None, **fields):
        """A streamed turn that has sent its first delta. Leaving the block disconnects."""
        body = {"model": "a", "input": input, "previous_response_id": after, **self.query, **fields}
        with self.http.stream("POST", "/responses", json={**body, "stream": True}, headers=headers) as reply:
            assert reply.status_code == 200, reply.read()
            yield Running(reply)


class Said:
    def __init__(self, reply):
        assert reply.status_code == 200, reply.text
        self.body, self.headers = reply.json(), reply.headers
        self.id, self.status, self.output = self.body["id"], self.body["status"], self.body["output"]
        self.thread = reply.headers["x-thread-id"]
        self.texts = [item["content"][0]["text"] for item in self.output if item["type"] == "message"]


class Running:
    def __init__(self, reply):
        self.id, self.thread = reply.headers["x-response-id"], reply.headers["x-thread-id"]
        self._events = (json.loads(line[6:]) for line in reply.iter_lines() if line.startswith("data: {"))
        self.events = []
        while not self.events or self.events[-1]["type"] != "response.output_text.delta":
            self.events.append(next(self._events))

    def finish(self):
        """The final response."""
        self.events += self._events
        return self.events[-1]["response"]


def refusal(reply):
    return reply.status_code, reply.json()["error"]["code"]


def user(text, **more):
    return {"role": "user", "content": text, **more}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}
