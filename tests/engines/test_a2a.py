"""The A2A connector against recordings of real servers, and made-up agents where none was recorded."""

import httpx
import pytest

from adapter.config.limits import Limits
from adapter.engines import (
    Answer,
    ConfigError,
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
from adapter.engines.errors import AnswerRewritten
from adapter.model.events import MadeFile, Progress
from adapter.model.journal import total_usage
from adapter.model.offer import Format
from tests.engines.replay import LABELS, URL, Connector, attachment, content, only, recorded, sent, sse, texts

CARD = "/.well-known/agent-card.json"
OLD_CARD = {"url": URL, "protocolVersion": "0.3.0", "capabilities": {"streaming": True}}
IDS = {"taskId": "task-1", "contextId": "context-1"}


def card(streaming=True, **interface):
    interface = {"url": URL, "protocolBinding": "JSONRPC", "protocolVersion": "1.0", **interface}
    return {"supportedInterfaces": [interface], "capabilities": {"streaming": streaming}}


class Server(Connector):
    """Answers its calls with recordings or replies, in order. A look at a task gets `self.found`."""

    def __init__(self, *replies, card=None, card_path=CARD, **settings):
        super().__init__("a2a", **settings)
        self.found = {"result": task("COMPLETED")}
        replies = [recorded(f"a2a/{each}") if isinstance(each, str) else each for each in replies]
        self.card = self.routes.get(card_path).mock(
            side_effect=lambda _: httpx.Response(200, json=card) if card else recorded("a2a/13-agent-card")
        )
        self.routes.get().respond(404)
        if settings.get("check_session") is not False:
            looks = self.routes.post(json__params__historyLength=0)
            self.looks = looks.mock(side_effect=lambda _: rpc(**self.found))
        self.calls = self.routes.post().mock(side_effect=replies)

    def message(self, call=-1):
        return sent(self.calls, call)["params"]["message"]

    def resume(self, paused, approve, text=""):
        answers = tuple(Answer(pause, approve, text) for pause in only(paused, Pause))
        prompt = text if approve is None else ""
        return self.journal(prompt, session_id=self.turn.session_id, answers=answers)


def parts(*given):
    return [{"text": part} if isinstance(part, str) else part for part in given]


def state(name, *said):
    message = {"message": {"role": "ROLE_AGENT", "parts": parts(*said)}} if said else {}
    return {"state": f"TASK_STATE_{name}", **message}


def status(name, *said):
    return {"result": {"statusUpdate": {**IDS, "status": state(name, *said)}}}


def artifact(*said, id="answer", **fields):
    return {
        "result": {"artifactUpdate": {**IDS, "artifact": {"artifactId": id, "parts": parts(*said)}, **fields}}
    }


def task(name, *said):
    artifacts = [{"artifactId": "answer", "parts": parts(*said)}]
    return {"id": "task-1", "contextId": "context-1", "status": state(name), "artifacts": artifacts}


def rpc(**reply):
    return httpx.Response(200, json={"jsonrpc": "2.0", "id": 1, **reply})


COMPLETED = status("COMPLETED")
NO_SUCH_TASK = {"error": {"code": -32001, "message": "Task not found"}}


def test_the_first_turn_names_the_context_and_the_next_sends_it_without_a_task():
    server = Server("01-first-turn", "02-second-turn")

    events = server.run()
    [session] = only(events, Session)
    server.run("again", session_id=session.id)

    assert texts(events)[0] == "saw " and events[-1] == Done()
    assert "contextId" not in server.message(0)
    assert (server.message()["contextId"], "taskId" in server.message()) == (session.id, False)
    assert server.message(0)["messageId"] != server.message()["messageId"]
    assert server.calls.calls.last.request.headers["a2a-version"] == "1.0"
    assert server.card.call_count == 1


@pytest.mark.parametrize(
    ("recording", "expected"),
    [
        ("04-reasoning", [Reasoning("Let me think."), "42"]),
        ("11a-answer-as-message", ["no task was made"]),
        ("11b-answer-in-status", ["the answer is in the status"]),
        ("11c-cumulative", ["One", " two", " three"]),
        ("12-line-separator", ["a\u2028b\u0085c"]),
        ("adk-01-reasoning", [Reasoning("Let me think."), Usage(11, 7), "42"]),
    ],
)
def test_the_answer_is_found_wherever_it_is_and_said_once(recording, expected):
    assert Server(recording).journal() == [*expected, Done()]


def test_a_tools_integers_stay_integers():
    call, result = only(Server("03-tool").run(), ToolCall, ToolResult)

    assert call == ToolCall("call_1", "weather", '{"city":"Oslo","days":2}')
    assert result == ToolResult("call_1", '{"result":"sunny"}')


def working(*said):
    return [status("WORKING", each) for each in said]


def adk_step(kind, **data):
    return {"data": {"id": "c", "name": "link", **data}, "metadata": {"adk_type": f"function_{kind}"}}


ANSWERS = {
    "closing remark": ([artifact("42"), status("COMPLETED", "Task done.")], "42"),
    "same token twice": ([artifact("ha"), artifact("ha", append=True)], "haha"),
    "summary": ([artifact("a"), artifact("b", append=True), artifact("ab", id="final")], "ab"),
    "no summary after all": (
        [artifact("a"), artifact("a", id="b"), artifact("b", id="b", append=True)],
        "a\n\nab",
    ),
    "closing task": ([artifact("a"), {"result": {"task": task("COMPLETED", "a", "b")}}], "ab"),
    "sent twice": ([artifact("Hi", lastChunk=True), artifact("Hi", lastChunk=True)], "Hi"),
    "data": (
        [artifact("See", {"data": {"n": 3.0}}), artifact("there", append=True)],
        'See\n\n{"n":3}\n\nthere',
    ),
    "files": (
        [artifact({"url": "https://shop.test/a", "filename": "a.pdf"}, {"raw": "aGk=", "filename": "b"})],
        "[a.pdf](https://shop.test/a)",
    ),
    "a file alone": (
        [*working("Drawing..."), artifact({"raw": "aGk=", "filename": "b"})],
        "[The agent made a file, not shown: b]",
    ),
    "parts of a message": ([status("COMPLETED", "Total: 5", "3 items left.")], "Total: 5\n3 items left."),
    "parts of an artifact": ([artifact("5", "3"), {"result": {"task": task("COMPLETED", "5", "3")}}], "5\n3"),
    "parts of a chunk": ([artifact("5"), artifact("3", "1", append=True)], "531"),
    "two artifacts at once": (
        [
            artifact("Fly: "),
            artifact("Stay: ", id="b"),
            artifact("Fly: 3"),
            artifact("1", id="b", append=True),
        ],
        "Fly: 3\n\nStay: 1",
    ),
    "the last progress": (working("Looking it up...", "It has left."), "It has left."),
    "progress in words": (working("It", " has", " left", "."), "It has left."),
    "progress in characters": (working("已", "发", "货"), "已发货"),
    "progress that grows": (working("It ", "It has ", "It has left."), "It has left."),
    "progress before an answer": ([*working("Looking it up..."), status("COMPLETED", "Left.")], "Left."),
    "a tool's result": (
        [*working("Hm.", adk_step("call")), artifact(adk_step("response", response={"a": 1}))],
        '{"a":1}',
    ),
    "pings": ([{"type": "ping"}, artifact("Hi"), {"jsonrpc": "2.0", "id": 1}, ("ping", {})], "Hi"),
}


@pytest.mark.parametrize(("events", "answer"), ANSWERS.values(), ids=ANSWERS)
def test_no_text_is_lost_or_doubled(events, answer):
    server = Server(sse(*events, COMPLETED))

    assert (server.run()[-1], server.answer) == (Done(), answer)


def test_a_replaced_artifact_is_withdrawn():
    server = Server(*(sse(artifact("Draft"), artifact("Final"), COMPLETED) for _ in range(2)))

    assert server.journal(streamed=False) == ["Final", Done()]
    with pytest.raises(AnswerRewritten):
        server.run()


def test_progress_in_pieces_is_not_cut_short_at_the_limit():
    server = Server(sse(*working(*["word "] * 40), COMPLETED), limits=Limits(output_bytes=100))

    with pytest.raises(EngineError, match="output_bytes"):
        server.run()


def test_the_pieces_of_an_adk_reply_count_its_tokens_once():
    counts = [
        {"promptTokenCount": 9.0},
        {"promptTokenCount": 9.0, "thoughtsTokenCount": 2, "cachedContentTokenCount": 4},
    ]
    marks = [{"adk_event_id": "e", "adk_usage_metadata": each} for each in counts]
    server = Server(sse(*(artifact("a", append=True, metadata=each) for each in marks), COMPLETED))

    server.run()

    assert total_usage(server.entries) == Usage(9, 2, 4, 2)


def test_an_adk_reply_that_reached_its_limit_is_cut_off():
    error, failed = status("WORKING", "Too long"), status("FAILED", "Too long")
    for each in (error, failed):
        each["result"]["statusUpdate"]["status"]["message"]["metadata"] = {"adk_error_code": "MAX_TOKENS"}

    assert Server(sse(error, *working("Step one"), failed)).journal() == [
        "Step one",
        Done("max_output_tokens"),
    ]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("hidden", ["One two"]),
        ("reasoning", [Reasoning("One\n"), Reasoning(" two\n"), "One two"]),
        ("answer", ["One", " two"]),
    ],
)
def test_a_setting_says_what_working_text_is(setting, expected):
    reply = sse(status("WORKING", "One"), status("WORKING", " two"), artifact("One two"), COMPLETED)

    assert Server(reply, working_text=setting).journal() == [*expected, Done()]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("05a-failed", "the task is failed: scripted failure"),
        ("05b-crash", "JSON-RPC error -32603"),
        ("07a-cancelled-stream", "the task is canceled"),
        ("08c-finished-task", "JSON-RPC error -32004"),
        (sse(status("REJECTED", "not my job")), "the task is rejected: not my job"),
    ],
)
def test_an_error_under_http_200_is_a_failure(reply, words):
    last = Server(reply).run()[-1]

    assert isinstance(last, Failure) and words in last.message


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (recorded("a2a/01-first-turn", until="COMPLETED"), "ended before the task did"),
        (recorded("a2a/v03-02-crash"), "ended before the task did"),
        (sse(artifact("Hi"), {"type": "error", "message": "down"}, COMPLETED), "holds an error.*down"),
        (rpc(), "neither `result` nor `error`"),
        (httpx.Response(200, html="<p>Sign in</p>"), "unreadable event"),
    ],
)
def test_a_reply_that_never_ends_the_task_is_an_error(reply, words):
    with pytest.raises(EngineError, match=words):
        Server(reply).run()


