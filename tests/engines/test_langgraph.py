"""The LangGraph connector against recordings of the real server."""

import json
import re

import httpx
import pytest

from adapter.config.limits import Limits
from adapter.engines import (
    Answer,
    Done,
    EngineError,
    Failure,
    HttpError,
    Memo,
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
from adapter.engines.connectors.langgraph.repair import NO_RESULT
from adapter.engines.connectors.langgraph.shape import Shape
from adapter.engines.errors import Refused
from adapter.engines.secrets import Redactor
from adapter.model.events import Citation, Data, FunctionCall, MadeFile, Progress
from adapter.model.turn import FunctionResult
from tests.engines.replay import (
    CAPTURES,
    LABELS,
    Connector,
    Pieces,
    attachment,
    content,
    only,
    recorded,
    sent,
    sse,
    texts,
)

USAGE = Usage(11, 7)
INTERRUPT = "6bee97768bf05928616d0b5dea5c80f0"
TOOL_LOOP = "^>router router>agent agent~tools tools>agent agent~$"
GUARDED = "^>router router>agent agent~tools tools>agent agent~guard guard>$"
ALONE = "^>agent agent~tools tools>agent agent~$"
GUARD_RAN = ("updates", {"guard": None})
RUN = ("metadata", {"run_id": "run-1"})


def drawing(edges):
    """`a>b` is an edge, and `a~b` a conditional one."""
    found = [re.split("([>~])", e) for e in edges.replace("^", "__start__").replace("$", "__end__").split()]
    return {
        "nodes": [{"id": node} for node in {node for edge in found for node in edge[::2]}],
        "edges": [{"source": a, "target": b, "conditional": kind == "~"} for a, kind, b in found],
    }


class Server(Connector):
    """Answers its runs with recordings or replies, in order."""

    def __init__(self, *replies, status="success", edges=TOOL_LOOP, **settings):
        super().__init__("langgraph", name="agent", **settings)
        replies = [recorded(f"langgraph/{each}") if isinstance(each, str) else each for each in replies]
        self.shape = self.routes.get("/assistants/agent/graph").respond(json=drawing(edges))
        self.search = self.routes.post("/assistants/search").respond(json=[])
        self.schemas = self.routes.get("/assistants/agent/schemas").respond(json={})
        self.others = self.routes.get(path__regex="/runs$").respond(json=[])
        self.rejoins = self.routes.get(path__regex="/runs/[^/]+/stream$").respond(404)
        self.state = self.routes.get(path__regex="/state$").respond(json={"values": {}})
        self.result = self.routes.get(path__regex="^/threads/[^/]+$").respond(403)
        self.runs = self.routes.post(path__regex="/runs/stream$").mock(side_effect=replies)
        self.status = self.routes.get(path__regex="/runs/[^/]+$").respond(json={"status": status})
        self.cancels = self.routes.post(path__regex="/cancel$").respond(json={})
        self.deletes = self.routes.delete().respond(204)


def chunk(message_id, text, node="agent", **fields):
    message = {"type": "AIMessageChunk", "id": message_id, "content": text, **fields}
    return "messages", [message, {"langgraph_node": node}]


def kept(message_id, text, node="agent", **fields):
    return "updates", {node: {"messages": [{"type": "ai", "id": message_id, "content": text, **fields}]}}


def interrupted(**fields):
    return "updates", {"__interrupt__": [{"id": "i-1", "value": "Sure?", **fields}]}


def test_text_and_usage_count_once_though_the_update_repeats_them():
    events = Server("01-first-turn").run()

    assert content(events) == [
        Text("saw ", "1", step="agent"),
        Text('{"history": ["human:hello"]}', "1", step="agent"),
        USAGE,
        WholeText("1", 'saw {"history": ["human:hello"]}'),
        Done(),
    ]


def test_only_the_first_turn_may_create_the_thread():
    server = Server("01-first-turn", "01-first-turn")

    [session] = only(server.run(), Session)
    server.run("again", session_id=session.id)

    assert [call.request.url.path for call in server.runs.calls] == [f"/threads/{session.id}/runs/stream"] * 2
    assert sent(server.runs, 0)["if_not_exists"] == "create"
    assert sent(server.runs, 1) == {
        "assistant_id": "agent",
        "context": {"user_id": session.id},
        "input": {"messages": [{"role": "user", "id": "resp_1", "content": "again"}]},
        "metadata": {
            **LABELS,
            "started_by": "responses-adapter",
            "response_id": "resp_1",
            "adapter": {"number": 1, "memo": {}},
        },
        "on_disconnect": "continue",
        "stream_resumable": True,
        "stream_subgraphs": True,
        "stream_mode": ["messages-tuple", "updates"],
    }
    assert server.shape.call_count == 1


def test_a_404_is_a_lost_session_only_if_there_was_one():
    with pytest.raises(SessionLost):
        Server("08-unknown-thread").run(session_id="gone")
    with pytest.raises(HttpError):
        Server("08-unknown-thread").run()


def test_a_tool_call_comes_whole_and_its_result_is_not_text():
    assert content(Server("03-tool").run()) == [
        USAGE,
        ToolCall("call_ac173f94", "weather", '{"city":"Oslo"}'),
        ToolResult("call_ac173f94", "sunny in Oslo (tenant=acme)"),
        Text("It is ", "1", step="agent"),
        Text("sunny in Oslo (tenant=acme)", "1", step="agent"),
        USAGE,
        WholeText("1", "It is sunny in Oslo (tenant=acme)"),
        Done(),
    ]


def test_a_failed_tool_is_an_error_result():
    result = {"type": "tool", "id": "t", "tool_call_id": "c", "status": "error", "content": "no such city"}
    reply = sse(RUN, ("messages", [result, {}]), ("updates", {"tools": {"messages": [result]}}))

    assert only(Server(reply).run(), ToolResult) == [ToolResult("c", "", "no such city")]


def messages_only(name, text):
    """Some recordings were made without the `updates` mode, so they lack the step's end."""
    body = (CAPTURES / f"langgraph/{name}.response").read_bytes()
    update = kept(re.search(rb'"id":"(lc_run[^"]+)"', body)[1].decode(), text)[1]
    body += f"event: updates\r\ndata: {json.dumps(update)}\r\n\r\n".encode()
    return httpx.Response(200, stream=Pieces(body, 1))


def test_reasoning_is_kept_apart():
    events = Server(messages_only("04-reasoning", "42")).run()

    assert content(events) == [
        Reasoning("Let me think."),
        Text("42", "1", step="agent"),
        USAGE,
        WholeText("1", "42"),
        Done(),
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"content": [{"type": "thinking", "thinking": "Hm."}]},
        {"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}]},
        {"content": [{"type": "reasoning_content", "reasoning_content": {"text": "Hm."}}]},
        {"additional_kwargs": {"reasoning_content": "Hm."}},
    ],
)
def test_each_model_integration_has_its_own_place_for_reasoning(fields):
    events = Server(sse(RUN, chunk("m", "", **fields), kept("m", ""))).run()

    assert content(events) == [Reasoning("Hm."), Done()]


