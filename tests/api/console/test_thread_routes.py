"""One thread, as an operator reads, cancels and deletes it."""

import json
from unittest.mock import ANY

import pytest

from adapter.console import thread as thread_routes
from tests.support.console import KEYS, Operator
from tests.support.engine import DONE, failure, text, tool
from tests.support.serving import ask


@pytest.fixture
def say(adapter):
    """Gives the turn's and its thread's ids."""
    http = adapter.http()

    def say(prompt, after=None, **more):
        body = {"model": "a", "input": prompt, "user": "ana", "previous_response_id": after, "stream": True}
        with http.stream("POST", "/responses", json=body | more) as reply:
            if prompt != "slow":
                reply.read()
        return reply.headers["x-response-id"].removeprefix("resp_"), reply.headers["x-thread-id"]

    return say


def prompts(thread):
    return [turn["prompt"] and turn["prompt"]["text"] for turn in thread["turns"]]


def test_it_shows_what_the_caller_was_not_shown(operator, engine, say):
    usage = {"type": "usage", "input_tokens": 7, "output_tokens": 1}
    engine.script({"type": "reasoning", "delta": "hm"}, *tool(), text("Sunny."), usage, DONE)
    file = {"type": "input_file", "filename": "a.txt", "file_data": "aGk="}
    asked = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": [file]}]
    first, thread_id = say(asked, vars={"plan": "pro"})
    engine.script(text("Let me"), failure("disk full"))
    say("again", first)

    thread = operator.read(f"threads/{thread_id}")
    good, bad = thread["turns"]
    assert (thread["key_name"], thread["end_user"], thread["session_id"]) == ("shop", "ana", "s1")
    assert json.loads(thread["vars"]) == {"plan": "pro"}
    assert [seed["text"] for seed in good["seeds"]] == ["Hello"]
    assert good["prompt"]["files"] == [{"id": ANY, "name": "a.txt", "size": 2}]
    call = {"name": "weather", "status": "completed", "arguments": '{"city":"Oslo"}', "output": "sunny"}
    plain = {"phase": None, "refusal": False, "json": False, "annotations": []}
    assert good["items"] == [
        {"type": "reasoning", "text": "hm", "progress": False, "hidden": True},
        {"type": "mcp_call", **call, "hidden": True},
        {"type": "message", "text": "Sunny.", "hidden": False, **plain},
    ]
    assert (good["input_tokens"], good["output_tokens"], good["failure"]) == (7, 1, None)
    assert 0 < good["first_delta_seconds"] <= good["seconds"]
    assert (bad["status"], bad["failure"]["code"], bad["failure"]["detail"]) == (
        "failed",
        "upstream_error",
        "disk full",
    )
    assert "disk full" not in bad["failure"]["message"]


def test_a_fork_and_its_source_name_each_other(operator, say):
    first, source = say("one")
    say("two", first)
    _, fork = say("other two", first)
    assert [(it["id"], it["fork_depth"]) for it in operator.read(f"threads/{source}")["forks"]] == [(fork, 1)]
    shown = operator.read(f"threads/{fork}")
    assert (shown["parent_id"], prompts(shown)) == (source, ["one", "other two"])
    assert [(turn["thread_id"], turn["reseed"]) for turn in shown["turns"]] == [(source, ""), (fork, "fork")]


def test_a_long_thread_comes_in_pages(operator, say, monkeypatch):
    monkeypatch.setattr(thread_routes, "TURNS_PER_PAGE", 2)
    ids = [None]
    for prompt in "12345":
        turn, thread = say(prompt, ids[-1])
        ids.append(turn)
    windows = [{}, {"to": 3}, {"turn": ids[5]}, {"turn": ids[3]}, {"turn": ids[1]}, {"from": 5, "to": 9}]
    pages = ["".join(prompts(operator.read(f"threads/{thread}", **window))) for window in windows]
    assert pages == ["45", "23", "45", "34", "12", "5"]


def test_a_huge_answer_is_cut(operator, engine, say):
    engine.script(text("x" * 100_005), DONE)
    (item,) = operator.read(f"turns/{say('hi')[0]}")["items"]
    assert item["text"] == "x" * 100_000 + "\n[5 more characters are not shown]"