def test_version_1_carries_vars_extra_fields_and_files():
    server = Server("10-context-files")
    order = 2**53 + 1

    server.run(vars={"order": order}, extra_fields={"days": 2}, attachments=(attachment(b"hi"),), user="ann")

    request = sent(server.calls)
    metadata = {**LABELS, "order": str(order), "end_user_id": server.turn.engine_user}
    assert request["method"] == "SendStreamingMessage"
    assert request["params"]["metadata"] == server.message()["metadata"] == metadata
    file = {"raw": "aGk=", "mediaType": "text/plain", "filename": "note.txt"}
    assert server.message()["parts"] == [{"text": "hello"}, {"data": {"days": 2}}, file]


def test_an_old_card_picks_version_0_3():
    server = Server("v03-01-context-files", card=OLD_CARD, card_path="/.well-known/agent.json")

    events = server.run(attachments=(attachment(b"hi"),))

    assert texts(events)[0] == "saw " and events[-1] == Done()
    assert (sent(server.calls)["method"], server.message()["role"]) == ("message/stream", "user")
    assert "a2a-version" not in server.calls.calls.last.request.headers
    file = {"bytes": "aGk=", "mimeType": "text/plain", "name": "note.txt"}
    assert server.message()["parts"] == [{"kind": "text", "text": "hello"}, {"kind": "file", "file": file}]


