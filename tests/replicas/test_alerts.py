"""A real Prometheus watches two replicas with deploy/alerts.yml as it is, and answers deploy/grafana.json."""

import contextlib
import json
import re
import socket
import time

import pytest

from tests.replicas.test_metrics import Watched
from tests.support.manual import snippet
from tests.support.postgres import Postgres
from tests.support.processes import ROOT, wait_until
from tests.support.prometheus import Prometheus
from tests.support.serving import HeldTurn, ask, code_of, wait_for_text

pytestmark = pytest.mark.postgres
DASHBOARD = json.loads((ROOT / "deploy/grafana.json").read_text())
MORE = """
[agents.dead]
engine = "workflow"
url = "http://127.0.0.1:{dead_port}/run"

[[keys]]
name = "thrifty"
secret = "thrifty"
limits = {{ tokens_per_month = 25 }}
"""


@pytest.fixture
def platform(engine, tmp_path):
    """The database is this test's own, since it is stopped."""
    with contextlib.ExitStack() as stack:
        postgres, dead = stack.enter_context(Postgres()), stack.enter_context(socket.socket())
        dead.bind(("127.0.0.1", 0))  # it does not listen, and nothing else can
        database, more = postgres.new_database(), MORE.format(dead_port=dead.getsockname()[1])
        replicas = [stack.enter_context(Watched(database, engine, tmp_path, more)) for _ in range(2)]
        config, ports = snippet("docs/observability.md", "yaml"), [each.metrics_port for each in replicas]
        yield stack.enter_context(Prometheus(tmp_path, config, ports)), postgres, replicas


def await_scrapes(prometheus, count=2):
    """Waits until the rules have run on what both replicas have counted by now."""
    since = time.time() + 1
    scraped = f"count(timestamp(adapter_store_up == 1) > {since}) == {count}"
    wait_until(lambda: prometheus.query(scraped), 60, "scrapes")
    ruled = f"timestamp(job:adapter_store_errors:increase5m) > {time.time() + 1}"
    wait_until(lambda: prometheus.query(ruled), 60, "the rules to run")


def ever(prometheus, state):
    found = prometheus.query(f'last_over_time(ALERTS{{alertstate="{state}"}}[1h])')
    return {series["metric"]["alertname"].removeprefix("Adapter") for series in found}


def await_alert(prometheus, name):
    return wait_until(lambda: time.sleep(0.3) or prometheus.alerts().get(f"Adapter{name}"), 120, name)


def chosen(expression, **variables):
    """The query as Grafana would send it."""
    values = {"job": "adapter", "key": ".*", "agent": ".*", "__rate_interval": "5m"} | variables
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], expression)


def check_dashboard(prometheus):
    offered = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered[variable["name"]] = prometheus.ask(f"label/{label}/values", **{"match[]": chosen(series)})
    assert offered == {"job": ["adapter"], "key": ["shop", "thrifty"], "agent": ["a", "dead"]}
    for panel in DASHBOARD["panels"]:
        for expression in (target["expr"] for target in panel.get("targets", ())):
            values = [series["value"][1] for series in prometheus.query(chosen(expression))]
            assert set(values) - {"NaN"}, panel["title"]
            for name in re.findall(r"\$(key|agent)", expression):
                assert prometheus.query(chosen(expression, **{name: "nobody"})) == [], panel["title"]


@pytest.mark.timeout(400)
def test_the_alerts_fire_for_each_failure_and_for_nothing_else(platform, engine):
    prometheus, postgres, (victim, survivor) = platform
    thrifty = survivor.http(secret="thrifty")

    # All is well: turns, callers' own mistakes, and a deploy.
    await_scrapes(prometheus)
    for replica in (victim, survivor):
        assert ask(replica.http()).status_code == 200
        assert ask(replica.http(), model="made-up").status_code == 404
        assert ask(replica.http(secret="made-up")).status_code == 401
    turn = HeldTurn(victim.http(), engine)
    victim.popen.terminate()
    wait_until(lambda: victim.log_lines("draining"))
    assert turn.finish()["status"] == "completed" and victim.popen.wait(30) == 0
    victim.start()
    await_scrapes(prometheus)
    assert ever(prometheus, "firing") == set()
    assert ever(prometheus, "pending") <= {"NotScraped", "ReplicaDown"}  # at the start, and in the deploy

    doomed = HeldTurn(victim.http(), engine)
    wait_for_text(survivor.http(), doomed.id)
    victim.kill()
    for _ in range(4):
        ask(thrifty)
    assert code_of(ask(survivor.http(), model="dead")) == (502, "upstream_unreachable")

    nearly = await_alert(prometheus, "BudgetNearlySpent")
    assert nearly["summary"] == "The key thrifty has spent 80% of its tokens_per_month."
    assert [ask(thrifty).status_code for _ in range(2)] == [200, 429]
    assert await_alert(prometheus, "BudgetSpent")["key"] == "thrifty"
    assert await_alert(prometheus, "TurnsLost")["agent"] == "a"
    await_alert(prometheus, "ReplicaDied")
    assert len(survivor.log_lines("process_died") + victim.log_lines("process_died")) == 1  # not the deploy
    check_dashboard(prometheus)
    assert await_alert(prometheus, "EngineDown")["agent"] == "dead"
    await_alert(prometheus, "RequestsFailing")

    postgres.stop()  # and no request comes
    try:
        assert await_alert(prometheus, "StoreDown")["instance"].endswith(f":{survivor.metrics_port}")
        assert code_of(ask(survivor.http())) == (503, "store_unavailable")
        wait_until(lambda: prometheus.query('adapter_requests_total{code="store_unavailable"} == 1'))
        assert await_alert(prometheus, "ReplicaDown")["instance"].endswith(f":{victim.metrics_port}")
    finally:
        postgres.start()
    assert ever(prometheus, "firing") == {
        *("BudgetNearlySpent", "BudgetSpent", "TurnsLost", "ReplicaDied"),
        *("EngineDown", "RequestsFailing", "StoreDown", "ReplicaDown"),
    }
