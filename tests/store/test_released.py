"""A store that a release wrote opens whole, and its threads go on. `released/make.py` makes one."""

import contextlib
import json
import shutil
import time
import tomllib

import httpx
import psycopg
import pytest
from sqlalchemy import text

from adapter.store.console import tallies
from adapter.store.dbms.base import dbms_for
from adapter.store.queries import ledger
from adapter.store.sql import Transaction
from tests.api.removing.steps import command, erase, wait_until_done
from tests.engines.replay import sse
from tests.store.released.reading import CHAT, HERE, KEYED, TOOLS, USER, config_text, everything, keyed_in
from tests.support import stored
from tests.support.adapter import Adapter
from tests.support.console import ADMIN_SECRET, Operator
from tests.support.engine import ScriptedEngine
from tests.support.processes import wait_until
from tests.support.serving import ask, text_of
from tests.support.shop import Shop

REVISIONS = ["0002", "0003"]
SINCE_0003 = pytest.mark.parametrize("folder", REVISIONS[1:], indirect=True)
STORES = ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)]


@pytest.fixture(params=REVISIONS)
def folder(request):
    return HERE / request.param


@pytest.fixture(params=STORES)
def store(request):
    return request.param


@pytest.fixture
def noted(folder, store):
    return json.loads((folder / f"{store}.json").read_text())


@pytest.fixture
def released_url(request, folder, store, noted, tmp_path, monkeypatch):
    """A copy of the released store, a minute after the release stopped."""
    if store == "sqlite":
        url = f"sqlite:///{shutil.copy(folder / 'store.sqlite', tmp_path)}"
    else:
        url = request.getfixturevalue("postgres").new_database()
        with psycopg.connect(url) as connection:
            connection.execute((folder / "store.sql").read_text(encoding="utf-8"))
    now, behind = time.time, time.time() - noted["at"] - 60
    monkeypatch.setattr(time, "time", lambda: now() - behind)
    return url


@pytest.fixture
def http(released_url, noted, engine, logs, tmp_path):
    engine.sessions.update(noted["sessions"])
    with Adapter(tomllib.loads(config_text(released_url, engine)), tmp_path) as adapter:
        yield adapter.http()


