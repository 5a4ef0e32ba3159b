"""What an operator learns of each backend: logs, metrics, traces, `adapter check` and `adapter probe`."""

import httpx
import pytest
from sqlalchemy import select

from adapter.cli import main
from adapter.engines.secrets import shown_url
from adapter.store.schema.tables import responses, threads
from tests.api.backends.fleet import agent_on
from tests.api.gateway.sinks import Sink
from tests.api.gateway.test_telemetry import attributes, spans
from tests.support.engine import DONE, failure
from tests.support.logs import lines
from tests.support.metrics import samples
from tests.support.processes import wait_until
from tests.support.shop import Shop
from tests.support.toml import inline


def stored(adapter, query):
    return [value for (value,) in adapter.read(lambda tx: tx.rows(query))]


def test_a_canary_is_judged_by_its_own_turns(fleet, old, new, spare, logs):
    shop = fleet.use({old: 1, new: 0, spare: 0})
    first = shop.say()
    shop = fleet.use({old: 0, new: 1, spare: 0})
    new.script(failure())
    shop.fail()
    shop.say()
    old.stop()
    hold = new.hold()
    with shop.running(after=first.id) as turn:
        during = fleet.metrics()
        hold.release()
        turn.finish()

    turns = wait_until(lambda: (found := lines(logs, "turn"))[3:] and found)
    ran_on = [old.name, new.name, new.name, new.name]
    assert [line["backend"] for line in turns] == ran_on
    assert stored(fleet.adapter, select(responses.c.backend).order_by(responses.c.id)) == ran_on
    assert [during["backend_running_turns", "a", server.name] for server in (old, new)] == [0, 1]
    expected = {
        ("turns_total", "a", "completed"): 3,
        ("backend_turns_total", "a", old.name, "completed"): 1,
        ("backend_turns_total", "a", new.name, "completed"): 2,
        ("backend_turns_total", "a", new.name, "failed"): 1,
        ("backend_turns_total", "a", spare.name, "failed"): 0,
        ("backend_turn_failures_total", "a", new.name, "upstream_error"): 1,
        ("backend_connect_failures_total", "a", old.name): 1,
        ("backend_connect_failures_total", "a", new.name): 0,
        ("backend_turn_duration_seconds_count", "a", new.name): 2,
        ("backend_first_delta_seconds_count", "a", new.name): 1,
        ("reseeds_total", "a", "moved"): 1,
    }
    after = fleet.metrics()
    assert {name: after[name] for name in expected} == expected


def test_an_agent_with_one_url_has_no_backend_to_name(fleet, old, logs):
    shop = fleet.use(old)
    shop.say()
    old.stop()
    shop.post()
    assert stored(fleet.adapter, select(responses.c.backend)) == [None, None]
    assert [name for name, *_ in fleet.metrics() if "backend" in name] == []
    assert "backend" not in str(logs)


def test_a_span_names_the_backend(serve, old, new):
    with Sink() as collector:
        adapter = serve(traces={"url": collector.url}, agents={"a": agent_on({old: 1, new: 0})})
        old.stop()
        Shop(adapter.http()).say()
        adapter.stop()
    [described] = map(attributes, spans(collector))
    assert described["adapter.backend"] == new.name
    assert [each.string_value for each in described["adapter.unreachable"].values] == [old.name]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://agents-v2-0123456789.example.com:2024/run?v=2&beta", None),
        (
            "http://n8n/webhook/0b5c1f6e-6f0a-4c57-9d55-3c3f0e1a7b21/chat",
            "http://n8n/webhook/[3b332725]/chat",
        ),
        (
            "https://host/run?code=0123456789&key=abc&v=2",
            "https://host/run?code=[84d89877]&key=[ba7816bf]&v=2",
        ),
    ],
)
def test_a_backends_name_is_part_of_the_stores_format(url, name):
    assert shown_url(url) == (name or url)


def test_a_secret_in_a_backends_url_is_shown_and_stored_nowhere(serve, logs):
    def engine(request):
        if request.url.params["code"] == "secret-one":
            raise httpx.ConnectError(f"no route to {request.url}")
        return httpx.Response(200, json=[{"type": "session", "id": "s1"}, DONE])

    listed = [{"url": "http://a.test?code=secret-one"}, {"url": "http://a.test?code=secret-two", "weight": 0}]
    agents = {"a": {"engine": "workflow", "backends": listed}}
    adapter = serve(agents=agents, key={"admin": True}, transport=httpx.MockTransport(engine))
    Shop(adapter.http()).say()

    [line] = wait_until(lambda: lines(logs, "turn"))
    assert [line["backend"]] != line["unreachable"]
    states = map(bytes, stored(adapter, select(threads.c.engine_state)))
    assert "secret-" not in str([logs, samples(adapter.http("").get("/metrics")), *states])


@pytest.fixture
def command(tmp_path, capsys, old, new):
    config = tmp_path / "adapter.toml"
    config.write_text(
        f'keys = [{{ name = "shop", secret = "s" }}]\nagents.a = {inline(agent_on({old: 3, new: 0}))}'
    )

    def run(name, *options):
        status = main([name, "--config", str(config), *map(str, options)])
        return status, "".join(capsys.readouterr())

    return run


def test_check_lists_them(command, old, new):
    assert f"    backend {old.name}: weight 3\n    backend {new.name}: weight 0\n" in command("check")[1]


def test_the_probe_checks_each_and_fails_if_one_does(command, old, new):
    status, shown = command("probe", "a", "--skip=memory")
    assert status == 0 and shown.endswith(f"Backend {old.name}: ok\nBackend {new.name}: ok\n")
    assert [(len(server.requests), len(server.cancels)) for server in (old, new)] == [(3, 1), (3, 1)]

    old.stop()
    status, shown = command("probe", "a")
    assert status == 1 and shown.endswith(f"Backend {old.name}: FAILED\nBackend {new.name}: ok\n")
    assert command("probe", "a", "--backend", new.name)[0] == 0
    status, shown = command("probe", "a", "--backend", "http://other.test")
    assert status == 1 and f"it has {old.name}, {new.name}" in shown


def test_a_recording_is_of_the_first_backend(command, old, new, tmp_path):
    recording = tmp_path / "recording.json"
    assert command("probe", "a", "--record", recording)[0] == 0
    old.stop()
    new.stop()
    status, shown = command("probe", "a", "--replay", recording)
    assert status == 0 and new.name not in shown
