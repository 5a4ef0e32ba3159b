"""The `chat-completions` and `responses` connectors against recordings of llama.cpp, and sloppier servers."""

import contextlib
import json

import httpx
import pytest

from adapter.engines import (
    Answer,
    BadAttachment,
    ConfigError,
    Done,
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
    WholeText,
)
from adapter.model.events import MessageStart
from tests.engines.replay import LABELS, URL, Connector, attachment, content, only, recorded, sent, sse

CHAT, RESPONSES = BOTH = "chat-completions", "responses"
HISTORY = (Message("1", "user", "My name is Ada."), Message("2", "assistant", "Hello Ada."))
PICTURE = attachment(b"hi", filename="a.png", media_type="image/png")


class Server(Connector):
    """Answers its requests with recordings or replies, in order."""

    def __init__(self, engine, *replies, **settings):
        super().__init__(engine, name="smollm2", **settings)
        replies = [recorded(f"{engine}/{each}") if isinstance(each, str) else each for each in replies]
        self.fetched = self.routes.get().respond(200)
        self.calls = self.routes.route().mock(side_effect=replies)

    def last_request(self):
        request = self.calls.calls.last.request
        return request.method, request.url.raw_path.decode()


def said(events):
    """The content, with no regard to how its messages are named and ended."""
    plain = (Text(each.text or "") if isinstance(each, WholeText) else each for each in content(events))
    return [Text(each.delta) if isinstance(each, Text) else each for each in plain if each != Text("")]


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def marked(*events):
    """A stream that ends with `[DONE]`."""
    frames = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"])
    return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=frames)


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def delta(text):
    return event("output_text.delta", delta=text)


def done(item):
    return event("output_item.done", item=item)


def message(text):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def completed(*output, **fields):
    return event("completed", response={"id": "resp_up", "output": list(output), **fields})


@pytest.mark.parametrize("engine", BOTH)
def test_llama_cpp_answers_from_the_history(engine):
    server = Server(engine, "01-answer")

    events = server.run("What is my name?", history=HISTORY)

    assert said(events) == [*map(Text, ["My", " name", " is", " Ada", "."]), Usage(44, 6), Done()]
    assert only(events, Session) == []
    messages = sent(server.calls)["messages" if engine == CHAT else "input"]
    assert [(each["role"], each["content"]) for each in messages] == [
        ("user", "My name is Ada."),
        ("assistant", "Hello Ada."),
        ("user", "What is my name?"),
    ]


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/api/v3", "/api/v3/chat/completions"),
        ("/models/a/chat/completions?api-version=1", "/models/a/chat/completions?api-version=1"),
    ],
)
def test_the_url_is_a_root_a_base_or_the_endpoint(url, path):
    server = Server(CHAT, "01-answer", url=URL + url)

    server.run()

    assert server.last_request() == ("POST", path)


def test_options_and_extra_fields_are_sent_and_omitted_fields_are_not():
    server = Server(CHAT, "01-answer", options={"temperature": 0}, omit=["user", "stream_options"])

    server.run(instructions="Be brief.", extra_fields={"seed": 1})

    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hello"}]
    assert sent(server.calls) == {
        "model": "smollm2",
        "stream": True,
        "messages": messages,
        "temperature": 0,
        "seed": 1,
    }
    assert {"temperature", "model", "messages", "tools"} <= server.agent.engine.abilities.reserved_fields


