"""An engine that answers with recordings from `captures/`, or with bytes that a test makes up."""

import json
from pathlib import Path

import httpx

CAPTURES = Path(__file__).with_name("captures")


class Pieces(httpx.AsyncByteStream):
    """A body in small pieces, so that lines and characters are cut."""

    def __init__(self, body, size=7):
        self._body = body
        self._size = size

    async def __aiter__(self):
        for start in range(0, len(self._body), self._size):
            yield self._body[start : start + self._size]


def recorded(name, *, until=None):
    """The reply recorded as `captures/NAME`. With `until`, it ends cleanly before the event that holds it."""
    about = json.loads((CAPTURES / f"{name}.request.json").read_bytes())["response"]
    body = (CAPTURES / f"{name}.response").read_bytes()
    if until:
        before = body[: body.index(until.encode())]
        body = before[: max(before.rfind(b"\n\n"), before.rfind(b"\r\n\r\n"), 0)] + b"\n\n"
    headers = {"content-type": about.get("content_type") or "", **about.get("headers", {})}
    return httpx.Response(int(about["status_line"].split()[1]), headers=headers, stream=Pieces(body))


def sse(*events, headers=None):
    """A made-up stream. An event is a JSON value, or a tuple of an SSE name and one."""
    frames = (
        f"event: {event[0]}\ndata: {json.dumps(event[1])}\n\n"
        if isinstance(event, tuple)
        else f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    headers = {"content-type": "text/event-stream", **(headers or {})}
    return httpx.Response(200, headers=headers, stream=Pieces("".join(frames).encode()))


def sent(route, call=-1):
    """The JSON body that a respx route was sent."""
    return json.loads(route.calls[call].request.content)
