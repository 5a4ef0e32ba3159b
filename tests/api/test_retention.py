"""The retention sweep and `adapter erase`."""

import contextlib
import time

import pytest
from sqlalchemy import func, select, table

from adapter.store.dbms.base import dbms_for
from adapter.store.sql import Transaction
from tests.support.adapter import SECRET, run_command
from tests.support.processes import wait_until
from tests.support.shop import Shop, user

DAY = 24 * 3600
PERSONAL = ("threads", "responses", "search", "files", "file_chunks", "file_uses", "idempotency")
PERSONAL_IF_LARGE = ("message_parts", "journal_chunks")


def filled_tables(store_url):
    dbms = dbms_for(store_url)
    with contextlib.closing(dbms.connect()) as connection:
        tx = Transaction(connection, dbms.dialect, "")
        return [
            name
            for name in PERSONAL + PERSONAL_IF_LARGE
            if tx.row(select(func.count()).select_from(table(name)))[0]
        ]


def fill(shop):
    uploaded = shop.http.post("/files", files={"file": b"x"}, params=shop.query).json()["id"]
    first = shop.say([user([{"type": "input_file", "file_data": "aGk="}])], attachments=[uploaded])
    shop.delete(shop.say("two", first.id, headers={"idempotency-key": "k"}).id)
    shop.say("three", first.id)
    return shop.say("fork", first.id)


@pytest.fixture
def later(monkeypatch):
    now = time.time
    return lambda days: monkeypatch.setattr(time, "time", lambda: now() + days * DAY)


def test_by_default_everything_is_kept(adapter, store_url, later):
    said = fill(Shop(adapter.http()))
    later(4000)
    adapter.restart()
    wait_until(lambda: "idempotency" not in filled_tables(store_url))
    assert Shop(adapter.http()).transcript(said.id) == [None, "re: ", "fork"]


def test_the_sweep_leaves_nothing_of_what_has_expired(serve, store_url, later):
    adapter = serve(store={"retention_days": 30})
    fill(Shop(adapter.http()))
    assert filled_tables(store_url) == list(PERSONAL)
    later(32)
    adapter.restart()
    wait_until(lambda: filled_tables(store_url) == [])


def test_a_thread_in_use_keeps_all_its_history(serve, engine, later):
    adapter = serve(store={"retention_days": 30})
    shop = Shop(adapter.http())
    file_id = shop.http.post("/files", files={"file": b"x"}).json()["id"]
    first = shop.say("1", attachments=[file_id])
    abandoned = shop.say("2", first.id)
    later(20)
    fork = shop.say("2b", first.id)
    later(32)
    shop = Shop(adapter.restart().http())
    wait_until(lambda: shop.get(f"/responses/{abandoned.id}").status_code == 404)
    assert shop.get("/usage").json()["responses"] == 1
    engine.sessions.clear()
    shop.say("3b", fork.id)
    assert engine.history == ["1", "re: 1", "2b", "re: 2b"]
    assert len(engine.last["history"][0]["attachments"]) == 1


def test_erase_removes_one_end_user_beside_a_running_server(adapter, engine, store_url, tmp_path):
    config = tmp_path / "adapter.toml"
    config.write_text(
        f'store.url = "{store_url}"\nkeys = [{{ name = "shop", secret = "{SECRET}" }}]\n'
        f'agents.a = {{ engine = "workflow", url = "{engine.url}/run", delete_url = "{engine.url}/delete" }}'
    )
    ann, bob, namesake = (
        Shop(adapter.http(), "ann"),
        Shop(adapter.http(), "bob"),
        Shop(adapter.http(secret="other"), "ann"),
    )
    erased, *kept = map(fill, (ann, bob, namesake))
    engine.hold()
    with ann.running(after=erased.id) as turn:
        assert (
            run_command("erase", "--config", config, "--key", "shop", "--user", "ann")
            == "Erased 2 threads and 2 files.\n"
        )
        assert turn.finish()["status"] == "cancelled"

    assert ann.get(f"/responses/{erased.id}").status_code == 404
    assert [shop.read(said.id).texts for shop, said in zip((bob, namesake), kept, strict=True)] == [
        ["re: fork"]
    ] * 2
    for key, name in (("shop", "bob"), ("other", "ann")):
        run_command("erase", "--config", config, "--key", key, "--user", name)
    assert filled_tables(store_url) == []
    assert "no key is named" in run_command(
        "erase", "--config", config, "--key", SECRET, "--user", "ann", status=1
    )
