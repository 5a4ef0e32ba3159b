"""A mapping's [resume] and [delete]."""

import httpx
import pytest

from tests.engines.calls import answer, approval_requests, say
from tests.engines.mapped.turns import failure, with_files
from tests.engines.replay import sent, sse
from tests.support.processes import wait_until

RULES = """
request.body = { q = "{{ prompt }}", chat = "{{ session_id }}", files = "{{ files.map(file, file.name) }}" }
resume = { url = "/runs/{{ previous.run }}", body = { all = "{{ answers }}", chat = "{{ session_id }}" } }
rules = [
  { save.run = "event.run" },
  { when = "has(event.say)", text = "event.say" },
  { when = "has(event.ask)", save.asks = "(saved.asks == null ? [] : saved.asks) + [event]" },
  { when = "event == 'wait'", each = "saved.asks", pause = { id = "item.ask", name = "'refund'" } },
  { when = "event == 'crash'", error = "'it crashed'" },
  { when = "event == 'end'", done = true },
]
"""
MAPPING = f"""{RULES}
session = {{ minted_by = "adapter", lost = "reply.status == 410" }}
delete.url = "/chats/{{{{ session_id }}}}"
"""
PAUSE = ({"run": "r/1"}, {"ask": "a"}, {"ask": "b"}, "wait")


@pytest.fixture
def routes(router):
    router.post("/api", name="request").mock(side_effect=lambda _: sse(*PAUSE))
    router.post(path__startswith="/api/runs/", name="resume").mock(
        side_effect=lambda _: sse({"say": "Done"}, "end")
    )
    router.delete(path__startswith="/api/chats/", name="delete").respond(204)
    return router


def decisions(routes):
    keys = ("id", "approve", "typed", "further_words")
    return [tuple(each[key] for key in keys) for each in sent(routes["resume"])["all"]]


def deleted(routes):
    return [call.request.url.path.rpartition("/")[2] for call in routes["delete"].calls]


@pytest.mark.parametrize(
    ("mapping", "stateless"),
    [(MAPPING, False), (MAPPING, True), (RULES, False)],
    ids=["kept", "stateless", "none"],
)
def test_answers_go_to_the_run_that_paused_whether_or_not_there_is_a_session(
    connect, routes, mapping, stateless
):
    client = connect(mapping, stateless=stateless)
    paused = say(client, "refund a b")
    given = answer(paused, True)
    given[1] |= {"approve": False, "reason": "too much"}
    assert deleted(routes) == []

    resumed = say(client, given, paused)

    assert resumed.output_text == "Done"
    assert routes["resume"].calls.last.request.url.raw_path == b"/api/runs/r%2F1"
    chat = sent(routes["request"])["chat"]
    assert sent(routes["resume"])["chat"] == chat
    assert decisions(routes) == [("a", True, False, ""), ("b", False, False, "too much")]
    wait_until(lambda: (chat in deleted(routes)) == stateless)
    say(client, "again", resumed)
    assert (routes["request"].call_count, routes["resume"].call_count) == (2, 1)


@pytest.mark.parametrize(
    ("words", "approve", "further"),
    [("Yes!", True, ""), ("No.", False, ""), ("no, wait", False, "no, wait"), ("why?", None, "why?")],
)
def test_a_typed_reply_is_a_decision_and_whatever_else_it_says(connect, routes, words, approve, further):
    client = connect(MAPPING)
    say(client, words, say(client, "refund a b"))
    assert decisions(routes) == [(id, approve, True, further) for id in "ab"]
    assert routes["request"].call_count == 1