@pytest.mark.parametrize(
    ("configured", "offered", "posted"),
    [
        ("", "http://elsewhere.test:9/rpc", "/rpc"),
        ("/shop", "http://elsewhere.test/shop/rpc", "/shop/rpc"),
        ("/shop", "http://elsewhere.test/", "/shop"),
        ("/shop", "http://elsewhere.test/shopping", "/shop"),
    ],
)
def test_a_card_never_moves_the_request_to_another_host(configured, offered, posted):
    server = Server(sse(COMPLETED), card=card(url=offered), url=URL + configured)

    server.run()

    assert server.calls.calls.last.request.url == URL + posted


def test_card_url_names_the_card_and_leaves_the_url_as_it_is():
    server = Server(sse(COMPLETED), card=card(url=f"{URL}/rpc"), card_path="/card", card_url=f"{URL}/card")

    server.run()

    assert server.calls.calls.last.request.url.path == "/"


def test_the_cards_tenant_goes_with_every_call():
    server = Server(sse(COMPLETED), rpc(result=task("CANCELED")), card=card(tenant="lamps"))

    server.run()
    server.cancel()

    assert [sent(server.calls, call)["params"]["tenant"] for call in (0, 1)] == ["lamps", "lamps"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"card": card(protocolBinding="GRPC")}, "offers GRPC 1.0"),
        ({"card_path": "/elsewhere"}, "no agent card at /.well-known/agent-card.json"),
    ],
)
def test_without_a_usable_card_no_run_starts(options, words):
    server = Server(**options)

    with pytest.raises(EngineError, match=words):
        server.run()

    assert not server.link.state.reached


