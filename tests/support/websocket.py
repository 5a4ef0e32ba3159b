"""A client of `/responses` over WebSocket, which checks all that it reads."""

import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support import strict
from tests.support.adapter import PLAIN, SECRET


class Socket:
    def __init__(self, adapter, base=PLAIN, *, secret=SECRET, path="/responses", headers=None, **options):
        url = adapter.url.replace("http", "ws", 1) + base.format(agent="a") + path
        headers = ({"authorization": f"Bearer {secret}"} if secret else {}) | (headers or {})
        self._opening = connect(url, additional_headers=headers, proxy=None, max_size=None, **options)

    def __enter__(self):
        self.line = self._opening.__enter__()
        return self

    def __exit__(self, *error):
        self._opening.__exit__(*error)

    def send(self, prompt="hi", **fields):
        self.line.send(json.dumps({"type": "response.create", "model": "a", "input": prompt, **fields}))

    def next(self):
        text = self.line.recv(30)
        assert type(text) is str
        strict.check_socket_event(event := json.loads(text))
        return event

    def until(self, *kinds):
        events = [self.next()]
        while events[-1]["type"] not in kinds:
            events.append(self.next())
        return events

    def rest(self):
        """The events up to the end of a turn."""
        return self.until("error", *strict.TERMINAL)

    def ask(self, prompt="hi", **fields):
        """The response to a turn that goes well."""
        self.send(prompt, **fields)
        events = self.rest()
        assert events[-1]["type"] == "response.completed", events[-1]
        return strict.check_stream(events, is_warm_up=fields.get("generate") is False)

    def refused(self, prompt="hi", **fields):
        self.send(prompt, **fields)
        return self.error()

    def error(self):
        """The status and the code of the next message."""
        event = self.next()
        assert event["type"] == "error", event
        return event["status"], event["error"]["code"]

    def close_code(self):
        """There is no message before the close frame."""
        with pytest.raises(ConnectionClosed) as closed:
            self.next()
        return closed.value.rcvd and closed.value.rcvd.code


def refused_handshake(adapter, *arguments, **options):
    with pytest.raises(InvalidStatus) as refused, Socket(adapter, *arguments, **options):
        pass
    reply = refused.value.response
    strict.check_body(body := json.loads(reply.body))
    assert reply.headers["x-request-id"].startswith("req_")
    return reply.status_code, body["error"]["code"]
