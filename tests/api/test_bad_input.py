"""Odd input is read rightly or refused clearly. The `logs` fixture fails a test on any fault behind a 500."""

import base64
import gzip
import json
import random
import socket
import uuid
from urllib.parse import unquote

import pytest

from tests.support.adapter import STATEFUL
from tests.support.shop import Shop, assistant, refusal, user

ODD_TEXTS = ["a\0b", "a\r\nb: c", "\u2028\x85\ufeff\uffff x", "😀 \u202eé", "%s {0} ${X} '\"\\ --", " a "]
ODD_NAMES = ['a"b.txt', "a\r\nb.txt", "../../a/b.txt", "a; name=user.txt", "é 😀.txt", "a.x://[", "."]
DATA = bytes(range(256))
ENCODED = base64.b64encode(DATA).decode()
FILE = b'Content-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nhi'


def post(shop, fields, **options):
    """`fields` is JSON text, since a careful encoder would refuse to write most of it."""
    return shop.http.post("/responses", content=b'{"model": "a", "input": "hi", %s}' % fields, **options)


def cause(reply):
    return reply.json()["error"]["message"]


def file_part(data, **more):
    return [user([{"type": "input_file", "file_data": data, **more}])]


def field(name, value, head=b""):
    return b'Content-Disposition: form-data; name="%s"%s\r\n\r\n%s' % (name, head, value)


def form(shop, *parts, ending=b"--B--\r\n", kind="multipart/form-data; boundary=B"):
    body = b"".join(b"--B\r\n%s\r\n" % part for part in parts) + ending
    return shop.http.post("/files", content=body, headers={"content-type": kind})


def test_odd_text_reaches_the_engine_and_is_read_back_unchanged(shop, engine):
    for odd in ODD_TEXTS:
        items = [{"role": "system", "content": odd}, user(odd, id=odd), assistant(odd), user(odd)]
        said = shop.say(items, vars={odd: odd}, metadata={odd: odd}, extra_fields={odd: odd}, **{odd: 1})

        sent = engine.last
        assert (sent["input"]["user_prompt"], sent["input"][odd], sent["instructions"]) == (odd, odd, odd)
        assert (sent["vars"], engine.history) == ({odd: odd}, [odd, odd])
        assert unquote(said.headers["x-adapter-ignored"]) == odd
        stored = shop.read(said.id)
        assert (stored.texts, stored.body["metadata"]) == ([f"re: {odd}"], {odd: odd})
        assert shop.transcript(said.id) == [odd] * 3
        assert said.id in [hit["response_id"] for hit in shop.get("/search", q=odd).json()["data"]]
        assert shop.replay(said.id)[-1]["response"]["output"] == said.output
        assert shop.say("next", after=said.id).thread == said.thread and engine.last["vars"] == {odd: odd}
    assert len(shop.get("/threads").json()["data"]) == len(ODD_TEXTS)


def test_an_odd_user_or_model_is_kept_exactly(adapter, engine):
    http = adapter.http("/agent/a")
    for odd in ODD_TEXTS:
        assert Shop(http).read(Shop(http).say(model=odd).id).body["model"] == odd
    for odd in [*ODD_TEXTS[1:], "a+b&c=d", "😀" * 256]:
        shop = Shop(http, user=odd)
        said = shop.say(headers={"idempotency-key": "k" * 256})
        assert (engine.last["user"], shop.read(said.id).id) == (odd, said.id)
        assert refusal(Shop(http, user=odd[:-1]).get(f"/responses/{said.id}")) == (404, "response_not_found")
    for bad in ("a\0b", "a" * 257):
        assert refusal(Shop(http, user=bad).post()) == (400, "invalid_user")
        assert refusal(Shop(http, user=bad).get("/threads")) == (400, "invalid_user")


def test_text_that_is_not_json_in_utf8_is_refused_with_its_cause(shop, engine):
    for fields, words in [
        (rb'"user": "a\ud83d"', "surrogate"),
        (rb'"user": "\ud83d and more"', "surrogate pair"),
        (rb'"vars": {"\udc00": 1}', "surrogate"),
        (b'"user": "\xed\xa0\xbd"', "Invalid UTF-8"),
        (b'"user": "caf\xe9"', "Invalid UTF-8"),
        (b'"user": "a\0b"', "invalid character"),
        (b'"temperature": NaN', "invalid character"),
        (b'"vars": {"n": -Infinity}', "invalid character"),
        (b'"vars": {"n": 1e999}', "out of range"),
        (b'"vars": {"n": %s}' % (b"9" * 5000), "out of range"),
        (b"", "trailing comma"),
        (b'"user": "a"} {', "trailing characters"),
    ]:
        reply = post(shop, fields)
        assert refusal(reply) == (400, "invalid_json") and words in cause(reply), reply.text
    assert engine.requests == []