@pytest.mark.parametrize(
    ("engine", "settings", "words"),
    [
        (CHAT, {"options": {"model": "other"}}, "options.model"),
        (CHAT, {"vars": {"plan": "free"}}, "no field for vars"),
        (RESPONSES, {"omit": ["input"]}, "only these can be left out: format, metadata, store, stream, text"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(engine, settings, words):
    with pytest.raises(ConfigError, match=words):
        Server(engine, **settings)


def test_chat_roles_alternate_after_a_turn_with_no_answer():
    server = Server(CHAT, "01-answer")

    server.run(history=HISTORY[:1])

    assert sent(server.calls)["messages"] == [{"role": "user", "content": "My name is Ada.\n\nhello"}]


def test_chat_takes_text_files_as_text_and_others_as_parts():
    server = Server(CHAT, "01-answer")
    note = attachment("\ufeffcafé".encode())
    pdf = attachment(b"hi", filename="a.pdf", media_type="application/pdf")

    server.run(attachments=(note, PICTURE, pdf))

    assert sent(server.calls)["messages"][0]["content"] == [
        {"type": "text", "text": 'hello\n\nFile "note.txt":\ncafé'},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,aGk="}},
    ]


@pytest.mark.parametrize("engine", BOTH)
def test_a_text_file_that_is_not_utf_8_never_reaches_the_model(engine):
    server = Server(engine)

    with pytest.raises(BadAttachment, match=r"'note\.txt' is not UTF-8"):
        server.run(attachments=(attachment("café".encode("latin-1")),))

    assert not server.calls.called


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        pytest.param(marked(chunk(content="Hi")), [Text("Hi")], id="no finish_reason"),
        pytest.param(sse(chunk("stop", content="Hi")), [Text("Hi")], id="no end mark"),
        pytest.param(
            httpx.Response(200, json={"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}),
            [Text("Hi")],
            id="no stream",
        ),
        pytest.param(
            sse(chunk(content="Hi"), {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}),
            [Text("Hi")],
            id="whole message again",
        ),
        pytest.param(
            marked(chunk(reasoning_content="a", reasoning="a"), chunk(reasoning="b"), chunk(refusal="No.")),
            [Reasoning("a"), Reasoning("b"), MessageStart(refusal=True), Text("No.")],
            id="reasoning and refusal",
        ),
        pytest.param(
            marked(chunk(content=[{"thinking": [{"text": "Hm."}]}, {"text": "Hi"}])),
            [Reasoning("Hm."), Text("Hi")],
            id="content as parts",
        ),
        pytest.param(
            marked(*({**chunk(content="a"), "usage": {"completion_tokens": count}} for count in (1, 2))),
            [Text("a"), Text("a"), Usage(0, 2)],
            id="running usage",
        ),
        pytest.param(sse(("ping", "alive"), chunk("stop", content="Hi")), [Text("Hi")], id="own events"),
        pytest.param(
            sse(("tool.progress", {"error": "no such file"}), chunk("stop", content="Hi")),
            [Text("Hi")],
            id="a notice of a tool's error",
        ),
        pytest.param(
            marked(
                chunk(
                    tool_calls=[{"index": 0, "id": "c", "function": {"name": "find", "arguments": '{"a"'}}]
                ),
                chunk("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ":1}"}}]),
                chunk("stop", content="Found."),
            ),
            [ToolCall("c", "find", '{"a":1}'), Text("Found.")],
            id="a tool that the server ran",
        ),
    ],
)
def test_chat_servers_ways(reply, expected):
    assert content(Server(CHAT, reply).run()) == [*expected, Done()]


SEARCH = {"type": "web_search_call", "id": "w", "action": {"query": "lamps"}}
FIND = {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"}
THOUGHT = {"type": "reasoning", "summary": [{"text": "Hm."}]}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([delta("Hi"), event("completed")], [Text("Hi")], id="only deltas"),
        pytest.param([completed(THOUGHT, message("Hi"))], [Reasoning("Hm."), Text("Hi")], id="only the end"),
        pytest.param([done(message("Hi")), completed(message("Hi"))], [Text("Hi")], id="no deltas"),
        pytest.param(
            [("response.output_text.delta", {"delta": "Hi"}), ("response.completed", {})],
            [Text("Hi")],
            id="types only in event names",
        ),
        pytest.param(
            [
                event("reasoning_summary_text.delta", delta="Hm."),
                event("reasoning_summary_text.done", text="Hm."),
                done(THOUGHT),
                delta("Hi"),
                event("output_text.done", text="Hi"),
                done(message("Hi")),
                completed(THOUGHT, message("Hi")),
            ],
            [Reasoning("Hm."), Text("Hi")],
            id="everything four times",
        ),
        pytest.param(
            [done(SEARCH), completed({**SEARCH, "id": "another"})],
            [ToolCall("w", "web_search", '{"query":"lamps"}'), ToolResult("w")],
            id="new ids at the end",
        ),
        pytest.param(
            [done(FIND), done({"type": "function_call_output", "call_id": "c", "output": "x"}), completed()],
            [ToolCall("c", "find"), ToolResult("c", "x")],
            id="a function that the server ran",
        ),
        pytest.param(
            [completed(usage={"prompt_tokens": 3, "completion_tokens": 1})], [Usage(3, 1)], id="chat's usage"
        ),
    ],
)
def test_responses_servers_ways(events, expected):
    assert said(Server(RESPONSES, sse(*events)).run()) == [*expected, Done()]


def test_a_responses_server_that_does_not_stream():
    reply = httpx.Response(200, json={"status": "completed", "output": [message("Hi")]})

    assert said(Server(RESPONSES, reply).run()) == [Text("Hi"), Done()]


@pytest.mark.parametrize(
    ("engine", "reply", "words"),
    [
        (CHAT, marked(chunk("abort", content="Hi"), chunk("stop")), "the reason 'abort'"),
        (CHAT, marked({"choices": [{"delta": {}, "error": {"message": "overloaded"}}]}), "overloaded"),
        (CHAT, marked(chunk(content="Hi"), {"code": 503, "message": "overloaded"}), "overloaded"),
        (CHAT, marked(chunk(content="Hi"), {"detail": "overloaded"}), "overloaded"),
        (CHAT, sse(("stream_error", {"message": "overloaded"}), chunk("stop")), "overloaded"),
        (CHAT, marked(chunk("function_call", function_call={"name": "find"})), "run a tool: find"),
        (CHAT, marked(chunk(content="Hi"), {"error": {"message": "overloaded"}}), "overloaded"),
        (CHAT, marked({"object": "error", "message": "overloaded"}), "overloaded"),
        (CHAT, httpx.Response(200, json={"error": "overloaded"}), "overloaded"),
        (CHAT, marked(chunk("tool_calls", tool_calls=[{"function": {"name": "find"}}])), "run a tool: find"),
        (RESPONSES, sse(delta("Hi"), {"type": "error", "message": "overloaded"}), "overloaded"),
        (RESPONSES, sse({"error": {"message": "overloaded"}}), "overloaded"),
        (RESPONSES, sse(completed(error={"message": "overloaded"})), "overloaded"),
        (RESPONSES, sse(completed(status="failed")), "the response is failed"),
        (RESPONSES, sse(event("incomplete", response={"incomplete_details": {"reason": "long"}})), "long"),
        (RESPONSES, httpx.Response(200, json={"status": "queued"}), "the response is queued"),
        (RESPONSES, sse(completed(FIND)), "run a tool: find"),
        (RESPONSES, sse(completed({"type": "tool_search_call", "execution": "client"})), "tool: tool_search"),
        (RESPONSES, sse(delta("Hi"), completed(message("No"), error="overloaded")), "overloaded"),
        (RESPONSES, sse(("stream_error", {"message": "overloaded"}), completed()), "overloaded"),
    ],
)
def test_an_answer_that_is_not_whole_is_a_failure(engine, reply, words):
    last = Server(engine, reply).run()[-1]

    assert isinstance(last, Failure) and words in last.message


@pytest.mark.parametrize(
    ("engine", "reply"),
    [
        (CHAT, recorded("chat-completions/01-answer", until='"stop"')),
        (CHAT, marked()),
        (CHAT, httpx.Response(200, json={"detail": "Sign in"})),
        (RESPONSES, recorded("responses/01-answer", until="response.completed")),
        (RESPONSES, marked(delta("Hi"))),
    ],
)
def test_a_reply_that_stops_short_gives_no_end(engine, reply):
    assert only(Server(engine, reply).run(), Done) == []


def test_a_thread_that_outgrew_the_context_is_an_error_with_the_servers_words():
    with pytest.raises(HttpError, match="exceeds the available context size"):
        Server(CHAT, "03-too-long").run()


def test_responses_carries_instructions_vars_and_files_and_stores_nothing():
    server = Server(RESPONSES, "01-answer")

    server.run(instructions="Be brief.", vars={"seats": 3}, attachments=(PICTURE,), user="ann")

    picture = {"type": "input_image", "image_url": "data:image/png;base64,aGk=", "detail": "auto"}
    assert sent(server.calls) == {
        "model": "smollm2",
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "hello"}, picture]}
        ],
        "instructions": "Be brief.",
        "metadata": {**LABELS, "seats": "3"},
        "user": server.turn.engine_user,
        "store": False,
        "stream": True,
    }


