"""deploy/alerts.yml on made-up series, for what takes too long to happen. Prometheus's promtool runs it."""

import re
import subprocess

import pytest
import yaml

from adapter.telemetry.metrics import ALERTING_EVENTS
from tests.support.manual import prose
from tests.support.prometheus import RULES, program

pytestmark = pytest.mark.postgres  # that suite has Prometheus
(GROUP,) = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = [rule["alert"].removeprefix("Adapter") for rule in GROUP["rules"] if "alert" in rule]

# A sample every 15 s for 20 minutes. `0x40 1x40` is a counter that moves once, after ten minutes.
NEVER, ONCE, STEADY, FROM_TEN = "0x80", "0x40 1x40", "0+10x80", "0x40 5+5x40"
OK, COMPLETED = 'requests_total{status="200"}', 'turns_total{agent="a", outcome="completed"}'
FAILED = 'turns_total{agent="a", outcome="failed"}'
WELL = {"up": "1x80", "uptime_seconds": "9000+15x80", "store_up": "1x80", OK: NEVER, COMPLETED: NEVER}
RESTARTED = {"uptime_seconds": "9000+15x40 5+15x40"}
LOST = 'turns_lost_total{agent="a"}'


def replies(status, code):
    return f'requests_total{{status="{status}", code="{code}"}}'


def failures(code):
    return f'turn_failures_total{{agent="a", code="{code}"}}'


def warnings(event):
    return f'log_warnings_total{{event="{event}"}}'


CASES = {
    "idle": ({}, ""),
    "callers' mistakes and limits": (
        {replies(401, "invalid_api_key"): STEADY, replies(429, "insufficient_quota"): STEADY}
        | {replies(499, "client_left"): STEADY, replies(400, "context_length_exceeded"): STEADY}
        | {failures("context_length_exceeded"): STEADY, FAILED: STEADY, warnings("key_refused"): STEADY},
        "",
    ),
    "a deploy with a full drain": (
        {"up": "1x36 0x4 1x40", "uptime_seconds": "9000+15x36 stale _x4 5+15x40"}
        | {replies(503, "turn_moved"): ONCE, replies(503, "shutting_down"): ONCE},
        "",
    ),
    "a rare failure": (
        {OK: STEADY, COMPLETED: STEADY, FAILED: ONCE, failures("upstream_error"): ONCE}
        | {replies(424, "upstream_error"): ONCE, "store_errors_total": ONCE},
        "",
    ),
    "old failures, when Prometheus is new": ({LOST: "_x8 3x72", "uptime_seconds": "_x8 9000+15x72"}, ""),
    "a short outage": ({"store_up": "1x40 0x8 1x32", "store_errors_total": "0x40 9+9x8 81x32"}, "StoreDown"),
    "an outage with traffic": (
        {"store_up": "1x40 0x40", OK: "0+10x40 400x40", replies(503, "store_unavailable"): FROM_TEN},
        "StoreDown RequestsFailing",
    ),
    "a struggling store": ({"store_errors_total": STEADY}, "StoreErrors"),
    "the first failure": (
        {FAILED: ONCE, failures("upstream_unreachable"): ONCE, replies(502, "upstream_unreachable"): ONCE},
        "EngineDown RequestsFailing",
    ),
    "failed streams": (
        {FAILED: FROM_TEN, failures("upstream_error"): FROM_TEN, replies(424, "upstream_error"): FROM_TEN},
        "EngineFailing RequestsFailing",
    ),
    "a hung engine": ({'turns_total{agent="a", outcome="cancelled"}': FROM_TEN}, "EngineHanging"),
    "a dead backend": (
        {'backend_connect_failures_total{backend="b"}': ONCE, 'backend_up{backend="b"}': "1x40 0x40"},
        "BackendDown",
    ),
    "no replica": ({"up": "1x20 0x60", "uptime_seconds": "9000+15x20 stale"}, "ReplicaDown NotScraped"),
    "a turn lost before the first scrape": (RESTARTED | {LOST: "1x80"}, "TurnsLost"),
    "a kill and a quick restart": (RESTARTED | {warnings("process_died"): "0x40 1x40"}, "ReplicaDied"),
    "a budget": ({"budget_used": "0+2x80", "budget_limit": "100x80"}, "BudgetNearlySpent BudgetSpent"),
    "keys that expire later, or have expired": (
        {
            'key_expiry_timestamp_seconds{key="a"}': "9000000x80",
            'key_expiry_timestamp_seconds{key="b"}': NEVER,
        },
        "",
    ),
    "a key that expires soon": ({"key_expiry_timestamp_seconds": "900000x80"}, "KeyExpiring"),
    "a stuck removal": ({"removals_oldest_seconds": "1700+15x80"}, "RemovalsStuck"),
    "a bug": ({warnings("chore_failed"): ONCE}, "InternalFault"),
    "an issuer": ({warnings("jwks_unavailable"): ONCE}, "DependencyFailing"),
    "a bad config": ({warnings("reload_failed"): ONCE}, "ReloadFailed"),
    "a blocked log": ({"log_lines_dropped_total": ONCE}, "LogLinesDropped"),
}


def scraped(series):
    name, _, labels = series.removesuffix("}").partition("{")
    return f'{name if name == "up" else f"adapter_{name}"}{{job="any", instance="one", {labels}}}'


@pytest.mark.parametrize("case", CASES)
def test_the_alerts_that_ever_fire(case, tmp_path):
    series, fired = CASES[case]
    asked = {
        "expr": 'group by (alertname) (last_over_time(ALERTS{alertstate="firing"}[1h]))',
        "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="Adapter{name}"}}', "value": 1} for name in fired.split()],
    }
    given = [{"series": scraped(name), "values": values} for name, values in (WELL | series).items()]
    test = {"interval": "15s", "input_series": given, "promql_expr_test": [asked]}
    file = tmp_path / "test.yml"
    file.write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": "15s", "tests": [test]})
    )
    done = subprocess.run([program("promtool"), "test", "rules", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_has_a_case_and_is_in_the_manual():
    assert {name for _, fired in CASES.values() for name in fired.split()} == set(ALERTS)
    assert set(re.findall(r"`Adapter(\w+)`", prose("docs/observability.md"))) == set(ALERTS)


def test_the_log_events_that_alerts_read_start_at_0():
    read = "|".join(re.findall(r'event=~?"(.*?)"', RULES.read_text())).split("|")
    assert sorted(read) == sorted(ALERTING_EVENTS)
