"""DELETE takes a turn out of everything."""

import base64

from tests.support.engine import DONE, text, tool
from tests.support.shop import Shop, assistant, refusal, user


def test_a_deleted_turn_leaves_its_thread_and_every_fork(shop, engine):
    first = shop.say("1")
    second = shop.say("secret", first.id)
    third = shop.say("3", second.id)
    fork = shop.say("3b", second.id)
    assert shop.delete(second.id).json() == {"id": second.id, "object": "response", "deleted": True}

    gone = (shop.get(f"/responses/{second.id}"), shop.delete(second.id), shop.post(after=second.id))
    assert [refusal(reply) for reply in gone] == [(404, "response_not_found")] * 3
    assert shop.transcript(third.id) == ["1", "re: 1", "3"]
    for latest, prompt in ((third, "3"), (fork, "3b")):
        assert shop.say("4", latest.id).thread == latest.thread
        assert (engine.session, engine.history) == (None, ["1", "re: 1", prompt, f"re: {prompt}"])
    assert shop.get("/search", q="secret").json()["data"] == []
    assert shop.get("/usage").json()["responses"] == 5


def test_a_fork_from_before_the_deleted_turn_keeps_its_session(shop, engine):
    first = shop.say("1")
    second = shop.say("2", first.id)
    fork = shop.say("2b", first.id)
    shop.delete(second.id)
    shop.say("3b", fork.id)
    assert (engine.session, engine.history) == ("s2", [])


def test_after_the_latest_is_deleted_the_one_before_it_is(shop, engine, logs):
    first = shop.say("1")
    shop.delete(shop.say([assistant("seed"), user("2")], first.id).id)
    assert shop.get("/threads").json()["data"][0]["latest_response_id"] == first.id
    assert shop.say("2b", first.id).thread == first.thread
    assert (engine.session, engine.history) == (None, ["1", "re: 1", "seed"])
    assert logs[-1]["reseed"] == "delete"


def test_deleting_a_running_turn_cancels_it(shop, engine):
    engine.hold()
    with shop.running() as turn:
        assert shop.delete(turn.id).json()["deleted"]
        assert turn.finish()["status"] == "cancelled"
    assert len(engine.await_cancels()) == 1
    shop.say(thread=turn.thread)
    assert (engine.session, engine.history) == (None, [])


def test_a_turn_that_was_running_cannot_bring_the_old_session_back(shop, engine):
    first = shop.say("secret")
    hold = engine.hold()
    with shop.running("2", first.id) as turn:
        shop.delete(first.id)
        hold.release()
        assert turn.finish()["status"] == "completed"
    assert shop.say("3", turn.id).thread == turn.thread
    assert (engine.session, engine.history) == (None, ["2", "so far and the rest"])
    assert shop.get("/threads").json()["data"][0]["preview"] == "2"


def test_deleted_text_is_nowhere_in_the_sqlite_files(serve, engine, tmp_path):
    adapter = serve(store={"url": f"sqlite:///{tmp_path}/own/adapter.db"})
    shop = Shop(adapter.http())
    first = shop.say("keptword")
    engine.script(*tool(output="zebratool"), text("zebraanswer " * 2000), DONE)
    file = {
        "type": "input_file",
        "filename": "zebraname",
        "file_data": base64.b64encode(b"zebrafile" * 9999).decode(),
    }
    secret = shop.say([user([{"type": "input_text", "text": "zebraprompt"}, file])], first.id)
    shop.say("more", secret.id)
    shop.delete(secret.id)
    shop.delete(shop.say("zebrapreview").id)
    adapter.stop()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "own").iterdir())
    assert b"keptword" in stored and b"zebra" not in stored
