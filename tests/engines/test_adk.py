"""The ADK connector against recordings of the real server."""

import httpx
import pytest

from adapter.config.limits import Limits
from adapter.engines import (
    Answer,
    Done,
    EngineError,
    Failure,
    Memo,
    Message,
    Pause,
    Reasoning,
    Session,
    SessionLost,
    ToolCall,
    ToolResult,
    Usage,
)
from adapter.model.events import Citation, FunctionCall, MadeFile
from adapter.model.offer import Format, Tool
from adapter.model.turn import FunctionResult
from tests.engines.replay import LABELS, Connector, attachment, only, recorded, sent, sse

USAGE = Usage(11, 7)
REFUND = "adk-4c230012-3eea-44c6-8e3a-d5593e1617c8"
CONFIRMATION = "adk-bac0fde2-9e8e-4ef7-8d04-e0ca9e367f25"


class Server(Connector):
    """Answers its runs with recordings or replies, in order. The app is named otherwise than its agent."""

    def __init__(self, *replies, **settings):
        super().__init__("adk", name="app", **settings)
        replies = [recorded(f"adk/{each}") if isinstance(each, str) else each for each in replies]
        self.info = self.routes.get("/apps/app/app-info").respond(json={"rootAgentName": "scripted"})
        self.sessions = self.routes.post(path__regex="/sessions$").respond(json={})
        self.runs = self.routes.post("/run_sse").mock(side_effect=replies)


def event(*parts, author="scripted", **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"author": author, "content": {"parts": parts}, **fields}


def test_the_whole_text_does_not_repeat_its_partials():
    journal = Server("01b-first-turn").journal()

    report = '{"history": ["user:hello"], "instruction": "tenant= plan= once= instructions="}'
    assert journal == ["saw ", report, USAGE, Done()]


def test_a_reply_without_partials_is_kept():
    assert Server("12-no-partials").journal() == [USAGE, "sent in one piece", Done()]


def test_repeats_are_told_for_each_model_call():
    reply = sse(event("one", partial=True), event("one"), event("two"))

    assert Server(reply).journal() == ["one", "two", Done()]


def test_reasoning_is_kept_apart_and_said_once():
    assert Server("04-reasoning").journal() == [Reasoning("Let me think."), "42", USAGE, Done()]


def test_line_separators_are_text():
    assert Server("11-line-separator").journal()[0] == "a\u2028b\u0085c"


def test_a_tool_call_and_its_unwrapped_result():
    call = "adk-8225b50b-f30d-41af-88d6-04258f9b75a0"

    assert Server("03-tool").journal() == [
        USAGE,
        ToolCall(call, "weather", '{"city":"Oslo"}'),
        ToolResult(call, "sunny in Oslo (tenant=acme)"),
        "Result: ",
        '{"result": "sunny in Oslo (tenant=acme)"}',
        USAGE,
        Done(),
    ]


def test_pieces_of_a_call_are_passed_over():
    reply = sse(
        event({"functionCall": {"name": "weather", "partialArgs": []}}, partial=True),
        event({"functionCall": {"id": "c", "name": "weather", "args": {"city": "Oslo"}}}),
        event({"functionResponse": {"id": "c", "response": {"error": "no such city"}}}),
        event("Sorry."),
    )

    assert Server(reply).journal() == [
        ToolCall("c", "weather", '{"city":"Oslo"}'),
        ToolResult("c", error="no such city"),
        "Sorry.",
        Done(),
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("05a-error", ["Starting ", Failure("RuntimeError: scripted failure")]),
        (sse(event(errorCode="MALFORMED_FUNCTION_CALL")), [Failure("MALFORMED_FUNCTION_CALL")]),
        (sse(event("Hi"), {"detail": "down"}), ["Hi", Failure('{"detail": "down"}')]),
        (sse(event("Hi"), {"type": "error"}), ["Hi", Failure('{"type": "error"}')]),
        (sse(event("Hi"), event(errorMessage="quota")), ["Hi", Failure("quota")]),
        (sse({"error": "ValueError: unknown id"}), [Failure("ValueError: unknown id")]),
    ],
)
def test_an_error_under_http_200_is_a_failure(reply, expected):
    assert Server(reply).journal() == expected


