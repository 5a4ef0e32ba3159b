"""The Dify presets, on streams composed from Dify's source. None of them is a recording."""

import json

import httpx
import openai
import pytest

from tests.engines.calls import answer, approval_requests, say
from tests.engines.mapped.turns import annotations, downloaded, failure, shown, tokens, with_files
from tests.engines.replay import sent, sse
from tests.support.processes import wait_until


def event(kind, **fields):
    return {"event": kind, "conversation_id": "c1", "task_id": "t1", **fields}


def finished(status="succeeded", **data):
    return event("workflow_finished", data={"status": status, "error": None, "outputs": {}, **data})


def thought(**fields):
    return event("agent_thought", **{"id": "a1", "tool": "", "tool_input": "", "observation": "", **fields})


def chunk(text, node="llm"):
    return event("text_chunk", data={"text": text, "from_variable_selector": [node, "text"]})


HI = event("message", answer="Hi")
END = event("message_end", metadata={"usage": {"prompt_tokens": 9, "completion_tokens": 3}})
PAUSED = event("workflow_paused", data={})
FILE = event("message_file", type="image", belongs_to="assistant", url="/f/1.png")
CALL = {"tool": "weather", "tool_input": json.dumps({"weather": {"city": "Oslo"}})}
TOOL_NODE = {"id": "n1", "node_type": "tool", "title": "weather", "inputs": {"city": "Oslo"}, "error": None}


@pytest.fixture
def dify(connect, router):
    def dify(*events, engine="dify", **settings):
        path = "/api/chat-messages" if engine == "dify" else "/api/workflows/run"
        router.post(path, name="run").mock(side_effect=lambda _: sse(*events))
        return connect(engine=engine, **settings)

    router.post(path__regex=r"/stop$", name="stop").respond(json={"result": "success"})
    return dify


@pytest.mark.parametrize(("status", "code"), [(404, "not_found"), (400, "conversation_completed")])
def test_a_conversation_is_continued_and_reseeded_when_dify_has_lost_it(dify, router, status, code):
    client = dify(HI, END, key={"vars": {"tenant": "shop"}})
    first = say(client, "one", extra_body={"extra_fields": {"tenant": "other", "topic": "lamps"}})
    gone = httpx.Response(status, json={"code": code})
    router["run"].side_effect = [gone, sse(HI, END)]
    say(client, "two", first)

    one, two, again = (sent(router["run"], call) for call in range(3))
    assert tokens(first) == (9, 3)
    assert one["inputs"] == {"tenant": "shop", "topic": "lamps"}
    assert [each.get("conversation_id") for each in (one, two, again)] == [None, "c1", None]
    assert one["user"] == two["user"] and two["query"] == "two" and "<user>one</user>" in again["query"]


@pytest.mark.parametrize("preset", ["dify", "dify-workflow"])
def test_files_are_uploaded_as_the_same_user(dify, router, preset):
    upload = router.post("/api/files/upload").respond(201, json={"id": "f1"})
    files = [("a.png", "image/png", b"1"), ("b.pdf", "application/pdf", b"2")]
    say(dify(finished(), engine=preset), with_files("", *files))
    body = sent(router["run"])
    assert [(each["type"], each["upload_file_id"]) for each in body["files"]] == [
        ("image", "f1"),
        ("document", "f1"),
    ]
    assert body["user"].encode() in upload.calls.last.request.content
    assert body.get("query") != ""


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([event("agent_message", answer="Hi"), HI, END], ["Hi"]),
        (
            [event("agent_message", answer="Let me check."), thought(**CALL, observation="42"),
             event("message", answer='{"total": 50}'), END],
            ["Let me check.", ("weather", '{"city":"Oslo"}', "42"), '{"total": 50}'],
        ),
        ([HI, finished()], ["Hi"]),
        ([*(event("message_file", answer=text) for text in ("It is ", "a cat.")), END], ["It is a cat."]),
        ([HI, FILE, FILE | {"belongs_to": "user"}, HI, END], ["HiHi\n\n[image](/f/1.png)"]),
        ([FILE, FILE | {"url": "/2"}, finished()], ["[image](/f/1.png)\n\n[image](/2)"]),
        ([HI, END, finished("failed")], ["Hi"]),
        ([event("message_replace", answer="No."), END], ["No."]),
        ([event("reasoning_chunk", data={"reasoning": "Hm"}), HI, END], [("reasoning", "Hm"), "Hi"]),
        (
            [thought(), thought(tool="weather", tool_input='{"wea'), thought(**CALL),
             thought(**CALL, observation='{"weather": "sunny"}'), HI, END],
            [("weather", '{"city":"Oslo"}', "sunny"), "Hi"],
        ),
        (
            [thought(tool="weather", tool_input='{"city":"Oslo"}', observation="42"), HI, END],
            [("weather", '{"city":"Oslo"}', "42"), "Hi"],
        ),
        (
            [event("node_finished", data=TOOL_NODE | {"outputs": {"text": "sunny"}}), HI, END],
            [("weather", '{"city":"Oslo"}', '{"text":"sunny"}'), "Hi"],
        ),
    ],
)  # fmt: skip
def test_a_chat_app_answers(dify, events, expected):
    assert shown(say(dify(*events), "hi")) == expected


