"""From a removal's first commit, nothing sees what it removes. The rest follows by itself."""

import time

import pytest

from adapter.store.removal import expiry, hiding, shortening
from tests.api.removing.steps import delete_thread, only_first_commits, wait_until_done, with_file
from tests.support import stored
from tests.support.adapter import STATEFUL
from tests.support.engine import DONE, failure, text
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal, user
from tests.support.websocket import Socket


def system(words):
    return {"role": "system", "content": words}


def by_api(adapter, shop, thread):
    delete_thread(shop, thread)


def by_retention(adapter, shop, thread):
    adapter.write(expiry.hide_unused, time.time() + 1)


@pytest.mark.parametrize("remove", [by_api, by_retention])
def test_no_read_search_or_turn_sees_any_of_a_thread(adapter, engine, store_url, remove):
    shop = Shop(adapter.http())
    first = shop.say([system("zebrasystem"), *with_file("zebra one")], headers={"idempotency-key": "k"})
    again = {"input": [system("zebrasystem"), *with_file("zebra one")], "headers": {"idempotency-key": "k"}}
    last = shop.say("zebra two", first.id, metadata={"note": "zebravar"})
    asked = shop.get(f"/responses/{first.id}/input_items").json()["data"][0]
    file_id = asked["content"][1]["file_id"]
    with only_first_commits():
        remove(adapter, shop, first.thread)
        assert stored.count(store_url, "responses") == 2
        replies = [
            *(
                shop.get(f"/responses/{said.id}{rest}")
                for said in (first, last)
                for rest in ("", "/input_items")
            ),
            *(shop.get(f"/threads/{first.thread}{rest}") for rest in ("", "/items")),
            *(shop.get(f"/files/{file_id}{rest}") for rest in ("", "/content")),
            *(shop.post(after=said.id) for said in (first, last)),
            shop.post(thread=first.thread),
            shop.post(attachments=[file_id]),
            shop.post(**again),
            shop.delete(first.id),
        ]
        assert [reply.status_code for reply in replies] == [404] * len(replies)
        assert shop.get("/search", q="zebra").json()["data"] == shop.get("/threads").json()["data"] == []
        shop.say([{"type": "item_reference", "id": asked["id"]}, user("new")])
        assert engine.history == []
    wait_until_done(store_url)
    assert stored.places_with(store_url, "zebra") == []
    assert engine.deletes == [{"session_id": "s1"}]


def test_what_a_fork_stands_on_stays_until_the_first_commit_of_the_last_fork(adapter, engine, store_url):
    shop = Shop(adapter.http())
    root = shop.say("zebra root")
    own = shop.say("zebra own", root.id)
    fork = shop.say("zebra fork", root.id)
    shop.say("zebra more", fork.id)
    leaf = shop.say("zebra leaf", fork.id)

    def readable():
        return [said for said in (root, own, fork, leaf) if shop.get(f"/responses/{said.id}").is_success]

    with only_first_commits():
        delete_thread(shop, root.thread)
        delete_thread(shop, fork.thread)
        assert readable() == [root, fork, leaf]
        assert shop.transcript(leaf.id)[::2] == ["zebra root", "zebra fork", "zebra leaf"]
        delete_thread(shop, leaf.thread)
        assert readable() == [] == shop.get("/search", q="zebra").json()["data"]
    wait_until_done(store_url)
    assert (stored.places_with(store_url, "zebra"), engine.sessions) == ([], set())


def test_a_thread_that_is_half_removed_takes_no_turn(adapter, store_url, monkeypatch):
    shop = Shop(adapter.http())
    said = [shop.say()]
    said += (shop.say(after=said[-1].id) for _ in range(5))
    monkeypatch.setattr(shortening, "RESPONSES_PER_BATCH", 2)
    seen = []

    def one_batch(tx, jobs, shorten=shortening.shorten):
        seen.append(shop.get(f"/responses/{said[0].id}").status_code)
        return shorten(tx, jobs)

    monkeypatch.setattr(shortening, "shorten", one_batch)
    delete_thread(shop, said[0].thread)
    assert len(seen) >= 3 and set(seen) == {404}
    assert stored.count(store_url, "responses") == 0