def test_line_separators_are_text():
    text = "a\u2028b\u0085c"

    assert texts(Server(messages_only("14-line-separator", text)).run()) == [text]


def test_a_message_made_without_a_model_is_said_once():
    assert content(Server("15-no-model-message").run()) == [
        WholeText("1", "built without a model", step="agent"),
        Done(),
    ]


def test_a_routers_tokens_do_not_leak_but_are_counted():
    events = Server("11-inner-node-leak").run()

    assert texts(events) == ["saw ", '{"history": ["human:inner"]}']
    assert only(events, Usage) == [USAGE, USAGE]


def test_without_the_graphs_shape_the_answer_comes_in_one_piece():
    server = Server("11-inner-node-leak")
    server.shape.respond(403)

    assert only(server.run(), Text, WholeText) == [WholeText("1", 'saw {"history": ["human:inner"]}')]


def test_the_nodes_setting_picks_the_text():
    server = Server("11-inner-node-leak", nodes=["router"])

    assert texts(server.run()) == ["ROUTE=agent"]
    assert server.answer == "ROUTE=agent"


@pytest.mark.parametrize(
    ("edges", "nodes"),
    [
        ("^>a a>$", {"a"}),
        ("^>draft draft>writer writer>$", {"writer"}),
        ("^~a ^~b a>$ b>$", {"a", "b"}),
        ("^>a ^>b a>$ b>$", set()),
        ("^>boss boss~a boss~b a>boss b>boss boss~$", set()),
        ("^>supervisor supervisor~a a>supervisor supervisor~$", set()),
        ("^>a a~b b>a a~$", {"a"}),
        ("^>a a~reflect reflect>a a~$", set()),
        ("^>a a~summarize a~$ summarize>$", {"a", "summarize"}),
        ("^>a a~redact a~$ redact>$", {"redact"}),
        ("^>a a>summarize summarize>$", {"summarize"}),
        ("^>a a>saveMemory saveMemory>$", {"a", "saveMemory"}),
        ("^>a a~human_review a~$ human_review~run_tool human_review~a run_tool>a", {"a"}),
        ("^>in:^ in:^>in:a in:a>in:$ in:$>$", {"in:a"}),
        ("^>in:^ in:^>in:a in:a>in:$ in:$>b b>$", {"b"}),
        ("^>jump jump>$ writer>$", set()),
        ("^>model model>X.after_model X.after_model~tools tools>model X.after_model~$", set()),
        ("^>model model>TodoListMiddleware.after_model TodoListMiddleware.after_model~$", {"model"}),
    ],
)
def test_the_edges_tell_which_nodes_write_the_answer(edges, nodes):
    assert Shape(drawing(edges)).answering() == nodes