def test_huge_numbers_keep_their_value(shop, engine):
    numbers = {"a": 2**64 + 1, "b": -(10**400), "c": 1.7e308, "d": 2**53 + 1}
    said = shop.say(vars=numbers, extra_fields=numbers, temperature=10**400, max_output_tokens=10**400)
    assert engine.last["vars"] == numbers and engine.last["input"].items() >= numbers.items()
    shop.say(after=said.id)
    assert engine.last["vars"] == numbers


@pytest.mark.parametrize("limit", [64, 500])
def test_nesting_is_taken_up_to_the_limit(serve, engine, limit):
    shop = Shop(serve(limits={"json_depth": limit}).http())
    deepest = b"[" * (limit - 2) + b"]" * (limit - 2)
    first = post(shop, b'"vars": {"a": %s}' % deepest)
    shop.say(after=first.json()["id"])
    assert json.dumps(engine.last["vars"]["a"]).encode() == deepest
    for value in (b"[%s]" % deepest, b"[" * 100_000, b'{"a":' * 100_000):
        assert refusal(post(shop, b'"unknown": {"a": %s}' % value)) == (400, "json_too_deep")


def test_a_million_values_are_refused_but_not_as_text(shop, engine):
    values = b"[%s0]" % (b"{}," * 1_000_000)
    assert refusal(post(shop, b'"unknown": %s' % values)) == (413, "request_too_large")
    assert post(shop, b'"instructions": "%s"' % values).is_success
    assert engine.last["instructions"] == values.decode()


def test_a_repeated_reference_stands_for_its_message_once(adapter, engine):
    shop = Shop(adapter.http(STATEFUL))
    reference = {"type": "item_reference", "id": shop.say("one").output[0]["id"]}
    shop.say([user("same"), *[reference] * 9000, user("same"), user("two")])
    assert engine.history == ["same", "re: one", "same"]


def test_json_is_read_whatever_the_content_type_says(shop, engine):
    for kind in (
        "text/plain",
        "application/x-www-form-urlencoded",
        "application/json; charset=latin-1",
        ";",
        "",
    ):
        assert post(shop, '"user": "é"'.encode(), headers={"content-type": kind}).json()["user"] == "é"
    body = '{"model": "a", "input": "é"}'
    assert shop.http.post("/responses", content=body.encode("utf-8-sig")).is_success
    for options in (
        {"data": {"model": "a", "input": "hi"}},
        {"files": {"input": b"hi"}},
        {"content": body.encode("utf-16")},
        {"content": gzip.compress(body.encode())},
        {},
    ):
        assert refusal(shop.http.post("/responses", **options)) == (400, "invalid_json")


def test_a_value_of_the_wrong_type_anywhere_is_refused_by_name(shop, engine):
    def places(value, path=()):
        yield path
        if isinstance(value, dict | list):
            for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from places(inner, (*path, key))

    parts = [
        {"type": "input_text", "text": "hi"},
        {"type": "input_file", "file_data": "aGk=", "filename": "a"},
    ]
    parts.append({"type": "input_image", "image_url": {"url": "data:image/png;base64,aGk="}})
    good = {"model": "a", "input": [user(parts, type="message")], "instructions": [{"content": "Be brief."}]}
    good |= {"user": "u", "stream": False, "store": True, "vars": {}, "metadata": {}, "extra_fields": {}}
    good |= {"attachments": [], "include": ["x"], "parallel_tool_calls": True, "background": False}
    assert shop.http.post("/responses", json=good).is_success
    for *outer, last in list(places(good))[1:]:
        for wrong in (0, 1.5, [[1]]):
            body = inner = json.loads(json.dumps(good))
            for key in outer:
                inner = inner[key]
            inner[last] = wrong
            reply = shop.http.post("/responses", json=body)
            assert reply.status_code == 400, (outer, last, wrong)
            assert reply.json()["error"]["param"].startswith((*outer, last)[0])
    assert len(engine.requests) == 1


def test_a_data_url_is_read_as_people_write_it(shop, engine):
    for url in (
        f"data:image/png;base64,{ENCODED}",
        f'data:image/png;charset=utf-8;name="é b.png";base64,{ENCODED}',
        f" DATA:Image/PNG; BASE64, {ENCODED}\n",
        "data:image/png;base64," + base64.encodebytes(DATA).decode(),
        "data:image/png;base64," + base64.encodebytes(DATA).decode().replace("\n", "\r\n"),
        "data:image/png;base64," + base64.urlsafe_b64encode(DATA).decode().rstrip("="),
    ):
        shop.say([user([{"type": "input_image", "image_url": url}])])
        assert engine.last["attachments"] == [
            {"filename": "image.png", "media_type": "image/png", "data": ENCODED}
        ]
    for head in ("", "data:;base64,", "data:text/html\r\nx-a: b;base64,"):
        shop.say(file_part(head + ENCODED, filename="a.PDF"))
        assert engine.last["attachments"] == [
            {"filename": "a.PDF", "media_type": "application/pdf", "data": ENCODED}
        ]


