"""What the console shows once turns and threads have been deleted."""

import time

from sqlalchemy import select

from adapter.store.removal import deleted_turns, expiry
from adapter.store.schema import tables
from tests.support.console import old_turn, store_old_turns
from tests.support.engine import failure
from tests.support.serving import ask

DAY = 86400


def totals(operator, span="day"):
    while (shown := operator.read("overview", span=span))["counted_since"] > shown["since"]:
        pass
    return shown["all"]["total"]


def test_no_delete_changes_the_figures(adapter, operator, engine):
    http = adapter.http()
    engine.script(failure())
    failed, first, second = (ask(http).headers for _ in range(3))
    before = totals(operator)
    assert (before["turns"], before["failed"], before["input_tokens"]) == (3, 1, 7)  # one is an estimate
    for client, path in [
        (operator, f"turns/{failed['x-response-id']}"),
        (operator, f"threads/{failed['x-thread-id']}"),
        (http, f"/responses/{first['x-response-id']}"),
        (http, f"/threads/{second['x-thread-id']}"),
    ]:
        client.delete(path).raise_for_status()
        assert totals(operator) == before


def test_a_period_that_nobody_looked_at_keeps_them_until_they_expire(adapter, operator, store_url):
    now, days = time.time(), deleted_turns.KEPT_SECONDS / DAY
    store_old_turns(store_url, [old_turn(now - age * DAY, status="failed") for age in (3, 40)])
    for row in operator.read("threads")["threads"]:
        operator.delete(f"threads/{row['id']}").raise_for_status()
    assert totals(operator, "week")["failed"] == 1
    for moment, left in [(now + (days - 4) * DAY, 1), (now + (days - 2) * DAY, 0)]:
        adapter.write(expiry.forget_stale, moment)
        assert len(adapter.read(lambda tx: tx.rows(select(tables.deleted_turns)))) == left


def test_a_thread_does_not_keep_the_status_of_a_deleted_turn(adapter, operator, engine):
    http = adapter.http()
    first = ask(http, "kept").headers
    for after in (first["x-response-id"], None):
        engine.script(failure())
        failed = ask(http, previous_response_id=after).headers["x-response-id"]
        http.delete(f"/responses/{failed}").raise_for_status()
    assert [(it["preview"], it["status"]) for it in operator.read("threads")["threads"]] == [
        ("kept", "deleted")
    ]
    assert operator.read("threads", q="kept", status="failed")["threads"] == []
    assert operator.read(f"threads/{first['x-thread-id']}")["status"] == "deleted"


def test_a_deleted_thread_goes_with_its_last_fork(adapter, operator):
    http = adapter.http()
    first = ask(http, "lamp").headers
    _, fork = (ask(http, previous_response_id=first["x-response-id"]).headers for _ in range(2))
    operator.delete(f"threads/{first['x-thread-id']}").raise_for_status()
    assert [row["is_deleted"] for row in operator.read("threads")["threads"]] == [False, True]
    gone = operator.delete(f"threads/{fork['x-thread-id']}").json()["gone"]
    assert gone == [fork["x-thread-id"], first["x-thread-id"]]
    assert http.get(f"/responses/{first['x-response-id']}").status_code == 404
    assert http.get("/threads").json()["data"] == http.get("/search?q=lamp").json()["data"] == []
    assert operator.read("threads")["threads"] == []