def test_cancel_stops_the_engine_and_is_logged(operator, engine, say, logs):
    hold = engine.hold()
    turn, thread = say("slow")
    hold.wait_until_reached()
    assert operator.read(f"threads/{thread}")["status"] == "in_progress"
    assert operator.post(f"turns/{turn}/cancel").json() == {"cancelled": True}
    assert operator.post(f"turns/{turn}/cancel").json() == {"cancelled": False}
    assert operator.read(f"threads/{thread}")["status"] == "cancelled"
    assert len(engine.await_cancels()) == 1
    logged = next(line for line in logs if line["event"] == "console_cancel")
    assert (logged["admin"], logged["response_id"]) == ("ops", f"resp_{turn}")


def test_a_deleted_turn_is_gone_for_the_caller_and_the_engine(adapter, operator, engine, say):
    first, thread = say("private")
    second, _ = say("two", first)
    operator.delete(f"turns/{first}").raise_for_status()
    assert "private" not in operator.get(f"threads/{thread}").text
    assert [turn["status"] for turn in operator.read(f"threads/{thread}")["turns"]] == [
        "deleted",
        "completed",
    ]
    assert operator.delete(f"turns/{first}").status_code == 404
    assert adapter.http().get(f"/responses/{first}?user=ana").status_code == 404
    say("three", second)
    assert engine.history == ["two", "re: two"]


def test_deleting_a_thread_cancels_its_turn_and_leaves_nothing(adapter, operator, engine, say):
    first, thread = say([{"role": "user", "content": "seeded"}, {"role": "user", "content": "one"}])
    hold = engine.hold()
    say("slow", first)
    hold.wait_until_reached()
    assert operator.delete(f"threads/{thread}").json() == {"gone": [thread], "changed": []}
    assert len(engine.await_cancels()) == 1
    assert operator.get(f"threads/{thread}").status_code == 404
    assert operator.read("threads")["threads"] == operator.read("threads", q="seeded")["threads"] == []
    assert adapter.http().get(f"/responses/{first}?user=ana").status_code == 404


def test_deleting_a_thread_leaves_what_its_fork_stands_on(operator, say):
    first, source = say("one")
    say("two", first)
    _, fork = say("other two", first)
    assert operator.delete(f"threads/{source}").json()["gone"] == []
    assert prompts(operator.read(f"threads/{source}")) == ["one"]
    assert prompts(operator.read(f"threads/{fork}")) == ["one", "other two"]


@pytest.mark.parametrize("path", ["threads/nonsense", "turns/nonsense", "threads/%00", "files/nonsense"])
def test_what_is_no_id_is_not_found(operator, path):
    assert operator.get(path).status_code == 404


def test_only_an_operator_downloads_a_file_and_never_as_a_page(adapter, operator, say, logs):
    file = {"type": "input_file", "filename": "a.html", "file_data": "data:text/html;base64,PGI+"}
    turn, _ = say([{"role": "user", "content": [file]}])
    path = f"files/{operator.read(f'turns/{turn}')['prompt']['files'][0]['id']}"
    reply = operator.get(path)
    assert (reply.content, reply.headers["content-security-policy"]) == (b"<b>", "sandbox")
    assert reply.headers["content-disposition"].startswith("attachment")
    assert [line["admin"] for line in logs if line["event"] == "console_download"] == ["ops"]
    assert Operator(adapter.url).get(path).status_code == 401
    operator.delete(f"turns/{turn}")
    assert operator.get(path).status_code == 404


def test_a_long_output_is_one_and_a_huge_schema_is_only_named(serve, engine):
    adapter = serve(keys=KEYS, agent={"client_tools": True})
    http, operator = adapter.http(), Operator(adapter.url).sign_in()
    tools = [{"type": "function", "name": "read", "parameters": {}}]
    engine.script({"type": "function_call", "id": "e1", "name": "read", "arguments": {}}, DONE)
    (call,) = ask(http, tools=tools).json()["output"]
    given = {"type": "function_call_output", "call_id": call["call_id"], "output": "x" * 600_000}
    wanted = {"type": "json_schema", "name": "big", "schema": {"description": "y" * 70_000}}
    turn = operator.read(f"turns/{ask(http, [given], tools=tools, text={'format': wanted}).json()['id']}")
    cut = "x" * 100_000 + "\n[500,000 more characters are not shown]"
    assert (turn["outputs"], turn["tools"]) == ([{"name": "read", "output": cut}], [{"name": "read"}])
    assert turn["format"] == {"type": "json_schema", "name": "big"}
    assert "turn" in operator.read("threads", q=call["call_id"])["open"]
