"""Several keys on two replicas: one limit, and one figure for what each has spent."""

import contextlib
import csv
import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest

from tests.api.removing.steps import AFTER_A_CRASH, delete_thread, erase
from tests.api.spending.steps import PRICE, own_totals, report, reporting, usage
from tests.support import stored
from tests.support.adapter import AdapterProcess
from tests.support.console import ADMIN_SECRET, Operator
from tests.support.metrics import scrape
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, ask, code_of, wait_for_text
from tests.support.shop import Shop
from tests.support.toml import inline

pytestmark = pytest.mark.postgres
TEAMS = ("shop", "sales", "legal", "web")
OPS = {"name": "ops", "secret": ADMIN_SECRET, "admin": True}

# As on a slow disk: a claim has counted its limits long before others can see it.
SLOW_COMMITS = """
CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON running INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION linger()
"""


@pytest.fixture
def store_url(postgres):
    return postgres.new_database()


@pytest.fixture
def start(store_url, engine, tmp_path):
    """Starts two replicas. Each team's secret is its name."""
    with contextlib.ExitStack() as started:

        def replicas(keys, agents, *arguments):
            plain = {"engine": "workflow", "url": f"{engine.url}/run"}
            plain |= {"cancel_url": f"{engine.url}/cancel", "delete_url": f"{engine.url}/delete"}
            tables = {
                "store": {"url": store_url},
                "keys": [OPS, *({"name": name, "secret": name, **more} for name, more in keys.items())],
                "agents": {name: plain | more for name, more in agents.items()},
            }
            config = "\n".join(f"{name} = {inline(table)}" for name, table in tables.items())
            processes = [AdapterProcess(config, tmp_path, *more) for more in ((), arguments)]
            with ThreadPoolExecutor() as pool:
                return list(pool.map(started.enter_context, processes))

        yield replicas


def test_no_limit_is_passed_by_requests_that_race_through_replicas_and_workers(start, engine, store_url):
    keys = {
        "shop": {"limits": {"requests_per_minute": 7}},
        "sales": {"user_limits": {"requests_per_minute": 3}, "limits": {"requests_per_minute": 100}},
        "legal": {"limits": {"turns_at_once": 4}},
        "web": {"user_limits": {"turns_at_once": 2}, "limits": {"turns_at_once": 100}},
        "any": {},
    }
    replicas = start(keys, {"a": {}, "b": {"turns_at_once": 5}}, "--workers", 2)
    stored.change(store_url, SLOW_COMMITS)
    holds = [engine.hold() for _ in range(100)]
    asked = [(key, n) for n in range(24) for key in keys]

    def begin(key, number):
        http, user = replicas[number % 2].http(secret=key), ("ann", "bob")[number // 2 % 2]
        body = {"model": "b" if key == "any" else "a", "input": "hi", "user": user, "stream": True}
        return http.send(http.build_request("POST", "/responses", json=body), stream=True)

    with ThreadPoolExecutor(len(asked)) as pool:
        replies = list(pool.map(begin, *zip(*asked, strict=True)))

    assert {reply.status_code for reply in replies} == {200, 429}
    let_in = Counter(key for (key, _), reply in zip(asked, replies, strict=True) if reply.is_success)
    assert let_in == {"shop": 7, "sales": 6, "legal": 4, "web": 4, "any": 5}
    for hold in holds:
        hold.release()
    for reply in replies:
        reply.read()
    assert len(engine.requests) == let_in.total()
    assert [ask(replicas[0].http(secret=key)).status_code for key in ("shop", "legal")] == [429, 200]


def test_after_kills_deletes_and_cancels_every_view_gives_the_same_totals(start, engine):
    limits = {"turns_at_once": 2, "tokens_per_day": 10**6, "tokens_per_month": 10**7, "cost_per_month": 50}
    killed, kept = replicas = start({team: {"limits": limits} for team in TEAMS}, {"a": {"price": PRICE}})
    lost = []
    for number, team in enumerate(TEAMS, 1):
        here, there = (Shop(replica.http(secret=team), "zebra-ann") for replica in replicas)
        for _ in range(number):
            engine.script(*reporting(1000, 200, 400))
            said = here.say()
        there.delete(said.id).raise_for_status()
        delete_thread(here, there.say().thread)
        cancelled = HeldTurn(here.http, engine)
        assert there.http.post(f"{cancelled.path}/cancel").json()["status"] == "cancelled"
        lost += [(there.http, HeldTurn(here.http, engine)) for _ in range(2)]
    for http, turn in lost:
        wait_for_text(http, turn.id)

    killed.kill()
    assert code_of(ask(lost[0][0])) == (429, "rate_limit_exceeded")
    for http, turn in lost:
        with contextlib.suppress(httpx.HTTPError):
            turn.rest()
        wait_until(lambda: http.get(turn.path).json()["status"] == "failed", AFTER_A_CRASH)  # noqa: B023
    for team in TEAMS:
        Shop(kept.http(secret=team)).say()
    erase(kept)

    # A stopped turn has 1 token of input and 2 of output, by estimate, and a plain one reports 3 and 2.
    expected = {
        team: (n + 5, 1000 * n + 9, 200 * n + 10, n * Decimal("0.0046") + Decimal("0.0051225"), 400 * n, 9)
        for n, team in enumerate(TEAMS, 1)
    }
    assert {row.pop("key"): tuple(row.values()) for row in report(kept, "key")} == expected
    by_everything = usage(kept, "--by", "key,agent,user,day", "--format", "csv")
    lines = list(csv.DictReader(io.StringIO(by_everything)))
    operator = Operator(kept.url).sign_in()
    scraped = scrape(kept, secret=ADMIN_SECRET)
    downloaded = operator.get("report", params={"by": "key,agent,user,day"}).text
    assert downloaded.splitlines() == by_everything.splitlines()
    for team, (turns, read, written, cost, *_) in expected.items():
        totals = own_totals(kept.http(secret=team))
        assert tuple(totals["month"].values()) == expected[team]
        assert [limit["used"] for limit in totals["limits"]] == [0, read + written, read + written, cost]
        assert sum(Decimal(line["cost"]) for line in lines if line["key"] == team) == cost
        assert scraped["spent_cost", team, "month"] == float(cost)
        assert scraped["budget_used", "tokens_per_month", team] == read + written
        overview = operator.read("overview", key=team)
        (shown,), charted = overview["spending"]["keys"], overview["all"]["total"]
        assert (shown["month"]["turns"], shown["month"]["tokens"]) == (turns, read + written)
        assert [Decimal(budget["used"]) for budget in shown["budgets"]] == [read + written] * 2 + [cost]
        assert [charted[name] for name in ("turns", "input_tokens", "output_tokens")] == [
            turns,
            read,
            written,
        ]
