"""An operator who sees one key reaches no thread, turn or file of another, and each look is logged."""

import time

import pytest

from adapter.model.ids import new_id
from adapter.store.console import browse, failures, teams, word_search
from tests.support.console import KEYS, Operator, old_turn, store_old_turns
from tests.support.engine import DONE, failure
from tests.support.serving import ask

VIEWER = {"name": "shop-viewer", "secret": "viewer-secret-0123456789", "role": "viewer", "sees": ["shop"]}
ADMIN = {"name": "shop-admin", "secret": "shop-admin-secret-0123456789", "admin": True, "sees": ["shop"]}


@pytest.fixture
def adapter(serve):
    return serve(keys=[*KEYS, VIEWER, ADMIN], agent={"client_tools": True})


@pytest.fixture
def viewer(adapter):
    return Operator(adapter.url).sign_in(VIEWER["secret"])


@pytest.fixture(params=["small", "many users", "large"])
def size(request, monkeypatch):
    """Each way in which a team's rows are found, with calls that look through little."""
    monkeypatch.setattr(browse, "THREADS_PER_CALL", 20)
    monkeypatch.setattr(word_search, "MESSAGES_PER_CALL", 20)
    monkeypatch.setattr(failures, "TURNS_PER_CALL", 20)
    monkeypatch.setattr(teams, "MESSAGES_PER_CALL", 20)
    if request.param != "small":
        monkeypatch.setattr(teams, "SMALL" if request.param == "large" else "MOST_OWNERS", 1)
    return request.param


def pages(operator, **filters):
    found = [operator.read("threads", **filters)]
    while found[-1]["next"]:
        found.append(operator.read("threads", **filters, after=found[-1]["next"]))
    return found


def fill(store_url):
    """Two old turns of the shop, under a hundred of another team."""
    now, statuses = time.time(), ("completed", "failed")
    own = [old_turn(now - 999 + n, prompt=f"lamp {it}", status=it, user=it) for n, it in enumerate(statuses)]
    others = [
        old_turn(now - 900 + n, key="other", prompt="lamp merger", status=it, user=it)
        for n, it in enumerate(statuses * 50)
    ]
    store_old_turns(store_url, own + others)


def test_no_filter_or_search_lists_another_teams_rows(viewer, operator, store_url, size):
    fill(store_url)
    both = ["lamp failed", "lamp completed"]
    for filters, wanted in [
        ({}, both),
        ({"agent": "a"}, both),
        ({"key": "shop"}, both),
        ({"user": "failed"}, both[:1]),
        ({"status": "failed"}, both[:1]),
        ({"status": "completed"}, both[1:]),
        ({"q": "lamp"}, both),
        ({"q": "lamp", "status": "failed"}, both[:1]),
        ({"q": "lamp", "user": "completed", "agent": "a"}, both[1:]),
        ({"q": "merger"}, []),
        ({"key": "other"}, []),
        ({"key": "other", "status": "failed"}, []),
        ({"key": "other", "q": "lamp", "user": "completed", "agent": "a"}, []),
    ]:
        found = pages(viewer, **filters)
        assert [row["preview"] for page in found for row in page["threads"]] == wanted, filters
        assert size != "small" or len(found) == 1, filters

    theirs = [row for page in pages(operator, q="merger") for row in page["threads"]]
    cursors = str([page["next"] for it in ("", "failed") for page in pages(viewer, status=it)])
    assert len(theirs) == 100
    assert not any(row["turn"][-12:] in cursors for row in theirs)
    assert pages(viewer, q="merger") == pages(viewer, q="unsaid")
    assert pages(viewer, key="other") == pages(viewer, key="nobody")


def test_a_small_teams_failures_are_found_all_along_its_threads_and_forks(adapter, viewer, engine):
    http, failed = adapter.http(), []
    first = ask(http).json()["id"]
    for _ in range(2):
        thread = {"x-thread-id": ask(http, previous_response_id=first).headers["x-thread-id"]}
        engine.script(failure())
        failed.append(ask(http, headers=thread).headers["x-response-id"])
        ask(http, "again", headers=thread)
    assert [f"resp_{row['turn']}" for row in viewer.read("threads", status="failed")["threads"]] == failed[
        ::-1
    ]