@pytest.mark.parametrize("preset", ["dify", "dify-workflow"])
@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([{"event": "error", "message": "quota"}], "quota"),
        ([finished("failed", error="bad input"), END], "bad input"),
        ([finished("stopped"), END], "ended as stopped"),
        ([event("workflow_paused", data={})], "waits for a form"),
        ([event("human_input_required", data={"form_token": None}), PAUSED], "the API cannot answer"),
    ],
)
def test_a_failure_under_http_200(dify, preset, events, cause):
    assert cause in failure(dify(*events, engine=preset))[0]


@pytest.mark.parametrize("replacement", ["No.", "H"])
def test_moderation_replaces_the_answer_and_fails_a_stream_that_has_had_it(dify, replacement):
    client = dify(HI, FILE, event("message_replace", answer=replacement), END)
    assert client.responses.create(model="agent", input="hi").output_text == replacement
    message, kept = failure(client)
    assert "took back text" in message and kept == ""


@pytest.mark.parametrize("status", [204, 404])
def test_a_conversation_is_deleted_with_its_thread(dify, router, logs, status):
    delete = router.delete("/api/conversations/c1").respond(status)
    client = dify(HI, END)
    client.responses.delete(say(client, "hi").id)
    wait_until(lambda: delete.called)
    say(client, "hi")
    assert sent(delete) == {"user": sent(router["run"], 0)["user"]}
    assert "session_not_deleted" not in [line["event"] for line in logs]


def test_a_rate_limit_keeps_its_meaning(dify, router):
    client = dify()
    router["run"].side_effect = [httpx.Response(429, json={"code": "too_many_requests"})]
    with pytest.raises(openai.RateLimitError):
        client.responses.create(model="agent", input="hi")


@pytest.mark.parametrize(
    ("preset", "path"),
    [("dify", "/api/chat-messages/t1/stop"), ("dify-workflow", "/api/workflows/tasks/t1/stop")],
)
def test_a_run_whose_stream_ends_early_is_stopped(dify, router, preset, path):
    failure(dify(event("workflow_started"), engine=preset))
    wait_until(lambda: router["stop"].called)
    assert router["stop"].calls.last.request.url.path == path
    assert sent(router["stop"]) == {"user": sent(router["run"])["user"]}


@pytest.mark.parametrize(
    ("events", "params", "expected"),
    [
        ([chunk("a"), chunk("b"), chunk("c", "other"), finished(outputs={"x": "abc"})], {}, "ab\n\nc"),
        (
            [chunk("A"), chunk("\n", "end"), chunk("0.9", "code"), finished(outputs={"x": "A", "y": 0.9})],
            {},
            "A\n0.9",
        ),
        ([chunk("a"), finished(outputs={"x": "ab"})], {}, "ab"),
        ([chunk("- a"), finished(outputs={"x": ["a"]})], {}, "- a"),
        ([finished(outputs={"x": "only"})], {}, "only"),
        ([finished(outputs={"x": 1, "y": 2})], {}, '{"x":1,"y":2}'),
        ([finished(outputs=None)], {}, "(no reply)"),
        ([chunk("draft"), finished(outputs={"x": 1, "y": "chosen"})], {"output": "y"}, "chosen"),
    ],
)
def test_a_workflow_answers(dify, events, params, expected):
    assert say(dify(*events, engine="dify-workflow", params=params), "hi").output_text == expected


def test_a_workflows_only_output_takes_the_place_of_what_it_streamed(dify):
    client = dify(chunk("draft"), finished(outputs={"x": "edited"}), engine="dify-workflow")
    assert client.responses.create(model="agent", input="hi").output_text == "edited"