@pytest.mark.parametrize(
    "reply",
    [
        "07a-disconnect",
        recorded("adk/03-tool", until="functionResponse"),
        recorded("adk/03-tool", until="Result: "),
        sse(),
    ],
    ids=["in a reply", "after a call", "after a result", "empty, as for a repeated approval"],
)
def test_a_stream_that_ends_early_is_no_success(reply):
    with pytest.raises(EngineError, match="middle of the run"):
        Server(reply).run()


def test_a_lost_session_is_reported_before_any_event():
    server = Server("08-unknown-session")

    with pytest.raises(SessionLost):
        server.run(session_id="gone")
    assert server.events == []


def test_an_unknown_app_is_no_lost_session_and_the_servers_path_stays_private():
    server = Server(httpx.Response(404, json={"detail": "No root_agent found in /srv/agents/app"}))
    server.routes.get("/list-apps").respond(json=["shop"])

    with pytest.raises(EngineError) as raised:
        server.run(session_id="s-1")

    assert str(raised.value) == """HTTP 404: the server has no app named 'app'; it has ["shop"]"""


def test_user_state_is_shared_only_by_one_user_of_one_key():
    callers = [
        ("shop", "a/n"),
        ("shop", "a/n"),
        ("shop", "bob"),
        ("blog", "a/n"),
        ("shop", None),
        ("shop", None),
    ]
    server = Server(*["01b-first-turn"] * len(callers))

    for number, (key, user) in enumerate(callers):
        server.run(key=key, user=user, response_id=f"resp_{number}")

    first, again, *others = (sent(server.runs, n)["userId"] for n in range(len(callers)))
    assert first == again
    assert len({first, *others}) == 5
    assert "/" not in first


def test_a_var_that_is_no_longer_sent_is_blanked():
    server = Server("01b-first-turn", "02-second-turn")
    events = server.run(vars={"tenant": "acme", "plan": 1, "user:name": "Ann"})

    server.run(session_id=only(events, Session)[0].id, memo=only(events, Memo)[-1].value, vars={"plan": 2})

    assert sent(server.runs)["stateDelta"] == {"tenant": None, "plan": 2}
    assert server.sessions.call_count == server.info.call_count == 1


def test_seeded_answers_are_under_the_agents_own_name():
    server = Server("09b-context-files")
    history = (Message("msg_1", "user", "old q"), Message("msg_2", "assistant", "old a"))

    server.run("look", history=history, attachments=(attachment(b"hi"),), extra_fields={"topic": "lamps"})

    assert [(each["author"], each["content"]) for each in sent(server.sessions)["events"]] == [
        ("user", {"role": "user", "parts": [{"text": "old q"}]}),
        ("scripted", {"role": "model", "parts": [{"text": "old a"}]}),
    ]
    file = {"mimeType": "text/plain", "displayName": "note.txt", "data": "aGk="}
    assert sent(server.runs)["newMessage"]["parts"] == [{"text": "look"}, {"inlineData": file}]
    assert sent(server.runs)["customMetadata"] == {**LABELS, "topic": "lamps"}


def test_a_pause_hides_the_false_tool_result():
    _, call, pause, done = Server("06a-pause").journal()

    assert (call, done) == (ToolCall(REFUND, "refund", '{"amount":5}'), Done())
    assert (pause.id, pause.call_id, pause.name, pause.question) == (CONFIRMATION, REFUND, "refund", "")
    assert pause.arguments == '{"amount":5}'


def confirmation(confirmed):
    fields = {"id": CONFIRMATION, "name": "adk_request_confirmation", "response": {"confirmed": confirmed}}
    return [{"functionResponse": fields}]


