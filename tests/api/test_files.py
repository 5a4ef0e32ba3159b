"""Files and attachments."""

import base64
import random
import time
import uuid

import pytest

from tests.support.adapter import BASES
from tests.support.shop import Shop, assistant, refusal, user

LARGE = random.Random(1).randbytes(1_000_001)


def encoded(data):
    return base64.b64encode(data).decode()


def inline(data=b"hi", **more):
    return {"type": "input_file", "file_data": encoded(data), **more}


def upload(shop, data=b"hi", name="a.txt", **fields):
    return shop.http.post("/files", files={"file": (name, data)}, data={"purpose": "user_data", **fields})


@pytest.mark.parametrize("base", [*BASES, "/api/openai/v1"])
def test_the_sdk_uploads_lists_reads_and_deletes(adapter, base):
    files = adapter.openai(base).files
    large = files.create(file=("a.pdf", LARGE), purpose="user_data")
    empty = files.create(file=("b.png", b""), purpose="vision")
    assert (large.bytes, large.filename, str(uuid.UUID(large.id))) == (len(LARGE), "a.pdf", large.id)
    assert [file.id for file in files.list(limit=1)] == [empty.id, large.id]
    assert [file.id for file in files.list(order="asc")] == [large.id, empty.id]
    assert [file.id for file in files.list(purpose="vision")] == [empty.id]
    assert files.retrieve(f"file-{large.id}") == large
    assert (files.content(large.id).content, files.content(empty.id).content) == (LARGE, b"")
    assert files.delete(large.id).deleted
    assert list(files.list()) == [empty]


def test_a_file_belongs_to_its_key_and_user(adapter, engine):
    ann = Shop(adapter.http(), "ann")
    file_id = upload(ann, user="ann").json()["id"]
    for stranger in (
        Shop(adapter.http()),
        Shop(adapter.http(), "bob"),
        Shop(adapter.http(secret="other"), "ann"),
    ):

        def attempts(name, shop=stranger):
            delete = shop.http.delete(f"/files/{name}", params=shop.query)
            return (
                shop.get(f"/files/{name}"),
                shop.get(f"/files/{name}/content"),
                delete,
                shop.post(attachments=[name]),
            )

        for real, made_up in zip(attempts(file_id), attempts(str(uuid.uuid4())), strict=True):
            assert (refusal(real), real.text) == ((404, "file_not_found"), made_up.text)
        assert stranger.get("/files").json()["data"] == []
    ann.say(model="b", attachments=[file_id])
    by_query = ann.http.post("/files?user=ann", files={"file": b"x"}).json()["id"]
    assert [file["id"] for file in ann.get("/files").json()["data"]] == [by_query, file_id]


def test_every_kind_of_attachment_reaches_the_engine(shop, engine):
    listed, by_id = (
        upload(shop, data, name).json()["id"] for data, name in ((LARGE, "a.pdf"), (b"x", "b.png"))
    )
    parts = [
        inline(LARGE, filename="c.csv"),
        {"type": "input_file", "file_data": "data:application/pdf;base64,aGk="},
        {"type": "input_image", "image_url": "data:image/gif;base64,aGk="},
        {"type": "input_image", "file_id": by_id},
    ]
    shop.say([user(parts)], attachments=[f"file-{listed}"])
    assert [tuple(file.values()) for file in engine.last["attachments"]] == [
        ("c.csv", "text/csv", encoded(LARGE)),
        ("file.pdf", "application/pdf", "aGk="),
        ("image.gif", "image/gif", "aGk="),
        ("b.png", "image/png", "eA=="),
        ("a.pdf", "application/pdf", encoded(LARGE)),
    ]


def test_files_stay_with_their_messages_through_a_reseed(shop, engine):
    removed = upload(shop).json()["id"]
    first = shop.say(
        [user([inline(b"seed")]), assistant("ok"), user([inline(b"own")])], attachments=[removed]
    )
    assert [file["data"] for file in engine.last["history"][0]["attachments"]] == [encoded(b"seed")]
    shop.http.delete(f"/files/{removed}")
    engine.sessions.clear()
    shop.say(after=first.id)
    sent = [[file["data"] for file in message.get("attachments", [])] for message in engine.last["history"]]
    assert (sent, engine.last["attachments"]) == ([[encoded(b"seed")], [], [encoded(b"own")], []], [])


def test_a_delete_removes_inline_files_and_keeps_uploads(shop):
    said = shop.say([user([inline()])], attachments=[upload(shop).json()["id"]])
    parts = shop.get(f"/responses/{said.id}/input_items").json()["data"][0]["content"]
    assert [shop.get(f"/files/{part['file_id']}/content").content for part in parts] == [b"hi", b"hi"]
    assert len(shop.get("/files").json()["data"]) == 1
    shop.delete(said.id)
    assert [shop.get(f"/files/{part['file_id']}").status_code for part in parts] == [404, 200]


def test_attachments_past_a_limit_or_from_afar_are_refused(serve, engine):
    shop = Shop(serve(limits={"attachment_bytes": 1000}).http())
    for parts, expected in [
        ([{"type": "input_image", "image_url": f"{engine.url}/a.png"}], (400, "invalid_attachment")),
        ([{"type": "input_file", "file_url": f"{engine.url}/a.pdf"}], (400, "invalid_attachment")),
        ([{"type": "input_file", "file_data": "not base64!"}], (400, "invalid_attachment")),
        ([inline()] * 17, (400, "too_many_attachments")),
        ([inline(b"x" * 1001)], (413, "attachment_too_large")),
    ]:
        assert refusal(shop.post([user(parts)])) == expected
    file_id = upload(shop, b"x" * 1000).json()["id"]
    assert refusal(shop.post([user([inline()] * 16)], attachments=[file_id])) == (400, "too_many_attachments")
    assert refusal(upload(shop, b"x" * 1001)) == (413, "attachment_too_large")
    assert engine.requests == []
    shop.say([user([inline(b"x" * 1000)] * 15)], attachments=[file_id])


def test_a_browser_cannot_run_a_stored_file(shop):
    reply = shop.get(f"/files/{upload(shop, b'<script>', 'é.html').json()['id']}/content")
    assert reply.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9.html"
    assert reply.headers["x-content-type-options"] == "nosniff"


def test_an_upload_has_the_time_that_its_reply_gave(shop):
    start = b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n' + LARGE

    def slowly():
        yield start
        time.sleep(1.2)
        yield b"\r\n--b--\r\n"

    headers = {"content-type": "multipart/form-data; boundary=b"}
    file = shop.http.post("/files", content=slowly(), headers=headers).json()
    assert shop.get(f"/files/{file['id']}").json() == file