def test_a_workflow_gets_the_whole_conversation_in_its_input_and_reports_usage(dify, router):
    usage = {"prompt_tokens": 4, "completion_tokens": 1}
    model = event("node_finished", data={"node_type": "llm", "outputs": {"usage": usage}})
    client = dify(
        model, model, finished(outputs={"x": "ok"}), engine="dify-workflow", params={"input": "text"}
    )
    second = say(client, "two", say(client, "one"), extra_body={"vars": {"text": "mine", "n": 1}})
    conversation = "<history>\n<user>one</user>\n<assistant>ok</assistant>\n</history>\n\ntwo"
    assert sent(router["run"])["inputs"] == {"n": 1, "text": conversation}
    assert tokens(second) == (8, 2)


@pytest.mark.parametrize(("show", "expected"), [([], []), (["sources"], [("d1", "terms.pdf")])])
def test_each_retrieved_document_is_a_source_if_they_are_shown(dify, show, expected):
    found = [{"document_id": "d1", "document_name": "terms.pdf", "segment_id": each} for each in "ab"]
    response = say(dify(HI, event("message_end", metadata={"retriever_resources": found}), show=show), "hi")
    assert [(source.file_id, source.filename) for source in annotations(response)] == expected
    assert response.output_text == "Hi"


@pytest.mark.parametrize("preset", ["dify", "dify-workflow"])
def test_each_node_that_does_work_is_progress(dify, preset):
    nodes = [event("node_started", data={"node_type": kind, "title": kind}) for kind in ("start", "llm")]
    client = dify(*nodes, HI, finished(outputs={"x": "Hi"}), engine=preset, show=["progress"])
    assert shown(say(client, "hi")) == [("reasoning", "llm"), "Hi"]


STORED = "0b1c2d3e-0000-4000-8000-00000000000a.png"
SIGNED = f"https://files.test/files/tools/{STORED}?timestamp=17&nonce=ab&sign=c-_D="
LISTED = [
    {"url": SIGNED.replace("D=", "D%3D"), "filename": "cat.png", "mime_type": "image/png"},
    {"url": "https://files.test/chosen.png"},
    {"url": None},
]


@pytest.mark.parametrize(
    ("preset", "events", "names"),
    [
        ("dify", [FILE | {"url": SIGNED}, FILE, END], [STORED]),
        ("dify", [HI, END | {"files": LISTED}], ["cat.png"]),
        ("dify", [FILE | {"url": SIGNED}, END | {"files": LISTED}], ["cat.png"]),
        ("dify", [FILE | {"url": SIGNED, "belongs_to": "user"}, HI, END | {"files": None}], []),
        ("dify", [FILE | {"url": SIGNED}, event("message_replace", answer="No."), END | {"files": LISTED}],
         []),
        ("dify-workflow", [finished(outputs={"x": "Hi"}, files=LISTED)], ["cat.png"]),
    ],
)  # fmt: skip
def test_a_tools_file_is_fetched_from_the_agents_own_server(dify, router, preset, events, names):
    route = router.get().respond(content=b"\x89PNG")
    client = dify(*events, engine=preset, show=["files"])
    assert downloaded(client, say(client, "hi")) == dict.fromkeys(names, b"\x89PNG")
    own = f"http://engine.test/files/tools/{STORED}?timestamp=17&nonce=ab&sign=c-_D%3D"
    assert [str(call.request.url) for call in route.calls] == [own] * len(names)


@pytest.mark.parametrize(
    ("outputs", "params", "expected"),
    [
        ({"item": "lamp", "days": 2}, {}, {"item": "lamp", "days": 2}),
        ({"item": "lamp"}, {}, {"item": "lamp"}),
        ({"items": ["lamp"]}, {}, {"items": ["lamp"]}),
        ({"order": {"item": "lamp"}}, {}, {"item": "lamp"}),
        ({"text": '```json\n{"item": "lamp"}\n```'}, {}, {"item": "lamp"}),
        ({"order": {"item": "lamp"}, "log": "x"}, {"output": "order"}, {"item": "lamp"}),
        ({"order": '{"item": "lamp"}', "log": "x"}, {"output": "order"}, {"item": "lamp"}),
    ],
)
def test_a_workflows_outputs_are_its_structured_result(dify, outputs, params, expected):
    client = dify(chunk("draft"), finished(outputs=outputs), engine="dify-workflow", params=params)
    response = say(client, "hi", text={"format": {"type": "json_object"}})
    assert json.loads(response.output_text) == expected