def test_an_approval_names_the_confirmation_and_brings_the_true_result():
    server = Server("06a-pause", "06b-resume")
    [pause] = only(server.run(), Pause)

    events = server.run("", session_id="s-1", answers=(Answer(pause, True),))

    assert sent(server.runs)["newMessage"]["parts"] == confirmation(True)
    assert only(events, ToolResult) == [ToolResult(REFUND, "refunded 5")]


def test_plain_text_withdraws_the_call_before_it_is_passed_on():
    server = Server("06a-pause", sse(event("Not refunded.")), "06c-plain-text-on-pause")
    [pause] = only(server.run(), Pause)

    events = server.run("yes", session_id="s-1", answers=(Answer(pause, None, "yes"),))

    assert [sent(server.runs, n)["newMessage"]["parts"] for n in (1, 2)] == [
        confirmation(False),
        [{"text": "yes"}],
    ]
    assert server.answer.startswith("Not refunded.\n\nsaw ")
    assert only(events, Done) == [Done()]


def test_a_request_to_sign_in_fails_the_turn():
    call = {"functionCall": {"id": "c", "name": "adk_request_credential"}}

    with pytest.raises(EngineError, match="sign in"):
        Server(sse(event(call, longRunningToolIds=["c"]))).run()


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, ["the answer"]), ({"authors": ["drafter"]}, ["a ", "draft"])]
)
def test_only_the_last_step_of_a_workflow_speaks_unless_authors_are_named(settings, expected):
    reply = sse(
        event("a ", author="drafter", partial=True),
        event("draft", author="drafter", partial=True),
        event("a draft", author="drafter"),
        event("the ", author="writer", partial=True),
        event("the answer", author="writer"),
    )

    assert Server(reply, **settings).journal() == [*expected, Done()]


def test_parallel_authors_do_not_write_into_each_other():
    partials = [event(name, author=name, partial=True) for name in "abab"]
    reply = sse(*partials, event("bb", author="b"), event("aa", author="a"))

    server = Server(reply, authors=["a", "b"])

    assert server.journal()[:2] == ["a", "a"]
    assert server.answer == "aa\n\nbb"


def call(name, **fields):
    return event({"functionCall": {"id": name, "name": name}}, **fields)


def result(name, response, **actions):
    return event({"functionResponse": {"id": name, "name": name, "response": response}}, actions=actions)


IMAGE = {"inlineData": {"mimeType": "image/png", "data": "aGk="}}
CODE = {"executableCode": {"code": "print(50)"}}
CODE_RESULT = {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "50"}}
ANSWERS = {
    "an image": ([event(IMAGE)], "[The agent made a file, not shown: image.png]"),
    "a saved artifact": (
        [call("export"), result("export", {}, artifactDelta={"orders.csv": 0}), event("Saved.")],
        "Saved.",
    ),
    "an artifact alone": (
        [event(actions={"artifactDelta": {"user:orders.csv": 0}})],
        "[The agent made a file, not shown: orders.csv]",
    ),
    "a file that is kept elsewhere": (
        [event({"fileData": {"fileUri": "https://shop.test/a", "displayName": "a.pdf"}})],
        "[a.pdf](https://shop.test/a)",
    ),
    "code that the model ran": (
        [event("Let me compute.", CODE, CODE_RESULT, "It is 50.")],
        "Let me compute.\n\nIt is 50.",
    ),
    "an event sent twice": ([event("Hi", id="1"), event("Hi", id="1")], "Hi"),
    "pings": ([{}, event("H", partial=True), ("ping", {}), {"type": "ping"}, event("Hi")], "Hi"),
    "an unknown finish reason": ([event("Hi", finishReason="OTHER", errorCode="OTHER")], "Hi"),
    "odd counts": ([event("Hi", usageMetadata={"promptTokenCount": "many"})], "Hi"),
}


@pytest.mark.parametrize(("events", "answer"), ANSWERS.values(), ids=ANSWERS)
def test_the_answer_is_what_the_agent_made(events, answer):
    server = Server(sse(*events))

    assert (server.run()[-1], server.answer) == (Done(), answer)


