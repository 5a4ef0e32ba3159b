"""The child processes that check strict schemas: their limits, their sharing and their ends."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from adapter.schemas import checker, pool
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.engine import DONE, Hold, text
from tests.support.processes import wait_until
from tests.support.schemas import checkers_of, cpu_seconds, data, doubling, status, wanting
from tests.support.shop import Shop, refusal

CHEAP = wanting({"type": "integer"})
ENDLESS, ENDLESS_ON = wanting({"pattern": r"^(?=a)(a|a)*\1$"}), "a" * 60 + "b"
# Each of its patterns takes megabytes to compile.
GREEDY = wanting({"allOf": [{"pattern": rf"\pL{{1,250}}{number}"} for number in range(40)]})


@pytest.fixture
def checkers():
    """Those that this test's adapter has at the moment."""
    others = checkers_of(os.getpid())
    return lambda: checkers_of(os.getpid()) - others


@pytest.fixture
def no_cpu_limit(monkeypatch):
    monkeypatch.setattr(checker, "CPU_SECONDS", 600)


def say_one(shop, engine):
    engine.script(data(1), DONE)
    assert shop.say(**CHEAP).texts == ["1"]


def start_endless(shop, engine):
    """Returns the id of a turn whose check never ends."""
    engine.script(data(ENDLESS_ON), DONE)
    body = {"model": "a", "input": "hi", "stream": True, **ENDLESS}
    with shop.http.stream("POST", "/responses", json=body) as reply:
        return reply.headers["x-response-id"]


def wait_until_busy(pids, count=1):
    """Until so many have used more CPU time than a start takes."""
    return wait_until(
        lambda: len(busy := [pid for pid in pids() if cpu_seconds(pid) > 0.5]) == count and busy, 60
    )


def test_only_a_strict_schema_starts_a_checker_and_it_serves_every_agent_until_the_stop(
    adapter, shop, engine, checkers
):
    shop.say()
    shop.say(**wanting({}, strict=False))
    assert not checkers()

    say_one(shop, engine)
    [pid] = checkers()
    adapter.reload()
    engine.script(data(1), DONE)
    shop.say(model="b", **CHEAP)
    assert checkers() == {pid}

    adapter.stop()
    wait_until(lambda: status(pid)[0] == "X")


def test_an_idle_checker_is_stopped(shop, engine, checkers, monkeypatch):
    say_one(shop, engine)
    [pid] = checkers()
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.01)
    say_one(shop, engine)
    wait_until(lambda: status(pid)[0] == "X")


def test_a_checker_that_was_killed_costs_no_turn(shop, engine, checkers):
    say_one(shop, engine)
    os.kill(*checkers(), signal.SIGKILL)
    say_one(shop, engine)


def test_a_checker_that_cannot_start_is_named(shop, engine, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "gone"))
    reply = shop.post(**CHEAP)
    assert refusal(reply) == (503, "server_busy") and "no checker could be started" in reply.text
    assert engine.requests == []


def test_a_check_ends_at_its_limit_of_cpu_time(shop, engine, monkeypatch):
    monkeypatch.setattr(checker, "CPU_SECONDS", 0.2)
    for fields, value, cause in [
        (ENDLESS, ENDLESS_ON, "more than 0.2 s of CPU time"),
        (wanting(doubling()), 1, "costs too much to find"),
    ]:
        engine.script(data(value), DONE)
        reply = shop.post(**fields)
        assert refusal(reply) == (424, "invalid_output") and cause in reply.text
    say_one(shop, engine)


def test_time_spent_waiting_for_a_cpu_is_not_counted_nor_taken_for_the_engines_silence(
    serve, engine, checkers, monkeypatch
):
    monkeypatch.setattr(checker, "CPU_SECONDS", 0.2)
    shop = Shop(serve(limits={"silence_seconds": 1}).http())
    say_one(shop, engine)
    [pid] = checkers()
    engine.script(hold := Hold(), data(1), DONE)
    with ThreadPoolExecutor() as threads:
        said = threads.submit(shop.say, **CHEAP)
        hold.wait_until_reached()
        os.kill(pid, signal.SIGSTOP)
        hold.release()
        assert not wait([said], 2).done
        os.kill(pid, signal.SIGCONT)
        assert said.result().texts == ["1"]


def test_a_check_ends_at_its_limit_of_memory(shop, engine, no_cpu_limit, monkeypatch):
    monkeypatch.setattr(checker, "MEMORY_BYTES", 80 << 20)
    reply = shop.post(**GREEDY)
    assert refusal(reply) == (400, "invalid_json_schema") and "more than 80 MiB of memory" in reply.text
    say_one(shop, engine)


def test_a_large_answer_has_larger_limits_and_its_checker_keeps_none_of_that_memory(
    shop, engine, checkers, monkeypatch
):
    monkeypatch.setattr(checker, "CPU_SECONDS", 0.1)
    answer = json.dumps([[]] * 4_000_000 + ["é"], separators=(",", ":"), ensure_ascii=False)
    engine.script(text(answer), DONE)
    assert shop.say(**wanting({"items": {"maxItems": 0}})).texts == [answer]
    assert all(int(status(pid)[20]) <= 128 << 20 for pid in checkers() if status(pid)[0] == "S")


def test_a_key_waits_only_behind_itself_in_a_bounded_queue(
    adapter, shop, engine, checkers, no_cpu_limit, monkeypatch
):
    turns = [start_endless(shop, engine) for _ in range(2)]
    busy = wait_until_busy(checkers, 2)
    for pid in busy:  # they keep their places, and spare the machine
        os.kill(pid, signal.SIGSTOP)

    monkeypatch.setattr(pool, "QUEUE_SECONDS", 0.2)
    reply = shop.post(**CHEAP)
    assert refusal(reply) == (429, "rate_limit_exceeded") and "kept its checkers" in reply.text
    monkeypatch.setattr(pool, "QUEUE_OF_A_KEY", 2)
    reply = shop.post(**CHEAP)
    assert refusal(reply) == (429, "rate_limit_exceeded") and "wait to be checked" in reply.text
    assert shop.say().status == "completed"
    say_one(Shop(adapter.http(secret="other")), engine)

    for response_id in turns:
        assert shop.cancel(response_id).json()["status"] == "cancelled"
    wait_until(lambda: all(status(pid)[0] == "X" for pid in busy))
    say_one(shop, engine)


def test_a_checker_has_nothing_of_the_servers_and_dies_with_it(engine, tmp_path):
    config = f"""
        keys = [{{ name = "shop", secret = "${{SHOP_SECRET}}" }}]
        store.url = "sqlite:///{tmp_path}/store.db"
        agents.a = {{ engine = "workflow", url = "{engine.url}/run" }}
    """
    with AdapterProcess(config, tmp_path, env={"SHOP_SECRET": SECRET}) as server:
        shop = Shop(server.http())
        say_one(shop, engine)
        [pid] = checkers_of(server.pid)
        assert SECRET.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
        opened = {os.readlink(file) for file in Path(f"/proc/{pid}/fd").iterdir()}
        assert sorted(name.partition(":")[0] for name in opened) == ["/dev/null", "pipe", "socket"]

        os.kill(pid, signal.SIGTERM)  # as a service manager does to all, when a drain begins
        start_endless(shop, engine)
        assert wait_until_busy(lambda: checkers_of(server.pid)) == [pid]
        server.kill()
        used = []
        wait_until(lambda: used.append(cpu_seconds(pid)) or status(pid)[0] in "XZ")
        assert max(used) < checker.CPU_SECONDS
