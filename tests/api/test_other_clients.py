"""What clients other than OpenAI's own send: a key elsewhere, a compressed body, a route that we lack."""

import gzip
import json
import random
import zlib

import httpx
import openai
import pytest

from adapter.api.encodings import MOST_PARTS, zstd
from tests.support.adapter import BASES, SECRET, STATEFUL
from tests.support.engine import DONE, text, tool
from tests.support.processes import wait_until
from tests.support.raw_client import RawClient
from tests.support.serving import ask, code_of, events_of, text_of

MIB = 1 << 20
PACKERS = {"gzip": gzip.compress, "zstd": zstd.compress}
every_encoding = pytest.mark.parametrize("encoding", PACKERS)


def body(prompt="hi"):
    return json.dumps({"model": "a", "input": prompt}).encode()


def post(http, encoding, content):
    return http.post("/responses", content=content, headers={"content-encoding": encoding})


def test_the_azure_client_has_a_conversation(adapter, engine):
    client = openai.AzureOpenAI(base_url=f"{adapter.url}/v1", api_key=SECRET, api_version="preview")
    first = client.responses.create(model="a", input="one")
    client.responses.create(model="a", input="two", previous_response_id=first.id)
    assert engine.session == "s1" and client.responses.retrieve(first.id).output_text == "re: one"
    with client.responses.connect() as socket:
        socket.response.create(model="a", input="three")
        assert socket.recv().type == "response.created"
    with pytest.raises(openai.NotFoundError, match="plain OpenAI client"):
        client.chat.completions.create(model="a", messages=[])


@pytest.mark.parametrize("name", ["api-key", "x-api-key"])
def test_a_header_that_holds_the_key_is_hidden(serve, engine, name):
    rule = {"name": "seen", "when": f'"{name}" in headers', "set_vars": {"seen": True}}
    with serve(rules=[rule], agent={"forward_headers": [name]}).http(secret=None) as http:
        for authorization in ("", "Bearer <missing API key>", "Basic eDp5", f"Bearer {SECRET}"):
            ask(http, headers={name: SECRET, "authorization": authorization}).raise_for_status()
            assert name not in engine.headers[-1] and not engine.last["vars"]
        ask(http, headers={name: "the engine's", "authorization": f"Bearer {SECRET}"}).raise_for_status()
        assert engine.headers[-1][name] == "the engine's" and engine.last["vars"] == {"seen": True}
        for headers in ({name: "wrong"}, {name: SECRET, "authorization": "Bearer wrong"}):
            assert code_of(ask(http, headers=headers)) == (401, "invalid_api_key")


def test_models_need_no_end_user(serve):
    with serve(key={"user_header": "x-user"}).http() as http:
        assert [model["id"] for model in http.get("/models").json()["data"]] == ["a", "b"]
        assert http.get("/models/a").status_code == 200
        assert code_of(http.get("/threads")) == (400, "invalid_user")


@every_encoding
def test_a_compressed_body_is_read(adapter, engine, encoding):
    pack, http = PACKERS[encoding], adapter.http()
    noise = random.Random(1).randbytes(300_000).hex()
    for prompt in ("hi", "x" * (MIB - len(body(""))), noise):
        whole = body(prompt)
        for content in (pack(whole), pack(whole[:9]) + pack(b"") + pack(whole[9:])):
            engine.script(text("ok"), DONE)
            post(http, encoding, content).raise_for_status()
            assert engine.last["input"]["user_prompt"] == prompt
    byte_by_byte = (bytes([byte]) for byte in pack(body()))
    assert text_of(post(http, encoding.upper(), byte_by_byte).json()) == "re: hi"

    form = httpx.Request("POST", "/", data={"purpose": "user_data"}, files={"file": ("a.txt", noise)})
    headers = {"content-type": form.headers["content-type"], "content-encoding": encoding}
    file = http.post("/files", content=pack(form.read()), headers=headers).json()
    assert http.get(f"/files/{file['id']}/content").text == noise


@every_encoding
def test_a_compressed_body_is_bounded_as_it_is_decoded(serve, engine, encoding):
    adapter = serve(limits={"body_bytes": 8 * MIB, "key_in_flight_bytes": 16 * MIB})
    pack, http = PACKERS[encoding], adapter.http()
    assert code_of(post(http, encoding, pack(body("x" * 8 * MIB)))) == (413, "request_too_large")
    packed = pack(body("x" * 6 * MIB))
    with RawClient(adapter) as slow:
        slow.begin_body("/v1/responses", len(packed) + 1, content_encoding=encoding).send(packed)
        wait_until(lambda: adapter.services.memory.used >= 12 * MIB)
        assert code_of(post(http, encoding, packed)) == (429, "rate_limit_exceeded")
    wait_until(lambda: not adapter.services.memory.used)
    assert not engine.requests


@every_encoding
def test_a_broken_compressed_body_is_refused(adapter, encoding):
    pack, http = PACKERS[encoding], adapter.http()
    good = pack(body())
    for content in (
        good[:-1],
        good[:1],
        good + b"more",
        good[:3] + b"\xff" * 20,
        good + pack(b"") * MOST_PARTS,
    ):
        reply = post(http, encoding, content)
        assert code_of(reply) == (400, "invalid_request") and encoding in reply.json()["error"]["message"]


def test_another_encoding_is_refused_unless_the_body_is_plain(adapter):
    http = adapter.http()
    for encoding, content in (("deflate", zlib.compress(body())), ("gzip, br", gzip.compress(body()))):
        reply = post(http, encoding, content)
        assert code_of(reply) == (415, "unsupported_encoding") and encoding in reply.text
    for encoding in ("utf-8", "br", "gzip", "zstd", "identity"):
        assert text_of(post(http, encoding, body()).json()) == "re: hi"


def test_reasoning_has_a_handle_for_a_client_that_asks_for_one(serve, engine):
    http = serve(agent={"show": ["reasoning", "tools"]}).http()
    engine.script({"type": "reasoning", "delta": "Let me look."}, *tool(), text("Answer."), DONE)
    events = list(events_of(ask(http, store=False, stream=True, include=["reasoning.encrypted_content"])))
    response = events[-1]["response"]
    assert response["output"][0]["encrypted_content"] == response["output"][0]["id"]
    replayed = list(events_of(http.get(f"/responses/{response['id']}?stream=true")))
    assert [event["type"] for event in replayed] == [event["type"] for event in events]
    assert "encrypted_content" not in replayed[-1]["response"]["output"][0]
    ask(http, [{"role": "user", "content": "hi"}, *response["output"], {"role": "user", "content": "more"}])
    assert engine.session == "s1"


@pytest.mark.parametrize("base", BASES)
def test_a_route_that_is_not_served_says_what_to_use(adapter, base):
    client = adapter.openai(base)
    calls = [
        (lambda: client.responses.input_tokens.count(model="a", input="hi"), "`usage`"),
        (client.conversations.create, "previous_response_id"),
        (lambda: client.conversations.items.list("conv_1"), "previous_response_id"),
        (lambda: client.embeddings.create(model="a", input="hi"), "/embeddings is not served"),
        (client.vector_stores.list, "/vector_stores is not served"),
        (lambda: client.uploads.cancel("upload_1"), "POST /files"),
        (lambda: client.get("/assistants", cast_to=object), "GET /models"),
    ]
    if base.endswith("/v1"):
        calls.append((lambda: client.post("/completions", cast_to=object), "/chat/completions"))
    if base == STATEFUL:
        calls.append((lambda: client.responses.compact(model="a", input="hi"), "Use /v1"))
    for call, instead in calls:
        with pytest.raises(openai.NotFoundError, match=instead):
            call()
