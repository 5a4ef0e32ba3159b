"""A mapping's actions for the caller's tools, a structured result, citations, files and progress."""

import base64
import json

import httpx
import pytest
from pydantic import BaseModel

from adapter.model.turn import NOT_RUN
from tests.engines.calls import items, say
from tests.engines.mapped.turns import annotations, downloaded, failure, shown
from tests.engines.replay import sent, sse

MAPPING = """
session.minted_by = "adapter"
download.url = "/files/{{ ref }}"

[request.body]
q = "{{ prompt }}"
session = "{{ session_id }}"
"tools?" = "{{ tools }}"
"choice?" = "{{ tool_choice }}"
"results?" = "{{ tool_results }}"
"abandoned?" = "{{ abandoned_calls }}"
"format?" = "{{ format }}"

[[rules]]
when = "has(event.apart)"
break = true

[[rules]]
progress = "event.doing"
text = ["event.say", "null"]

[[rules]]
when = "has(event.result)"
data = "event.result.value"

[[rules]]
each = "event.calls.filter(call, call.name in tool_names)"
function_call = { id = "item.id", name = "item.name", arguments = "item.input" }

[[rules]]
each = "event.calls.filter(call, !(call.name in tool_names))"
tool = { id = "item.id", name = "item.name", arguments = "item.input", output = "item.output" }

[[rules]]
each = "event.cited"
citation = { url = "item.url", title = "item.title", start = "item.start", end = "item.end" }

[[rules]]
each = "event.found"
citation = { title = "item", retrieved = true }

[[rules]]
each = "event.inline"
file = { name = "item.name", base64 = "item.data" }

[[rules]]
each = "event.stored"
file = { name = "item.name", ref = "item.id" }

[[at_close]]
done = true
"""
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}, "depot": {"type": "string"}}}
LOCATE = {"name": "locate", "description": "Finds an order.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", **LOCATE}]
CALL = {"id": 1, "name": "locate", "input": {"order": "1001"}}
CLOSED = {"id": "1", "name": "locate", "arguments": '{"order":"1001"}'}
INLINE = {"inline": [{"name": "a.csv", "data": base64.b64encode(b"lamp,2").decode()}]}
STORED = {"stored": [{"name": "b.bin", "id": "b"}]}


class Order(BaseModel):
    item: str
    days: int


@pytest.fixture
def engine(connect, router):
    def engine(*events, **settings):
        router.post("/api", name="run").mock(side_effect=lambda _: sse(*events))
        return connect(MAPPING, **settings)

    router.get(path__startswith="/api/files/", name="file").respond(content=b"\xff\x00")
    return engine


@pytest.mark.parametrize("stateless", [False, True])
def test_the_callers_tools_are_told_from_the_engines_and_their_outputs_go_back(engine, router, stateless):
    own = {"id": 2, "name": "stock", "input": {}, "output": "4"}
    snapshots = [{"calls": [CALL | {"input": {}}]}, {"calls": [CALL, own]}, {"calls": [CALL, own]}]
    client = engine(*snapshots, client_tools=True, stateless=stateless)
    asked = say(client, "where?", tools=TOOLS, tool_choice="required")
    [call] = items(asked, "function_call")
    router["run"].side_effect = [sse({"say": "In Bergen"})]
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Bergen"}
    assert say(client, [output], asked).output_text == "In Bergen"

    first, second = sent(router["run"], 0), sent(router["run"], 1)
    assert (call.name, call.arguments) == ("locate", '{"order":"1001"}')
    assert [item.name for item in items(asked, "mcp_call")] == ["stock"]
    assert (json.dumps(first["tools"]), first["choice"]) == (json.dumps([LOCATE]), "required")
    assert second["results"] == [CLOSED | {"output": "Bergen"}]
    assert (second["session"] != first["session"]) is ("where?" in second["q"]) is stateless


def test_a_mapping_can_close_an_abandoned_call(engine, router):
    client = engine({"calls": [CALL]}, client_tools=True)
    asked = say(client, "where?", tools=TOOLS)
    router["run"].side_effect = [sse({"say": "Fine"})]
    say(client, "never mind", asked)
    body = sent(router["run"])
    assert (body["q"], body["abandoned"]) == ("never mind", [CLOSED | {"output": NOT_RUN}])
    assert "results" not in body


def test_without_client_tools_none_are_sent_or_called(engine, router):
    response = say(engine({"calls": [CALL]}, {"say": "Hi"}), "where?", tools=TOOLS, tool_choice="auto")
    assert sent(router["run"]).keys() == {"q", "session"}
    assert not items(response, "function_call")


