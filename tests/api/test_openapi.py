"""The adapter's own OpenAPI document, against what it serves."""

import re

import pytest
from jsonschema import Draft202012Validator

from adapter.app import build_app
from tests.support import strict
from tests.support.adapter import AGENT, BASES, PLAIN, STATEFUL
from tests.support.engine import DONE, failure, pause, text, tool


@pytest.fixture
def adapter(serve):
    return serve(agent={"show": ["reasoning", "tools"]})


@pytest.fixture
def document(adapter):
    return adapter.http("", secret=None).get("/openapi.json").raise_for_status().json()


def validator(document, schema):
    return Draft202012Validator({**schema, "components": document["components"]})


def resolved(document, value):
    if "$ref" not in value:
        return value
    _, _, kind, name = value["$ref"].split("/")
    return document["components"][kind][name]


def test_it_names_every_route_of_the_api_with_its_methods(adapter, document):
    served = {route.path for route in build_app(adapter.services).routes}
    assert (
        {path for path in served if path.startswith(("/v1", "/agent", "/api"))}
        < document["paths"].keys()
        <= served
    )
    http = adapter.http("")
    for path, operations in document["paths"].items():
        allowed = http.put(re.sub(r"{\w+}", "a", path)).headers["allow"].lower().split(", ")
        assert set(allowed) - {"head"} == operations.keys()


@pytest.mark.parametrize(
    ("body", "bases"),
    [
        (
            {"model": "a", "input": "hi", "vars": {"n": 1}, "extra_fields": {"locale": "pt"}, "tools": None},
            BASES,
        ),
        ({"input": "hi"}, [STATEFUL]),
        ({"model": "a", "input": "hi", "metadata": {"n": 1}}, [STATEFUL, PLAIN]),
        ({"model": "a", "input": [{"type": "reasoning"}, {"role": "user", "content": "hi"}]}, BASES),
        ({"model": "a", "input": "hi", "attachments": "x"}, []),
        ({"model": "a", "input": "hi", "extra_fields": {"session_id": "x"}}, []),
        ({"model": "a", "input": "hi", "background": True}, []),
    ],
)
def test_it_takes_the_bodies_that_each_base_takes(adapter, document, body, bases):
    for base in BASES:
        content = document["paths"][f"{base}/responses"]["post"]["requestBody"]["content"]
        described = validator(document, content["application/json"]["schema"]).is_valid(body)
        assert described == adapter.http(base).post("/responses", json=body).is_success == (base in bases)


def test_it_describes_real_replies(adapter, engine, document):
    http, names = adapter.http(AGENT), {}

    def call(method, path, **options):
        reply = http.request(method, path.format(**names), **options)
        replies = document["paths"][AGENT + path][method]["responses"]
        described = resolved(document, replies[str(reply.status_code)])
        ours = {name for name in reply.headers if name.startswith("x-")} - {"x-accel-buffering"}
        assert ours <= described["headers"].keys()
        kind = reply.headers["content-type"].partition(";")[0]
        schema = described["content"][kind]["schema"]
        if kind == "application/json":
            values = [reply.json()]
        else:
            values = strict.read_events(reply.content)
            schema = schema["properties"]["data"]["anyOf"][0]["contentSchema"]
        for value in values:
            validator(document, schema).validate(value)
        return values[0]

    names["file_id"] = call("post", "/files", files={"file": ("a.png", b"x")})["id"]
    turn = {"model": "a", "attachments": [names["file_id"]], "temperature": 1}
    thought, broken = (
        {"type": "reasoning", "delta": "Hm."},
        {"type": "tool_result", "id": "c2", "error": "no"},
    )
    for script in [
        (thought, *tool(), tool("c2")[0], broken, text("So"), pause(), DONE),
        (text("So"), failure()),
    ]:
        for stream in (True, False):
            engine.script(*script)
            call("post", "/responses", json={**turn, "input": "hello", "stream": stream})
            engine.script(*script)
            chat = {
                "messages": [{"role": "user", "content": "hello"}],
                "stream_options": {"include_usage": True},
            }
            call("post", "/chat/completions", json={**turn, **chat, "stream": stream})
    names |= {"model": "a", "response_id": call("post", "/responses", json={**turn, "input": "hello"})["id"]}
    for path in (
        "/responses/{response_id}/input_items",
        "/models",
        "/usage",
        "/search",
        "/threads",
        "/files",
    ):
        assert call("get", path, params={"q": "hello"})["data"]
    call("get", "/models/{model}")
    call("post", "/responses/{response_id}/cancel")
    for path in ("/responses/{response_id}", "/files/{file_id}"):
        assert "id" in call("get", path) and call("delete", path)["deleted"] and "error" in call("get", path)
