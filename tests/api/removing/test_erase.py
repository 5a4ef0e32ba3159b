"""`adapter erase` exits with 0 only when nothing of the user is left."""

import contextlib
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapter import cli
from adapter.store.queries.person import Person
from adapter.store.removal import erasure
from adapter.turns.removing import erasing
from tests.api.removing.steps import (
    command,
    config_of,
    delete_thread,
    erase,
    only_first_commits,
    wait_until_done,
    with_file,
)
from tests.support import stored
from tests.support.engine import DONE, Hold, pause, text, tool
from tests.support.processes import wait_until
from tests.support.shop import Shop


def fill(shop, engine, word="zebra"):
    upload = shop.http.post(
        "/files", files={"file": (f"{word}.txt", word.encode())}, params=shop.query
    ).json()
    system = {"role": "system", "content": word}
    first = shop.say([system, *with_file(word, word.encode(), f"{word}.txt")], metadata={"note": word})
    shop.http.post(f"/threads/{first.thread}", json={"title": word}, params=shop.query)
    engine.script(*tool(output=word), text(word), pause(question=word), DONE)
    shop.say(word, first.id, headers={"idempotency-key": word})
    return upload["id"], shop.say(word, first.id)


def test_nothing_is_left_in_any_table_in_the_files_or_in_the_engine(adapter, ann, engine, store_url):
    fill(ann, engine)
    _, kept = fill(bob := Shop(adapter.http(), "bob"), engine, "giraffe")
    engine.hold("zebra so far")
    with ann.running("zebra") as turn:
        done = erase(adapter)
        assert (stored.places_with(store_url, "zebra"), engine.sessions) == ([], {"s3", "s4"})
        assert turn.finish()["status"] == "cancelled"
    assert done.stdout == "Erased 3 threads and 2 files.\n" and "zebra" not in done.stderr
    assert len(engine.await_cancels()) == 1 and bob.read(kept.id).texts == ["re: giraffe"]
    assert erase(adapter).stdout == "Erased 0 threads and 0 files.\n"


def test_it_fails_each_time_while_the_engine_is_down_and_a_later_run_finishes(
    adapter, ann, engine, store_url
):
    fill(ann, engine)
    adapter.stop()
    engine.delete_status = 503
    for _ in range(2):
        said = erase(adapter, status=1).stderr
        assert "2 engine sessions are left in the agent a: HTTP 503" in said and "zebra" not in said
    assert stored.tables_with(store_url, "zebra") == ["removals"]
    engine.delete_status = 204
    erase(adapter)
    assert (stored.places_with(store_url, "zebra"), engine.sessions) == ([], set())


def test_it_waits_for_the_session_of_a_thread_that_was_deleted_earlier(adapter, ann, engine):
    engine.delete_status = 503
    delete_thread(ann, ann.say().thread)
    erase(adapter, status=1)
    engine.delete_status = 204
    erase(adapter)
    assert engine.sessions == set()


def test_it_waits_for_a_delete_that_a_server_has_begun_and_sends_no_second(adapter, ann, engine, store_url):
    engine.delete_hold = Hold()
    delete_thread(ann, ann.say().thread)
    engine.delete_hold.wait_until_reached()
    with ThreadPoolExecutor() as pool:
        command_ended = pool.submit(erase, adapter)
        wait_until(lambda: stored.count(store_url, "ledger WHERE shard != 'erased'") == 0, 60)
        time.sleep(1)
        engine.delete_hold.release()
        command_ended.result()
    # On a very slow machine the server's call has timed out by now, and has to be made again.
    assert (len(engine.deletes), engine.sessions) == (1 + engine.delete_hold.abandoned, set())


def test_it_deletes_no_session_whose_run_is_still_being_stopped(adapter, ann, engine):
    engine.cancel_hold = Hold()
    engine.hold()
    with ann.running("zebra") as turn:
        ann.cancel(turn.id)
    erase(adapter)
    assert engine.cancel_hold.abandoned and engine.sessions == set()


def test_it_names_each_session_that_cannot_be_deleted_until_the_engine_can(adapter, ann, engine, store_url):
    delete_thread(ann, ann.say("zebra", model="b").thread)
    ann.say("zebra", model="b")
    ann.say("zebra")
    Shop(adapter.http(), "bob").say(model="b")
    for _ in range(2):
        listed = erase(adapter, status=3).stdout.splitlines()[2:]
        assert sorted(listed) == [f"  agent b at {engine.url}/run: session s{number}" for number in (1, 2)]
        assert stored.places_with(store_url, "zebra") == []
    adapter.tables["agents"]["b"] = adapter.tables["agents"]["a"]
    erase(adapter)
    assert engine.sessions == {"s4"}


def test_an_engine_that_keeps_no_sessions_needs_no_delete_call(adapter, ann, engine):
    engine.names_sessions = False
    ann.say(model="b")
    erase(adapter)


