"""`adapter store copy`"""

import base64
import contextlib
import os
import pty
import sqlite3
import subprocess

import psycopg
import pytest

from adapter import cli
from adapter.store.schema.tables import metadata
from tests.support.adapter import COMMAND, AdapterProcess
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, ask, config_text

pytestmark = pytest.mark.postgres
AWKWARD = "naïve 灯 lamp\\N\ttab\nline \0 'quoted' \\. 🙂"
USER = "tab\t\\N ü"
BYTES = bytes(range(256)) * 9000


@pytest.fixture
def target(postgres):
    return postgres.new_database()


def copy(capsys, source, target):
    return cli.main(["store", "copy", source, target]), "".join(capsys.readouterr())


def opened(url):
    return contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///")))


def fill(http, engine):
    """Something for each table, and the paths that show it."""
    file = http.post("/files", files={"file": ("a.bin", BYTES)}, data={"purpose": "user_data", "user": USER})
    inline = {"type": "input_file", "filename": "b.txt", "file_data": base64.b64encode(b"inline").decode()}
    message = {"role": "user", "content": [{"type": "input_text", "text": AWKWARD}, inline]}
    ids = [ask(http, [message], user=USER, vars={"plan": 1}, headers={"idempotency-key": "k"}).json()["id"]]
    for prompt, parent in (("lamp two", 0), ("lamp three", 1), ("lamp fork", 0)):
        ids.append(ask(http, prompt, user=USER, previous_response_id=ids[parent]).json()["id"])
    ids.append(ask(http, AWKWARD * 20_000, user=USER).json()["id"])  # kept in parts and chunks
    http.delete(f"/responses/{ids[1]}", params={"user": USER})
    reads = [(f"/responses/{one}{part}", {}) for one in ids for part in ("", "/input_items")]
    reads += [(f"/responses/{ids[0]}", {"stream": "true"}), (f"/files/{file.json()['id']}/content", {})]
    reads += [("/search", {"q": words}) for words in ("lamp", "NAIVE 灯", "two")]
    return ids, [*reads, ("/usage", {}), ("/threads", {}), ("/files", {})]


def read(http, reads):
    return [http.get(path, params={"user": USER, **query}).content for path, query in reads]


def test_a_copy_has_every_row_reads_the_same_and_goes_on(serve, engine, store_url, target, capsys):
    old = serve()
    ids, reads = fill(old.http(), engine)
    before = read(old.http(), reads)
    old.stop()

    assert copy(capsys, store_url, target) == (0, "Copied 3 threads, 5 responses and 2 files.\n")
    with opened(store_url) as source, psycopg.connect(target) as copied:
        for table in metadata.tables:
            rows = f"SELECT * FROM {table}"
            assert set(copied.execute(rows)) == set(source.execute(rows)), table
        tables = copied.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
    assert {name for (name,) in tables} == {*metadata.tables, "search", "alembic_version"}

    http = serve(store={"url": target}).http()
    assert read(http, reads) == before
    later = ask(http, "lamp later", user=USER, previous_response_id=ids[3]).json()["id"]
    assert (engine.session, engine.history, engine.last["vars"]) == ("s2", [], {"plan": 1})
    assert http.get("/search", params={"user": USER, "q": "lamp"}).json()["data"][0]["response_id"] == later
    http.delete(f"/responses/{ids[3]}", params={"user": USER})
    assert http.get("/search", params={"user": USER, "q": "fork"}).json()["data"] == []


def test_a_source_is_refused_while_served_and_copied_after_a_crash(
    serve, engine, store_url, target, tmp_path, capsys
):
    with AdapterProcess(config_text(store_url, engine), tmp_path) as old:
        turn = HeldTurn(old.http(), engine)
        status, said = copy(capsys, store_url, target)
        assert status == 1 and "another adapter is serving from" in said
        old.kill()
    assert copy(capsys, store_url, target)[0] == 0
    http = serve(store={"url": target}).http()
    wait_until(lambda: http.get(turn.path).json()["status"] == "failed", 30)
    assert ask(http, headers={"x-thread-id": turn.thread_id}).status_code == 200


def test_a_target_that_is_served_or_holds_data_is_refused(serve, store_url, target, capsys):
    serve().stop()
    new = serve(store={"url": target})
    status, said = copy(capsys, store_url, target)
    assert status == 1 and "an adapter is serving from the target" in said
    kept = ask(new.http()).json()
    status, said = copy(capsys, store_url, target)
    assert status == 1 and "already holds data" in said
    assert new.http().get(f"/responses/{kept['id']}").json() == kept


def test_a_copy_that_fails_leaves_the_target_empty(serve, store_url, target, capsys):
    old = serve()
    ask(old.http())
    old.stop()
    with opened(store_url) as source:
        source.execute("UPDATE ledger SET turns = 'damaged'")
        source.commit()
        status, said = copy(capsys, store_url, target)
        assert status == 1 and "the copy failed" in said
        source.execute("UPDATE ledger SET turns = 1")
        source.commit()
    assert copy(capsys, store_url, target)[0] == 0


def test_a_terminal_shows_progress(serve, store_url, target):
    old = serve()
    ask(old.http())
    old.stop()
    ours, theirs = pty.openpty()
    command = [COMMAND, "store", "copy", store_url, target]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0 and b"Copying rows" in shown and b"100%" in shown


def test_mistaken_arguments_are_named_and_make_no_file(tmp_path, target, capsys):
    missing = f"sqlite:///{tmp_path}/typo.db"
    assert copy(capsys, missing, target) == (1, f"adapter: there is no store at {tmp_path}/typo.db\n")
    for source, to in ((target, missing), (missing, missing), ("adapter.db", target)):
        assert "FROM must be sqlite:///FILE" in copy(capsys, source, to)[1]
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("not a database, though long enough to have a header" * 9)
    status, said = copy(capsys, f"sqlite:///{tmp_path}/notes.txt", target)
    assert status == 1 and "not a database" in said
