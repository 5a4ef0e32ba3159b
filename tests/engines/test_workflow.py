"""The workflow connector: what it sends, and how it reads each form of reply."""

import json

import httpx
import pytest

from adapter.config.limits import Limits
from adapter.engines import (
    Answer,
    Done,
    EngineError,
    Failure,
    HttpError,
    Message,
    Pause,
    Reasoning,
    Session,
    SessionLost,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from tests.engines.replay import URL, Connector, Pieces, attachment, sent, sse

DONE = {"type": "done"}
PAUSE = {"type": "pause", "id": "p", "name": "refund", "arguments": {"amount": 5}}
EVERY_TYPE = [
    ({"type": "session", "id": 17}, Session("17")),
    ({"type": "reasoning", "delta": "Hm."}, Reasoning("Hm.")),
    ({"type": "progress", "delta": 0.5, "id": []}, None),
    ({"type": "tool_call", "id": "a", "name": "f", "arguments": {"x": 1}}, ToolCall("a", "f", '{"x":1}')),
    ({"type": "tool_call", "id": "b", "name": "f", "arguments": '{"x": 2}'}, ToolCall("b", "f", '{"x": 2}')),
    ({"type": "tool_result", "id": "a", "output": {"ok": True}}, ToolResult("a", '{"ok":true}')),
    ({"type": "tool_result", "id": "b", "error": "broke"}, ToolResult("b", "", "broke")),
    ({"type": "text", "delta": "a\u2028b\u0085c"}, Text("a\u2028b\u0085c")),
    (PAUSE, Pause("p", "refund", '{"amount":5}', call_id="p")),
    ({"type": "usage", "input_tokens": 11, "output_tokens": 7}, Usage(11, 7)),
    (DONE, Done()),
]


class Server(Connector):
    def __init__(self, reply, **settings):
        super().__init__("workflow", url=f"{URL}/run", **settings)
        self.runs = self.routes.post("/run").mock(return_value=reply)
        self.cancels = self.routes.post("/cancel").respond(204)


@pytest.mark.parametrize(
    ("media_type", "start", "between", "end"),
    [
        ("text/event-stream; charset=utf-8", "data: ", "\n\ndata: ", "\n\n"),
        ("Text/Event-Stream", "\ufeff: hello\r\n\r\ndata:", "\r\n\r\ndata:", ""),
        ("application/x-ndjson", "", "\n", "\n"),
        ("application/jsonl", "", "\r\n\r\n", ""),
        ("application/json", "[", ",", "]"),
    ],
)
def test_each_form_of_reply_gives_the_same_events(media_type, start, between, end):
    body = start + between.join(json.dumps(each, ensure_ascii=False) for each, _ in EVERY_TYPE) + end
    reply = httpx.Response(200, headers={"content-type": media_type}, stream=Pieces(body.encode(), 1))

    assert Server(reply).run() == [event for _, event in EVERY_TYPE if event]


def test_the_request_holds_the_whole_turn():
    server = Server(sse(DONE), headers={"Authorization": "Bearer engine-key"})
    history = (Message("m1", "user", "old q", (attachment(b"old"),)), Message("m2", "assistant", "old a"))

    server.run(
        "And when?",
        session_id="s-17",
        user="ann",
        instructions="Be brief.",
        vars={"seats": 3},
        extra_fields={"locale": "pt"},
        history=history,
        attachments=(attachment(b"new"),),
    )

    file = {"filename": "note.txt", "media_type": "text/plain"}
    assert sent(server.runs) == {
        "input": {"user_prompt": "And when?", "session_id": "s-17", "model": "agent", "locale": "pt"},
        "instructions": "Be brief.",
        "vars": {"seats": 3},
        "key": "shop",
        "user": "ann",
        "history": [
            {"role": "user", "text": "old q", "attachments": [{**file, "data": "b2xk"}]},
            {"role": "assistant", "text": "old a"},
        ],
        "attachments": [{**file, "data": "bmV3"}],
        "response_id": "resp_1",
        "thread_id": "thread-1",
    }
    assert server.runs.calls.last.request.headers["authorization"] == "Bearer engine-key"


def test_an_answer_goes_in_resume():
    server = Server(sse(DONE))

    server.run("", answers=(Answer(Pause("p", "refund"), False, "too much"),))

    assert sent(server.runs)["resume"] == {"id": "p", "approve": False, "text": "too much"}


@pytest.mark.parametrize(
    ("status", "session", "error"),
    [(404, "s", SessionLost), (410, "s", SessionLost), (404, None, HttpError), (500, "s", HttpError)],
)
def test_only_404_or_410_with_a_session_means_that_it_is_lost(status, session, error):
    with pytest.raises(error, match=f"HTTP {status}: why"):
        Server(httpx.Response(status, text="why")).run(session_id=session)


def test_an_error_event_is_a_failure():
    assert Server(sse({"type": "error", "message": "broke"}, DONE)).run() == [Failure("broke")]


def test_a_reply_without_done_is_not_done():
    assert Server(sse({"type": "text", "delta": "half"})).run() == [Text("half")]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (sse({"type": "text", "text": "hi"}), "`text` event needs a string in `delta`"),
        (sse({"type": "tool_call", "name": "f"}), "`tool_call` event needs a string in `id`"),
        (sse(PAUSE, PAUSE), "pause only once"),
        (sse("hi"), "unreadable event"),
        (httpx.Response(200, html="<h1>Sign in</h1>"), "unreadable event.*Sign in"),
    ],
)
def test_a_malformed_reply_names_its_fault(reply, cause):
    with pytest.raises(EngineError, match=cause):
        Server(reply).run()


@pytest.mark.parametrize("form", [sse, lambda event: httpx.Response(200, json=[event])])
def test_an_event_past_the_limit_names_the_setting(form):
    server = Server(form({"type": "text", "delta": "x" * 200}), limits=Limits(upstream_event_bytes=100))

    with pytest.raises(EngineError, match=r"limits\.upstream_event_bytes"):
        server.run()


def test_a_cancel_names_the_session_that_this_turn_was_given():
    server = Server(sse({"type": "session", "id": "s-1"}), cancel_url=f"{URL}/cancel")
    server.run()

    server.cancel()

    assert sent(server.cancels) == {"session_id": "s-1", "response_id": "resp_1"}


@pytest.mark.parametrize(
    ("reason", "cut_off"),
    [
        ("max_output_tokens", "max_output_tokens"),
        ("length", "max_output_tokens"),
        ("content_filter", "content_filter"),
        ("stop", None),
        ("handed_over", None),
        ({"step": 3}, None),
        (None, None),
    ],
)
def test_done_can_say_what_cut_the_answer_off(reason, cut_off):
    assert Server(sse(DONE | {"reason": reason})).run() == [Done(cut_off)]


@pytest.mark.parametrize("event", [DONE | {"reason": "error"}, {"error": "an error"}])
def test_an_error_in_another_form_is_a_failure(event):
    [last] = Server(sse(event, DONE)).run()

    assert isinstance(last, Failure) and "error" in last.message


def test_usage_has_details_and_takes_odd_counts():
    counts = {"input_tokens": "100", "output_tokens": 20.0, "cached_tokens": 80, "reasoning_tokens": 15}
    reply = sse({"type": "usage", **counts}, {"type": "usage", "input_tokens": "many"}, DONE)

    assert Server(reply).run() == [Usage(100, 20, 80, 15), Usage(), Done()]