def test_an_engines_id_for_a_session_cannot_steer_the_terminal(adapter, ann, engine):
    engine.names_sessions = False
    engine.script({"type": "session", "id": "\x1b[2J\nagent c"}, text("ok"), DONE)
    ann.say(model="b")
    assert erase(adapter, status=3).stdout.endswith("session '\\x1b[2J\\nagent c'\n")


def test_a_person_whom_only_a_safety_identifier_names_is_erased_too(adapter, engine, store_url):
    shop = Shop(adapter.http())
    opening = shop.say("welcome")
    shop.say("zebra", opening.id, safety_identifier="zebra-ann", headers={"idempotency-key": "zebra"})
    other = shop.say("giraffe", opening.id, safety_identifier="bob")
    erase(adapter)
    assert (stored.places_with(store_url, "zebra"), engine.sessions) == ([], {"s2"})
    assert shop.transcript(other.id) == ["welcome", "re: welcome", "giraffe"]


@pytest.mark.parametrize("rows", [erasure.ROWS_PER_COMMIT, 1])
def test_a_server_finishes_an_erasure_whose_command_died(adapter, ann, engine, store_url, monkeypatch, rows):
    file_id, said = fill(ann, engine)
    monkeypatch.setattr(erasure, "ROWS_PER_COMMIT", rows)
    with only_first_commits():
        adapter.write(erasure.hide, erasure.Erasure(Person("shop", "zebra-ann")))
        if rows > 1:
            assert [ann.get(path).status_code for path in (f"/files/{file_id}", f"/responses/{said.id}")] == [
                404
            ] * 2
            lists = ("/threads", "/files", "/search", "/usage")
            assert [ann.get(path, q="zebra").json()["data"] for path in lists] == [[]] * 4
    wait_until_done(store_url)
    wait_until(lambda: stored.tables_with(store_url, "zebra") == [])
    assert engine.sessions == set()


def test_it_fails_while_a_reader_keeps_old_pages_in_sqlites_log(serve, engine, tmp_path, monkeypatch, capsys):

    path = tmp_path / "own.db"
    adapter = serve(store={"url": f"sqlite:///{path}"}, agent={"delete_url": f"{engine.url}/delete"})
    Shop(adapter.http(), "ann").say()
    monkeypatch.setattr(erasing, "READERS_SECONDS", 0.2)
    monkeypatch.setattr("adapter.telemetry.logs.configure", lambda: None)
    arguments = ["erase", "--config", str(config_of(adapter)), "--key", "shop", "--user", "ann"]
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM threads").fetchall()
        assert cli.main(arguments) == 1
    assert "another program is reading the store" in capsys.readouterr().err
    assert cli.main(arguments) == 0


@pytest.mark.timeout(400)  # four commands
def test_its_log_repeats_the_erasures_on_a_restored_backup(serve, engine, tmp_path):
    live, backup, log = tmp_path / "live.db", tmp_path / "backup.db", tmp_path / "erase.log"
    deleting = {"delete_url": f"{engine.url}/delete"}
    adapter = serve(store={"url": f"sqlite:///{live}"}, agent=deleting)
    fill(Shop(adapter.http(), "zebra-ann"), engine)
    Shop(adapter.http()).say("zebra", safety_identifier="zebra-cy")
    kept = Shop(adapter.http(), "bob").say("giraffe")
    with (
        contextlib.closing(sqlite3.connect(live)) as source,
        contextlib.closing(sqlite3.connect(backup)) as copy,
    ):
        source.backup(copy)
    lines = "".join(erase(adapter, name).stderr for name in ("zebra-ann", "zebra-cy", "nobody")).splitlines()
    assert (
        json.loads(lines[0]).items()
        >= {"event": "user_erased", "key": "shop", "threads": 2, "files": 2}.items()
    )
    log.write_text("".join(f"Jan 1 host adapter[7]: {line}\r\n" for line in lines), encoding="utf-8-sig")

    restored = serve(store={"url": f"sqlite:///{backup}"}, agent=deleting)
    since = Shop(restored.http(), "zebra-ann").say("I am back")
    done = command(restored, "erase", "--repeat", log)
    assert done.returncode == 0
    assert done.stdout == "The log names 3 users, of whom the store has 2.\nErased 3 threads and 2 files.\n"
    listed = Shop(restored.http(), "zebra-ann").get("/threads").json()["data"]
    assert [thread["id"] for thread in listed] == [since.thread]
    assert Shop(restored.http()).get("/threads").json()["data"] == []
    assert Shop(restored.http(), "bob").read(kept.id).texts == ["re: giraffe"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        ("hello", "has no `user_erased` line"),
        ('\n{"event":"user_erased"', "line 2: not a line"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused(adapter, tmp_path, content, words):
    if content:
        (tmp_path / "erase.log").write_text(content)
    done = command(adapter, "erase", "--repeat", tmp_path / "erase.log")
    assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize("given", [[], ["--key", "shop"], ["--repeat", "log", "--user", "ann"]])
def test_it_needs_a_user_or_a_log(adapter, given):
    done = command(adapter, "erase", *given)
    assert done.returncode == 2 and "give --key and --user, or else --repeat" in done.stderr