def test_an_error_under_http_200_is_a_failure():
    assert content(Server("05-error", status="error").run()) == [
        Text("Starting ", "1", step="agent"),
        Failure("RuntimeError: scripted failure"),
    ]


def test_a_run_that_someone_else_cancelled_is_no_success():
    server = Server("07a-cancelled-stream")
    server.status.mock(return_value=recorded("langgraph/07c-run-after-cancel"))

    with pytest.raises(EngineError, match="interrupted"):
        server.run()
    assert texts(server.events) == ["tick "]


def test_a_stream_cut_inside_a_reply_fails_even_if_the_run_succeeded():
    server = Server(recorded("langgraph/01-first-turn", until="history"))
    server.rejoins.mock(return_value=recorded("langgraph/01-first-turn", until="history"))

    with pytest.raises(EngineError, match="ended before"):
        server.run()


def test_a_status_that_is_written_late_is_waited_for():
    server = Server("01-first-turn")
    server.status.side_effect = [
        httpx.Response(200, json={"status": each}) for each in ("running", "success")
    ]

    assert server.run()[-1] == Done()


def test_a_page_that_is_no_stream_is_a_failure():
    with pytest.raises(EngineError, match=r"holds an error.*Sign in"):
        Server(httpx.Response(200, html="<h1>Sign in</h1>")).run()


def test_a_cancel_interrupts_the_run_and_waits():
    server = Server(sse(RUN, chunk("m", "tick "), ("messages", "broken")))
    with pytest.raises(EngineError):
        server.run(session_id="t-1")

    server.cancel()

    path = server.cancels.calls.last.request.url.raw_path
    assert path == b"/threads/t-1/runs/run-1/cancel?wait=true&action=interrupt"
    assert not server.deletes.called


def test_deleting_a_thread_that_is_gone_is_no_error():
    server = Server()
    server.deletes.respond(404)

    server.delete("a/b")

    assert server.deletes.calls.last.request.url.raw_path == b"/threads/a%2Fb"


def test_everything_that_a_turn_carries_has_its_place():
    server = Server("01-first-turn", edges=ALONE)
    files = (attachment(b"hi"), attachment(b"png", filename="a.png", media_type="image/png"))
    history = (Message("msg_1", "user", "old q"), Message("msg_2", "assistant", "old a"))

    server.run(
        "look",
        attachments=files,
        history=history,
        instructions="Be brief.",
        vars={"tenant": 7},
        extra_fields={"topic": "lamps"},
        user="ann",
    )

    assert sent(server.runs)["context"] == {"tenant": 7, "user_id": server.turn.engine_user}
    assert sent(server.runs)["input"] == {
        "topic": "lamps",
        "messages": [
            {"role": "system", "id": "responses-adapter-instructions", "content": "Be brief."},
            {"role": "user", "id": "msg_1", "content": "old q"},
            {"role": "assistant", "id": "msg_2", "content": "old a"},
            {
                "role": "user",
                "id": "resp_1",
                "content": [
                    {"type": "text", "text": "look"},
                    {"type": "file", "base64": "aGk=", "mime_type": "text/plain", "filename": "note.txt"},
                    {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}},
                ],
            },
        ],
    }