@pytest.mark.parametrize("refusal", ["09-no-version-header", rpc(error={"code": -32601})])
def test_the_card_is_read_again_after_the_agent_changed_its_version(refusal):
    server = Server(refusal, "01-first-turn")

    assert isinstance(server.run()[-1], Failure)
    assert server.run()[-1] == Done()
    assert server.card.call_count == 2


@pytest.mark.parametrize(
    ("approve", "text", "said"),
    [(True, "", "yes"), (False, "too much", "no\n\ntoo much"), (None, "blue", "blue")],
)
@pytest.mark.parametrize(
    ("its_card", "recordings"),
    [(None, ["06a-pause", "06c-resume"]), (OLD_CARD, ["v03-03a-pause", "v03-03b-resume"])],
)
def test_an_answer_goes_to_the_paused_task(its_card, recordings, approve, text, said):
    server = Server(*recordings, card=its_card)
    paused = server.run("pause")
    [pause] = only(paused, Pause)

    resumed = server.resume(paused, approve, text)

    assert (pause.name, pause.question) == ("input_required", "Approve?")
    assert resumed == ['resumed with "yes"', Done()]
    assert (server.message()["taskId"], server.message()["contextId"]) == (pause.id, server.turn.session_id)
    assert [part["text"] for part in server.message()["parts"]] == [said]


def test_a_resumed_task_repeats_neither_its_text_nor_its_pause():
    left = {**task("WORKING", "So far."), "status": state("INPUT_REQUIRED", "Go on?")}
    server = Server(
        sse(artifact("So far."), status("INPUT_REQUIRED", "Go on?")),
        sse({"result": {"task": left}}, artifact("The rest.", append=True), COMPLETED),
    )

    assert server.resume(server.run(), True) == ["The rest.", Done()]


@pytest.mark.parametrize("refusal", ["08b-unknown-task", "v03-05-unknown-task"])
def test_a_paused_task_that_the_agent_forgot_is_a_lost_session(refusal):
    server = Server("06a-pause", refusal)

    with pytest.raises(SessionLost):
        server.resume(server.run("pause"), True)


@pytest.mark.parametrize(
    ("replies", "methods"),
    [
        ([task("COMPLETED", "So far.", "Booked.")], ["GetTask"]),
        ([task("WORKING", "So far."), task("COMPLETED", "So far.", "Booked.")], ["GetTask", "GetTask"]),
        ([task("AUTH_REQUIRED", "So far."), None], ["GetTask", "SendStreamingMessage"]),
    ],
    ids=["finished", "at work", "still waiting"],
)
def test_a_task_may_go_on_by_itself_after_a_sign_in(replies, methods):
    resumed = sse(artifact("Booked.", append=True), COMPLETED)
    paused = sse(artifact("So far."), status("AUTH_REQUIRED", "Sign in."))
    server = Server(paused, *(rpc(result=each) if each else resumed for each in replies), check_session=False)

    assert server.resume(server.run(), True) == ["Booked.", Done()]
    assert [sent(server.calls, call)["method"] for call in range(1, server.calls.call_count)] == methods


def test_an_adk_confirmation_names_the_tool_and_resumes_it():
    server = Server("adk-02a-confirmation", "adk-02b-confirmed")
    paused = server.run("pause")
    call, pause = only(paused, ToolCall, ToolResult, Pause)

    resumed = server.resume(paused, True)

    assert (pause.name, pause.arguments, pause.call_id) == ("refund", '{"amount":5}', call.id)
    [part] = server.message()["parts"]
    assert part["data"] == {
        "id": pause.id,
        "name": "adk_request_confirmation",
        "response": {"confirmed": True},
    }
    assert only(resumed, ToolResult) == [ToolResult(call.id, '{"result":"refunded 5"}')]
    assert server.answer == 'Result: {"result": "refunded 5"}'