def test_another_teams_id_is_answered_as_one_that_never_was(adapter, viewer, operator, engine):
    other, admin = adapter.http(secret="other"), Operator(adapter.url).sign_in(ADMIN["secret"])
    file = {"type": "input_file", "filename": "plan.txt", "file_data": "bm9ydGg="}
    engine.script({"type": "function_call", "id": "e1", "name": "look", "arguments": {}}, DONE)
    tools = [{"type": "function", "name": "look", "parameters": {}}]
    first = ask(other, [{"role": "user", "content": [file]}], tools=tools)
    thread, response = first.headers["x-thread-id"], first.json()
    turn, call = response["id"].removeprefix("resp_"), response["output"][0]
    inline = operator.read(f"turns/{turn}")["prompt"]["files"][0]["id"]
    upload = other.post("/files", files={"file": ("a.txt", b"a")}, data={"purpose": "user_data"}).json()["id"]
    revisit = other.get(f"/responses/resp_{turn}").headers["x-request-id"]
    hold = engine.hold()
    with other.stream("POST", "/responses", json={"model": "a", "input": "slow", "stream": True}) as slow:
        hold.wait_until_reached()
    running = slow.headers["x-response-id"]

    assert viewer.read("threads", status="in_progress")["threads"] == []
    for pasted in [thread, turn, response["id"], f"chatcmpl-{turn}", revisit, call["id"], call["call_id"]]:
        assert "open" in operator.read("threads", q=pasted)
        assert viewer.read("threads", q=pasted) == viewer.read("threads", q=new_id())
    for method, path, name in [
        ("GET", "threads/{}", thread),
        ("GET", "turns/{}", turn),
        ("GET", "files/{}", inline),
        ("GET", "files/{}", upload),
        ("POST", "turns/{}/cancel", running),
        ("DELETE", "turns/{}", turn),
        ("DELETE", "threads/{}", thread),
    ]:
        for client in (viewer, admin):
            real, never = (client.request(method, path.format(it)) for it in (name, new_id()))
            assert (real.status_code, real.json()) == (never.status_code, never.json()), path
        done = operator.request(method, path.format(name))
        assert done.is_success
        assert method != "POST" or done.json() == {"cancelled": True}


def test_a_turn_of_another_thread_does_not_move_the_window(adapter, viewer, monkeypatch):
    monkeypatch.setattr("adapter.console.thread.TURNS_PER_PAGE", 1)
    theirs, first = ask(adapter.http(secret="other")).json()["id"], ask(adapter.http())
    ask(adapter.http(), previous_response_id=first.json()["id"])
    for sought, depth in [(first.json()["id"], 1), (theirs, 2), (new_id(), 2)]:
        shown = viewer.read(f"threads/{first.headers['x-thread-id']}", turn=sought.removeprefix("resp_"))
        assert [turn["depth"] for turn in shown["turns"]] == [depth]


def test_the_log_says_who_looked_but_not_for_what_and_polling_adds_nothing(adapter, viewer, operator, logs):
    reply = ask(adapter.http(), "lamp", user="ana").headers
    thread, turn = reply["x-thread-id"], reply["x-response-id"]
    logs.clear()
    viewer.read("threads", user="ana")
    viewer.read("threads", q="lamp")
    viewer.read("threads", q="shade")
    for _ in range(3):
        operator.read("threads", q="lamp", after="9~~")
        viewer.read(f"threads/{thread}", **{"from": 1})
        viewer.read(f"turns/{turn}")
    operator.read(f"threads/{thread}")
    looks = [line for line in logs if line["event"].startswith("console_")]
    assert [
        (it["event"], it["admin"], it.get("thread_id") or it.get("response_id") or it["filters"])
        for it in looks
    ] == [
        ("console_list", "shop-viewer", "user"),
        ("console_search", "shop-viewer", ""),
        ("console_search", "shop-viewer", ""),
        ("console_search", "ops", ""),
        ("console_open_thread", "shop-viewer", thread),
        ("console_open_turn", "shop-viewer", turn),
        ("console_open_thread", "ops", thread),
    ]
    assert not any(word in str(logs) for word in ("lamp", "'ana'", "shade"))