def test_what_is_not_base64_is_refused(shop, engine):
    for data in (
        *("", " ", "=", "a", "aGk=aGk=", "aGk%3D", "aGé=", "aG\0k", "b'aGk='", "Hello, world"),
        *("data:text/plain,aGk=", "data:text/plain;base64,", "data:text/plain;base64", f"{engine.url}/a"),
    ):
        assert refusal(shop.post(file_part(data))) == (400, "invalid_attachment"), data
    assert engine.requests == []


def test_a_long_inline_file_is_read_like_a_short_one(shop, engine):
    data = base64.b64encode(random.Random(0).randbytes(700_000)).decode()
    url, once = f"data:image/png;base64,{data}", {"idempotency-key": "k"}
    parts = [{"type": "input_image", "image_url": url}, {"type": "input_file", "file_data": data}]
    fields = {"extra_fields": {"image_url": url}, "headers": once}

    said = shop.say([user(parts)], **fields)

    assert [file["data"] for file in engine.last["attachments"]] == [data, data]
    assert engine.last["input"]["image_url"] == url
    assert shop.say([user(parts)], **fields).id == said.id
    parts[1]["file_data"] = "AAAA" + data[4:]
    assert refusal(shop.post([user(parts)], **fields)) == (409, "idempotency_conflict")


def test_an_odd_file_name_stays_text(shop, engine):
    for name in ODD_NAMES:
        uploaded = shop.http.post("/files", files={"file": (name, DATA, "application/octet-stream")}).json()
        content = shop.get(f"/files/{uploaded['id']}/content")
        shop.say(file_part(ENCODED, filename=name), attachments=[uploaded["id"]])

        assert [file["filename"] for file in (uploaded, *engine.last["attachments"])] == [name] * 3
        assert unquote(content.headers["content-disposition"]) == f"attachment; filename*=UTF-8''{name}"
        assert content.content == DATA
    for name in (b"a\0b", b"a" * 1025):
        assert refusal(shop.post(file_part(ENCODED, filename=name.decode()))) == (400, "invalid_attachment")
        assert refusal(form(shop, FILE.replace(b"a.txt", name))) == (400, "invalid_attachment")


def test_a_form_is_read_as_clients_write_it(shop):
    for parts, name in [
        ([FILE, field(b"purpose", b"vision"), field(b"expires_after[anchor]", b"x")], "a.txt"),
        ([field(b"purpose", b""), FILE], "a.txt"),
        ([b"content-disposition: form-data; name=file; filename=a.txt\r\n\r\nhi"], "a.txt"),
        ([field(b"file", b"hi", b'; filename="a\\"b.txt"')], 'a"b.txt'),
        ([field(b"file", b"hi", b'; filename="C:\\Users\\a.txt"')], "a.txt"),
        ([field(b"file", b"hi", b'; filename="a\\b.txt"')], "a\\b.txt"),
        ([field(b"file", b"hi", b"; filename*=utf-8''%C3%A9.txt")], "é.txt"),
        (
            [field(b"file", b"hi", b"; filename=\"=?utf-8?B?w6kudHh0?=\"; filename*=utf-8''%C3%A9.txt")],
            "é.txt",
        ),
        ([field(b"file", b"hi", b'; filename="a.txt"\r\nContent-Transfer-Encoding: binary')], "a.txt"),
    ]:
        file = form(shop, *parts, kind='Multipart/Form-Data; charset=utf-8; boundary="B"').json()
        content = shop.get(f"/files/{file['id']}/content")
        assert (file["filename"], content.text, content.headers["content-type"]) == (name, "hi", "text/plain")