@pytest.mark.parametrize("approve", [False, None])
def test_the_reason_for_refusing_an_adk_tool_follows_as_a_message(approve):
    server = Server(
        "adk-02a-confirmation", sse(artifact("Not done."), COMPLETED), sse(artifact("I see."), COMPLETED)
    )

    events = server.resume(server.run("pause"), approve, "too much")

    assert events == ["Not done.", "I see.", Done()]
    assert server.message(1)["parts"][0]["data"]["response"] == {"confirmed": False}
    assert (server.message()["parts"], "taskId" in server.message()) == ([{"text": "too much"}], False)


def test_an_adk_question_is_asked_and_is_no_tool_call():
    [pause] = only(Server("adk-03-question").run("ask"), ToolCall, Pause)

    assert pause.question == "Which colour?"


def test_an_adk_request_for_credentials_is_never_shown():
    call = {"id": "c", "name": "adk_request_credential", "args": {"clientSecret": "hunter2"}}
    part = {"data": call, "metadata": {"adk_type": "function_call", "adk_is_long_running": True}}
    server = Server(sse(status("WORKING", part), status("AUTH_REQUIRED", part)))

    with pytest.raises(EngineError, match="sign in"):
        server.run()

    assert content(server.events) == []


def test_an_agent_that_does_not_stream_is_polled():
    polls = [task("WORKING", "One"), task("WORKING", "One"), task("COMPLETED", "One", " two")]
    replies = [rpc(result=each) for each in [{"task": task("SUBMITTED")}, *polls]]
    server = Server(*replies, card=card(streaming=False))

    assert server.journal() == ["One", " two", Done()]
    assert [sent(server.calls, call)["method"] for call in range(4)] == ["SendMessage", *["GetTask"] * 3]


def test_a_polled_task_that_vanishes_is_an_error_and_is_not_run_again():
    server = Server(rpc(result={"task": task("WORKING")}), "08b-unknown-task", card=card(streaming=False))

    with pytest.raises(EngineError, match="cannot be followed") as raised:
        server.run(session_id="context-1")

    assert not isinstance(raised.value, SessionLost)


@pytest.mark.parametrize(
    ("its_card", "method", "reply"),
    [
        (None, "CancelTask", "07b-cancel"),
        (OLD_CARD, "tasks/cancel", "v03-04b-cancel"),
        (None, "CancelTask", rpc(error={"code": -32002, "message": "already ended"})),
    ],
)
def test_a_cancel_names_the_task(its_card, method, reply):
    server = Server(sse(artifact("tick ")), reply, card=its_card)
    with pytest.raises(EngineError):
        server.run()

    server.cancel()

    assert (sent(server.calls)["method"], sent(server.calls)["params"]) == (method, {"id": "task-1"})


def test_a_cancel_that_the_agent_refuses_is_an_error():
    server = Server(sse(COMPLETED), rpc(error={"code": -32004, "message": "unsupported"}))
    server.run()

    with pytest.raises(EngineError, match=r"not cancelled.*unsupported"):
        server.cancel()


def test_a_forgotten_context_is_noticed_before_any_run():
    server = Server(sse(COMPLETED))
    memo = only(server.run(), Memo)[-1]
    server.found = NO_SUCH_TASK

    with pytest.raises(SessionLost):
        server.run(session_id="context-1", memo=memo.value)

    assert (sent(server.looks)["method"], sent(server.looks)["params"]["id"]) == ("GetTask", "task-1")
    assert not server.link.state.reached


@pytest.mark.parametrize("found", [NO_SUCH_TASK, {"error": {"code": -32601, "message": "no such method"}}])
def test_an_agent_that_keeps_no_ended_task_keeps_its_context(found):
    server = Server(sse(COMPLETED), sse(COMPLETED))
    server.found = found
    memo = only(server.run(), Memo)[-1]

    server.run(session_id="context-1", memo=memo.value)

    assert server.message()["contextId"] == "context-1"
    assert server.looks.call_count == 1


@pytest.mark.parametrize(
    ("asked", "is_approval"),
    [
        ("Shall I refund 5 euros?", True),
        ("Approve?", True),
        ("Delete the file? (y/n)", True),
        ("Which currency do you want?", False),
        ("Please tell me your order number.", False),
    ],
)
def test_only_a_wait_for_a_yes_or_no_is_an_approval_request(asked, is_approval):
    server = Server(sse(status("INPUT_REQUIRED", asked)))

    pauses = only(server.run(), Pause)

    assert [pause.question for pause in pauses] == ([asked] if is_approval else [])
    assert is_approval or server.answer == asked


