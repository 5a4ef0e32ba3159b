"""An engine that answers with recordings from `captures/`, or with bytes that a test makes up."""

import asyncio
import contextlib
import json
from pathlib import Path

import httpx
import respx

from adapter.config.limits import Limits
from adapter.config.loader import convert
from adapter.engines import Attachment, Bookmark, Break, Link, Memo, OwnedSession, Session, Text, Turn
from adapter.engines.agent import Agent
from adapter.engines.answer.builder import AnswerBuilder
from adapter.engines.driver import Driver, StoppedShort
from adapter.engines.registry import settings_of
from adapter.model.journal import Header, Withdrawn
from adapter.model.trace import Trace
from adapter.turns.journal import Journal
from adapter.turns.running.recorder import Recorder
from adapter.wire.output import Output

CAPTURES = Path(__file__).with_name("captures")
URL = "http://engine.test"
HEADER = Header("0" * 32, "", 0, "", "")
LABELS = {
    "adapter_response_id": "resp_1",
    "adapter_thread_id": "thread-1",
    "adapter_key": "shop",
    "adapter_agent": "agent",
}
"""The metadata that an engine gets for a `turn()`."""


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


def sse(*events, headers=None, piece_bytes=7):
    """A made-up stream. An event is a JSON value, or a tuple of an SSE name and one."""
    frames = (
        f"event: {event[0]}\ndata: {json.dumps(event[1])}\n\n"
        if isinstance(event, tuple)
        else f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    headers = {"content-type": "text/event-stream", **(headers or {})}
    return httpx.Response(200, headers=headers, stream=Pieces("".join(frames).encode(), piece_bytes))


def sent(route, call=-1):
    """The JSON body that a respx route was sent."""
    return json.loads(route.calls[call].request.content)


class Connector:
    """A connector in front of `routes`, run by the server's own driver."""

    def __init__(self, engine, *, limits=None, **settings):
        self.routes = respx.Router(base_url=URL, assert_all_called=False)
        table = convert({"engine": engine, "url": URL, **settings}, settings_of(engine), Path())
        transport = httpx.MockTransport(self.routes.async_handler)
        self.agent = Agent("agent", table, limits or Limits(), transport)

    def run(self, prompt="hello", *, streamed=True, **fields):
        """The turn's events, with no end if the reply had none. If it raises, they are in `events`."""
        self.link, self.entries = Link(self.agent.upstream, trace=Trace()), []
        agent, recorder = self.agent, Recorder(Journal(HEADER, self.entries))
        answer = AnswerBuilder(agent.settings, agent.limits, self.link.state, recorder, streamed=streamed)
        self._driver = Driver(agent, self.link, answer)
        with contextlib.suppress(StoppedShort):
            asyncio.run(self._driver.run(agent.engine, turn(prompt, **fields)))
        return self.events

    @property
    def events(self):
        return [detail for kind, detail in self.link.trace.steps if kind == "event"]

    @property
    def answer(self):
        """The text that a caller has got."""
        return "".join(item.text for item in Output.of(HEADER, self.entries).items)

    def journal(self, *args, **options):
        """Runs a turn, and gives what the driver recorded of it: text as strings, and then the last event."""
        last = self.run(*args, **options)[-1]
        return [*(entry for entry in self.entries if entry and type(entry) not in (Break, Withdrawn)), last]

    @property
    def turn(self):
        return self._driver.turn

    def cancel(self):
        asyncio.run(self._driver.stop_engine())

    def delete(self, session, user=None):
        owned = OwnedSession(session, "shop", user, None if user else "thread-1")
        asyncio.run(self.agent.engine.delete_session(owned, Link(self.agent.upstream)))


def turn(prompt="hello", **fields):
    caller = {"response_id": "resp_1", "thread_id": "thread-1", "key": "shop", "user": None, "model": "agent"}
    fields = caller | fields
    return Turn(prompt=prompt, **{"anonymous_id": None if fields["user"] else fields["thread_id"]} | fields)


def attachment(*chunks, filename="note.txt", media_type="text/plain"):
    async def read():
        for chunk in chunks:
            yield chunk

    return Attachment(filename, media_type, sum(map(len, chunks)), read)


def only(events, *kinds):
    return [event for event in events if isinstance(event, kinds)]


def content(events):
    """The events without the bookkeeping."""
    return [event for event in events if not isinstance(event, Session | Memo | Bookmark | Break)]


def texts(events):
    return [event.delta for event in only(events, Text)]
