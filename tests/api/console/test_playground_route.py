"""The playground's route: the public API as a chosen key, with the engine's side of the turn."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapter.console import live_trace
from tests.api.guarding.service import GuardService
from tests.support.adapter import SECRET
from tests.support.console import ADMIN_SECRET, KEYS, Operator, lines_of
from tests.support.engine import DONE, Hold, failure, text, tool
from tests.support.processes import wait_until


def table_of(reply):
    """Each row, with the types of the events that it became."""
    rows = list({row["index"]: row for row in lines_of(reply, "row")}.values())
    made = [[] for _ in rows]
    for event in lines_of(reply, "event")[2:]:
        at = max(row["index"] for row in rows if row["first_event"] <= event["sequence_number"])
        made[at].append(event["type"].removeprefix("response."))
    return [(row["kind"], row.get("events"), types) for row, types in zip(rows, made, strict=True)]


def test_each_engine_event_stands_beside_what_it_became(operator, engine):
    engine.script(text("a"), {"type": "novel"}, *tool(), text("b"), DONE)
    assert table_of(operator.play()) == [
        ("request", [], []),
        ("reply", [], []),
        ("frame", ['session "s1"'], []),
        ("frame", ['text "a"'], ["output_item.added", "content_part.added", "output_text.delta"]),
        ("frame", [], []),
        ("frame", ['toolcall id="c1" name="weather" arguments="{\\"city\\":\\"Oslo\\"}"'], []),
        ("frame", ['toolresult id="c1" output="sunny"'], []),
        ("frame", ['text "b"'], ["output_text.delta"]),
        ("frame", ["done"], []),
        ("end", None, ["output_text.done", "content_part.done", "output_item.done", "completed"]),
    ]


def test_the_events_are_the_ones_that_the_chosen_key_can_read(adapter, operator, engine):
    reply = operator.play("hello", key="other", user="ana", vars={"plan": "pro"})
    url = f"/responses/{reply.headers['x-response-id']}?user=ana&stream=true"
    replayed = [
        line[6:] for line in adapter.http(secret="other").get(url).text.split("\n") if line[:7] == "data: {"
    ]
    assert lines_of(reply, "event")[2:-1] == [json.loads(line) for line in replayed[2:-1]]
    assert adapter.http().get(url).status_code == 404
    assert reply.headers["x-request-id"] == reply.headers["x-response-id"].replace("resp_", "req_")
    assert json.loads(lines_of(reply, "row")[0]["body"]) == engine.last
    assert (engine.last["key"], engine.last["user"], engine.last["vars"]) == ("other", "ana", {"plan": "pro"})


def test_the_apis_refusals_come_through(serve, engine):
    operator = Operator(serve(keys=[{**KEYS[0], "agents": ["b"]}, KEYS[-1]]).url).sign_in()
    replies = [
        operator.play(),
        operator.play(agent="b", vars=[1]),
        operator.play(key="x"),
        operator.play(agent="x"),
    ]
    assert [(reply.status_code, reply.json()["error"]["code"]) for reply in replies] == [
        (404, "agent_not_found"),
        (400, "invalid_vars"),
        (400, "invalid_value"),
        (400, "invalid_value"),
    ]
    assert engine.requests == []


def test_the_keys_rules_and_limits_apply(serve, engine):
    reject = {"status": 403, "code": "no_swearing", "message": "Please."}
    rules = [{"name": "polite", "keys": ["shop"], "when": 'prompt.contains("darn")', "reject": reject}]
    keys = [{**KEYS[0], "limits": {"tokens_per_day": 1}}, *KEYS[1:]]
    operator = Operator(serve(keys=keys, rules=rules).url).sign_in()
    replies = [operator.play("darn"), operator.play("darn", key="other"), operator.play(), operator.play()]
    assert [reply.status_code for reply in replies] == [403, 200, 200, 429]
    assert operator.read("overview")["rule_hits"] == [{"rule": "polite", "on": "input", "hits": 1}]
    assert len(engine.requests) == 2


def test_no_secret_reaches_the_page_and_no_cookie_the_engine(serve, engine):
    agent = {
        "headers": {"authorization": "Bearer engine-secret"},
        "vars": {"db_password": "hunter2"},
        "forward_headers": ["cookie", "x-csrf-token"],
        "expose_errors": True,
        "show": ["tools"],
    }
    keys = [{**KEYS[0], "vars": {"crm_token": "locked-secret"}}, KEYS[-1]]
    operator = Operator(serve(agent=agent, keys=keys).url).sign_in()
    secrets = ["engine-secret", "hunter2", "locked-secret", SECRET, ADMIN_SECRET]
    quoted = " ".join(secrets)
    call = {"type": "tool_call", "id": "c2", "name": "fetch", "arguments": {"with": quoted}}
    failed_call = {"type": "tool_result", "id": "c2", "error": quoted}
    engine.script(*tool(output=quoted), call, failed_call, failure(f"refused: {quoted}"))
    reply = operator.play()
    paths = (f"threads/{reply.headers['x-thread-id']}", f"turns/{reply.headers['x-response-id']}", "overview")
    for shown in (reply.text, *(operator.get(path).text for path in paths)):
        assert "refused: [hidden] [hidden]" in shown
        assert [secret for secret in secrets if secret in shown] == []
    assert engine.last["vars"] == {"db_password": "hunter2", "crm_token": "locked-secret"}
    assert not {"cookie", "x-csrf-token"} & {name.lower() for name in engine.headers[-1]}


def test_rows_come_while_the_engine_is_silent_and_the_turn_outlives_the_page(adapter, operator, engine):
    engine.script(hold := Hold(), text("late"), DONE)
    body = {"model": "a", "input": "hi", "stream": True}
    with operator.stream("POST", "playground?key=shop&agent=a", json=body) as reply:
        assert any("session" in line for line in reply.iter_lines())
    hold.release()
    path = f"turns/{reply.headers['x-response-id']}"
    wait_until(lambda: operator.read(path)["status"] == "completed")
    assert operator.read(path)["items"][0]["text"] == "late"


def test_a_stream_is_resumed_as_its_own_key_and_user_with_its_remarks(serve, engine):
    operator = Operator(serve(keys=KEYS, agent={"show": ["reasoning", "progress"]}).url).sign_in()
    engine.script(
        {"type": "reasoning", "delta": "hm"}, {"type": "progress", "text": "Looking"}, text("a"), DONE
    )
    first = operator.play(user="ana")

    def resume(**changed):
        query = {"key": "shop", "agent": "a", "user": "ana", "id": first.headers["x-response-id"]}
        return operator.get("playground", params=query | {"starting_after": 4} | changed)

    rest = resume()
    assert lines_of(rest, "event")[:-1] == lines_of(first, "event")[5:-1]
    assert lines_of(rest, "progress") == lines_of(first, "progress") == [1]
    assert lines_of(rest, "row") == []
    wrong = [{"key": "other"}, {"user": "bo"}, {"id": "../threads"}, {"starting_after": "x"}]
    assert [resume(**each).status_code for each in wrong] == [404, 404, 400, 400]
    operator.cookies.clear()
    assert resume().status_code == 401


def test_a_long_exchange_is_cut_and_the_answer_is_not(operator, engine, monkeypatch):
    monkeypatch.setattr(live_trace, "MOST_ROWS", 10)
    engine.script(*[text("x")] * 50, DONE)
    table = table_of(operator.play())
    assert [kind for kind, _, _ in table[9:]] == ["frame", "cut", "end"]
    assert table[10][2] == ["output_text.delta"] * 43


def test_a_reply_that_is_not_streamed_comes_as_it_is(operator):
    assert operator.play("hi", stream=False).json()["output"][0]["content"][0]["text"] == "re: hi"


def post(operator, idempotency_key, **query):
    body = None if "withdraw" in query else {"model": "a", "input": "hi", "stream": True, "user": "ana"}
    query = {"key": "shop", "agent": "a", "user": "ana"} | query
    return operator.post("playground", params=query, json=body, headers={"idempotency-key": idempotency_key})


def test_a_request_runs_once_and_is_found_by_its_idempotency_key(operator, engine):
    first, again = (post(operator, "k").headers["x-response-id"] for _ in range(2))
    assert post(operator, "k", withdraw="true").json() == {"id": first} == {"id": again}
    assert len(engine.requests) == 1
    for stranger in ({"key": "other"}, {"user": "bo"}):
        assert post(operator, "k", withdraw="true", **stranger).json() == {"id": None}
    assert [post(operator, bad, withdraw="true").status_code for bad in ("", "k" * 257)] == [400, 400]


def test_a_withdrawn_request_never_runs_even_if_it_had_arrived(serve, engine):
    with GuardService() as guard, ThreadPoolExecutor() as pool:
        operator = Operator(serve(keys=KEYS, rules=[guard.rule(on=["input"])]).url).sign_in()
        guard.open.clear()
        held = pool.submit(post, operator, "k")
        wait_until(lambda: guard.calls)
        assert [post(operator, "k", withdraw="true").json() for _ in range(2)] == [{"id": None}] * 2
        guard.open.set()
        assert [held.result().status_code, post(operator, "k").status_code] == [409, 409]
    assert engine.requests == []


def each_use(operator, response_id, **chosen):
    """What sending, withdrawing and resuming are answered with."""
    query = {"key": "shop", "agent": "a", "user": "ana", "id": response_id} | chosen
    replies = [post(operator, "k", **chosen), post(operator, "k", withdraw="true", **chosen)]
    replies.append(operator.get("playground", params=query))
    return [(reply.status_code, reply.json()["error"]) for reply in replies]


def test_a_key_or_an_agent_that_is_not_seen_does_not_exist(serve, engine):
    lead = {"name": "lead", "secret": "lead-secret", "admin": True, "sees": ["other", "watch"]}
    watch = {"name": "watch", "secret": "watch-secret", "role": "viewer"}
    adapter = serve(keys=[KEYS[0], {**KEYS[1], "agents": ["b"]}, KEYS[2], lead, watch])
    theirs = post(Operator(adapter.url).sign_in(), "k").headers["x-response-id"]
    operator = Operator(adapter.url).sign_in("lead-secret")
    for unseen, unknown in [
        ({"key": "shop", "agent": "b"}, {"key": "x", "agent": "b"}),
        ({"key": "other", "agent": "a"}, {"key": "other", "agent": "x"}),
    ]:
        refusals = each_use(operator, theirs, **unseen)
        assert refusals == each_use(operator, theirs, **unknown)
        assert [status for status, _ in refusals] == [400] * 3
    assert len(engine.requests) == 1
    assert operator.play(key="other", agent="b").status_code == 200


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"role": "viewer"}, (403, "role_not_allowed")),
        ({"role": "metrics"}, (403, "role_not_allowed")),
        ({"expires": "2020-01-01"}, (401, "key_expired")),
    ],
)
def test_a_key_that_cannot_call_the_api_cannot_be_chosen(adapter, operator, engine, change, refusal):
    response_id = post(operator, "k").headers["x-response-id"]
    adapter.reload(keys=[KEYS[0] | change, *KEYS[1:]])
    assert [(status, error["code"]) for status, error in each_use(operator, response_id)] == [refusal] * 3
    assert len(engine.requests) == 1


def test_resuming_is_logged_with_who_did_it(operator, logs):
    response_id = operator.play().headers["x-response-id"]
    operator.get("playground", params={"key": "shop", "agent": "a", "id": response_id}).raise_for_status()
    [line] = [line for line in logs if line["event"] == "console_playground_resume"]
    assert (line["admin"], line["key"], line["response_id"]) == ("ops", "shop", response_id)