def test_the_next_message_goes_to_the_task_in_which_it_is_the_users_turn():
    server = Server(sse(status("INPUT_REQUIRED", "Which currency?")), sse(artifact("Done."), COMPLETED))
    memo = only(server.run(), Memo)[-1]

    server.run("No idea, euros", session_id="context-1", memo=memo.value)

    assert (server.message()["taskId"], server.message()["parts"]) == ("task-1", [{"text": "No idea, euros"}])


def test_replay_names_no_session_and_folds_the_history_into_the_prompt():
    server = Server("01-first-turn", replay=True)

    events = server.run(history=(Message("1", "user", "earlier"),))

    assert only(events, Session) == []
    assert server.message()["parts"] == [{"text": "<history>\n<user>earlier</user>\n</history>\n\nhello"}]


def test_replay_and_check_session_exclude_each_other():
    with pytest.raises(ConfigError, match="check_session"):
        Server(replay=True, check_session=True)


def test_there_is_no_way_to_take_a_callers_tools():
    with pytest.raises(ConfigError, match="client_tools"):
        Server(client_tools=True)


def raw(name, encoded):
    return {"filename": name, "raw": encoded}


A, B = raw("a", "YQ=="), raw("b", "Yg==")
FILES = {
    "sent again": ([artifact(A), {"result": {"task": task("COMPLETED", A)}}], [b"a"]),
    "replaced": ([artifact(A), artifact(B)], [b"b"]),
    "in chunks": ([artifact(A), artifact(raw("a", "Yg=="), append=True)], [b"ab"]),
    "with no names": ([artifact(raw(None, "YQ=="), raw(None, "Yg=="))], [b"a", b"b"]),
    "in the last status too": ([artifact(A), status("COMPLETED", A, B)], [b"a", b"b"]),
    "a draft": ([*working(A), artifact(B)], [b"b"]),
    "only at work": (working(A), [b"a"]),
    "a data URL": ([artifact({"url": "data:text/plain;base64,YQ=="})], [b"a"]),
    "a link": ([artifact({"url": f"{URL}/a"})], []),
}


@pytest.mark.parametrize(("events", "contents"), FILES.values(), ids=FILES)
def test_no_file_is_lost_doubled_or_fetched(events, contents):
    server = Server(sse(*events, COMPLETED), show=["files"])

    assert [file.data for file in only(server.run(), MadeFile)] == contents
    assert {str(call.request.url).removeprefix(URL) or "/" for call in server.routes.calls} == {CARD, "/"}


def test_files_that_are_held_are_bounded():
    chunks = [artifact({**A, "raw": "YWFh" * 10_000}, append=True)] * 100
    limits = Limits(output_bytes=1000, upstream_event_bytes=100_000)
    server = Server(sse(*chunks, COMPLETED, piece_bytes=1 << 16), show=["files"], limits=limits)

    with pytest.raises(EngineError, match=r"connector holds .* limits.output_bytes"):
        server.run()


def test_a_resumed_task_repeats_neither_its_files_nor_its_data():
    old = [A, {"data": {"draft": True}}]
    ended = task("COMPLETED", *old)
    ended["artifacts"].append({"artifactId": "more", "parts": parts(B, '{"days": 2}')})
    first = sse(artifact(*old), status("INPUT_REQUIRED", "Go on?"))
    server = Server(first, sse({"result": {"task": ended}}), show=["files"])
    paused = server.run()

    answers = (Answer(only(paused, Pause)[0], True),)
    resumed = server.run("", session_id="context-1", answers=answers, format=Format("json_object"))

    assert [[file.data for file in only(each, MadeFile)] for each in (paused, resumed)] == [[b"a"], [b"b"]]
    assert server.answer == '{"days": 2}'


def test_the_last_data_part_is_the_structured_result():
    reply = [artifact({"data": {"n": 1}}), artifact({"data": {"n": 2.0}}, "Enjoy.", id="b"), COMPLETED]
    server = Server(sse(*reply))

    server.run(format=Format("json_object"))

    assert server.answer == '{"n":2}'


def test_the_pieces_of_an_adk_reply_are_no_progress():
    piece = status("WORKING", "It")
    piece["result"]["statusUpdate"]["metadata"] = {"adk_author": "shop"}

    events = Server(sse(*working("Searching"), piece, artifact("It left."), COMPLETED)).run()

    assert only(events, Progress) == [Progress("Searching")]
