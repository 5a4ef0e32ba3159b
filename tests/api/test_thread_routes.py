"""An app's sidebar: reading, naming and deleting a thread."""

import pytest
from sqlalchemy import func, select

from adapter.store.schema import tables
from tests.support.adapter import BASES
from tests.support.shop import Shop, refusal

GONE = (404, "thread_not_found")


def listed(shop):
    return {thread["id"]: thread for thread in shop.get("/threads").json()["data"]}


def rows(adapter):
    counted = (tables.threads, tables.responses, tables.files, tables.file_chunks, tables.file_uses)
    return adapter.read(
        lambda tx: [tx.rows(select(func.count()).select_from(table))[0][0] for table in counted]
    )


@pytest.mark.parametrize("base", BASES)
def test_a_title_and_metadata_stay_through_turns_and_reach_no_engine(adapter, engine, base):
    shop = Shop(adapter.http(base), user="ann")
    first = shop.say()
    path = f"/threads/{first.thread}"
    shop.http.post(path, json={"user": "ann", "title": "Lamps \0 <b>é"})
    updated = shop.http.post(path, json={"metadata": {"pinned": "yes"}}, params=shop.query).json()
    assert (updated["title"], updated["metadata"]) == ("Lamps \0 <b>é", {"pinned": "yes"})
    assert shop.get(path).json() == listed(shop)[first.thread] == updated

    shop.say(after=first.id)
    fork = shop.say(after=first.id)
    threads = listed(shop)
    assert [(each["title"], each["forked_from"]) for each in threads.values()] == [
        (updated["title"], first.thread),
        (updated["title"], None),
    ]
    assert threads[fork.thread]["metadata"] == {} and engine.last["vars"] == {}
    cleared = shop.http.post(path, json={"user": "ann", "title": None}).json()
    assert (cleared["title"], cleared["metadata"]) == (None, {"pinned": "yes"})


@pytest.mark.parametrize(
    "body", [{"title": 7}, {"title": "x" * 257}, {"metadata": {"a": 1}}, {"metadata": []}, {"titel": "Lamps"}]
)
def test_a_bad_label_is_refused_by_name(shop, body):
    reply = shop.http.post(f"/threads/{shop.say().thread}", json=body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, *body)


def test_only_its_owner_finds_a_thread(adapter, shop):
    path = f"/threads/{shop.say().thread}"
    for http, query in (
        (adapter.http(secret="other"), {}),
        (shop.http, {"user": "eve"}),
        (adapter.http(BASES[1], agent="b"), {}),
    ):
        for method in ("GET", "POST", "DELETE"):
            assert refusal(http.request(method, path, params=query, json={"title": "Mine"})) == GONE
    assert refusal(shop.get("/threads/nothing")) == GONE
    assert shop.get(path).json()["title"] is None


def test_a_delete_stops_the_running_turn_and_leaves_nothing(adapter, shop, engine):
    first = shop.say([{"role": "user", "content": [{"type": "input_file", "file_data": "aGk="}]}])
    engine.hold()
    with shop.running("a secret", after=first.id) as running:
        reply = shop.http.delete(f"/threads/{first.thread}")
        assert running.finish()["status"] == "cancelled"

    assert reply.json() == {"id": first.thread, "object": "thread", "deleted": True}
    assert refusal(shop.get(f"/threads/{first.thread}")) == refusal(shop.post(thread=first.thread)) == GONE
    assert (rows(adapter), shop.get("/search", q="secret").json()["data"]) == ([0] * 5, [])


def test_what_forks_stand_on_goes_with_the_last_of_them(adapter, shop, engine):
    one = shop.say("one")
    two = shop.say("two", after=one.id)
    fork = shop.say("other", after=one.id)
    shop.say("more", after=fork.id)
    fork_of_fork = shop.say("third", after=fork.id)
    for thread in (one.thread, fork.thread):
        shop.http.delete(f"/threads/{thread}")

    assert list(listed(shop)) == [fork_of_fork.thread] and shop.get(f"/responses/{two.id}").status_code == 404
    assert shop.transcript(fork_of_fork.id) == ["one", "re: one", "other", "re: other", "third"]
    again = shop.say("again", after=one.id)
    assert again.thread != one.thread and engine.history == ["one", "re: one"]

    for thread in (fork_of_fork.thread, again.thread):
        shop.http.delete(f"/threads/{thread}")
    assert rows(adapter) == [0] * 5
