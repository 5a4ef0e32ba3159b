"""A backend that refuses connections shows as down, though no turn fails."""

import socket
import time

import pytest

from adapter.engines import backends
from tests.support.console import KEYS, Operator, old_turn, store_old_turns
from tests.support.serving import ask


@pytest.fixture
def dead():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/run"


@pytest.fixture
def adapter(serve, engine, dead):
    listed = [{"url": dead}, {"url": f"{engine.url}/run", "weight": 0}]
    return serve(keys=KEYS, agents={"a": {"engine": "workflow", "backends": listed}})


def down(adapter):
    (agent,) = Operator(adapter.url).sign_in().read("overview")["agents"]
    return [backend["name"] for backend in agent["backends"] if backend["is_down"]]


def test_it_stays_down_until_it_answers_a_turn_on_any_replica(adapter, dead, store_url, monkeypatch):
    monkeypatch.setattr(backends, "PASS_OVER_SECONDS", 0)
    assert down(adapter) == []
    ask(adapter.http()).raise_for_status()
    store_old_turns(store_url, [old_turn(time.time() - 60, backend=dead)])
    assert down(adapter) == [dead]
    store_old_turns(store_url, [old_turn(time.time(), backend=dead)])
    assert down(adapter) == []


def test_a_process_that_has_not_tried_it_learns_from_the_store(adapter, dead):
    ask(adapter.http()).raise_for_status()
    assert down(adapter.restart()) == [dead]
