"""A session is deleted on the backend that has it, and on no other."""

import time

import pytest

from tests.api.backends.fleet import DELETING
from tests.support.adapter import run_command
from tests.support.engine import failure
from tests.support.logs import lines
from tests.support.processes import wait_until
from tests.support.toml import inline


def delete_response(fleet, shop, said):
    assert shop.delete(said.id).is_success


def delete_thread(fleet, shop, said):
    assert shop.http.delete(f"/threads/{said.thread}").is_success


def erase(fleet, shop=None, said=None, status=0):
    config = fleet.adapter.folder / "adapter.toml"
    config.write_text("\n".join(f"{name} = {inline(table)}" for name, table in fleet.adapter.tables.items()))
    return run_command("erase", "--config", config, "--key", "shop", "--user", "", status=status)


def expire(fleet, shop, said):
    fleet.adapter.tables["store"]["retention_days"] = 1
    with pytest.MonkeyPatch.context() as patch:
        now = time.time
        patch.setattr(time, "time", lambda: now() + 3 * 24 * 3600)
        fleet.adapter.restart()
        wait_until(lambda: shop.get(f"/responses/{said.id}").status_code == 404)


@pytest.mark.parametrize("remove", [delete_response, delete_thread, erase, expire])
def test_a_threads_session_goes_and_the_one_that_it_left_behind(fleet, old, new, spare, remove):
    new._minted = 6
    shop = fleet.use({old: 1, new: 0, spare: 0}, **DELETING)
    first = shop.say("one")
    old.stop()
    second = shop.say("two", first.id)
    third = shop.say("three", second.id)
    old.start()
    remove(fleet, fleet.use({spare: 1, new: 0, old: 0}, **DELETING), third)
    wait_until(lambda: old.deleted and new.deleted)
    # `adapter erase` and the server may each send the delete.
    assert (set(old.deleted), set(new.deleted), spare.deleted) == ({"s1"}, {"s7"}, [])


def test_a_running_turn_gives_up_all_its_threads_sessions_after_a_delete(fleet, old, new):
    shop = fleet.use({old: 1, new: 0}, **DELETING)
    first = shop.say("one")
    old.stop()
    hold = new.hold()
    with shop.running("two", first.id) as turn:
        old.start()
        shop.delete(first.id)
        hold.release()
        turn.finish()
    wait_until(lambda: old.deleted and new.deleted)
    assert set(old.deleted) == set(new.deleted) == {"s1"}


def test_the_session_of_a_move_that_failed_goes_though_its_id_is_the_same(fleet, old, new):
    shop = fleet.use({old: 1, new: 0}, **DELETING)
    first = shop.say("one")
    old.stop()
    new.script(failure())
    shop.fail("two", first.id)
    assert set(wait_until(lambda: new.deleted)) == {"s1"}


def test_a_plain_url_that_is_edited_gets_the_delete(fleet, old, new):
    said = fleet.use(old, **DELETING).say()
    fleet.use(new, **DELETING).delete(said.id)
    assert (set(wait_until(lambda: new.deleted)), old.deleted) == ({"s1"}, [])


def test_a_session_on_a_backend_that_has_left_the_config_is_named(fleet, old, new, logs):
    shop = fleet.use({old: 1}, **DELETING)
    said, _ = shop.say(), shop.say()
    fleet.use({new: 1}, **DELETING).delete(said.id)
    [line] = wait_until(lambda: lines(logs, "session_not_deleted"))
    assert (line["backend"], line["session_id"]) == (old.url, "s1")
    assert "2 engine sessions are left" in erase(fleet, status=1)
    assert old.deleted == new.deleted == []


def test_an_engine_that_has_no_delete_misses_no_backend(fleet, old, new):
    fleet.use({old: 1}).say()
    fleet.use({new: 1})
    assert '"session_id":"s1"' in erase(fleet, status=3)


def test_each_backend_has_its_own_delete_url(fleet, old, new):
    backends = [{"url": each.name, "delete_url": f"{each.url}/delete"} for each in (old, new)]
    shop = fleet.use(old)
    fleet.adapter.reload(agents={"a": {"engine": "workflow", "backends": backends}})
    while not (old.sessions and new.sessions):
        shop.say()
    erase(fleet)
    assert old.sessions == new.sessions == set()