def test_a_form_that_could_be_misread_is_refused_and_leaves_nothing(shop):
    for reply in (
        form(shop),
        form(shop, field(b"purpose", b"vision")),
        form(shop, FILE, FILE),
        form(shop, FILE, field(b"user", b"a"), field(b"user", b"b")),
        form(shop, FILE, field(b"user", b"\xff")),
        form(shop, FILE, field(b"user", b"a" * 5000)),
        form(shop, FILE, *(field(b"x%d" % number, b"") for number in range(40))),
        form(shop, FILE.replace(b"a.txt", b"\xff")),
        form(shop, field(b"file", b"report.pdf")),
        form(shop, field(b"file", b"", b'; filename=""')),
        form(shop, field(b"file", b"aGk=", b'; filename="a"\r\nContent-Transfer-Encoding: base64')),
        form(shop, FILE.replace(b"\r\n", b"\n")),
        form(shop, FILE + b"x" * 1_000_000, ending=b""),
        form(shop, FILE, kind="multipart/form-data"),
        form(shop, FILE, kind="multipart/form-data; boundary=other"),
        shop.http.post("/files", json={"file": "aGk="}),
    ):
        assert refusal(reply) == (400, "invalid_upload"), reply.request.content[:200]
    assert refusal(form(shop, FILE, field(b"purpose", b"a\0"))) == (400, "invalid_value")
    assert refusal(form(shop, FILE, field(b"user", b"a\0"))) == (400, "invalid_user")
    assert shop.get("/files").json()["data"] == []


def test_odd_headers(shop, engine):
    thread = shop.say().thread
    assert shop.say(thread=thread.upper()).thread == thread
    assert shop.say(headers={"idempotency-key": b"\xff'\"", "accept": "??", "cookie": b"=;\xff"})
    body = {"model": "a", "input": "hi"}
    for headers, expected in [
        ([("x-thread-id", "")], (400, "invalid_thread_id")),
        ([("x-thread-id", b"\xff")], (400, "invalid_thread_id")),
        ([("x-thread-id", thread), ("x-thread-id", str(uuid.UUID(int=1)))], (400, "invalid_thread_id")),
        ([("idempotency-key", "k" * 257)], (400, "invalid_value")),
        ([("x-workflow-run-id", "r" * 257)], (400, "invalid_user")),
        *(([("authorization", value)], (401, "invalid_api_key")) for value in ("", "Bearer", b"Bearer \xff")),
    ]:
        assert refusal(shop.http.post("/responses", json=body, headers=headers)) == expected, headers
    assert len(engine.requests) == 3


def test_odd_queries(shop):
    said = shop.say()
    one, items = f"/responses/{said.id}", f"/responses/{said.id}/input_items"
    for url in (
        *(f"/threads?limit={value}" for value in ("0", "101", "-1", "1.0", "1e1", "1_0", "٣", "9" * 5000)),
        *(f"{one}?starting_after={value}" for value in ("-2", "NaN", "9" * 30)),
        *(
            f"{path}after={value}"
            for path in ("/threads?", "/files?", "/search?q=hi&", f"{items}?")
            for value in ("%00", "x")
        ),
        *(f"/usage?from={value}" for value in ("01/02/2026", "2026-02-30", "1767225600", "2026-01-01T00:00")),
        *("/threads?user=%ff", "/threads?user=%ed%a0%bd", "/threads?user=a&user=b"),
        *(f"{one}?stream=maybe", f"{items}?order=up", "/usage?from=2026-01-02&to=2026-01-01"),
    ):
        assert refusal(shop.http.get(url)) == (400, "invalid_value"), url[:80]
    for url in (
        "/threads?limit=1&limit=1&&include[]=x&=&%00",
        "/usage?from=0001-01-01&to=9999-12-31",
        "/threads?after=",
    ):
        assert len(shop.http.get(url).json()["data"]) == 1
    for words in ('"', "*", "hi OR bye", "NOT hi", "words:hi", "hi & !b", "'); --", "\0", "%"):
        assert shop.get("/search", q=words).json()["data"] == []
    assert shop.get("/files", purpose="\0").json()["data"] == []


def test_odd_paths(adapter):
    http = adapter.http("")
    for odd in ("%00", "%ff", "%0d%0a", "%2e%2e%2f", "%", "é", "a" * 5000):
        for path in ("/v1/responses/{}", "/v1/files/{}", "/v1/models/{}", "/agent/{}/models", "/{}"):
            status, _ = refusal(http.get(path.format(odd)))
            assert status in (400, 404)


def test_an_unknown_method_is_told_the_known_ones(shop):
    for method, path in (("PUT", "/files"), ("QUERY", "/files"), ("PROPFIND", "/files/")):
        reply = shop.http.request(method, path)
        assert (*refusal(reply), reply.headers["allow"]) == (405, "method_not_allowed", "POST, GET")


def test_a_body_that_stops_short_starts_nothing(adapter, shop, engine):
    head = "POST /v1/responses HTTP/1.1\r\ncontent-length: 99\r\nauthorization: {authorization}\r\n\r\n"
    with socket.create_connection((shop.http.base_url.host, shop.http.base_url.port)) as connection:
        connection.sendall(head.format_map(shop.http.headers).encode() + b'{"model": "a", "input": "cut"}')
    shop.say("whole")
    assert [sent["input"]["user_prompt"] for sent in engine.requests] == ["whole"]