def test_without_replay_only_a_response_that_ended_well_is_gone_on_from():
    server = Server(RESPONSES, sse(completed()), sse(completed(status="failed")), replay=False)

    assert only(server.run(), Session) == [Session("resp_up")]
    assert only(server.run(session_id="resp_up"), Session) == []
    assert (sent(server.calls)["previous_response_id"], sent(server.calls)["store"]) == ("resp_up", True)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (httpx.Response(404), SessionLost),
        (httpx.Response(400, json={"error": {"code": "previous_response_not_found"}}), SessionLost),
        (httpx.Response(400, text="Response resp_up Not Found"), SessionLost),
        (httpx.Response(400, text="model not found"), HttpError),
        ("03-previous-id", HttpError),
    ],
)
def test_a_forgotten_response_is_told_from_other_refusals(reply, error):
    with pytest.raises(error):
        Server(RESPONSES, reply, replay=False).run(session_id="resp_up")


@pytest.mark.parametrize(("status", "is_lost"), [(404, True), (405, True), (403, False), (500, False)])
def test_a_server_that_would_ignore_the_previous_response_is_asked_for_it_first(status, is_lost):
    server = Server(RESPONSES, sse(completed()), replay=False)
    server.fetched.respond(status)

    with pytest.raises(SessionLost) if is_lost else contextlib.nullcontext():
        server.run(session_id="resp_up")

    assert server.fetched.calls.last.request.url.path == "/v1/responses/resp_up"
    assert server.calls.called != is_lost


