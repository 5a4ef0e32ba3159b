"""`adapter usage`, and what the ledger outlasts."""

import csv
import io
import time
from decimal import Decimal

import pytest

from tests.api.removing.steps import command, delete_thread, erase
from tests.api.spending.steps import PRICE, own_totals, report, reporting, usage
from tests.support import stored
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal

FIGURES = ["turns", "input_tokens", "output_tokens", "cost", "cached_tokens", "estimated_tokens"]


def values(rows):
    return [tuple(row.values()) for row in rows]


def test_rows_are_grouped_as_asked_between_two_days(serve, engine, travel):
    travel("2040-02-29T23:00")
    adapter = serve(agent={"price": PRICE})
    ann, anyone = Shop(adapter.http(), "ann"), Shop(adapter.http(secret="other"))
    ann.say()
    travel("2040-03-01T00:00")
    engine.script(*reporting(1000, 200, 400))
    ann.say()
    ann.say(model="b")
    travel("2040-03-31T23:00")
    anyone.say()

    rows = report(adapter, "Day, user,key,agent", "--from", "2040-02-29", "--to", "2040-03-31")
    assert list(rows[0]) == ["day", "user", "key", "agent", *FIGURES]
    assert values(rows) == [
        ("2040-02-29", "ann", "shop", "a", 1, 3, 2, Decimal("0.0010275"), 0, 0),
        ("2040-03-01", "ann", "shop", "a", 1, 1000, 200, Decimal("0.0046"), 400, 0),
        ("2040-03-01", "ann", "shop", "b", 1, 3, 2, 0, 0, 0),
        ("2040-03-31", None, "other", "a", 1, 3, 2, Decimal("0.0010275"), 0, 0),
    ]
    assert usage(adapter, "--to", "2040-03-31").splitlines() == [
        "From 2040-03-01 to 2040-03-31, in UTC",
        "",
        "key    turns  input_tokens  output_tokens       cost  cached_tokens  estimated_tokens",
        "other      1             3              2  0.0010275              0                 0",
        "shop       2         1,003            202  0.0046000            400                 0",
        "total      3         1,006            204  0.0056275            400                 0",
    ]


def test_by_default_it_is_this_month(adapter, travel):
    real = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime())
    travel(time.strftime("%Y-%m-%dT00:00", time.gmtime(time.time() - 32 * 24 * 3600)))
    Shop(adapter.http()).say()
    travel(real)
    Shop(adapter.http()).say()
    assert usage(adapter, "--format", "csv").splitlines() == [",".join(["key", *FIGURES]), "shop,1,3,2,0,0,0"]


IN_A_SHEET = {
    "ann": "ann",
    'Zoë "Z", O\'Neil': 'Zoë "Z", O\'Neil',
    "3fa85f64-5717-4562": "3fa85f64-5717-4562",
    "ann-b@example.com": "ann-b@example.com",
    "=1+1": "'=1+1",
    " +SUM(A1)": "' +SUM(A1)",
    "@ann": "'@ann",
    "-2": "'-2",
    "a;=1+1": "a;'=1+1",
    "a\n=1+1": "a\n'=1+1",
    "007": "'007",
    "12345678901234567890": "'12345678901234567890",
    "1e5": "'1e5",
    "3/4": "'3/4",
    "Mar-1": "'Mar-1",
    "TRUE": "'TRUE",
    "'007": "''007",
    "[bold]\x1b[2J": "[bold]\x1b[2J",
}


def test_a_users_name_stays_text(adapter):
    for name in IN_A_SHEET:
        Shop(adapter.http(), name).say()
    rows = csv.DictReader(io.StringIO(usage(adapter, "--by", "user", "--format", "csv")))
    assert [row["user"] for row in rows] == [IN_A_SHEET[name] for name in sorted(IN_A_SHEET)]
    assert [row["user"] for row in report(adapter, "user")] == sorted(IN_A_SHEET)
    table = usage(adapter, "--by", "user")
    assert r"'[bold]\x1b[2J'" in table and len(table.splitlines()) == len(IN_A_SHEET) + 4


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--by", "team"], "--by must be one or more of key, agent, user, day"),
        (["--from", "1/2/2040"], "'1/2/2040' is not a date such as"),
        (
            ["--from", "2040-02-02", "--to", "2040-02-01"],
            "--from must be no later than the report's last day, 2040-02-01",
        ),
    ],
)
def test_a_wrong_flag_is_named(adapter, flags, complaint):
    done = command(adapter, "usage", *flags)
    assert done.returncode and complaint in done.stderr and not done.stdout


def test_a_delete_changes_only_the_users_own_usage(serve):
    adapter = serve(agent={"price": {"turn": 1}})
    ann = Shop(adapter.http(), "ann")
    ann.delete(ann.say().id)
    delete_thread(ann, ann.say().thread)
    assert values(report(adapter, "user")) == [("ann", 2, 6, 4, 2, 0, 0)]
    assert own_totals(ann.http)["month"]["cost"] == 2
    assert ann.get("/usage").json()["responses"] == 1


def test_retention_changes_only_the_users_own_usage(serve, store_url, travel):
    travel("2040-03-01T12:00")
    adapter = serve(store={"retention_days": 7}, key={"user_limits": {"tokens_per_month": 5}})
    Shop(adapter.http(), "ann").say()
    travel("2040-03-20T12:00")
    ann = Shop(adapter.restart().http(), "ann")
    wait_until(lambda: stored.count(store_url, "responses") == 0)

    assert values(report(adapter, "user", "--to", "2040-03-20")) == [("ann", 1, 3, 2, 0, 0, 0)]
    assert refusal(ann.post()) == (429, "insufficient_quota")
    assert ann.get("/usage").json()["responses"] == 0


def test_erase_takes_only_the_name(serve, engine, store_url):
    agent = {"price": {"turn": 0.5}, "delete_url": f"{engine.url}/delete"}
    adapter = serve(agent=agent, key={"user_limits": {"tokens_per_month": 6}})
    http = adapter.http()
    for name in ("zebra-ann", "zebra-ann", "zebra-bob", "cat", None):
        Shop(http, name).say()
    before = own_totals(http)
    for name in ("zebra-ann", "zebra-bob"):
        erase(adapter, name)

    assert stored.places_with(store_url, "zebra") == []
    assert own_totals(http) == before
    assert values(report(adapter, "user,agent")) == [
        (None, "a", 4, 12, 8, 2, 0, 0),
        ("cat", "a", 1, 3, 2, Decimal("0.5"), 0, 0),
    ]
    # The shared bucket is neither shown nor charged what they spent.
    assert Shop(http).get("/usage").json()["responses"] == 1
    assert Shop(http).say().headers["x-ratelimit-remaining-tokens"] == "1"
    erase(adapter, "")
    assert report(adapter, "user")[0]["turns"] == 5
