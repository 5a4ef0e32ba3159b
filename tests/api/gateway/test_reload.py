"""SIGHUP puts a changed config in force, and drops nothing."""

import gc
import os
import signal
import socket

import openai
import pytest

from adapter.app import prepare_config, switch_config
from adapter.config.loader import parse
from adapter.engines.registry import settings_of
from tests.support.adapter import BASES, SECRET, AdapterProcess
from tests.support.processes import wait_until

NO_REFUNDS = (
    '[[rules]]\nname = "no-refunds"\nwhen = \'prompt == "refund"\'\nreject = { code = "no_refunds" }\n'
)


def config(engine, store_url, *, secret=SECRET, key="", agent="a", more=""):
    return f"""
        store.url = "{store_url}"
        [[keys]]
        name = "shop"
        secret = "{secret}"
        {key}
        [agents.{agent}]
        engine = "workflow"
        url = "{engine.url}/run"
        {more}
    """


def reload(process, text, event="reloaded"):
    wait_until(lambda: process.log_lines("listening"))
    before = len(process.log_lines(event))
    process.config.write_text(text)
    os.kill(process.pid, signal.SIGHUP)
    return wait_until(lambda: process.log_lines(event)[before:], 60, event)[0]


def test_keys_agents_and_rules_change_while_streams_go_on(engine, store_url, tmp_path):
    with AdapterProcess(config(engine, store_url), tmp_path) as process:
        holds, streams = [], []
        for base in BASES:
            holds.append(engine.hold())
            streams.append(process.openai(base).responses.create(model="a", input="go", stream=True))
            holds[-1].wait_until_reached()
        reload(
            process, config(engine, store_url, secret="new", key="admin = true", agent="b", more=NO_REFUNDS)
        )

        for base in BASES:
            with pytest.raises(openai.AuthenticationError):
                process.openai(base, agent="b").responses.create(model="b", input="hi")
            with pytest.raises(openai.NotFoundError):
                process.openai(base, secret="new").responses.create(model="a", input="hi")
            create = process.openai(base, agent="b", secret="new").responses.create
            assert create(model="b", input="hi").output_text == "re: hi"
            with pytest.raises(openai.PermissionDeniedError):
                create(model="b", input="refund")
        for hold, stream in zip(holds, streams, strict=True):
            hold.release()
            last = [*stream][-1]
            assert (last.type, last.response.output_text) == ("response.completed", "so far and the rest")
        metrics = process.http("", secret="new").get("/metrics").text
        assert 'adapter_rule_hits_total{rule="no-refunds"} 3' in metrics
        assert process.stop() == 0 and "Traceback" not in process.output()


def test_a_bad_file_changes_nothing_and_counts_go_on(engine, store_url, tmp_path):
    limited = {"key": "admin = true\nlimits = { requests_per_minute = 1 }"}
    good = config(engine, store_url, **limited)
    with AdapterProcess(good, tmp_path) as process:
        create = process.openai().responses.create
        other = config(engine, store_url, secret="new")
        for bad, cause in [
            ("[[keys", "not valid TOML"),
            (other + "shwo = 1", "unknown setting `shwo`"),
            (other + NO_REFUNDS.replace("==", "="), "rules[0] (no-refunds): when"),
            (other + 'vars_schema = "gone.json"', "agents.a.vars_schema"),
        ]:
            assert cause in reload(process, bad, "reload_failed")["detail"]
        assert create(model="a", input="hi").status == "completed"

        reload(process, config(engine, "sqlite:///elsewhere.db", **limited, more="[metrics]\nport = 9"))
        assert process.log_lines("restart_needed")[0]["settings"] == ["store.url", "metrics"]
        with pytest.raises(openai.RateLimitError):
            create(model="a", input="hi")
        assert len(process.http().get("/threads").json()["data"]) == 1
        assert 'adapter_reloads_total{outcome="failed"} 4' in process.http("").get("/metrics").text


def switch(adapter, **tables):
    """A reload, for an adapter that has no process of its own to signal."""
    services, before = adapter.services, adapter.services.loaded
    changed = parse(adapter.tables | tables, adapter.folder, settings_of)
    loaded = prepare_config(changed, services, before)
    adapter._loop.call_soon_threadsafe(switch_config, services, loaded)
    wait_until(lambda: services.loaded is loaded)


def closed(pool):
    gc.collect()
    return pool.closed


def test_an_old_pool_closes_when_its_last_turn_has_ended(adapter, engine):
    adapter.openai().responses.create(model="b", input="hi")
    hold = engine.hold()
    stream = adapter.openai().responses.create(model="a", input="go", stream=True)
    hold.wait_until_reached()
    busy, idle = (adapter.services.loaded.agents[name].upstream.transport.client for name in "ab")
    switch(adapter)

    wait_until(lambda: closed(idle))
    assert not closed(busy)
    hold.release()
    assert [*stream][-1].type == "response.completed"
    wait_until(lambda: closed(busy))


def test_a_request_that_was_held_open_does_not_outlive_its_key(adapter, engine):
    body = b'{"model": "a", "input": "hi"}'
    with socket.create_connection(("127.0.0.1", int(adapter.url.rpartition(":")[2])), 20) as client:
        client.sendall(
            f"POST /v1/responses HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {SECRET}\r\n"
            f"expect: 100-continue\r\ncontent-length: {len(body)}\r\n\r\n".encode()
        )
        assert client.recv(4096).startswith(b"HTTP/1.1 100")  # its key has been accepted
        switch(adapter, keys=[{"name": "other", "secret": "other"}])
        client.sendall(body)
        assert client.recv(4096).startswith(b"HTTP/1.1 401")
    assert engine.requests == []


def test_signing_keys_outlive_a_reload(serve, issuer):
    adapter = serve(keys=[{"name": "web", "jwt": issuer.settings}])
    client = adapter.http(secret=issuer.token())
    assert client.get("/models").status_code == 200
    issuer.status = 503
    switch(adapter)
    assert client.get("/models").status_code == 200
