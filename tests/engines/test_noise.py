"""Noise never fails a turn or changes its text, and an error in any dress does fail it."""

import json

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapter.engines import Done, EngineError, Failure, Reasoning, Text
from tests.engines.replay import Connector, Pieces, only, sse


def frame(value):
    return f"data: {json.dumps(value)}\n\n"


# For each connector: how it says a piece of text, and how it ends.
DIALECTS = {
    "workflow": (lambda text: {"type": "text", "delta": text}, frame({"type": "done"})),
    "chat-completions": (lambda text: {"choices": [{"delta": {"content": text}}]}, "data: [DONE]\n\n"),
    "responses": (
        lambda text: {"type": "response.output_text.delta", "delta": text},
        frame({"type": "response.completed"}),
    ),
    "ag-ui": (
        lambda text: {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": text},
        frame({"type": "RUN_FINISHED"}),
    ),
}
NOISE = [
    "data: ping",
    "data: : keepalive",
    "data: [keep-alive]",
    'data: "ping"',
    "data: PING 2026-01-01T10:00:00Z",
    "data: 1767261600",
    "data:",
    "data:  \ndata:",
    "data: null",
    "data: {}",
    "data: []",
    'data: {"type": "ping"}',
    "event: ping",
    "event: ping\ndata: still here",
    'event: heartbeat\ndata: {"delta": 1}',
    "event: status\ndata: warming up",
    ": no error so far",
    "id: error-7\nretry: 5",
    "error: null",
]
ERRORS = [
    'error: {"code": 500, "message": "boom"}',
    "event: error\ndata: boom",
    'event: error\ndata: {"detail": "boom"}',
    "event: error\ndata: null",
    "event: error",
    "data: Error: boom",
    "data: [ERROR] boom",
    "data: upstream connect failure",
    '{"error": {"message": "boom"}}',
    '{\n  "error": {\n    "code": 503\n  }\n}',
    "<html><body>502</body></html>",
    "data: <html><body>502</body></html>",
    "Internal Server Error",
    'data: {"type": "text", "delta": "b',
    "data: {",
    "data: [",
    'event: ping\ndata: {"cut',
]


def server(engine, reply):
    connector = Connector(engine)
    connector.routes.route().mock(reply)
    return connector


def saying(engine, *pieces, between=""):
    say, end = DIALECTS[engine]
    body = (f"{between}\n\n".join(frame(say(piece)) for piece in pieces) + end).encode()
    return server(
        engine, httpx.Response(200, headers={"content-type": "text/event-stream"}, stream=Pieces(body))
    )


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("noise", NOISE)
def test_noise_changes_nothing(engine, noise):
    connector = saying(engine, "a", "b", between=noise)

    assert connector.run()[-1] == Done()
    assert connector.answer == "ab"


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize("error", ERRORS)
def test_an_error_in_any_dress_fails_the_turn_where_it_stands(engine, error):
    connector = saying(engine, "a", "b", between=error)

    try:
        assert isinstance(connector.run()[-1], Failure)
    except EngineError as raised:
        assert "boom" in str(raised) or "boom" not in error
    assert connector.answer == "a"


@pytest.mark.parametrize("engine", DIALECTS)
@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["a\ud83d", "\ude00b"], "a😀b"),
        (["\ud83d", "", "\ude00\ud83d", "\ude01"], "😀😁"),
        (["a\ud83d", "b"], "ab"),
        (["\ude00a\ud83db\ud83d"], "ab"),
        (["\\ud83d", "\\ude00", "\\ud83d\ude00"], "\\ud83d\\ude00\\ud83d"),
    ],
)
def test_a_surrogate_pair_is_joined_and_a_lone_half_is_dropped(engine, pieces, text):
    connector = saying(engine, *pieces, between="data: ping")

    assert connector.run()[-1] == Done()
    assert connector.answer == text


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.text('a\\"é😀𝄞', min_size=1), st.integers(1, 3))
def test_text_and_reasoning_keep_their_own_halves(text, size):
    def cut(text, kind):
        units = text.encode("utf-16-le")
        pieces = (units[at : at + 2 * size] for at in range(0, len(units), 2 * size))
        return [{"type": kind, "delta": piece.decode("utf-16-le", "surrogatepass")} for piece in pieces]

    pairs = zip(cut(text, "text"), cut(text[::-1], "reasoning"), strict=True)

    events = server("workflow", sse(*(event for pair in pairs for event in pair))).run()

    assert "".join(event.delta for event in only(events, Text)) == text
    assert "".join(event.delta for event in only(events, Reasoning)) == text[::-1]


def test_a_lone_half_in_a_whole_reply_is_dropped():
    events = [{"type": "text", "delta": "a\ud83d"}, None, {"type": "done"}]

    assert server("workflow", httpx.Response(200, content=json.dumps(events))).run() == [Text("a"), Done()]