def test_code_that_was_run_is_a_tool_call():
    ran, output = only(Server(sse(event(CODE, CODE_RESULT, "It is 50."))).run(), ToolCall, ToolResult)

    assert (ran.name, ran.arguments) == ("code_execution", '{"code":"print(50)"}')
    assert output == ToolResult(ran.id, "50")


def test_a_blocked_reply_is_cut_off_by_a_filter():
    assert Server("05b-model-error").journal() == [Done("content_filter")]


def test_pings_alone_are_no_answer():
    with pytest.raises(EngineError, match="middle of the run"):
        Server(sse({"type": "ping"})).run()


LOCATE = (Tool("locate", "Finds an order.", {}),)
ASKS = call("locate", longRunningToolIds=["locate"])


@pytest.mark.parametrize(
    ("tools", "after", "kinds"),
    [
        (LOCATE, [], [FunctionCall]),
        ((), [], [Pause]),
        (LOCATE, [result("locate", {"status": "pending"}), event("Wait.")], [FunctionCall]),
        (LOCATE, [result("locate", {"error": "no order"}), event("Which?")], [ToolCall, ToolResult]),
    ],
)
def test_a_long_running_call_is_the_callers_if_it_offered_the_tool(tools, after, kinds):
    events = Server(sse(ASKS, *after), client_tools=True).run(tools=tools)

    assert [type(each) for each in only(events, FunctionCall, Pause, ToolCall, ToolResult)] == kinds


def test_no_caller_can_offer_a_tool_under_one_of_adks_names():
    server = Server(client_tools=True)

    with pytest.raises(EngineError, match="adk_request_credential"):
        server.run(tools=(Tool("adk_request_credential", "", {}),))
    assert not server.sessions.called


@pytest.mark.parametrize(("prompt", "last_message"), [("", "hurry"), ("stop", "hurry\n\nstop")])
def test_a_message_waits_while_the_agent_goes_on_calling(prompt, last_message):
    server = Server(sse(ASKS), sse(event("Found.")), sse(event("I will.")), client_tools=True)
    turn = {"session_id": "s-1", "tools": LOCATE}
    first = (FunctionResult(FunctionCall("c", "locate"), "Oslo"),)
    [again] = only(server.run("hurry", **turn, results=first), FunctionCall)

    answer = {"abandoned": (again,)} if prompt else {"results": (FunctionResult(again, "Bergen"),)}
    server.run(prompt, **turn, **answer)

    assert sent(server.runs)["newMessage"]["parts"] == [{"text": last_message}]


@pytest.mark.parametrize("closing", [[], [event("Sorry.")], [event(errorMessage="quota")], [ASKS]])
def test_whatever_the_agent_makes_of_an_abandoned_call_the_message_is_answered(closing):
    server = Server(sse(*closing), sse(event("Hi")), client_tools=True)

    journal = server.journal(session_id="s-1", tools=LOCATE, abandoned=(FunctionCall("c", "locate"),))

    assert journal == ["Hi", Done()]
    assert ["temp:tools" in sent(server.runs, n)["stateDelta"] for n in (0, 1)] == [False, True]


def test_a_workflows_output_is_the_result_whatever_is_said_after_it():
    output = event(output={"days": 2}, nodeInfo={"path": "flow/last", "outputFor": ["flow"]})
    server = Server(sse(output, event("Anything else?")))

    server.run(format=Format("json_object"))

    assert server.answer == '{"days":2}'


PAGE, NOTES = {"web": {"uri": "https://shop.test/a"}}, {"retrievedContext": {"title": "Notes"}}


def grounded(*parts, segment=None, chunks=(PAGE,), **fields):
    supports = [] if segment is None else [{"segment": segment, "groundingChunkIndices": [0, 7]}]
    metadata = {"groundingChunks": chunks, "groundingSupports": supports}
    return event(*parts, groundingMetadata=metadata, **fields)