def test_a_running_turn_is_hidden_before_it_has_stopped(adapter, engine, store_url, monkeypatch):
    shop = Shop(adapter.http())
    first, hold = shop.say("zebra"), engine.hold("zebra so far")
    monkeypatch.setattr(hiding.leases, "ask_to_cancel", lambda *_: None)
    with shop.running("zebra two", first.id) as turn:
        adapter.write(hiding.hide_thread, first.thread)
        assert refusal(shop.get(f"/responses/{turn.id}")) == (404, "response_not_found")
        time.sleep(1.2)
        assert engine.deletes == []
        hold.release()
        turn.finish()
    wait_until_done(store_url)
    assert (stored.places_with(store_url, "zebra"), engine.sessions) == ([], set())


def test_deleting_a_chain_of_forks_reads_no_more_for_a_long_one(adapter, monkeypatch):
    """Each answer was regenerated once, and the threads go oldest first."""
    shop, rows = Shop(adapter.http()), []

    def counted(tx, *args, real=hiding.Transaction.rows, **values):
        found = real(tx, *args, **values)
        rows.append(1 + len(found))
        return found

    def rows_for_each_thread(length):
        threads, last = {}, None
        for _ in range(length):
            threads[shop.say(after=last).thread] = None
            again = shop.say(after=last)
            threads[again.thread], last = None, again.id
        rows.clear()
        for thread in threads:
            delete_thread(shop, thread)
        return sum(rows) / len(threads)

    monkeypatch.setattr(hiding.Transaction, "rows", counted)
    assert rows_for_each_thread(60) < 1.5 * rows_for_each_thread(6)


def test_a_deleted_turns_system_message_and_vars_leave_all_that_inherited_them(adapter, engine, store_url):
    shop, showing_vars = Shop(adapter.http()), Shop(adapter.http(STATEFUL))
    first = shop.say([system("Be kind."), user("1")], metadata={"plan": "free"})
    secret = shop.say([system("zebrasystem"), user("2")], first.id, metadata={"plan": "zebravar"})
    third = shop.say("3", secret.id)
    fourth = showing_vars.say("4", third.id)
    fork = shop.say("4b", third.id)
    assert (engine.last["instructions"], fourth.body["metadata"]) == ("zebrasystem", {"plan": "zebravar"})
    with only_first_commits():
        shop.delete(secret.id)
        assert shop.read(fourth.id).body["metadata"] == {"plan": "free"}
        for after in (fourth, fork, third):
            shop.say("next", after.id)
            assert (engine.last["instructions"], engine.last["vars"]) == ("Be kind.", {"plan": "free"})
    wait_until_done(store_url)
    assert stored.places_with(store_url, "zebra") == []
    shop.delete(first.id)
    assert shop.read(fourth.id).body["metadata"] == {}
    shop.say(thread=first.thread)
    assert (engine.last["instructions"], engine.last["vars"]) == ("", {})


@pytest.mark.parametrize("deleted", range(3))
def test_a_deleted_warm_up_takes_only_its_own_part_of_the_system_messages(
    adapter, engine, store_url, deleted
):
    parts, ids = ["part-one", "part-two", "part-three"], [None]
    with Socket(adapter) as socket:
        for part in parts:
            said = [system(part), user("hi")] if part == parts[-1] else [system(part)]
            ids.append(socket.ask(said, previous_response_id=ids[-1], generate=part == parts[-1])["id"])
    shop = Shop(adapter.http())
    last = shop.say(after=ids[-1])
    shop.delete(ids[1 + deleted])
    gone = parts.pop(deleted)
    shop.say(after=last.id)
    assert engine.last["instructions"] == "\n\n".join(parts)
    assert stored.tables_with(store_url, gone) == []


def test_what_a_later_turn_sent_again_is_its_own_and_stays(adapter, engine):
    shop, fields = Shop(adapter.http()), {"metadata": {"plan": "free"}}
    first = shop.say([system("Be kind."), user("1")], **fields)
    second = shop.say([system("Be kind."), user("2")], first.id, **fields)
    shop.delete(first.id)
    shop.say("3", second.id)
    assert (engine.last["instructions"], engine.last["vars"]) == ("Be kind.", {"plan": "free"})


def test_a_failed_turns_system_message_and_staged_file_go_with_it(adapter, engine, store_url):
    shop = Shop(adapter.http())
    made = {"type": "file", "filename": "zebra.txt", "media_type": "text/plain", "data": "emVicmE="}
    engine.script(made, text("zebra"), failure())
    failed = shop.fail([system("zebrasystem"), user("1")])
    shop.delete(failed.id)
    engine.script(text("fine"), DONE)
    shop.say(thread=failed.thread)
    assert engine.last["instructions"] == ""
    wait_until(lambda: stored.places_with(store_url, "zebra") == [])