@pytest.mark.parametrize("only", ["", None])
def test_an_empty_output_is_no_structured_result(dify, only):
    assert say(dify(finished(outputs={"x": only}), engine="dify-workflow"), "hi").output_text == "(no reply)"


def form(*titles, fields=("note",), **more):
    data = {
        "form_token": "tok",
        "node_title": "Review",
        "form_content": "Refund 5?" + "".join(f"\n{{{{#$output.{name}#}}}}" for name in fields),
        "actions": [{"id": f"action_{at}", "title": title} for at, title in enumerate(titles)],
        "inputs": [{"type": "paragraph", "output_variable_name": name, "default": None} for name in fields],
        "resolved_default_values": {"draft": "Dear Ann"},
    }
    return event("human_input_required", workflow_run_id="r1", data=data, **more)


@pytest.fixture(params=["dify", "dify-workflow"])
def reply_to(request, dify, router):
    """Gives a reply, a decision or both to a form, and returns the response."""
    router.post("/api/form/human_input/tok", name="submit").respond(json={})
    rest = sse(event("message", answer="Done"), finished(outputs={"x": "Done"}))
    router.get("/api/workflow/r1/events", name="events").mock(return_value=rest)

    def reply_to(asked, reply, **reason):
        client = dify(asked, PAUSED, engine=request.param)
        paused = say(client, "hi")
        assert paused.output_text.startswith("Refund 5?\n\n[") and len(approval_requests(paused)) == 1
        router["run"].side_effect = [sse(HI, finished(outputs={"x": "Hi"}))]
        return say(client, reply if type(reply) is str else answer(paused, reply, **reason), paused)

    return reply_to


@pytest.mark.parametrize(
    ("asked", "reply", "action", "inputs"),
    [
        (form("Reject", "Approve"), True, 1, {"note": ""}),
        (form("Reject", "Approve"), False, 0, {"note": ""}),
        (form("Send it", "No", fields=["draft"]), "yes", 0, {"draft": "Dear Ann"}),
        (form("Confirm", "Cancel"), "no, too much", 1, {"note": "no, too much"}),
        (form("Approve", "Reject"), "make it 4", 1, {"note": "make it 4"}),
        (form("Refund", "Replace"), "replace", 1, {"note": ""}),
        (form("Submit"), "Bergen", 0, {"note": "Bergen"}),
        (form("Submit", fields=["a", "b"]), '{"b": "2"}', 0, {"a": "", "b": "2"}),
    ],
)
def test_a_form_gets_the_button_that_the_reply_means(reply_to, router, asked, reply, action, inputs):
    assert reply_to(asked, reply).output_text == "Done"

    user = sent(router["run"])["user"]
    assert sent(router["submit"]) == {"user": user, "action": f"action_{action}", "inputs": inputs}
    listening, submitted = (call.request for call in router.calls[1:])
    assert (listening.url.params["user"], submitted.method) == (user, "POST")


@pytest.mark.parametrize(
    "titles", [["Approve"], ["Submit"], ["Cancel", "Keep"], ["Reject the order", "Ship"]]
)
@pytest.mark.parametrize("reply", [False, "No."])
def test_a_refusal_stops_a_run_whose_form_has_no_button_that_refuses(reply_to, router, titles, reply):
    assert reply_to(form(*titles), reply).output_text == "The run was stopped."
    assert "/t1/stop" in router["stop"].calls.last.request.url.path and not router["submit"].called


def test_a_refusals_reason_does_not_choose_a_button(reply_to, router):
    reply_to(form("Approve", "Reject"), False, reason="approve")
    assert sent(router["submit"])["action"] == "action_1"


@pytest.mark.parametrize(
    ("asked", "first"), [(form("Approve"), "The run was stopped."), (form("Ok", "No", fields=[]), "Done")]
)
def test_words_that_no_field_takes_follow_as_a_message(reply_to, router, asked, first):
    assert reply_to(asked, "Weather?").output_text == f"{first}\n\nHi"
    assert "Weather?" in str(sent(router["run"]))


def test_a_yes_that_fits_two_buttons_presses_neither(reply_to, router):
    with pytest.raises(openai.APIError):
        reply_to(form("Refund", "Replace"), True)
    assert not router["submit"].called and not router["stop"].called


@pytest.mark.parametrize("said", [[], [event("message", answer="Refund 5?")]])
def test_a_new_agents_question_is_its_answer(dify, said):
    client = dify(*said, form("Submit"), END | {"message_id": "r1"})
    assert shown(say(client, "hi")) == ["Refund 5?"]
