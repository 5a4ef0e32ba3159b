"""The overview's key filter, spending and report, in Chromium."""

import json
import re
import socket
import time

import pytest
from playwright.sync_api import expect

from tests.support.console import ADMIN_SECRET, KEYS, VIEWER, old_turn, store_old_turns
from tests.support.engine import DONE, failure, text
from tests.support.serving import ask

pytestmark = pytest.mark.browser
SHOP, OTHER, OPS = KEYS
BUDGETS = {"tokens_per_day": 5, "tokens_per_month": 6, "cost_per_month": "1000"}


@pytest.fixture
def adapter(serve):
    keys = [SHOP | {"limits": BUDGETS}, OTHER, OPS, VIEWER]
    return serve(keys=keys, agent={"price": {"input": "0.15", "output": "0.6"}})


def spending_of(page, key):
    return page.get_by_role("region", name="Spending").get_by_role("row").filter(has_text=key)


def downloaded(page, act):
    with page.expect_download() as download:
        act()
    return download.value.suggested_filename, download.value.path().read_text()


def test_a_key_stays_in_the_address_and_in_each_link_to_failures(page, store_url):
    keys = ("shop", "other", "other")
    store_old_turns(store_url, [old_turn(time.time() - 9, key=key, status="failed") for key in keys])
    page.goto("/console#/overview")
    failures = page.locator(".failures .figure")
    expect(failures).to_have_text("3")
    page.get_by_role("combobox", name="Key").select_option("other")
    page.reload()
    expect(failures).to_have_text("2")
    for follow in (
        failures.get_by_role("link").click,
        page.get_by_role("link", name="2 (100%)").click,
    ):
        follow()
        expect(page.locator("tbody .title")).to_have_count(2)
        page.go_back()
    spending_of(page, "other").get_by_role("button").click()
    expect(failures).to_have_text("3")


def test_budgets_say_their_state_in_words_and_a_small_cost_is_not_zero(page, adapter, engine):
    ask(adapter.http())
    engine.script(text("no count comes with this"), DONE)
    ask(adapter.http(secret="other"))
    page.goto("/console#/overview")
    shop = spending_of(page, "shop")
    expect(shop.get_by_role("cell").nth(2)).to_have_text("0.00000165" + "0.00000165 today")
    expect(shop.locator(".budget")).to_have_text(
        [
            re.compile("Tokens today5 of 5100%, spentStarts again"),
            re.compile("Tokens this month5 of 683%, nearly spent"),
            re.compile("Cost this month0.00000165 of 1,000.00<1%"),
        ]
    )
    expect(page.locator(".spending header")).to_contain_text("1 budget spent")
    expect(spending_of(page, "other")).to_contain_text("100% estimated")


def test_the_report_is_downloaded_even_after_the_sign_in_has_ended(page, adapter):
    ask(adapter.http(), user="ana")
    ask(adapter.http(secret="other"))
    page.goto("/console#/overview")
    form = page.get_by_role("form", name="Report")
    name, content = downloaded(page, form.get_by_role("button", name="Download").click)
    assert name == time.strftime("spending-%Y-%m-01-to-%Y-%m-%d.csv", time.gmtime())
    assert [line.split(",")[0] for line in content.splitlines()] == ["key", "other", "shop"]

    page.get_by_role("combobox", name="Key").select_option("shop")
    form.get_by_role("checkbox", name="key").uncheck()
    form.get_by_role("button", name="Download").click()
    expect(form.get_by_role("alert")).to_contain_text("Tick at least one")
    form.get_by_role("checkbox", name="user").check()
    form.get_by_label("Format").select_option("json")
    page.context.clear_cookies()
    form.get_by_role("button", name="Download").dispatch_event("click")
    secret = page.locator("input[type=password]")
    secret.fill(ADMIN_SECRET)
    _, content = downloaded(page, lambda: secret.press("Enter"))
    assert [(row["user"], row["turns"]) for row in json.loads(content)] == [("ana", 1)]


def test_a_teams_viewer_sees_its_own_key_and_no_rules(visitor, adapter):
    ask(adapter.http())
    ask(adapter.http(secret="other"))
    visitor.goto("/console#/overview")
    visitor.locator("input[type=password]").fill(VIEWER["secret"])
    visitor.keyboard.press("Enter")
    expect(visitor.locator(".turns .figure")).to_have_text("1")
    expect(visitor.get_by_role("combobox", name="Key").locator("option")).to_have_text(["All keys", "shop"])
    expect(visitor.get_by_role("heading", name="Rule hits")).to_be_hidden()


@pytest.mark.parametrize("width", [360, 800])
def test_long_names_and_200_keys_fit_and_a_dead_backend_shows(page, adapter, engine, width):
    long, teams = "w" * 64, [{"name": f"team-{n}", "secret": f"team-{n}"} for n in range(198)]
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        listed = [{"url": f"http://127.0.0.1:{dead.getsockname()[1]}/{long}"}]
        listed.append({"url": f"{engine.url}/run", "weight": 0})
        adapter.reload(
            keys=[*teams, SHOP | {"name": long, "limits": BUDGETS}, OPS],
            agents={long: {"engine": "workflow", "backends": listed, "price": {"turn": "0.1"}}},
            rules=[{"name": long, "when": 'key == "team-0"', "reject": {}}],
        )
        ask(adapter.http(secret="team-0"), model=long)
        engine.script(failure(long))
        ask(adapter.http(), model=long)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"/console#/overview?agent={long}")
    expect(page.locator(".backend .badge")).to_have_text("down")
    expect(page.get_by_role("listitem").filter(has_text="on input")).to_contain_text(long)
    expect(page.locator(".spending tbody button")).to_have_count(8)
    page.get_by_role("button", name="Show all 200 keys").click()
    expect(page.locator(".spending tbody button")).to_have_count(200)
    overflowing = """() => [document.documentElement, ...document.querySelectorAll(".card")]
        .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.className)"""
    assert page.evaluate(overflowing) == []
    spending_of(page, long).get_by_role("button").click()
    expect(page.get_by_role("form", name="Report")).to_contain_text(long)
    assert page.evaluate(overflowing) == []
