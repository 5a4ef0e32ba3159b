"""Files that the agent makes are the caller's: to download, within its limits, until their response goes."""

import base64

import openai
import pytest
from sqlalchemy import select

from adapter.store.schema.tables import file_chunks
from tests.support.adapter import BASES
from tests.support.engine import DONE, Hold, failure, text
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal

MIB = 1 << 20
SHOWN = {"show": ["files"]}


@pytest.fixture
def adapter(serve):
    return serve(agent=SHOWN)


def file(name="report.html", kind="text/html", data=b"<script>go()</script>"):
    return {"type": "file", "filename": name, "media_type": kind, "data": base64.b64encode(data).decode()}


def named(said):
    return said.output[0]["content"][0]["annotations"]


def stored_chunks(adapter):
    return len(adapter.read(lambda tx: tx.rows(select(file_chunks.c.file_id))))


@pytest.mark.parametrize("base", BASES)
def test_both_routes_serve_it_as_a_download_to_its_owner_alone(adapter, engine, base):
    engine.script(file(), text("Here it is."), DONE)
    with adapter.openai(base).responses.stream(model="a", input="hi") as events:
        response = events.get_final_response()
    (made,) = response.output[0].content[0].annotations
    assert (response.output_text, made.type, made.filename) == (
        "Here it is.",
        "container_file_citation",
        "report.html",
    )

    client = adapter.restart().openai(base)
    for download in (
        client.files.content(made.file_id),
        client.containers.files.content.retrieve(made.file_id, container_id=made.container_id),
    ):
        assert download.content == b"<script>go()</script>"
        assert download.response.headers["content-disposition"].startswith("attachment")
    for stranger, container in (
        (adapter.openai(base, secret="other"), made.container_id),
        (client, "cntr_1"),
    ):
        with pytest.raises(openai.NotFoundError):
            stranger.containers.files.content.retrieve(made.file_id, container_id=container)


def test_an_image_is_also_an_item(shop, engine):
    engine.script(file("", "image/png", b"\x89PNG"), file("a.svg", "image/svg+xml"), DONE)
    events = shop.events()
    message, image = events[-1]["response"]["output"]

    assert message["content"][0]["text"] == "image.png\na.svg"
    assert (image["type"], image["output_format"]) == ("image_generation_call", "png")
    assert base64.b64decode(image["result"]) == b"\x89PNG"
    assert shop.replay(events[-1]["response"]["id"]) == events


def test_a_name_that_a_model_chose_keeps_no_folder(shop, engine):
    engine.script(file("../..\\etc/a\r\n.txt", "text/x\r\nset-cookie: a"), file(".."), DONE)
    made, dots = named(shop.say())
    assert (made["filename"], dots["filename"]) == ("a.txt", "file.html")
    assert shop.get(f"/files/{made['file_id']}/content").headers["content-type"].startswith("text/plain")


def test_the_largest_file_comes_whole_and_can_be_attached_again(serve, engine):
    shop = Shop(serve(agent=SHOWN, limits={"upstream_event_bytes": 40 * MIB}).http())
    data = bytes(range(256)) * (25 * MIB // 256)
    engine.script(file("a.png", "image/png", data), file("empty.txt", data=b""), DONE)
    said = shop.say()
    large, empty = named(said)

    assert shop.get(f"/files/{large['file_id']}/content").content == data
    assert shop.get(f"/files/{empty['file_id']}/content").content == b""
    assert base64.b64decode(shop.read(said.id).output[1]["result"]) == data
    shop.say("And this?", after=said.id, attachments=[large["file_id"]])
    assert base64.b64decode(engine.last["attachments"][0]["data"]) == data


def test_it_goes_with_its_response(adapter, shop, engine):
    engine.script(file(), DONE)
    said = shop.say()
    shop.say(after=said.id)
    shop.delete(said.id)
    assert shop.get(f"/files/{named(said)[0]['file_id']}/content").status_code == 404
    assert stored_chunks(adapter) == 0


def test_a_turn_that_does_not_end_well_keeps_none(adapter, shop, engine):
    engine.script(file(), failure())
    assert shop.fail().output == []
    engine.script(file(), text("So far"), hold := Hold(), DONE)
    with shop.running() as running:
        assert stored_chunks(adapter) >= 1
        assert shop.cancel(running.id).json()["output"][0]["content"][0]["annotations"] == []
    hold.release()
    wait_until(lambda: stored_chunks(adapter) == 0)


def test_it_counts_in_the_callers_limits(serve, engine):
    shop = Shop(serve(agent=SHOWN, key={"limits": {"stored_file_bytes": 30}}).http())
    engine.script(file(), file(), DONE)
    assert refusal(shop.post()) == (429, "insufficient_quota")
    engine.script(file(), DONE)
    shop.say()
    assert refusal(shop.http.post("/files", files={"file": ("a.txt", b"x" * 10)})) == (
        429,
        "insufficient_quota",
    )


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([file(data=b"x" * 101)], "limits.attachment_bytes"),
        ([file()] * 17, "limits.attachments"),
        ([file() | {"data": "not base64!"}], "not in base64"),
    ],
)
def test_a_file_that_cannot_be_kept_fails_the_turn(serve, engine, script, cause):
    engine.script(*script, text("Here."), DONE)
    shop = Shop(serve(agent=SHOWN | {"expose_errors": True}, limits={"attachment_bytes": 100}).http())
    assert cause in shop.fail().body["error"]["message"]


def test_without_show_it_is_named_only_if_it_is_the_whole_answer(adapter, shop, engine):
    engine.script(file(), DONE)
    assert shop.say(model="b").texts == ["[The agent made a file, not shown: report.html]"]
    engine.script(file(), text("Here."), DONE)
    said = shop.say(model="b")
    assert (said.texts, named(said), stored_chunks(adapter)) == (["Here."], [], 0)