def test_a_response_that_the_server_has_not_stored_is_no_session():
    assert only(Server(RESPONSES, sse(completed(store=False)), replay=False).run(), Session) == []


@pytest.mark.parametrize("replay", [True, False])
@pytest.mark.parametrize(
    ("reply", "decision", "follows"),
    [
        ((True, ""), {"approve": True}, None),
        ((True, "be quick"), {"approve": True}, "be quick"),
        ((False, "too much"), {"approve": False, "reason": "too much"}, None),
        ("Yes, please.", {"approve": True}, None),
        ("No.", {"approve": False}, None),
        ("no, wait", {"approve": False, "reason": "no, wait"}, None),
        ("what for?", {"approve": False, "reason": "what for?"}, None),
    ],
)
def test_an_upstream_approval_request_is_a_pause(replay, reply, decision, follows):
    request = {
        "type": "mcp_approval_request",
        "id": "a",
        "server_label": "shop",
        "name": "refund",
        "arguments": "{}",
    }
    server = Server(
        RESPONSES, sse(done(request), completed(request)), sse(completed(message("Ok"))), replay=replay
    )
    [pause] = only(server.run(), Pause)

    typed = reply if isinstance(reply, str) else ""
    answers = server.agent.yes_or_no.answers([pause], typed) if typed else (Answer(pause, *reply),)
    events = server.run(typed, session_id=server.turn.session_id, answers=answers)

    response = {"type": "mcp_approval_response", "approval_request_id": "a", **decision}
    words = [{"type": "message", "role": "user", "content": follows}] if follows else []
    assert sent(server.calls)["input"] == [*[request] * replay, response, *words]
    assert said(events) == [Text("Ok"), Done()]


@pytest.mark.parametrize("session_id", [None, "resp_up"])
def test_instructions_in_the_prompt_do_not_follow_a_typed_yes(session_id):
    server = Server(RESPONSES, sse(completed(message("Ok"))), instructions_via="prompt")
    answers = server.agent.yes_or_no.answers([Pause("a", "refund")], "yes")

    server.run("yes", instructions="Be brief.", session_id=session_id, answers=answers)

    *before, last = sent(server.calls)["input"]
    assert last == {"type": "mcp_approval_response", "approval_request_id": "a", "approve": True}
    assert ("Be brief." in str(before), "yes" in str(before)) == (session_id is None, False)


@pytest.mark.parametrize("engine", BOTH)
def test_callers_who_name_no_user_are_one_user_for_each_thread(engine):
    server = Server(engine, *["01-answer"] * 4)

    for user, thread_id in [(None, "one"), (None, "other"), ("ann", "one"), ("ann", "other")]:
        server.run(user=user, thread_id=thread_id)

    first, second, ann, ann_again = (sent(server.calls, call)["user"] for call in range(4))
    assert len({first, second, ann}) == 3 and ann == ann_again


def test_a_call_that_was_never_done_has_been_run_if_text_follows_it():
    call = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": ""}
    added, last = event("output_item.added", item=call), completed(call, message("Sunny"))

    assert Server(RESPONSES, sse(added, delta("Sunny"), last)).run()[-1] == Done()
    assert isinstance(Server(RESPONSES, sse(delta("Sunny"), added, last)).run()[-1], Failure)


def test_nemos_stream_with_no_answer_fails_once_and_is_not_run_again():
    whole = httpx.Response(200, json={"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})
    server = Server(CHAT, "nemo-01-react", whole)

    assert 'omit = ["stream"]' in server.run()[-1].message and server.calls.call_count == 1
    assert (server.run()[-1], server.answer) == (Done(), "Hi")
    assert not {"stream", "stream_options"} & sent(server.calls).keys()


@pytest.mark.parametrize("status", [200, 404])
def test_cancel_and_delete_name_the_upstream_response(status):
    started = sse(event("created", response={"id": "a/b"}))
    server = Server(RESPONSES, started, httpx.Response(status), httpx.Response(status))
    server.run()

    server.cancel()
    assert server.last_request() == ("POST", "/v1/responses/a%2Fb/cancel")
    server.delete("a/b")
    assert server.last_request() == ("DELETE", "/v1/responses/a%2Fb")
