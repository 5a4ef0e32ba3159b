"""The overview's spending and its report, and that the charts agree with the ledger."""

import datetime
import time

import pytest

from tests.api.removing.steps import AFTER_A_CRASH, command, erase, wait_until_done
from tests.support import stored
from tests.support.adapter import AdapterProcess
from tests.support.console import ADMIN_SECRET, KEYS, VIEWER, Operator
from tests.support.engine import DONE, failure, text
from tests.support.logs import lines
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, ask, code_of, config_text
from tests.support.websocket import Socket

SHOP, OTHER, OPS = KEYS
BUDGETS = {"tokens_per_day": 10, "tokens_per_month": 12, "cost_per_month": "1000"}


@pytest.fixture
def adapter(serve):
    keys = [SHOP | {"limits": BUDGETS}, OTHER, OPS, VIEWER]
    return serve(keys=keys, agent={"price": {"input": "0.000000001", "turn": "0.1"}})


def agreed(operator, key=""):
    """The turns and tokens of the charts, which must be those of the ledger."""
    shown = operator.read("overview", key=key)
    charts, ledger = shown["all"]["total"], shown["spending"]["month"]
    figures = charts["turns"], charts["input_tokens"] + charts["output_tokens"]
    assert figures == (ledger["turns"], ledger["tokens"])
    return figures


def test_each_key_has_its_exact_spending_and_its_budgets(adapter, operator, engine):
    for _ in range(2):
        ask(adapter.http()).raise_for_status()
    engine.script(text("no count comes with this"), DONE)
    ask(adapter.http(secret="other"), model="b")
    adapter.reload(keys=[SHOP | {"limits": BUDGETS}, OPS, VIEWER])
    shop, other, ops = operator.read("overview")["spending"]["keys"]
    spent = {"turns": 2, "tokens": 10, "estimated_tokens": 0, "cost": "0.200000000000006"}
    assert (shop["name"], shop["today"], shop["month"]) == ("shop", spent, spent)
    assert [(it["used"], it["limit"], it["percent"], it["state"]) for it in shop["budgets"]] == [
        ("10", "10", 100, "spent"),
        ("10", "12", 83, "nearly_spent"),
        ("0.200000000000006", "1000", 0, "open"),
    ]
    assert shop["budgets"][0]["resets_at"] == (time.time() // 86400 + 1) * 86400
    assert (other["name"], other["is_configured"], other["budgets"]) == ("other", False, [])
    assert other["month"]["estimated_tokens"] == other["month"]["tokens"] > 0
    assert (ops["name"], ops["month"]["cost"]) == ("ops", "0")


def test_no_removal_parts_the_charts_from_the_ledger_or_leaves_an_id(serve, engine, store_url):
    adapter = serve(keys=KEYS, agent={"delete_url": f"{engine.url}/delete"})
    operator, http, ids = Operator(adapter.url).sign_in(), adapter.http(), []
    for user in ("zebra-ann", "bob"):
        for steps in [(text("no count"), DONE), (text("half"), failure()), (text("deleted first"), DONE)]:
            engine.script(*steps)
            ids.append(ask(http, user=user).headers["x-response-id"])
        http.delete(f"/responses/{ids[-1]}", params={"user": user}).raise_for_status()
    ask(adapter.http(secret="other"))
    with Socket(adapter) as socket:
        ids.append(socket.ask(store=False)["id"])
        before = agreed(operator), agreed(operator, "shop")
    assert [turns for turns, _ in before] == [8, 7]
    wait_until(lambda: stored.count(store_url, "responses") == 7)

    erase(adapter)
    assert (agreed(operator), agreed(operator, "shop")) == before
    adapter.tables["store"]["retention_days"] = 1e-9
    adapter.restart()
    wait_until(lambda: stored.count(store_url, "responses") == 0)
    wait_until_done(store_url)
    assert (agreed(operator), agreed(operator, "shop")) == before
    moments = {turn.removeprefix("resp_")[:18] for turn in ids}
    assert [table for moment in moments for table in stored.tables_with(store_url, moment)] == []


def test_a_killed_process_leaves_its_turn_in_both_once(engine, store_url, tmp_path):
    config = config_text(
        store_url, engine, f'[[keys]]\nname = "ops"\nsecret = "{ADMIN_SECRET}"\nadmin = true'
    )
    with AdapterProcess(config, tmp_path) as first:
        held = HeldTurn(first.http(), engine)
        wait_until(lambda: stored.count(store_url, "journal_chunks"))
        first.kill()
    with AdapterProcess(config, tmp_path) as second:
        operator = Operator(second.url).sign_in()
        wait_until(lambda: not operator.read("overview")["running_count"], AFTER_A_CRASH)
        turns, tokens = agreed(operator, "shop")
        assert turns == 1 and tokens > 0
    held.reply.close()


@pytest.mark.parametrize("form", ["csv", "json"])
def test_the_report_is_that_of_the_command(adapter, operator, logs, form):
    ask(adapter.http(), user="=1+1")
    ask(adapter.http(secret="other"), model="b")
    reply = operator.get("report", params={"by": "key,agent,user,day", "format": form}).raise_for_status()
    printed = command(adapter, "usage", "--by", "key,agent,user,day", "--format", form).stdout
    assert reply.text.splitlines() == printed.splitlines() and "0.100000000000003" in printed
    today = datetime.datetime.now(datetime.UTC).date()
    name = f"spending-{today.replace(day=1)}-to-{today}.{form}"
    assert reply.headers["content-disposition"] == f'attachment; filename="{name}"'
    assert [(it["admin"], it["to"]) for it in lines(logs, "console_report")] == [("ops", str(today))]


def test_the_report_has_only_the_keys_and_days_that_are_asked_for_and_seen(adapter, operator):
    def keys(client, **query):
        return [row["key"] for row in client.read("report", format="json", **query)]

    ask(adapter.http())
    ask(adapter.http(secret="other"))
    viewer = Operator(adapter.url).sign_in(VIEWER["secret"])
    assert (keys(operator), keys(operator, key="other")) == (["other", "shop"], ["other"])
    assert (keys(viewer), keys(viewer, key="other"), keys(viewer, key="made-up")) == (["shop"], [], [])
    assert [row["turns"] for row in viewer.read("report", format="json", by="agent")] == [1]
    assert keys(operator, to="2020-01-31") == []
    assert keys(operator, **{"from": "0001-01-01", "to": "9999-12-31"}) == ["other", "shop"]


def test_a_bad_report_is_refused_by_name(operator):
    for name, value in [("by", "team"), ("from", "9999-01-01"), ("to", "soon"), ("format", "xls")]:
        reply = operator.get("report", params={name: value})
        assert (code_of(reply), reply.json()["error"]["param"]) == ((400, "invalid_value"), name)
