"""What a mapping sends."""

import base64
import email.policy
import json
import uuid
from urllib.parse import unquote

import httpx
import openai
import pytest

from tests.engines.calls import say
from tests.engines.mapped.turns import failure, with_files
from tests.engines.replay import sent

RULES = '\n[[rules]]\ntext = "event.answer"\ndone = true\n'
HOSTILE = "a/../b?c=d&e#f {{ key }} \r\nx-admin: 1 é%20"
FILES = [("a.txt", "text/plain", b"one"), ('b"\n.png', "image/png", bytes(range(256)))]


@pytest.fixture
def route(router):
    return router.route().respond(json={"answer": "ok", "id": "s-1", "n": 1})


def form_of(request):
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.content, policy=email.policy.HTTP).iter_parts()
    return [
        (part.get_param("name", header="content-disposition"), part.get_payload(decode=True))
        for part in parts
    ]


def test_a_body_keeps_types_and_leaves_out_empty_optional_keys(connect, route):
    mapping = """
    [request.body]
    q = "Q: {{ prompt }}"
    fixed = [1, true, { who = "{{ user }}" }]
    n = "{{ vars.n + 1 }}"
    map = "{{ {'a': {'b': model}} }}"
    "{{ params.field }}" = "{{ instructions }}"
    "absent?" = "{{ vars.absent }}"
    "empty?" = "{{ history }}"
    "zero?" = "{{ 0 }}"
    [params]
    field = "default"
    """
    client = connect(mapping + RULES, params={"field": "system"})
    say(client, HOSTILE, user="ada", instructions="Be brief.", extra_body={"vars": {"n": 1}})
    assert sent(route) == {
        "q": f"Q: {HOSTILE}",
        "fixed": [1, True, {"who": "ada"}],
        "n": 2,
        "map": {"a": {"b": "agent"}},
        "system": "Be brief.",
        "zero": 0,
    }


def test_a_callers_text_stays_one_value_in_a_url_or_header(connect, route):
    mapping = """
    [request]
    method = "GET"
    url = "/ask/{{ vars.x }}?q={{ prompt }}"
    headers = { x-var = "{{ vars.x }}", authorization = "{{ vars.x }}", x-fixed = "100%" }
    """
    client = connect(mapping + RULES, url="http://engine.test/api/?v=2", headers={"Authorization": "own"})
    say(client, HOSTILE, extra_body={"vars": {"x": HOSTILE}})

    request = route.calls.last.request
    segments = request.url.raw_path.decode().partition("?")[0].split("/")
    assert [unquote(segment) for segment in segments] == ["", "api", "ask", HOSTILE]
    assert dict(request.url.params) == {"q": HOSTILE, "v": "2"}
    assert unquote(request.headers["x-var"]) == HOSTILE
    assert (request.headers["authorization"], request.headers["x-fixed"]) == ("own", "100%")
    assert "x-admin" not in request.headers


@pytest.mark.parametrize("vars", [{"x": ".."}, {"x": "."}, {"x": ""}, {}])
def test_a_value_that_would_change_the_path_fails_the_turn_unsent(connect, route, vars):
    client = connect('[request]\nurl = "/ask/{{ vars.x }}/run"\nbody.q = "{{ prompt }}"' + RULES)
    assert "'vars.x'" in failure(client, extra_body={"vars": vars})[0]
    assert not route.called


def test_extra_fields_cannot_replace_what_the_mapping_fills(connect, route):
    client = connect('[request.body]\n"..." = "{{ extra_fields }}"\nq = "{{ prompt }}"\n"chat?" = ""' + RULES)
    say(client, "hi", extra_body={"extra_fields": {"locale": "pt"}})
    assert sent(route) == {"locale": "pt", "q": "hi"}
    for name in ("q", "chat"):
        with pytest.raises(openai.BadRequestError, match=name) as refused:
            say(client, "hi", extra_body={"extra_fields": {name: "mine"}})
        assert refused.value.code == "invalid_extra_fields"


def test_files_go_inline(connect, route):
    body = 'q = "{{ prompt }}", files = "{{ files.map(f, [f.size, f.base64, f.data_url]) }}"'
    say(connect(f"[request]\nbody = {{ {body} }}{RULES}"), with_files("hi", *FILES))
    coded = [(kind, len(data), base64.b64encode(data).decode()) for _, kind, data in FILES]
    assert sent(route)["files"] == [[size, text, f"data:{kind};base64,{text}"] for kind, size, text in coded]


def test_a_form_is_sent_in_place_of_the_body_when_there_are_files(connect, route):
    mapping = """
    [request]
    body.q = "{{ prompt }}"
    form = { q = "{{ prompt }}", meta = "{{ vars }}", file = "{{ files.map(f, f.content) }}" }
    """
    client = connect(mapping + RULES, vars={"n": 1})
    say(client, "hi")
    say(client, with_files("look", *FILES))
    assert sent(route, 0) == {"q": "hi"}
    expected = [("q", b"look"), ("meta", b'{"n":1}'), *(("file", data) for _, _, data in FILES)]
    assert form_of(route.calls[1].request) == expected