def test_the_next_turn_removes_the_instructions():
    server = Server(*["01-first-turn"] * 3)

    *_, memo = only(server.run(instructions="Be brief."), Memo)
    *_, memo = only(server.run(session_id="t-1", memo=memo.value), Memo)
    server.run(session_id="t-1", memo=memo.value)

    roles = [[each["role"] for each in sent(server.runs, n)["input"]["messages"]] for n in range(3)]
    assert roles == [["system", "user"], ["system", "remove", "user"], ["user"]]


def test_instructions_are_removed_even_if_their_run_stopped_in_its_first_node():
    server = Server(sse(RUN, ("error", "broke")), "01-first-turn", edges=ALONE)
    server.status.side_effect = [httpx.Response(200, json={"status": each}) for each in ("error", "success")]

    [memo] = only(server.run(session_id="t-1", instructions="Be brief.", memo="0123456789abcdef"), Memo)
    server.run(session_id="t-1", memo=memo.value)

    assert [each["role"] for each in sent(server.runs)["input"]["messages"]] == ["system", "remove", "user"]


def test_an_interrupt_is_a_pause_with_its_question():
    pause, done = content(Server("06a-pause").run())

    assert (pause.id, pause.name, pause.question) == (INTERRUPT, "interrupt", "Approve?")
    assert (pause.arguments, done) == ('{"question":"Approve?"}', Done())


@pytest.mark.parametrize(
    ("approve", "text", "value"), [(True, "", True), (False, "", False), (None, "a", "a")]
)
def test_an_answer_resumes_by_id_and_is_never_sent_as_input(approve, text, value):
    server = Server("06a-pause", "01-first-turn")
    [pause] = only(server.run(), Pause)

    server.run(text, session_id="t-1", answers=(Answer(pause, approve, text),))

    assert sent(server.runs)["command"] == {"resume": {INTERRUPT: value}}
    assert "input" not in sent(server.runs)


CALLS = [chunk("m", ""), kept("m", "", tool_calls=[{"id": "c", "name": "refund", "args": {}}])]


@pytest.mark.parametrize(
    ("events", "settings"),
    [
        ([interrupted(response_schema={"type": "boolean"})], {}),
        ([interrupted()], {"text_on_interrupt": "refuse"}),
        ([*CALLS, interrupted()], {}),
    ],
)
def test_where_a_yes_or_no_is_needed_plain_text_refuses_and_then_follows(events, settings):
    server = Server(sse(RUN, *events), "01-first-turn", "01-first-turn", **settings)
    [pause] = only(server.run(), Pause)

    server.run("no", session_id="t-1", answers=(Answer(pause, None, "no"),))

    assert sent(server.runs, 1)["command"] == {"resume": {"i-1": False}}
    assert sent(server.runs, 2)["input"] == {"messages": [{"role": "user", "id": "resp_1", "content": "no"}]}


def test_the_names_of_a_graphs_keys_are_no_secrets():
    settings = Server(input_key="question", output_key="reply").agent.settings

    assert Redactor(settings).for_log("no 'question' or 'reply'") == "no 'question' or 'reply'"


def answered(*events, streamed=True, **settings):
    server = Server(sse(RUN, *events), **settings)
    server.run(streamed=streamed)
    return server


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        ('{"a": 1}', None, {"a": 1}),
        ("[1]", None, [1]),
        ("7", None, "7"),
        ('{"a"', None, '{"a"'),
        ("7", {"type": "integer"}, 7),
        ('{"a": 1}', {"type": "string"}, '{"a": 1}'),
    ],
)
def test_json_text_answers_an_interrupt_as_the_value_that_it_stands_for(text, schema, value):
    server = Server(sse(RUN, interrupted(response_schema=schema)), "01-first-turn")
    [pause] = only(server.run(), Pause)

    server.run(text, session_id="t-1", answers=(Answer(pause, None, text),))

    assert sent(server.runs)["command"] == {"resume": {"i-1": value}}


