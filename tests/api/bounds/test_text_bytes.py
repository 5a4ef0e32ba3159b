"""`limits.text_bytes` bounds all of a request but its inline files."""

import base64
import gzip
import json
import random

import pytest

from adapter.config.limits import MIB
from tests.support.shop import Shop, refusal, user

TOO_LARGE = (413, "request_too_large")
MOST = 100_000
LONG = "x" * MOST
CONTENT = random.Random(0).randbytes(3 * MOST)
ENCODED = base64.b64encode(CONTENT).decode()


@pytest.fixture
def adapter(serve):
    return serve(limits={"text_bytes": MOST})


def test_the_default_is_16_mib_to_the_byte(serve, engine):
    http, body = serve().http(), b'{"model": "a", "input": "hi"}'
    assert http.post("/responses", content=body.ljust(16 * MIB)).status_code == 200
    reply = http.post("/responses", content=body.ljust(16 * MIB + 1))
    assert refusal(reply) == TOO_LARGE and "`limits.text_bytes`" in reply.json()["error"]["message"]
    assert len(engine.requests) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"input": LONG},
        {"input": "é" * (MOST // 2)},
        {"input": [user("x" * 1000)] * 100},
        {"instructions": LONG},
        {"extra_fields": {"notes": LONG}},
        {"extra_fields": {"file_data": ENCODED}},
        {"unknown": {"url": ENCODED}},
        {"input": json.dumps({"file_data": ENCODED})},
    ],
    ids=["prompt", "utf-8", "history", "instructions", "extra", "named as a file", "ignored", "quoted"],
)
def test_text_counts_wherever_it_stands(shop, engine, fields):
    assert refusal(shop.post(**fields)) == TOO_LARGE
    assert not engine.requests


def test_a_compressed_body_counts_as_it_is_unpacked(shop):
    body = gzip.compress(json.dumps({"model": "a", "input": LONG}).encode())
    reply = shop.http.post("/responses", content=body, headers={"content-encoding": "gzip"})
    assert refusal(reply) == TOO_LARGE


@pytest.mark.parametrize(
    ("route", "field", "part"),
    [
        ("/responses", "input", {"type": "input_file", "file_data": ENCODED}),
        ("/responses", "input", {"type": "input_image", "image_url": f"data:image/png;base64,{ENCODED}"}),
        ("/chat/completions", "messages", {"type": "file", "file": {"file_data": ENCODED}}),
        (
            "/chat/completions",
            "messages",
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
        ),
    ],
)
def test_inline_files_do_not_count(shop, engine, route, field, part):
    reply = shop.http.post(route, json={"model": "a", field: [user([part] * 3)]})
    assert reply.status_code == 200, reply.text
    assert [file["data"] for file in engine.last["attachments"]] == [ENCODED] * 3


def test_sixteen_files_of_25_mib_reach_the_engine(serve, engine):
    shop, content = Shop(serve().http()), random.Random(0).randbytes(25 * MIB)
    file_id = shop.http.post("/files", files={"file": ("a.pdf", content)}).json()["id"]
    inline = {"type": "input_file", "file_data": base64.b64encode(content).decode()}
    shop.say([user([inline] * 3 + [{"type": "input_file", "file_id": file_id}] * 13)])
    assert [file["data"] == inline["file_data"] for file in engine.last["attachments"]] == [True] * 16