def as_far_as(old, new):
    """`new` without the fields that a later release has added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], value) for name, value in new.items() if name in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def test_it_reads_as_the_release_read_it(http, noted):
    assert as_far_as(noted["read"], everything(http, noted["ids"])) == noted["read"]


def test_what_its_budgets_had_counted_is_in_the_ledger(released_url, noted):
    stored.change(released_url, "UPDATE key_spending SET spent_tokens = spent_tokens + 1000")  # erased users'
    with contextlib.closing((dbms := dbms_for(released_url)).connect()) as connection:
        of_key = connection.execute("SELECT sum(spent_tokens) FROM key_spending").fetchone()[0]
        of_user, reported = connection.execute(
            "SELECT sum(spent_tokens), sum(input_tokens + output_tokens) FROM usage "
            f"WHERE end_user = '{USER}'"
        ).fetchone()
    dbms.prepare(serving=False)
    with contextlib.closing(dbms.connect()) as connection:
        tx = Transaction(connection, dbms.dialect, "")
        by_key, by_user = (dict(ledger.report(tx, [by], 0, 10**6)) for by in ("key", "user"))

    assert by_key["shop",].tokens == sum(spent.tokens for spent in by_user.values()) == of_key
    assert (by_user[USER,].tokens, by_user[USER,].estimated_tokens) == (of_user, of_user - reported)


def test_its_threads_go_on(http, noted, engine):
    def go_on(after, prompt="Next", **fields):
        reply = ask(http, prompt, user=USER, previous_response_id=noted["ids"].get(after), **fields)
        assert reply.json()["status"] == "completed"
        return reply.json()

    go_on("failed")
    assert (engine.session, engine.history) == ("s1", [])
    assert (engine.last["vars"], engine.last["instructions"]) == ({"plan": "free"}, "Be brief.")
    go_on("fork")
    assert (engine.session, engine.history) == ("s2", [])

    go_on("first")
    seeded = ["Seeded question", "Seeded answer"]
    assert engine.history == [*seeded, "Où est ma lampe? \0", "Looking. \n\nIn Oslo."]
    assert [file["data"] for file in engine.last["history"][2]["attachments"]] == [
        "ZG90",
        "TGFtcGU6IDQwIOKCrA==",
    ]

    go_on("after_delete")
    assert engine.session is None
    assert engine.history == ["Keep this", "re: Keep this", "Keep this too", "re: Keep this too"]

    request = noted["read"][f"/responses/{noted['ids']['paused']}?"]["output"][-1]["id"]
    go_on(None, [{"type": "mcp_approval_response", "approval_request_id": request, "approve": True}])
    assert (engine.session, engine.last["resume"]) == ("s4", {"id": "p1", "approve": True, "text": ""})

    resent = [("user", "held"), ("assistant", "so far"), ("user", "Go on")]
    go_on(None, [{"role": role, "content": content} for role, content in resent])
    assert (engine.session, engine.history) == (noted["sessions"][-2], [])

    runs = len(engine.requests)
    assert http.post("/responses", **KEYED).json()["id"] == noted["ids"]["keyed"]
    assert len(engine.requests) == runs


@SINCE_0003
def test_its_calls_chats_and_compactions_go_on(http, noted, engine):
    ids, began = noted["ids"], noted["began"]

    def last_item(name):
        return noted["read"][f"/responses/{ids[name]}?"]["output"][-1]

    def go_on(prompt, **fields):
        assert ask(http, prompt, **{"user": USER, **fields}).json()["status"] == "completed"
        return engine.session, engine.history

    output = {"type": "function_call_output", "call_id": last_item("calling")["call_id"], "output": "wet"}
    assert go_on([output], tools=TOOLS) == (began["calling"], [])
    assert engine.last["tool_results"] == [{"id": "e1", "output": "wet"}]
    assert go_on("Next", previous_response_id=ids["returned"]) == (began["called"], [])
    for name in ("cited", "structured", "cut_off", "long"):
        assert go_on("Next", previous_response_id=ids[name]) == (began[name], [])
    assert go_on("Again", previous_response_id=ids["long"]) == (None, ["long " * 27_000, "Read."])

    chat = [("user", "In a chat"), ("assistant", "re: In a chat"), ("user", "Go on")]
    resent = [{"role": role, "content": content} for role, content in chat]
    assert go_on(resent, headers=CHAT) == (began["chat"], [])

    runs = len(engine.requests)
    assert http.post("/responses", **keyed_in(ids["thread"])).json()["id"] == ids["keyed_in_thread"]
    assert len(engine.requests) == runs
    after_handle = [last_item("compacted"), {"role": "user", "content": "After"}]
    assert go_on(after_handle) == (began["uncompacted"], ["A note"])

    identified = {"user": None, "safety_identifier": "bea", "previous_response_id": ids["identified"]}
    assert (go_on("Next", **identified), engine.last["user"]) == ((began["identified"], []), None)


@pytest.mark.parametrize("folder", ["0003"], indirect=True)  # format 0002 names no engine
def test_its_pause_is_reseeded_if_the_agent_has_changed_its_engine(
    released_url, noted, engine, logs, tmp_path
):
    tables = tomllib.loads(config_text(released_url, engine))
    tables["agents"] = {name: {"engine": "ag-ui", "url": engine.url} for name in tables["agents"]}
    events = [{"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Done."}, {"type": "RUN_FINISHED"}]
    with Adapter(tables, tmp_path, httpx.MockTransport(lambda _: sse(*events))) as adapter:
        reply = ask(adapter.http(), "yes", user=USER, previous_response_id=noted["ids"]["paused"])
    assert text_of(reply.json()) == "Done."
    assert [line["reseed"] for line in logs if "reseed" in line] == ["engine_changed"]


@pytest.mark.parametrize("folder", ["0002"], indirect=True)
def test_threads_that_name_no_backend_belong_to_the_first(released_url, noted, engine, logs, tmp_path):
    engine.sessions.update(noted["sessions"])
    tables = tomllib.loads(config_text(released_url, engine))
    agent = tables["agents"]["a"]
    drained = {"url": agent.pop("url"), "cancel_url": agent.pop("cancel_url"), "weight": 0}
    with ScriptedEngine() as other:
        agent["backends"] = [drained, {"url": f"{other.url}/run"}]
        with Adapter(tables, tmp_path) as adapter:
            assert ask(adapter.http(), user=USER, previous_response_id=noted["ids"]["fork"]).is_success
            assert ask(adapter.http()).is_success
    assert (len(engine.requests), engine.session, engine.history, len(other.requests)) == (1, "s2", [], 1)


def test_a_turn_that_it_left_running_fails_with_its_text(http, noted):
    def read():
        return http.get(f"/responses/{noted['crashed']}", params={"user": "crashed"}).json()

    wait_until(lambda: read()["status"] == "failed", 30)
    assert text_of(read()) == "so far"
    assert ask(http, user="crashed", previous_response_id=noted["crashed"]).is_success


def test_the_console_counts_and_lists_its_turns(released_url, noted, engine, logs, tmp_path):
    tables = tomllib.loads(config_text(released_url, engine))
    tables["keys"].append({"name": "ops", "secret": ADMIN_SECRET, "admin": True})
    hour = int(noted["at"] // 3600 - 5) * 3600
    kept = (3600, hour, b'{"earlier":{"turns":7,"failed":2,"input_tokens":9,"first_delta":{"61":7}}}')
    with Adapter(tables, tmp_path) as adapter:
        adapter.write(tallies.keep, [kept], noted["at"])
        operator = Operator(adapter.url).sign_in()
        wait_until(lambda: operator.read("overview")["running_count"] == 0, 30)
        charged = text("SELECT id, status, input_tokens + coalesce(estimated_input, 0) FROM responses")
        turns = adapter.read(lambda tx: tx.rows(charged))
        deleted = adapter.read(lambda tx: tx.rows(text("SELECT input_tokens FROM deleted_turns")))
        failed = {name for name, status, _ in turns if status == "failed"}
        assert {row["turn"] for row in operator.read("threads", status="failed")["threads"]} == failed
        assert len(failed) == 2 and "deleted" in {status for _, status, _ in turns}
        for _ in range(2):  # before and after all its threads are deleted
            total = operator.read("overview")["all"]["total"]
            assert (total["turns"], total["failed"]) == (len(turns) + 7, len(failed) + 2)
            assert total["input_tokens"] == sum(tokens for *_, tokens in turns + deleted) + 9
            for row in operator.read("threads")["threads"]:
                assert operator.read(f"threads/{row['id']}")["turns"]
                operator.delete(f"threads/{row['id']}").raise_for_status()


def test_a_deleted_turn_takes_the_system_message_and_vars_that_it_set(http, noted, engine, released_url):
    shop = Shop(http, USER)
    shop.delete(noted["ids"]["first"])
    for after in ("failed", "fork", "second"):
        shop.say("Next", noted["ids"][after])
        assert (engine.last["vars"], engine.last["instructions"]) == ({}, "")
    wait_until_done(released_url)
    assert stored.tables_with(released_url, "Be brief.") == stored.tables_with(released_url, '"free"') == []


@pytest.mark.parametrize("folder", ["0003"], indirect=True)
def test_its_threads_can_be_read_whole(http, noted):
    def kinds(name):
        thread = Shop(http, USER).read(noted["ids"][name]).thread
        items = Shop(http, USER).get(f"/threads/{thread}/items", order="asc").json()["data"]
        return [item.get("role", item["type"]) for item in items]

    assert kinds("refused") == [
        "user",
        "assistant",
        "mcp_approval_request",
        "mcp_approval_response",
        "assistant",
    ]
    assert kinds("returned") == ["user", "function_call", "function_call_output", "assistant"]


def test_its_user_is_exported_and_erased(released_url, noted, engine, logs, tmp_path):
    tables = tomllib.loads(config_text(released_url, engine))
    tables["agents"]["a"]["delete_url"] = f"{engine.url}/delete"
    with Adapter(tables, tmp_path) as adapter:
        done = command(adapter, "export", "--key", "shop", "--user", USER, "--out", tmp_path / "a.zip")
        assert done.returncode == 0 and " 0 " not in done.stdout
        assert "agent m" in erase(adapter, USER, status=3).stdout
    assert {"s1", "s2"} <= {body["session_id"] for body in engine.deletes}
    assert stored.places_with(released_url, "lampe") == []


@pytest.mark.parametrize("folder", ["0003"], indirect=True)
def test_what_it_had_yet_to_remove_is_removed(released_url, noted, engine, logs, tmp_path):
    ids = {name: noted["ids"][name].removeprefix("resp_") for name in ("first", "second", "long", "cut_off")}
    hide = "UPDATE threads SET hidden = '{}' WHERE id = (SELECT thread_id FROM responses WHERE id = '{}')"
    with contextlib.closing(dbms_for(released_url).connect()) as connection:
        for statement in (
            hide.format("deleted", ids["first"]),  # a fork stands on its first response
            hide.format("a socket", ids["cut_off"]),
            f"UPDATE responses SET status = 'deleted', messages = context WHERE id = '{ids['long']}'",
            f"INSERT INTO leftovers VALUES ('{ids['long']}', -1, 0)",
            "INSERT INTO files VALUES ('broken', '', '', 'staged', '', '', '', 0, 0)",
        ):
            connection.execute(statement)
    with Adapter(tomllib.loads(config_text(released_url, engine)), tmp_path) as adapter:
        shop = Shop(adapter.http(), USER)
        assert [shop.get(f"/responses/{ids[name]}").status_code for name in ("first", "second")] == [200, 404]
        wait_until_done(released_url)
    left = (
        f"responses WHERE id IN ('{ids['second']}', '{ids['cut_off']}')",
        "message_parts",
        "files WHERE size = 0",
    )
    assert [stored.count(released_url, rows) for rows in left] == [0, 0, 0]
