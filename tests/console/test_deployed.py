"""The console as it is deployed: nginx with TLS, two replicas on PostgreSQL, and a real LangGraph server."""

import json

import httpx
import pytest
from playwright.sync_api import expect

from adapter.console.guesses import PER_CLIENT
from tests.console.playing import button, click, send, sign_in
from tests.engines.conformance.targets import langgraph
from tests.replicas.cluster import Cluster
from tests.support.cable import Cable
from tests.support.console import KEYS
from tests.support.engine import ScriptedEngine
from tests.support.processes import free_port
from tests.support.toml import inline

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def engine():
    with ScriptedEngine() as running:
        yield running


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    with langgraph.server(free_port(), tmp_path_factory.mktemp("langgraph")) as running:
        yield running


@pytest.fixture(scope="module")
def graph_port():
    """Where the adapter looks for LangGraph. Nothing listens there unless a test has plugged it in."""
    return free_port()


@pytest.fixture
def plugged_in(graphs, graph_port):
    class Plug(Cable):
        allow_reuse_address = True

    return lambda: Plug(graphs.port, port=graph_port)


@pytest.fixture(scope="module")
def adapter(postgres, engine, graph_port):
    graph = {"engine": "langgraph", "url": f"http://127.0.0.1:{graph_port}"}
    agents = {
        "scripted": {"engine": "workflow", "backends": [{"url": f"{engine.url}/run"}]},
        "graph": graph | {"name": "agent", "show": ["tools", "files", "progress"]},
        "copilot": graph | {"name": "copilot", "client_tools": True},
        "typed": graph | {"name": "typed"},
    }
    tables = {"store": {"url": postgres.new_database()}, "keys": KEYS, "agents": agents}
    with Cluster("\n".join(f"{name} = {inline(it)}" for name, it in tables.items()), tls=True) as running:
        yield running


def test_a_real_approval_outlasts_its_engines_absence_and_a_real_error_is_found(page, say, plugged_in):
    page.get_by_label("Agent").select_option("graph")
    with plugged_in():
        expect(say("pause").locator(".approval")).to_be_visible()
    click(page, "Approve")
    expect(page.locator(".failure")).to_contain_text("upstream_unreachable")
    expect(page.locator("main")).not_to_contain_text("SSLContext")
    with plugged_in():
        click(page, "Send again")
        expect(page.locator(".assistant").last).to_have_text("resumed with true")
        expect(button(page, "Send")).to_be_enabled()
        failed = say("fail")
    expect(failed.locator(".failure")).to_contain_text("RuntimeError")

    failed.get_by_role("link", name="Open thread").click()
    expect(page.locator(".turn:focus .failure")).to_contain_text("RuntimeError")
    expect(page.locator(".approval")).to_be_visible()
    page.get_by_role("navigation").get_by_role("link", name="Overview").click()
    expect(page.locator("main")).to_contain_text("RuntimeError")
    page.get_by_role("navigation").get_by_role("link", name="Threads").click()
    page.get_by_label("Search").fill("resumed")
    page.keyboard.press("Enter")
    expect(page.locator("tbody .title")).to_have_text(["pause"])


def test_a_real_engines_sources_files_progress_calls_and_json(page, say, plugged_in):
    with plugged_in():
        page.get_by_label("Agent").select_option("graph")
        expect(say("cite").locator(".assistant .text")).to_have_text("Blåbær 🫐 keep for a week[1].")
        expect(say("steps").locator(".progress").first).to_contain_text("Searching")
        link = say("report").locator(".chip a")
        with page.expect_download() as download:
            link.click()
        assert b"lamp,2" in download.value.path().read_bytes()

        page.get_by_label("Agent").select_option("copilot")
        click(page, "Options")
        page.get_by_label("Tools").fill(json.dumps([{"type": "function", "name": "locate"}]))
        say("locate")
        page.get_by_label("Output of locate").fill("Bergen")
        click(page, "Send the output")
        expect(page.locator(".assistant").last).to_contain_text("Bergen")

        page.get_by_label("Agent").select_option("typed")
        page.get_by_label("Schema").fill('{"type": "object", "required": ["item", "days"]}')
        expect(say("order").locator(".assistant pre")).to_contain_text('"item": "lamp"')


def test_the_cookie_is_secure_and_the_stream_is_not_held_back(page, adapter, engine):
    [cookie] = page.context.cookies()
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Strict")
    engine.hold()
    send(page, "go")
    expect(page.locator(".assistant")).to_have_text("so far")
    click(page, "curl")
    expect(page.locator(".snippet pre")).to_contain_text(f"{adapter.url}/agent/scripted/responses")
    click(page, "Stop")
    expect(page.locator(".turn .badge")).to_have_text("cancelled")
    expect(page.locator(".turn .facts")).to_contain_text(f"backend {engine.url}/run")


def test_a_page_of_another_origin_cannot_use_the_sign_in(page, adapter, engine):
    """Another port is the same site, so the browser does send the cookie."""
    engine.requests.clear()
    other = page.context.new_page()
    with Cable(adapter.port) as another_port:
        other.goto(f"https://127.0.0.1:{another_port.port}/healthz")
    attempt = """([url, options]) => fetch(url, {credentials: "include", ...options})
        .then((reply) => reply.text(), () => "blocked")"""
    api, body = f"{adapter.url}/console/api", json.dumps({"model": "scripted", "input": "hi"})
    play = f"{api}/playground?key=shop&agent=scripted"
    token = page.evaluate(attempt, [f"{api}/session", {}])
    with_token = {"x-csrf-token": json.loads(token)["csrf_token"]}
    tries = [
        (f"{api}/session", {}),
        (play, {"method": "POST", "body": body}),
        (play, {"method": "POST", "body": body, "headers": with_token}),
    ]
    assert [other.evaluate(attempt, list(each)) for each in tries] == ["blocked"] * 3
    assert engine.requests == []
    page.evaluate(attempt, list(tries[-1]))
    assert len(engine.requests) == 1


def test_a_guesser_is_stopped_whatever_it_claims_and_the_operator_is_not(visitor, adapter):
    elsewhere = httpx.HTTPTransport(verify=False, local_address="127.0.0.2")
    tries = len(adapter.replicas) * PER_CLIENT
    with httpx.Client(transport=elsewhere, headers={"x-csrf-token": "none"}, timeout=60) as guesser:
        statuses = [
            guesser.post(
                f"{adapter.url}/console/api/session",
                json={"secret": "guess"},
                headers={"x-forwarded-for": f"192.0.2.{number}"},
            ).status_code
            for number in range(tries + 2)
        ]
    assert sorted(statuses) == [401] * tries + [429] * 2
    sign_in(visitor)
    expect(button(visitor, "Sign out")).to_be_visible()
