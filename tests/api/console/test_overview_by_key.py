"""The overview for one key, and for an operator who sees only some."""

import json
import time

import pytest

from adapter.store.console import tallies
from adapter.store.schema import tables
from tests.support.console import KEYS, VIEWER, Operator, old_turn, store_old_turns
from tests.support.engine import failure
from tests.support.logs import lines
from tests.support.serving import HeldTurn, ask

HOUR, DAY = 3600, 86400
SHOP, OTHER, OPS = KEYS


@pytest.fixture
def adapter(serve, engine):
    plain = {"engine": "workflow", "url": f"{engine.url}/run"}
    theirs = {"engine": "workflow", "backends": [{"url": f"{engine.url}/run"}]}
    agents = {"a": plain, "former": plain, "theirs": theirs}
    return serve(keys=[SHOP | {"agents": ["a"]}, OTHER, OPS, VIEWER], agents=agents)


@pytest.fixture
def viewer(adapter):
    return Operator(adapter.url).sign_in(VIEWER["secret"])


def overview(operator, **query):
    while (shown := operator.read("overview", **query))["counted_since"] > shown["since"]:
        pass
    return shown


def turns(operator, **query):
    return overview(operator, **query)["all"]["total"]["turns"]


def without_the_clock(shown):
    return {name: value for name, value in shown.items() if name not in ("now", "since", "counted_since")}


def test_nothing_that_another_key_does_shows(adapter, operator, viewer, engine, store_url):
    store_old_turns(store_url, [old_turn(time.time() - 3 * DAY, agent="former", status="failed")])
    ask(adapter.http())
    before = overview(viewer, span="month")
    assert [agent["name"] for agent in before["agents"]] == ["a", "former"]
    assert (before["keys"], before["all"]["total"]["turns"], len(before["failures"])) == (["shop"], 2, 1)
    assert not {"rule_hits", "guards"} & set(before)

    other = adapter.http(secret="other")
    for agent in ("a", "theirs"):
        engine.script(failure())
        ask(other, model=agent)
    held = HeldTurn(other, engine)
    assert without_the_clock(overview(viewer, span="month")) == without_the_clock(before)
    for key, running, failed in [("shop", 0, 1), ("other", 1, 2), ("", 1, 3)]:
        shown = overview(operator, span="month", key=key)
        assert (shown["running_count"], len(shown["running"])) == (running, running)
        assert (shown["all"]["total"]["failed"], len(shown["failures"])) == (failed, failed)
    held.finish()


@pytest.mark.parametrize(("name", "unseen"), [("key", "other"), ("key", "ops"), ("agent", "theirs")])
def test_what_is_unseen_is_as_what_does_not_exist(adapter, viewer, engine, name, unseen):
    engine.script(failure())
    ask(adapter.http(secret="other"), model="theirs")
    real, made_up = (without_the_clock(overview(viewer, **{name: it})) for it in (unseen, "made-up"))
    assert json.dumps(real) == json.dumps(made_up).replace("made-up", unseen)


@pytest.mark.parametrize(("span", "seconds", "age"), [("hour", 60, 600), ("month", HOUR, 3 * DAY)])
def test_an_earlier_formats_tally_stays_in_the_sum_and_is_no_keys(
    adapter, operator, viewer, store_url, span, seconds, age
):
    start = int(time.time() - age) // seconds * seconds
    store_old_turns(store_url, [old_turn(start + 1), old_turn(start + 2, key="other")])
    earlier = [(seconds, start, b'{"a":{"turns":5}}'), (seconds, start - seconds, b'{"gone":{"turns":2}}')]
    adapter.write(tallies.keep, earlier, time.time())
    for _ in range(2):  # as they are counted again, and as they are then kept
        assert turns(viewer, span=span) == turns(operator, span=span, key="other") == 1
        assert turns(operator, span=span) == 7
    assert "gone" not in json.dumps(overview(viewer, span=span))


def test_a_turn_that_an_earlier_format_deleted_is_no_keys(adapter, operator, viewer):
    http = adapter.http()
    http.delete(f"/responses/{ask(http).json()['id']}").raise_for_status()
    assert turns(viewer) == 1
    adapter.write(lambda tx: tx.run(tables.deleted_turns.update().values(key_name=None)))
    assert (turns(operator), turns(operator, key="shop"), turns(viewer)) == (1, 0, 0)


def test_a_look_is_logged_once_however_often_the_page_refreshes(viewer, logs):
    for key in ("", "", "shop", "shop"):
        viewer.read("overview", key=key)
    looks = [(line["admin"], line.get("key")) for line in lines(logs, "console_overview")]
    assert looks == [("viewer", None), ("viewer", "shop")]