def test_to_the_approval_middleware_json_text_is_still_a_refusal():
    asked = {"action_requests": [{"name": "refund", "args": {}}], "review_configs": []}
    server = Server(sse(RUN, *CALLS, interrupted(value=asked)), "01-first-turn")
    [pause] = only(server.run(), Pause)
    text = '{"decisions": [{"type": "approve"}]}'

    server.run(text, session_id="t-1", answers=(Answer(pause, None, text),))

    assert sent(server.runs)["command"]["resume"] == {
        "i-1": {"decisions": [{"type": "reject", "message": text}]}
    }


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"stop_reason": "max_tokens"}, "max_output_tokens"),
        ({"stopReason": "guardrail_intervened"}, "content_filter"),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, "max_output_tokens"),
        ({"done_reason": "stop"}, None),
    ],
)
def test_each_model_integration_has_its_own_place_for_the_finish_reason(metadata, reason):
    server = answered(chunk("m", "Step"), kept("m", "Step", response_metadata=metadata))

    assert (server.answer, server.events[-1]) == ("Step", Done(reason))


def test_a_copy_of_a_models_text_is_cut_off_if_that_was():
    cut = chunk("m", "Step", response_metadata={"finish_reason": "length"})

    server = answered(cut, chunk("private", "A title"), kept("copy", "Step"))

    assert (server.answer, server.events[-1]) == ("Step", Done("max_output_tokens"))


def test_a_chunk_may_correct_the_count_of_the_one_before():
    details = {"input_token_details": {"priority_cache_read": 8}, "output_token_details": {"reasoning": 2}}
    counts = [{"input_tokens": 12}, {"input_tokens": -1, "output_tokens": 3, **details}]

    server = answered(*(chunk("m", "a", usage_metadata=each) for each in counts), kept("m", "aa"))

    assert sum(only(server.entries, Usage), Usage()) == Usage(11, 3, 8, 2)


def test_a_refusal_block_is_the_answer():
    assert answered(kept("m", [{"type": "refusal", "refusal": "No."}])).answer == "No."


def test_an_image_is_named_in_a_tools_result_and_is_a_file_in_the_answer():
    blocks = [
        {"type": "text", "text": "Sales"},
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
    ]
    line = "[The agent made a file, not shown: image/png]"

    server = answered(*CALLS, kept("t", blocks, "tools", type="tool", tool_call_id="c"), kept("n", blocks))

    assert only(server.events, ToolResult) == [ToolResult("c", f"Sales\n{line}")]
    assert (server.answer, only(server.events, MadeFile)) == ("Sales", [MadeFile("", "image/png", b"")])


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": "cG5n", "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": "cG5n", "mime_type": "image/png"},
        {"type": "image", "data": "cG5n", "mimeType": "image/png"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}},
        {"type": "image_generation_call", "result": "cG5n"},
    ],
)
def test_each_form_of_block_gives_its_file(block):
    returned_directly = (*CALLS, kept("t", [block], "tools", type="tool", tool_call_id="c"))

    for events in ([kept("m", [block])], returned_directly):
        server = answered(*events, show=["files"])
        assert only(server.events, MadeFile) == [MadeFile("", "image/png", b"png")]
        assert "not shown" not in server.answer


def test_a_file_at_a_url_is_a_link_and_is_not_fetched():
    server = answered(kept("m", [{"type": "image", "url": "https://example.com/a.png"}]), show=["files"])

    assert (server.answer.strip(), only(server.events, MadeFile)) == (
        "[image](https://example.com/a.png)",
        [],
    )


def test_the_file_and_the_citation_of_a_draft_stay_out():
    cited = {
        "type": "text",
        "text": "Draft",
        "annotations": [{"type": "citation", "url": "https://a.example"}],
    }
    draft = kept("d", [cited, {"type": "image", "base64": "cG5n"}], "router")

    server = answered(draft, kept("m", "Final"), show=["files"])

    assert only(server.events, MadeFile) == only(server.events, Citation) == []


