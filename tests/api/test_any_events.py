"""Any events, cut into chunks anywhere, give a stream that keeps every rule and equals what is stored."""

import itertools
import json

import httpx
import respx
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import strict
from tests.support.engine import DONE, failure, pause
from tests.support.shop import Shop

TEXT = st.text(st.sampled_from('ab %"\\\n\r\0\x85\u2028é😀') | st.characters(codec="utf-8"), max_size=6)
CALL_ID = st.sampled_from("123")


def event(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields})


EVENTS = st.lists(
    event("text", delta=TEXT)
    | event("reasoning", delta=TEXT)
    | event("tool_call", id=CALL_ID, name=TEXT, arguments=TEXT | st.dictionaries(TEXT, TEXT, max_size=1))
    | event("tool_result", id=CALL_ID, output=TEXT, error=st.none() | TEXT)
    | event("usage", input_tokens=st.integers(0, 9), output_tokens=st.integers(0, 9))
    | event("session", id=TEXT)
    | event("something new", delta=st.integers()),
    max_size=14,
)
ENDINGS = st.sampled_from([[DONE], [DONE, failure()], [pause(), DONE], [failure(), DONE], [pause()], []])
FRAMINGS = st.sampled_from(
    [
        ("text/event-stream", "data: {}\n\n"),
        ("text/event-stream", ": ping\r\nevent: x\r\ndata:{}\r\n\r\n"),
        ("application/x-ndjson", "{}\n"),
    ]
)


def test_any_events_in_any_chunks(serve):
    router = respx.Router()
    route = router.post()
    adapter = serve(
        agent={"show": ["reasoning", "tools"]}, transport=httpx.MockTransport(router.async_handler)
    )
    shop = Shop(adapter.http())

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(EVENTS, ENDINGS, FRAMINGS, st.sampled_from("ab"), st.data())
    def check(events, ending, framing, agent, data):
        content_type, frame = framing
        body = "".join(
            frame.format(json.dumps(sent, ensure_ascii=False)) for sent in events + ending
        ).encode()
        cuts = data.draw(st.just(range(len(body))) | st.lists(st.integers(0, len(body))).map(sorted))

        async def chunks():
            for start, stop in itertools.pairwise([0, *cuts, len(body)]):
                yield body[start:stop]

        route.side_effect = lambda _: httpx.Response(
            200, headers={"content-type": content_type}, content=chunks()
        )
        stream = shop.events(model=agent)
        response = strict.check_stream(stream)

        stored = shop.read(response["id"])
        assert stored.body == response and shop.replay(stored.id) == stream
        succeeded = DONE in ending and ending[0] != failure()
        assert stored.status == ("completed" if succeeded else "failed")
        # Only blank lines come between the engine's words, and only the adapter's closing words after them.
        sent = "".join(sent["delta"] for sent in events if sent["type"] == "text").replace("\n", "")
        closing = ("", "(no reply)", 'Approve refund with {"amount":5}?') if succeeded else ("",)
        assert "".join(stored.texts).replace("\n", "") in [sent + words for words in closing]
        assert response["usage"]["input_tokens"] == sum(sent.get("input_tokens", 0) for sent in events)

    check()
