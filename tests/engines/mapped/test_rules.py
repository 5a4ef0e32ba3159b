"""What rules make of an engine's events."""

import httpx
import pytest

from tests.engines.calls import deltas, say
from tests.engines.mapped.turns import failure, shown, tokens
from tests.engines.replay import Pieces, sent, sse
from tests.support.processes import wait_until

MAPPING = """
request.body.q = "{{ prompt }}"
cancel = { url = "/stop", body.run = "{{ saved.run }}" }
rules = [
  { save.run = "event.run" },
  { when = "event.t == 'delta'", text = "event.v" },
  { when = "event.t == 'snapshot'", text_so_far = "event.v" },
  { when = "event.t == 'break'", break = true },
  { when = "event.t == 'parts'", each = "json(event.v)", text = "string(index) + item" },
  { when = "event.t == 'final'", final_text = ["event.v", "event.other"] },
  { when = "event.t == 'tool'", tool = { id = "event.id", name = "event.name", arguments = "event.args", output = "event.out" } },
  { when = "event.t == 'total'", usage = { input_tokens = "event.v", output_tokens = "1" } },
  { when = "event.t == 'more'", usage = { input_tokens = "event.v", output_tokens = "1", add = true } },
  { when = "event.t == 'error'", error = "event.v" },
  { when = "event == '[DONE]' || event.t == 'done'", done = true },
]
"""  # noqa: E501
DONE = {"t": "done"}


def event(kind, value=None):
    return {"t": kind, "v": value}


@pytest.fixture
def answering(connect, router):
    def answering(*events):
        router.post("/api").mock(side_effect=lambda _: sse(*events))
        return connect(MAPPING)

    router.post("/api/stop", name="stop").respond(204)
    return answering


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([event("snapshot", text) for text in ("a", "a", "abc", "ab", "abcd")], ["a", "bc", "d"]),
        ([event("delta", "a"), event("snapshot", "ab"), event("final", "other")], ["a", "b"]),
        ([event("delta", "a"), event("final", "ab")], ["a", "b"]),
        ([event("delta", ""), event("delta"), event("final", "whole")], ["whole"]),
        ([{"t": "final", "other": {"n": 1}}], ['{"n":1}']),
        ([event("parts", '["a", "b"]'), {"unknown": 1}, [1], 7, None], ["0a", "1b"]),
        ([event("delta", "a\0\u2028b")], ["a\0\u2028b"]),
    ],
)
def test_text_comes_out_once(answering, events, expected):
    assert deltas(answering(*events, DONE), "hi") == expected


@pytest.mark.parametrize(
    ("sent_event", "expected"),
    [
        ({"t": "a", "v": "x"}, "1234"),
        ({"t": "b", "v": "x"}, "2345"),
        ({"t": "c", "v": "y"}, "2"),
        ({"t": ["a"], "v": "x"}, "234"),
        ({"v": "x"}, "234"),
    ],
)
def test_an_event_meets_every_rule_that_holds_for_it_in_order(connect, router, sent_event, expected):
    mapping = """
    request.body.q = "{{ prompt }}"
    rules = [
      { when = "event.t == 'a'", text = "1" },
      { text = "2" },
      { when = "event.t == 'a' && false || event.v == 'x'", text = "3" },
      { when = "event.v == 'x'", text = "4" },
      { when = "event.t == 'b' && has_text", text = "5" },
    ]
    at_close = [{ done = true }]
    """
    router.post("/api").mock(sse(sent_event))
    assert say(connect(mapping), "hi").output_text == expected


def test_a_break_stands_only_between_texts_and_starts_a_new_snapshot(answering):
    gap = event("break")
    client = answering(gap, event("snapshot", "one"), gap, gap, event("snapshot", "two"), gap, DONE)
    assert say(client, "hi").output_text == "one\n\ntwo"


def test_a_tool_call_is_updated_by_id_and_shown_once(answering):
    updates = [{"args": {}}, {"name": "sum", "args": '{"a":'}, {"args": '{"a":1}', "name": "sum"}, {"out": 2}]
    calls = [{"t": "tool", "id": 1, **update} for update in (*updates, updates[-1])]
    bare = {"t": "tool", "id": 2, "name": "now"}
    client = answering(*calls, bare, {**bare, "out": "noon"}, event("delta", "ok"), DONE)
    assert shown(say(client, "hi")) == [("sum", '{"a":1}', "2"), ("now", "{}", "noon"), "ok"]


