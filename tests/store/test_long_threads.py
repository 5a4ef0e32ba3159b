"""Work on a long thread: how many of its responses are read, and on which thread of the process."""

import threading

import pytest

from adapter.store.queries import parts
from tests.support.shop import Shop

TURNS = 20


@pytest.fixture
def shop(adapter):
    return Shop(adapter.http())


@pytest.fixture
def chain(shop):
    """A thread in which each answer was asked for twice, so that it has a fork at every turn."""
    said = [shop.say("start")]
    for number in range(TURNS):
        shop.say(f"q{number}", said[-1].id)
        said.append(shop.say(f"q{number} again", said[-1].id))
    return said


@pytest.fixture
def reads(chain, monkeypatch):
    """For each response whose messages are read from now on, the name of the thread that does it."""
    names, whole = [], parts.whole

    def noted(*args):
        names.append(threading.current_thread().name.rpartition("-")[0])
        return whole(*args)

    monkeypatch.setattr(parts, "whole", noted)
    return names


def test_a_delete_under_many_forks_reads_each_response_once(shop, chain, reads):
    assert shop.delete(chain[0].id).status_code == 200
    assert reads == ["store-reader"] * (2 * TURNS + 1)
    listed = shop.get("/threads", limit=100).text
    assert "q0 again" in listed and "start" not in listed


def test_a_fork_is_planned_beside_the_turns(shop, chain, reads):
    assert shop.say("once more", chain[-2].id).thread != chain[-1].thread
    assert set(reads) == {"store-reader"}


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_a_page_of_input_items_reads_only_its_own_responses(shop, chain, reads, order):
    page = shop.get(f"/responses/{chain[-1].id}/input_items", order=order, limit=2).json()
    assert (len(page["data"]), page["has_more"], len(reads)) == (2, True, 2)
