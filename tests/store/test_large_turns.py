"""Turns that are too large for one write: they go in slices, read back whole, and leave whole."""

import contextlib

import pytest

from adapter.store import saving
from adapter.store.dbms.base import dbms_for
from adapter.store.errors import StoreError
from adapter.store.queries import pages, parts
from adapter.store.removal import clearing
from adapter.store.sql import Transaction
from tests.api.removing.steps import erase
from tests.support.adapter import SECRET, run_command
from tests.support.engine import DONE, failure, text, tool
from tests.support.processes import wait_until
from tests.support.shop import Shop, assistant, refusal, user

HOLDS_TEXT = ("message_parts", "journal_chunks", "search")
MARKS = ("removals WHERE kind NOT IN ('scrub', 'remote')",)
FILLER = "naïve 灯 lamp \0 " * (parts.PART_SIZE // 6)
PROMPT, ANSWER = f"{FILLER} aardvark", f"{FILLER} zebra"
SEEDS = [(user, assistant)[number % 2](f"seed{number}") for number in range(2400)]


def filled(store_url, tables=HOLDS_TEXT + MARKS):
    with contextlib.closing(dbms_for(store_url).connect()) as connection:
        return [name for name in tables if connection.execute(f"SELECT 1 FROM {name}").fetchall()]


def script_answer(engine, *rest):
    engine.script(*(text(ANSWER[at : at + 9000]) for at in range(0, len(ANSWER), 9000)), *rest or [DONE])


def hits(shop, word):
    return [hit["response_id"] for hit in shop.get("/search", q=word).json()["data"]]


@pytest.fixture
def shop(adapter):
    return Shop(adapter.http(), "ann")


def test_a_large_turn_reads_back_whole_and_is_found_as_soon_as_it_ends(adapter, shop, engine, store_url):
    script_answer(engine, *tool(), DONE)
    said = shop.say([*SEEDS, user(PROMPT)])
    assert [hits(shop, word) for word in ("seed2399", "aardvark", "zebra")] == [[said.id]] * 3
    assert filled(store_url) == list(HOLDS_TEXT)

    adapter.restart()
    assert shop.read(said.id).texts == [ANSWER]
    assert "".join(event.get("delta", "") for event in shop.replay(said.id)) == ANSWER
    engine.sessions.clear()
    following = shop.say("next", said.id)
    assert engine.history == [*(seed["content"] for seed in SEEDS), PROMPT, ANSWER]
    items = shop.get(f"/responses/{following.id}/input_items", limit=3).json()["data"]
    assert [item["content"][0]["text"] for item in items] == ["next", ANSWER, PROMPT]
    assert [hit["text"] for hit in shop.get("/search", q="lamp").json()["data"]] == [ANSWER, PROMPT]


def test_no_write_of_a_large_turn_or_its_delete_is_large(shop, engine, adapter, monkeypatch):
    db, writes = adapter.services.db, []

    def measured(write):
        def measure(*args):
            if args[0] is Transaction.run_all or len(args) == 1:
                values = [value for step in args[-1] for value in step.values.values()]
                size = sum(len(value) for value in values if isinstance(value, str | bytes))
                writes.append((len(args[-1]), size))
            return write(*args)

        return measure

    for name in ("write_script", "write_bulk"):
        monkeypatch.setattr(db, name, measured(getattr(db, name)))
    script_answer(engine)
    assert shop.delete(shop.say([*SEEDS, user(PROMPT * 4)]).id).status_code == 200
    steps, sizes = zip(*writes, strict=True)
    assert max(steps) < 600 and max(sizes) < 1 << 20 and sum(sizes) > 8 << 20


def test_a_delete_leaves_nothing_of_a_large_turn(shop, engine, store_url):
    script_answer(engine)
    assert shop.delete(shop.say(PROMPT).id).status_code == 200
    assert filled(store_url) == []


def test_a_delete_keeps_large_seeded_history(shop, engine):
    said = shop.say([*SEEDS, user(PROMPT)])
    later = shop.say("later", said.id)
    shop.delete(said.id)
    assert (hits(shop, "seed7"), hits(shop, "aardvark")) == ([said.id], [])
    shop.say("last", later.id)
    assert engine.history == [*(seed["content"] for seed in SEEDS), "later", "re: later"]


def test_erase_leaves_nothing_of_a_large_turn(shop, engine, store_url, tmp_path):
    config = tmp_path / "adapter.toml"
    config.write_text(
        f'store.url = "{store_url}"\nkeys = [{{ name = "shop", secret = "{SECRET}" }}]\n'
        f'agents.a = {{ engine = "workflow", url = "{engine.url}/run", delete_url = "{engine.url}/delete" }}'
    )
    script_answer(engine)
    shop.say([*SEEDS, user(PROMPT)])
    run_command("erase", "--config", config, "--key", "shop", "--user", "ann")
    assert filled(store_url, ("responses", *HOLDS_TEXT, *MARKS)) == []


def test_a_large_turn_that_fails_keeps_its_text_and_is_not_found(shop, engine):
    script_answer(engine, failure())
    assert shop.fail(PROMPT).texts == [ANSWER]
    assert hits(shop, "lamp") == []


def test_a_delete_that_is_cut_short_hides_the_turn_and_is_completed_later(shop, store_url, monkeypatch):
    said = shop.say(PROMPT)
    later = shop.say("later", said.id)

    async def outage(*_):
        raise StoreError("gone")

    with monkeypatch.context() as patch:
        patch.setattr(clearing, "finish", outage)
        assert shop.delete(said.id).is_success
        assert shop.get(f"/responses/{said.id}").status_code == 404
        assert (hits(shop, "aardvark"), shop.transcript(later.id)) == ([], ["later"])
        assert "lamp" not in shop.get("/threads").text
    wait_until(lambda: filled(store_url) == ["search"])
    assert "later" in shop.get("/threads").text


@pytest.mark.parametrize("by", ["the next process", "an erasure"])
def test_what_a_crash_left_of_a_large_claim_is_never_seen_and_is_removed(
    by, adapter, shop, store_url, monkeypatch
):
    def crash(*_):
        raise StoreError("gone")

    async def never_ran(*_):
        pass

    monkeypatch.setattr(saving.lifecycle, "begin", crash)
    monkeypatch.setattr(saving, "withdraw", never_ran)
    assert refusal(shop.post([*SEEDS, user(PROMPT)])) == (503, "store_unavailable")
    assert filled(store_url) == ["message_parts", "search", *MARKS] and hits(shop, "seed7") == []
    if by == "an erasure":
        erase(adapter, "ann")
        assert filled(store_url) == []
    else:
        adapter.restart()
        wait_until(lambda: filled(store_url) == [], 40)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_pages_of_input_items_cross_parts_and_responses(shop, order):
    seeds = SEEDS[:400]
    said = shop.say("three", shop.say("two", shop.say([*seeds, user("one")]).id).id)
    seen, cursor = [], {}
    while page := shop.get(f"/responses/{said.id}/input_items", order=order, limit=67, **cursor).json()[
        "data"
    ]:
        seen += [item["content"][0]["text"] for item in page]
        cursor = {"after": page[-1]["id"]}
    wanted = [*(seed["content"] for seed in seeds), "one", "re: one", "two", "re: two", "three"]
    assert seen == (wanted if order == "asc" else wanted[::-1])


def test_a_page_ends_early_once_its_text_fills_it(shop, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_CHARACTERS", 15)
    said = shop.say([user(f"lamp no. {number}") for number in range(4)])
    for path, count in (("/search", 5), (f"/responses/{said.id}/input_items", 4)):
        found = [shop.get(path, q="lamp").json()]
        while found[-1]["has_more"]:
            found.append(shop.get(path, q="lamp", after=found[-1]["last_id"]).json())
        assert {len(page["data"]) for page in found[:-1]} == {2}
        assert len({item["id"] for page in found for item in page["data"]}) == count