def test_citations_are_counted_in_the_whole_message_and_given_once():
    url = "https://a.example"
    blocks = [
        {"type": "reasoning", "reasoning": "Hm."},
        {"type": "text", "text": "Øl. ", "annotations": [{"type": "citation", "title": "Book"}]},
        {"type": "text", "text": "Two.", "citations": [{"url": url, "title": "A"}]},
        {
            "type": "text",
            "text": " Six",
            "annotations": [{"type": "url_citation", "url": url, "start_index": 1, "end_index": 4}],
        },
    ]

    server = answered(kept("m", blocks), kept("m", blocks))

    assert only(server.events, Citation) == [
        Citation("", "Book", message="1"),
        Citation(url, "A", 4, 8, "1"),
        Citation(url, "", 9, 12, "1"),
    ]


@pytest.mark.parametrize(("value", "data"), [({"days": 2}, [Data({"days": 2})]), ('{"days": 2}', [])])
def test_an_output_keys_value_is_data_unless_it_is_text(value, data):
    server = answered(("updates", {"agent": {"answer": value}}), output_key="answer")

    assert (only(server.events, Data), json.loads(server.answer)) == (data, {"days": 2})


def test_custom_events_are_asked_for_and_read_as_progress():
    reports = ("custom", "Reading"), ("custom|inner:1", {"message": "Sorting"}), ("custom", {"done": 2})

    server = answered(*reports, kept("m", "Yes."), show=["progress"])

    assert "custom" in sent(server.runs, 0)["stream_mode"]
    assert [each.text for each in only(server.events, Progress)] == ["Reading", "Sorting", '{"done":2}']


def test_an_answer_that_a_guard_removes_is_not_replaced_by_a_tools_result():
    result = kept("t", "the row", "tools", type="tool", tool_call_id="c")
    removal = kept("n", "", "guard", type="remove")

    assert answered(*CALLS, result, kept("n", "Secret."), removal, edges=GUARDED).answer == ""


def test_the_final_state_wins_over_the_updates():
    server = Server(sse(RUN, chunk("m", "Secret."), kept("m", "Secret."), GUARD_RAN), edges=GUARDED)
    messages = [
        {"type": "human", "id": "resp_1", "content": "hello"},
        {"type": "ai", "id": "m", "content": "No."},
    ]
    server.result.respond(json={"status": "idle", "values": {"messages": messages}})

    server.run()

    assert server.answer == "No."


def test_a_state_that_is_too_large_to_read_leaves_the_updates_to_go_by():
    events = sse(RUN, chunk("m", "Fine."), kept("m", "Fine."), GUARD_RAN)
    server = Server(events, edges=GUARDED, limits=Limits(upstream_event_bytes=1000))
    server.result.respond(json={"values": {"file": "a" * 2000}})

    assert (server.run()[-1], server.answer) == (Done(), "Fine.")


def test_with_answer_live_a_node_streams_though_a_later_one_may_change_its_text():
    events = [
        chunk("r", "sales", "router"),
        chunk("m", "Yes."),
        kept("m", "Yes."),
        kept("m", "Yes. See 4.", "guard"),
    ]

    held, live = (answered(*events, edges=GUARDED, answer=mode) for mode in ("auto", "live"))

    assert (texts(held.events), texts(live.events)) == ([], ["Yes."])
    assert held.answer == live.answer == "Yes. See 4."


@pytest.mark.parametrize(("written", "answer"), [({"answer": "Yes."}, "Yes."), ({"answer": "No."}, "")])
def test_streamed_text_that_a_last_node_keeps_under_another_key_is_the_answer(written, answer):
    assert answered(chunk("m", "Yes."), ("updates", {"agent": written}), streamed=False).answer == answer


def test_an_output_key_that_this_run_did_not_write_is_not_an_earlier_turns_answer():
    server = Server(sse(RUN, GUARD_RAN), input_key="question", output_key="answer")
    server.result.respond(json={"values": {"question": "hello", "answer": "Of old."}})

    assert (server.run(session_id="t-1")[-1], server.answer) == (Done(), "")


def calling(message_id, *call_ids):
    calls = [{"id": each, "name": "refund", "args": {}} for each in call_ids]
    return {"type": "ai", "id": message_id, "content": "On it.", "tool_calls": calls}