def test_words_that_a_resume_cannot_carry_wait_for_the_runs_end_and_then_follow(connect, routes):
    client = connect(MAPPING.replace("resume = {", 'resume = { then_say = "true",'))
    paused = say(client, "refund a b")
    routes["resume"].side_effect = [sse({"ask": "c"}, "wait"), sse({"say": "Done"}, "end")]
    routes["request"].side_effect = [sse({"say": "Because."}, "end")]

    again = say(client, "why?", paused)
    assert routes["request"].call_count == 1

    assert say(client, "yes", again).output_text == "Done\n\nBecause."
    assert sent(routes["request"]) == sent(routes["request"], 0) | {"q": "why?"}


def test_a_resumed_run_can_pause_again_and_is_followed_and_cancelled_by_its_earlier_id(connect, routes):
    more = 'follow.url = "/log/{{ answer == null ? saved.run : previous.run }}"\n'
    more += 'cancel.url = "/stop/{{ previous.task }}"'
    client = connect(MAPPING.replace("{ save.run", '{ save.task = "event.task", save.run') + more)
    routes["request"].mock(side_effect=lambda _: httpx.Response(202, json={"run": "1", "task": "t"}))
    routes["resume"].mock(side_effect=lambda _: httpx.Response(202, json={}))
    routes.get("/api/log/1").mock(side_effect=[sse({"ask": "a"}, "wait"), sse({"ask": "b"}, "wait"), sse()])
    stop = routes.post("/api/stop/t").respond(204)

    again = say(client, answer(paused := say(client, "hi"), True), paused)
    failure(client, answer(again, True), again)

    assert [sent(routes["resume"], call)["all"][0]["id"] for call in (0, 1)] == ["a", "b"]
    assert wait_until(lambda: stop.called)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (with_files("no", ("a.txt", "text/plain", b"a")), "a.txt"),
        ([{"role": "assistant", "content": "Well?"}, {"role": "user", "content": "no"}], "Well?"),
    ],
)
def test_a_reply_with_more_than_resume_can_carry_goes_to_a_new_session(connect, routes, given, kept):
    client = connect(MAPPING)

    say(client, given, say(client, "hi"))

    first, second = (sent(routes["request"], call) for call in (0, 1))
    assert first["chat"] != second["chat"] and not routes["resume"].called
    assert "<user>hi</user>" in second["q"] and kept in str(second)


def test_a_session_that_is_lost_in_a_pause_gets_no_approval_but_takes_a_message(connect, routes):
    client = connect(MAPPING)
    routes["resume"].mock(side_effect=lambda _: httpx.Response(410))
    one, other = say(client, "first"), say(client, "second")

    assert "has lost the session that asked" in failure(client, answer(one, True), one)[0]
    assert approval_requests(say(client, "never mind", other))
    assert "<user>second</user>" in sent(routes["request"])["q"]


@pytest.mark.parametrize("end", ["crash", "silence"])
def test_the_session_of_a_first_turn_that_fails_is_deleted(connect, routes, end):
    routes["request"].mock(side_effect=lambda _: sse(end))
    failure(connect(MAPPING))
    assert wait_until(lambda: deleted(routes)) == [sent(routes["request"])["chat"]]


def test_a_threads_session_outlasts_a_turn_that_fails_and_goes_with_the_thread(connect, routes):
    routes["request"].mock(side_effect=[sse({"say": "Hi"}, "end"), sse("crash")])
    client = connect(MAPPING)
    failure(client, "again", first := say(client, "hi"))
    assert deleted(routes) == []

    client.responses.delete(first.id)

    assert wait_until(lambda: deleted(routes)) == [sent(routes["request"])["chat"]]


def test_a_delete_that_fails_is_logged_and_tried_again(connect, routes, logs):
    routes["request"].mock(side_effect=lambda _: sse({"say": "Hi"}, "end"))
    routes["delete"].mock(side_effect=[httpx.Response(500), httpx.Response(204)])

    assert say(connect(MAPPING, stateless=True), "hi").output_text == "Hi"
    wait_until(lambda: routes["delete"].call_count == 2)
    assert [line["detail"] for line in logs if line["event"] == "session_not_deleted"] == ["HTTP 500: "]
