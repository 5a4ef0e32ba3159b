"""One try of a request as an SDK of OpenAI's sends it, which a test can give up on at any moment."""

import json

from tests.support import strict
from tests.support.raw_client import RawClient

RESPONSES = "/v1/responses", {"model": "a", "input": "Refund it"}
CHAT = "/v1/chat/completions", {"model": "a", "messages": [{"role": "user", "content": "Refund it"}]}
WHOLE = "so far and the rest"


class Try(RawClient):
    def __init__(self, adapter, count=0, front=RESPONSES, *, headers=None, **fields):
        """`count` is how many tries came before. None is a client that does not say."""
        super().__init__(adapter)
        path, body = front[0], json.dumps(front[1] | fields).encode()
        marked = {} if count is None else {"x-stainless-retry-count": count}
        self.begin("POST", path, content_length=len(body), **marked, **(headers or {})).send(body)

    def leave(self):
        self.socket.close()

    def answer(self):
        """The reply's text, or its error's code. Its ids are then in `id` and `thread`."""
        with self, self.reply() as reply:
            body, self.id, self.thread = (
                reply.read(),
                *map(reply.headers.get, ("x-response-id", "x-thread-id")),
            )
        if reply.headers["content-type"].startswith("text/event-stream"):
            events = strict.read_events(body)
            deltas = [event["delta"] for event in events if event.get("type") == "response.output_text.delta"]
            choices = [choice for event in events for choice in event.get("choices", ())]
            return "".join(deltas + [choice["delta"].get("content") or "" for choice in choices])
        body = json.loads(body)
        if reply.status != 200:
            return body["error"]["code"]
        if "choices" in body:
            return body["choices"][0]["message"]["content"]
        return "".join(part["text"] for item in body["output"] for part in item.get("content", ()))


def begun(adapter, engine, *arguments, **options):
    """A first try whose turn the engine holds, and that hold."""
    hold = engine.hold()
    first = Try(adapter, *arguments, **options)
    hold.wait_until_reached()
    return first, hold


def left(adapter, engine, *arguments, **options):
    """The engine's hold on a turn whose client has left."""
    first, hold = begun(adapter, engine, *arguments, **options)
    first.leave()
    return hold