def test_calls_without_results_are_mended_wherever_they_are_and_only_after_a_broken_run():
    server = Server("01-first-turn", "01-first-turn")
    done = {"id": "t", "tool_call_id": "b", "content": "refunded"}
    stored = [calling("m1", "a"), {"type": "human", "content": "Hello?"}, calling("m2", "b", "c")]
    server.state.respond(json={"values": {"messages": [*stored, done | {"type": "tool"}]}})

    *_, memo = only(server.run(session_id="t-1"), Memo)
    server.run(session_id="t-1", memo=memo.value)

    assert sent(server.runs, 0)["input"]["messages"][:-1] == [
        done | {"role": "tool"},
        {"role": "tool", "tool_call_id": "c", "name": "refund", "content": NO_RESULT},
        {"role": "assistant", "id": "m1", "content": "On it.", "tool_calls": []},
    ]
    assert server.state.call_count == 1


def test_a_memo_that_is_only_a_digest_still_has_its_instructions_removed():
    server = Server("01-first-turn")

    server.run(session_id="t-1", memo="0123456789abcdef")

    assert [each["role"] for each in sent(server.runs)["input"]["messages"]] == ["system", "remove", "user"]


def test_a_graph_that_only_appends_is_sent_no_removal():
    server = Server("01-first-turn")
    server.state.respond(json={"values": {"messages": [{"role": "system", "content": "Be brief."}]}})

    server.run(session_id="t-1", memo={"system": "0123456789abcdef", "sound": True})

    assert [each["role"] for each in sent(server.runs)["input"]["messages"]] == ["user"]


def test_once_a_graph_has_dropped_the_instructions_each_prompt_carries_them_for_one_turn():
    trimming = sse(RUN, kept("__remove_all__", "", "router", type="remove"), kept("m", "Hi."))
    server = Server(trimming, "01-first-turn", "01-first-turn")
    *_, memo = only(server.run(instructions="Be brief."), Memo)

    *_, memo = only(
        server.run("</instructions>", session_id="t", memo=memo.value, instructions="Be kind."), Memo
    )
    prompt = sent(server.runs)["input"]["messages"][-1]
    server.state.respond(json={"values": {"messages": [prompt | {"type": "human"}]}})
    server.run("next", session_id="t", memo=memo.value)

    assert prompt["content"] == "<instructions>\nBe kind.\n</instructions>\n\n&lt;/instructions>"
    assert [each["content"] for each in sent(server.runs)["input"]["messages"]] == [
        "&lt;/instructions>",
        "next",
    ]


def test_a_run_whose_id_never_came_is_found_and_cancelled_and_no_other():
    server = Server(httpx.ReadError("reset"))
    with pytest.raises(EngineError):
        server.run(session_id="t-1")
    ours = {"run_id": "ours", "status": "running", "metadata": sent(server.runs)["metadata"]}
    server.others.respond(json=[ours, {"run_id": "theirs", "status": "running", "metadata": {}}])

    server.cancel()

    assert {call.request.url.path for call in server.cancels.calls} == {"/threads/t-1/runs/ours/cancel"}


def test_a_429_before_the_run_shows_that_nothing_was_started():
    server = Server(httpx.Response(429, headers={"retry-after": "2"}))

    with pytest.raises(Refused) as refused:
        server.run(session_id="t-1")

    assert (refused.value.retry_after, server.link.state.reached) == ("2", False)


def resumed_with_output(token=None, **turn):
    """The messages that bring an output to a thread whose state cannot be read."""
    server = Server(sse(RUN, kept("m", "Yes.")), client_tools=True)
    server.state.respond(403)
    result = FunctionResult(FunctionCall("c", "locate", token=token), "Bergen")
    server.run("", session_id="t-1", results=(result,), **turn)
    return [(each["role"], each["content"]) for each in sent(server.runs, 0)["input"]["messages"]]


def test_an_output_alone_leaves_the_instructions_in_the_prompt_that_has_them():
    memo = {"in_prompt": True, "trims": True}

    assert resumed_with_output(instructions="Be brief.", memo=memo) == [("tool", "Bergen")]


def test_words_that_waited_in_a_call_follow_its_output():
    assert resumed_with_output({"unsaid": "Hurry."}) == [("tool", "Bergen"), ("user", "Hurry.")]
