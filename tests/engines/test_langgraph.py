"""The LangGraph connector against recordings of the real server."""

import json
import re

import httpx
import pytest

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
from adapter.engines.langgraph.shape import Shape
from adapter.engines.redaction import Redactor
from tests.engines.replay import (
    CAPTURES,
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
        Text("saw ", "1"),
        Text('{"history": ["human:hello"]}', "1"),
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
        Text("It is ", "1"),
        Text("sunny in Oslo (tenant=acme)", "1"),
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
        Text("42", "1"),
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
    assert content(Server("15-no-model-message").run()) == [WholeText("1", "built without a model"), Done()]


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
    assert content(Server("05-error").run()) == [
        Text("Starting ", "1"),
        Failure("RuntimeError: scripted failure"),
    ]


def test_a_thread_whose_first_run_got_nowhere_is_removed():
    server = Server(sse(RUN, ("error", {"error": "ValueError", "message": "bad input"})))

    assert server.run() == [Failure("ValueError: bad input")]
    assert f"{server.deletes.calls.last.request.url}/runs/stream" == server.runs.calls.last.request.url


def test_a_run_that_someone_else_cancelled_is_no_success():
    server = Server("07a-cancelled-stream")
    server.status.mock(return_value=recorded("langgraph/07c-run-after-cancel"))

    with pytest.raises(EngineError, match="interrupted"):
        server.run()
    assert texts(server.events) == ["tick "]


def test_a_stream_cut_inside_a_reply_fails_even_if_the_run_succeeded():
    with pytest.raises(EngineError, match="ended before"):
        Server(recorded("langgraph/01-first-turn", until="history")).run()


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
    server = Server("01-first-turn")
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
    server = Server(sse(RUN, ("error", "broke")), "01-first-turn")

    [memo] = only(server.run(session_id="t-1", instructions="Be brief."), Memo)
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