@pytest.mark.parametrize(
    ("parts", "segment", "span"),
    [
        (["å 🫐 b"], {"endIndex": 7}, (0, 3)),
        (["å ", "ø 🫐"], {"partIndex": 1, "startIndex": 3, "endIndex": 7}, (4, 5)),
        ([{"text": "Hm", "thought": True}, "å b"], {"startIndex": 3, "endIndex": 4}, (2, 3)),
        (["å b c"], {"partIndex": 1, "endIndex": 2, "text": "c"}, (4, 5)),
        (["å b"], {"endIndex": 2, "text": "another agent's words"}, (None, None)),
        (["å b"], {"startIndex": 1, "endIndex": 4}, (None, None)),
        (["å b"], {"endIndex": 99}, (None, None)),
    ],
)
def test_a_segments_bytes_become_characters(parts, segment, span):
    [citation] = only(Server(sse(grounded(*parts, segment=segment))).run(), Citation)

    assert (citation.start, citation.end) == span


@pytest.mark.parametrize(("segment", "chunks"), [({"endIndex": 2}, [PAGE, NOTES]), (None, [NOTES, PAGE])])
def test_a_document_that_backs_nothing_was_only_retrieved(segment, chunks):
    citations = only(Server(sse(grounded("Hi", segment=segment, chunks=chunks))).run(), Citation)

    assert {each.title or each.url: each.retrieved for each in citations} == {
        "https://shop.test/a": False,
        "Notes": True,
    }


def test_an_inner_steps_sources_and_images_stay_inside():
    draft = grounded("Draft", IMAGE, segment={"endIndex": 2}, author="drafter")

    events = Server(sse(draft, event("Final", author="writer")), show=["files"]).run()

    assert only(events, Citation, MadeFile) == []


def saving(name, reply, **settings):
    server = Server(sse(event("Saved.", actions={"artifactDelta": {name: 0}})), show=["files"], **settings)
    server.fetches = server.routes.get(path__regex="/artifacts/").mock(return_value=reply)
    return server


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"text": "å"}, MadeFile("a.txt", "", "å".encode())),
        (
            {"inlineData": {"mimeType": "text/plain", "data": "-_8"}},
            MadeFile("a.txt", "text/plain", b"\xfb\xff"),
        ),
        ({"fileData": {"fileUri": "https://shop.test/a"}}, Citation("https://shop.test/a", "a.txt")),
    ],
)
def test_an_artifact_is_fetched_from_its_session_alone(part, expected):
    server = saving("user:a.txt", httpx.Response(200, json=part))

    assert only(server.run(session_id="s-1"), MadeFile, Citation) == [expected]
    [fetch] = server.fetches.calls
    assert fetch.request.url.raw_path == b"/apps/app/users/s-1/sessions/s-1/artifacts/user%3Aa.txt/versions/0"


@pytest.mark.parametrize(
    ("name", "reply", "words", "fetches"),
    [
        ("a", httpx.Response(404, json={"detail": "Artifact not found"}), "cannot be fetched", 1),
        ("a", httpx.Response(307, headers={"location": "/apps/app/artifacts/b"}), "not followed", 1),
        ("..", httpx.Response(200, json={}), "leads out", 0),
    ],
)
def test_an_artifact_that_cannot_be_had_fails_the_turn(name, reply, words, fetches):
    server = saving(name, reply)

    with pytest.raises(EngineError, match=words):
        server.run()
    assert server.fetches.call_count == fetches


def test_an_artifact_is_bounded_as_a_file_and_not_as_an_event():
    limits = Limits(upstream_event_bytes=1000, attachment_bytes=30_000)
    fits, too_large = (
        saving("a", httpx.Response(200, json={"inlineData": {"data": "AAAA" * count}}), limits=limits)
        for count in (10_000, 20_000)
    )

    assert only(fits.run(), MadeFile) == [MadeFile("a", "", bytes(30_000))]
    with pytest.raises(EngineError, match=r"artifact 'a' is larger than limits.attachment_bytes \(30000\)"):
        too_large.run()