@pytest.mark.parametrize("omit", [[], ["format"]])
def test_the_last_result_is_the_typed_answer_and_the_format_is_sent_unless_omitted(engine, router, omit):
    results = [{"result": {"value": {"item": "lamp", "days": days}}} for days in (1, 2)]
    client = engine({"say": "Here it is."}, *results, omit=omit)
    parsed = client.responses.parse(model="agent", input="hi", text_format=Order).output_parsed
    assert parsed == Order(item="lamp", days=2)
    if omit:
        assert "format" not in sent(router["run"])
    else:
        wanted = sent(router["run"])["format"]
        assert (wanted["type"], wanted["name"], wanted["strict"]) == ("json_schema", "Order", True)
        assert list(wanted["schema"]["properties"]) == ["item", "days"]


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"result": {"valeu": 1}}, "reads 'value', which is not there"),
        ({"calls": [{"name": "locate"}]}, "reads 'id', which is not there"),
        ({"inline": [{"name": "a.csv"}]}, "reads 'data', which is not there"),
        ({"inline": [{"name": "a.csv", "data": "*"}]}, "a.csv is not in base64"),
        ({"stored": [{"name": "b.bin", "id": None}]}, "`file.ref` is null"),
    ],
)
def test_a_result_that_is_not_where_the_mapping_looks_fails_the_turn(engine, event, cause):
    assert cause in failure(engine(event, client_tools=True, show=["files"]), tools=TOOLS)[0]


@pytest.mark.parametrize(("show", "more"), [([], []), (["sources"], ["Terms"])])
def test_a_source_comes_once_and_a_retrieved_one_only_if_shown(engine, show, more):
    cited = [{"url": "https://example.com/a", "title": "A", "start": 2.0, "end": 8}, {"url": None}]
    sources = {"cited": cited, "found": ["Terms", "Terms"]}
    response = say(engine({"say": "🫐 a week."}, sources, sources, show=show), "hi")
    page, *documents = annotations(response)
    assert (page.title, response.output_text[page.start_index : page.end_index]) == ("A", "a week")
    assert [document.filename for document in documents] == more


def test_offsets_leave_out_the_blank_line_of_a_break(engine):
    cited = {"cited": [{"url": "https://example.com/a", "start": 3, "end": 6}]}
    response = say(engine({"say": "One"}, {"apart": True, "say": "Two."}, cited), "hi")
    [page] = annotations(response)
    assert (response.output_text, page.start_index, page.end_index) == ("One\n\nTwo.", 5, 8)


def test_progress_comes_when_it_changes(engine):
    events = [{"doing": step} for step in ("Search", "Search", "", "Read", "Search")]
    response = say(engine(*events, {"say": "Hi"}, show=["progress"]), "hi")
    assert shown(response) == [*(("reasoning", step) for step in ("Search", "Read", "Search")), "Hi"]


def test_each_file_comes_once_from_its_event_or_from_the_engines_route(engine, router):
    client = engine(INLINE, STORED, INLINE | STORED, show=["files"], headers={"x-key": "k"})
    assert downloaded(client, say(client, "hi")) == {"a.csv": b"lamp,2", "b.bin": b"\xff\x00"}
    assert [call.request.headers["x-key"] for call in router["file"].calls] == ["k"]


def test_a_file_that_is_not_shown_is_named_and_not_fetched(engine, router):
    response = say(engine(INLINE, STORED), "hi")
    assert "a.csv" in response.output_text and "b.bin" in response.output_text
    assert not annotations(response) and not router["file"].called


def test_a_ref_stays_one_step_of_the_path(engine, router):
    say(engine({"stored": [{"id": "http://other.test/a?b#c"}]}, show=["files"]), "hi")
    asked = str(router["file"].calls.last.request.url)
    assert asked == "http://engine.test/api/files/http%3A%2F%2Fother.test%2Fa%3Fb%23c"


@pytest.mark.parametrize("ref", ["..", "../keys", "a\\..\\..\\keys", ""])
def test_a_ref_cannot_leave_the_route(engine, router, ref):
    message, _ = failure(engine({"stored": [{"name": "b.bin", "id": ref}]}, show=["files"]))
    assert "'b.bin' could not be fetched" in message
    assert [call.request.method for call in router.calls] == ["POST"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (httpx.Response(302, headers={"location": "/api/files/c"}), "which is not followed"),
        (httpx.Response(404), "404"),
    ],
)
def test_a_file_that_cannot_be_fetched_fails_the_turn(engine, router, reply, cause):
    router["file"].mock(return_value=reply)
    message, _ = failure(engine({"say": "Here"}, STORED, show=["files"]))
    assert "'b.bin' could not be fetched" in message and cause in message
    assert router["file"].call_count == 1


@pytest.mark.parametrize("size", [2000, 2001])
def test_a_fetched_file_has_the_limit_of_an_attachment_and_not_of_an_event(engine, router, size):
    router["file"].respond(content=b"x" * size)
    client = engine(STORED, show=["files"], limits={"attachment_bytes": 2000, "upstream_event_bytes": 1000})
    if size == 2000:
        assert downloaded(client, say(client, "hi")) == {"b.bin": b"x" * size}
    else:
        assert "larger than limits.attachment_bytes (2000)" in failure(client)[0]