@pytest.mark.parametrize(("kind", "expected"), [("total", (5, 1)), ("more", (13, 3))])
def test_usage_is_a_total_unless_it_adds_up(answering, kind, expected):
    client = answering(event(kind, 3), event(kind, "5"), event(kind, 5.0), DONE)
    assert tokens(say(client, "hi")) == expected


@pytest.mark.parametrize("count", [-1, "many", [1], 1e30])
def test_an_odd_count_never_fails_a_good_answer(answering, count):
    assert tokens(say(answering(event("total", 3), event("total", count), DONE), "hi")) == (3, 1)


def test_the_first_terminal_event_wins(answering):
    client = answering(event("delta", "a"), DONE, event("error", "late"), event("delta", "b"))
    assert say(client, "hi").output_text == "a"


@pytest.mark.parametrize(
    ("then", "cause", "stopped"),
    [
        ([event("error", "boom"), DONE], "boom", False),
        ([{"t": "error"}, DONE], "an error with no message", False),
        ([], "the reply closed before any rule of the mapping ended the turn", True),
        ([("error", "boom"), DONE], 'the reply holds an error: "boom"', True),
        ([("error", event("error", "boom")), DONE], "boom", False),
        ([{"t": "delta", "moved": "b"}, DONE], "rules[1]: 'event.v' reads 'v', which is not there", True),
        ([event("parts", "1"), DONE], "`each` must give a list", True),
    ],
)
def test_a_failure_keeps_its_text_and_stops_a_run_that_may_go_on(answering, router, then, cause, stopped):
    message, text = failure(answering({"run": "r-1"}, event("delta", "a"), *then))
    assert cause in message and text == "a"
    if stopped:
        wait_until(lambda: router["stop"].called)
        assert sent(router["stop"]) == {"run": "r-1"}
    else:
        assert not router["stop"].called


@pytest.mark.parametrize(
    ("content_type", "framing", "body"),
    [
        ("text/event-stream", None, ': hi\r\n\r\ndata: {"t":"delta","v":"é"}\r\n\r\ndata: [DONE]'),
        ("application/x-ndjson", None, '{"t":"delta","v":"é"}\n\n{"t":"done"}'),
        ("text/event-stream", "ndjson", '{"t":"delta","v":"é"}\n\n{"t":"done"}\n\n'),
        ("application/json", "sse", 'data: {"t":"delta","v":"é"}\n\ndata: [DONE]\n\n'),
    ],
)
def test_the_framing_follows_the_content_type_unless_it_is_set(connect, router, content_type, framing, body):
    reply = httpx.Response(200, headers={"content-type": content_type}, stream=Pieces(body.encode(), 1))
    router.post("/api").mock(reply)
    client = connect((f'request.framing = "{framing}"' if framing else "") + MAPPING)
    assert say(client, "hi").output_text == "é"


def test_an_event_that_was_cut_short_is_not_passed_over(connect, router):
    body = 'data: {"t":"delta","v":"a"}\n\ndata: {"t":"delta","v":"b\n\ndata: [DONE]\n\n'
    router.post("/api").respond(content=body, content_type="text/event-stream")
    router.post("/api/stop").respond(204)
    assert "unreadable event" in failure(connect(MAPPING))[0]


def test_an_engine_of_plain_text_that_just_closes(connect, router):
    mapping = """
    request.body.q = "{{ prompt }}"
    rules = [{ text = "event_text" }]
    at_close = [{ done = true }]
    """
    body = "data: 1.50\n\ndata:  {a\n\ndata: null\n\n"
    router.post("/api").respond(content=body, content_type="text/event-stream")
    assert say(connect(mapping), "hi").output_text == "1.50 {anull"


def test_an_engine_that_is_polled_for_ever_meets_the_limit_of_a_turn(serve, router):
    mapping = {
        "request": {"body": "{{ prompt }}"},
        "follow": {"poll_seconds": 0.01},
        "rules": [{"when": "event.over", "done": True}],
    }
    router.route().respond(json={"over": False})
    agents = {"agent": {"engine": "mapped", "url": "http://engine.test", "mapping": mapping}}
    transport = httpx.MockTransport(router.async_handler)
    with serve(agents=agents, limits={"turn_seconds": 0.2}, transport=transport).http() as client:
        reply = client.post("/responses", json={"model": "agent", "input": "hi"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (424, "upstream_timeout")