def test_chosen_files_are_uploaded_first_and_again_for_a_new_session(connect, router):
    mapping = """
    [upload]
    when = "file.media_type == 'text/plain'"
    url = "/files"
    form.f = "{{ file.content }}"
    [request]
    body = { q = "{{ prompt }}", files = "{{ files.map(f, f.upload) }}" }
    """
    upload = router.post("/api/files").respond(json="f-1")
    run = router.post("/api").respond(json={"answer": "ok"})
    client = connect(mapping + RULES)
    say(client, "again", say(client, with_files("hi", *FILES)))
    assert [form_of(call.request) for call in upload.calls] == [[("f", b"one")]] * 2
    assert sent(run, 0)["files"] == sent(run, 1)["files"] == ["f-1", None]


def test_a_file_inside_other_text_fails_rather_than_go_missing(connect, route):
    client = connect('[request]\nbody.q = "{{ prompt }} {{ files[0].base64 }}"' + RULES)
    assert "a file must be a whole value" in failure(client, with_files("hi", FILES[0]))[0]


MINTED = """
[session]
minted_by = "adapter"
[request.body]
q = "{{ prompt }}"
chat = "{{ session_id }}"
new = "{{ new_session }}"
"""


def test_a_minted_session_is_kept_only_once_a_turn_has_ended_well_in_it(connect, route):
    route.side_effect = [httpx.Response(500), *[httpx.Response(200, json={"answer": "ok"})] * 2]
    client = connect(MINTED + RULES)
    seeded = [{"role": "user", "content": "earlier"}, {"role": "user", "content": "hi"}]
    with pytest.raises(openai.APIStatusError) as failed:
        client.responses.create(model="agent", input=seeded)
    thread = {"x-thread-id": failed.value.response.headers["x-thread-id"]}
    say(client, "more", say(client, "hi", extra_headers=thread))

    first, retry, last = (sent(route, call) for call in range(3))
    assert uuid.UUID(first["chat"]) != uuid.UUID(retry["chat"])
    assert "earlier" in retry["q"] and retry["new"] is True
    assert last == {"q": "more", "chat": retry["chat"], "new": False}


def test_a_stateless_agent_gets_a_new_session_and_the_whole_history_each_turn(connect, route):
    client = connect(MINTED + RULES, stateless=True)
    say(client, "two", say(client, "one"))
    assert sent(route, 0)["chat"] != sent(route, 1)["chat"]
    assert sent(route)["q"] == "<history>\n<user>one</user>\n<assistant>ok</assistant>\n</history>\n\ntwo"


def test_the_history_has_the_steps_of_an_answer_that_used_a_tool(connect, route):
    body = '[request]\nbody = { q = "{{ prompt }}", log = "{{ history }}" }\n'
    tool = "[[rules]]\ntool = { id = \"'c'\", name = \"'find'\", output = \"'here'\" }\n"
    client = connect(body + tool + RULES)

    say(client, "two", say(client, "one"))

    asked, answered = sent(route)["log"]
    assert asked == {"role": "user", "text": "one"}
    assert answered["steps"] == [
        {"type": "tool_call", "id": "c", "name": "find", "arguments": "{}"},
        {"type": "tool_result", "id": "c", "output": "here"},
        {"type": "text", "delta": "ok"},
    ]


def test_a_saved_value_reaches_the_next_turn_of_its_session_alone(connect, route):
    client = connect(MINTED + 'parent = "{{ previous.n }}"\n[[rules]]\nsave.n = "event.n"' + RULES)
    first = say(client, "one")
    say(client, "two", first)
    say(client, "a fork", first)
    assert [sent(route, call)["parent"] for call in range(3)] == [None, 1, None]


@pytest.mark.parametrize(("fault", "calls"), [("gone", 3), ("no such flow", 2)])
def test_only_the_reply_that_the_mapping_names_means_a_lost_session(connect, route, fault, calls):
    mapping = """
    session.lost = "reply.status == 404 && event.fault == 'gone'"
    request.body = { q = "{{ prompt }}", chat = "{{ session_id }}" }
    [[rules]]
    session = "event.id"
    """
    good = httpx.Response(200, json={"answer": "ok", "id": 7})
    route.side_effect = [good, httpx.Response(404, json={"fault": fault}), good]
    client = connect(mapping + RULES)
    first = say(client, "one")
    (say if fault == "gone" else failure)(client, "two", first)
    assert [sent(route, call)["chat"] for call in range(route.call_count)] == [None, "7", None][:calls]


@pytest.mark.parametrize(
    ("named", "followed"),
    [
        ("/jobs/1?after=0", True),
        ("http://ENGINE.test:80/jobs/1?after=0", True),
        ("http://other.test/jobs/1", False),
        ("//engine.test:81/jobs/1", False),
        ("http://[engine.test/jobs/1", False),
    ],
)
def test_a_url_from_the_engine_is_followed_only_on_its_own_server(connect, router, named, followed):
    mapping = """
    request.body.q = "{{ prompt }}"
    follow.url = "{{ saved.url }}"
    [[rules]]
    save.url = "event.url"
    [[rules]]
    when = "has(event.answer)"
    text = "event.answer"
    done = true
    """
    router.post("/api").respond(content=json.dumps({"url": named}))
    router.get("/jobs/1?after=0").respond(json={"answer": "ok"})
    client = connect(mapping)
    if followed:
        assert say(client, "hi").output_text == "ok"
    else:
        assert "not on the server of the agent's `url`" in failure(client)[0]
        assert len(router.calls) == 1
