"""`adapter export`"""

import base64
import io
import json
import os
import pty
import subprocess
import tracemalloc
import zipfile

import pytest

from adapter.store.export.archive import Export
from adapter.store.queries.person import Person
from tests.api.removing.steps import command, config_of, delete_thread, with_file
from tests.support.adapter import COMMAND
from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.shop import Shop, assistant, user

NAMES = ["../../etc/passwd", "/tmp/x", "C:\\boot.ini", "threads.json", "same.txt", "same.txt", "灯 ünï.txt"]


@pytest.fixture
def ann(adapter):
    return Shop(adapter.http(), "ann")


def export(adapter, name="ann"):
    """The zip's entries, with JSON decoded."""
    out = adapter.folder / "out.zip"
    done = command(adapter, "export", "--key", "shop", "--user", name, "--out", out)
    assert (done.returncode, done.stderr, out.stat().st_mode & 0o777) == (0, "", 0o600)
    with zipfile.ZipFile(out) as archive:
        entries = {path: archive.read(path) for path in archive.namelist()}
    return {path: data if "/" in path else json.loads(data) for path, data in entries.items()}


def test_it_holds_all_that_is_stored_of_the_user_even_what_callers_are_not_shown(adapter, ann, engine):
    long_output = "sunny " * 20_000
    thought = [{"type": "reasoning", "delta": word} for word in ("Let me ", "think")]
    engine.script(*thought, *tool(output=long_output), text("Refund"), text("?"), pause(), DONE)
    said = [{"role": "system", "content": "Be kind."}, assistant("Hello"), user("Refund \0 灯")]
    first = ann.say(said, metadata={"plan": "gold"}, headers={"idempotency-key": "order-7"})
    ann.http.post(
        f"/threads/{first.thread}", json={"title": "Lamps", "metadata": {"pin": "1"}, "user": "ann"}
    )
    refusal = {"approval_request_id": first.output[-1]["id"], "approve": False, "reason": "too much"}
    engine.script(text("Well"), failure())
    failed = ann.fail([{"type": "mcp_approval_response", **refusal}], first.id)
    Shop(adapter.http(), "bob").say("zebra")
    Shop(adapter.http(secret="other"), "ann").say("zebra")

    found = export(adapter)

    (thread,) = found["threads.json"]
    assert (thread["id"], thread["title"], thread["metadata"]) == (first.thread, "Lamps", {"pin": "1"})
    assert thread["engine_holds"] == [{"kind": "session", "id": "s1"}]
    one, two = thread["responses"]
    assert (one["id"], one["system"], one["vars"]) == (first.id, "Be kind.", {"plan": "gold"})
    assert (one["history"][0]["text"], one["prompt"]["text"]) == ("Hello", "Refund \0 灯")
    assert [event["type"] for event in one["events"]] == [
        "reasoning",
        "toolcall",
        "toolresult",
        "text",
        "pause",
        "end",
    ]
    assert (one["events"][0]["text"], one["events"][2]["output"]) == ("Let me think", long_output)
    assert (two["id"], two["follows"], two["status"]) == (failed.id, first.id, "failed")
    assert (two["approvals"][0]["reason"], two["answer"][0]["text"]) == ("too much", "Well")
    assert found["usage.json"][0]["responses"] == 2
    assert found["idempotency_keys.json"] == [{"key": "order-7", "response_id": first.id}]
    assert (
        found["export.json"].items() >= {"key": "shop", "user": "ann", "threads": 1, "responses": 2}.items()
    )
    assert "zebra" not in str(found)


def test_a_callers_file_name_never_chooses_a_path(serve, engine):
    ann = Shop((adapter := serve(agent={"show": ["files"]})).http(), "ann")
    for number, name in enumerate(NAMES):
        ann.say(with_file("see", b"inline %d" % number, name))
    large = os.urandom(1_000_000)
    ann.http.post("/files", files={"file": ("a.png", large)}, params=ann.query).raise_for_status()
    made = {"type": "file", "filename": "../made.csv", "media_type": "text/x-../..", "data": "bWFkZQ=="}
    engine.script(made, text("Here"), DONE)
    ann.say()

    found = export(adapter)

    files = found["files.json"]
    assert [found[file["path"]] for file in files] == [
        *(b"inline %d" % n for n in range(len(NAMES))),
        large,
        b"made",
    ]
    assert all(file["path"].partition(".")[0] == f"files/{file['id']}" for file in files)
    assert {path for path in found if "/" in path} == {file["path"] for file in files}
    assert [file["filename"] for file in files[3:8]] == [*NAMES[3:], "a.png"] and files[7]["path"].endswith(
        ".png"
    )


def test_each_response_comes_once_and_nothing_that_is_deleted(adapter, ann):
    root = ann.say("root")
    ann.say("zebra", root.id)
    fork = ann.say("fork", root.id)
    ann.delete(ann.say([assistant("seed"), *with_file("zebra")], fork.id).id)
    delete_thread(ann, root.thread)

    found = export(adapter)

    told = [(it["deleted"], [each["status"] for each in it["responses"]]) for it in found["threads.json"]]
    assert told == [(True, ["completed"]), (False, ["completed", "deleted"])]
    assert "seed" in str(found) and "zebra" not in str(found)


def test_a_running_turn_and_a_person_whom_a_safety_identifier_names(adapter, engine):
    shop = Shop(adapter.http())
    shop.say(with_file("zebra"), safety_identifier="bob")
    engine.hold()
    with shop.running(with_file("mine", b"hers", "a.txt"), safety_identifier="ann"):
        found = export(adapter)
    assert [each["status"] for each in found["threads.json"][0]["responses"]] == ["in_progress"]
    assert [found[file["path"]] for file in found["files.json"]] == [b"hers"] and "zebra" not in str(found)


def test_its_memory_does_not_grow_with_the_user(adapter, ann):
    said = None
    for _ in range(24):
        noise = os.urandom(1 << 20)
        said = ann.say(with_file(base64.b64encode(noise[:60_000]).decode(), noise), said and said.id)

    class Sink(io.RawIOBase):
        size = 0

        def write(self, data):
            self.size += len(data)
            return len(data)

    def peak(tx, sink):
        tracemalloc.start()
        try:
            Export(tx, Person("shop", "ann"), lambda *_: None).write(sink)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert adapter.read(peak, sink := Sink()) < 6 << 20 and sink.size > 24 << 20


def test_a_terminal_gets_a_progress_bar(adapter, ann):
    ann.say()
    screen, terminal = pty.openpty()
    line = [
        COMMAND,
        "export",
        "--config",
        config_of(adapter),
        "--key",
        "shop",
        "--user",
        "ann",
        "--out",
        "a.zip",
    ]
    subprocess.run(line, cwd=adapter.folder, stderr=terminal, env={"TERM": "xterm"}, check=True, timeout=100)
    os.close(terminal)
    with open(screen, "rb") as shown:
        assert b"Exporting" in shown.read1()


@pytest.mark.parametrize(
    ("key", "out", "words"),
    [
        ("shop", "missing/a.zip", "cannot be written: No such file"),
        ("shop", "adapter.toml", "is no zip file"),
        ("shop", ".", "is no zip file"),
        ("sk-test", "a.zip", "no key is named so"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(adapter, key, out, words):
    config = config_of(adapter).read_text()
    done = command(adapter, "export", "--key", key, "--user", "ann", "--out", adapter.folder / out)
    assert done.returncode == 1 and words in done.stderr
    assert (adapter.folder / "adapter.toml").read_text() == config
    assert not [*adapter.folder.glob("*.zip"), *adapter.folder.glob(".export*")]
