"""One chat of a front end is one thread and one session, whatever the front end does to its messages."""

import pytest

from adapter.store.queries import threads
from tests.support.engine import DONE, failure, pause, text
from tests.support.shop import Shop, assistant, user

HEADER = "X-OpenWebUI-Chat-Id"


@pytest.fixture
def adapter(serve):
    return serve(key={"chat_header": HEADER})


class Chat:
    def __init__(self, adapter, engine, name="c1", **fields):
        self._http, self._engine, self._name, self._fields = adapter.http(), engine, name, fields

    def send(self, *texts, answer=None, status=200):
        """The texts are the user's and the assistant's in turn. Returns the session and its new history."""
        if answer:
            self._engine.script(*([text(answer), DONE] if isinstance(answer, str) else answer))
        messages = [(assistant if index % 2 else user)(said) for index, said in enumerate(texts)]
        body = {"model": "a", "messages": messages, **self._fields}
        reply = self._http.post("/chat/completions", json=body, headers={HEADER: self._name})
        assert reply.status_code == status, reply.text
        self.thread = reply.headers["x-thread-id"]
        return self._engine.session, self._engine.history


@pytest.fixture
def chat(adapter, engine):
    return Chat(adapter, engine)


def test_rewritten_and_dropped_messages_do_not_part_the_session(adapter, chat):
    chat.send("Context: a document\none", answer="A")
    assert chat.send("one", "A", "Context: a document\ntwo", answer="B") == ("s1", [])
    assert chat.send("1", "A", "2", "B", "three", answer="A") == ("s1", [])
    adapter.restart()
    assert chat.send("2", "B", "three", "A", "four") == ("s1", [])


def test_a_chat_is_its_keys_users_and_agents_own(adapter, engine, chat):
    chat.send("one")
    for other in ({"name": "c2"}, {"user": "eve"}, {"model": "b"}):
        assert Chat(adapter, engine, **other).send("one", "re: one", "two") == (None, ["one", "re: one"])


@pytest.mark.parametrize("answers", ["ABCDE", "AAAAA"])
def test_an_edit_forks_and_either_branch_goes_on(chat, answers):
    a, b, c, d, e = answers
    chat.send("one", answer=a)
    chat.send("one", a, "two", answer=b)
    assert chat.send("one", a, "edited", answer=c) == (None, ["one", a])
    assert chat.send("one", a, "two", b, "three", answer=d) == ("s1", [])
    assert chat.send("one", a, "edited", c, "three", answer=e) == ("s2", [])


def test_the_turns_that_branches_share_are_read_once(chat, monkeypatch):
    said = []
    for number in range(10):
        chat.send(*said, f"question {number}", answer=f"answer {number}")
        said += (f"question {number}", f"answer {number}")
    for branch in range(8):
        chat.send(*said, "again", answer=f"branch {branch}")
    read, decode = [], threads.decode_messages
    monkeypatch.setattr(threads, "decode_messages", lambda stored: read.append(stored) or decode(stored))

    assert chat.send(*said, "again", "branch 0", "and on") == ("s1", [])
    assert len(read) == 10 + 8


def test_a_typed_yes_reaches_the_pause_of_a_regenerated_opening(chat, engine):
    for name in ("p1", "p2"):
        chat.send("Refund order 7", answer=[pause(name, question="Refund?"), DONE])
    assert chat.send("Refund order 7", "Refund?", "yes") == ("s2", [])
    assert engine.last["resume"] == {"id": "p2", "approve": True, "text": "yes"}


@pytest.mark.parametrize("seen", ["", "Half"])
def test_a_failed_turns_text_is_not_history(chat, seen):
    chat.send("one", answer=[text(seen), failure()], status=424)
    assert chat.send("one", answer="A") == ("s1", [])
    chat.send("one", "A", "two", answer=[text(seen), failure()], status=424)
    assert chat.send("one", "A", "two", seen, "three", answer="C") == ("s1", [])
    assert chat.send("one", "A", "two", seen, "three", "C", "four") == ("s1", [])


def test_a_stopped_turn_goes_on_from_the_part_that_was_seen(adapter, engine, chat):
    shop = Shop(adapter.http())
    engine.hold("So far, so")
    with shop.running("one", headers={HEADER: "c1"}) as running:
        shop.cancel(running.id)
    assert chat.send("one", "So far", "two") == ("s1", [])


@pytest.mark.parametrize("title", ["A title", "Answer."])
def test_a_request_for_a_title_stays_out_of_the_chat(chat, title):
    chat.send("Context: a document\nRefund order 7", answer="Answer.")
    thread = chat.thread
    for _ in range(3):
        assert chat.send("Write a title for: user: Refund order 7 assistant: Answer.", answer=title) == (
            None,
            [],
        )
    assert chat.send("Refund order 7", "Answer.", "Thanks") == ("s1", [])
    assert chat.thread == thread


def test_a_request_for_a_title_stays_out_of_a_chat_that_has_only_failed(chat):
    chat.send("Refund order 7", answer=[failure()], status=424)
    assert chat.send("Write a title for: Refund order 7") == (None, [])


TITLE = "Write a title for <chat>Refund order 7</chat>"
WITH_DOCUMENT = "Context: a document\nRefund order 7"


@pytest.mark.parametrize("title", [TITLE, "Write a title for: Refund order 7"])
def test_a_chat_does_not_open_in_a_request_for_a_title_that_failed(chat, title):
    chat.send(title, answer=[failure()], status=424)
    assert chat.send("Refund order 7") == (None, [])


@pytest.mark.parametrize(
    ("opening", "title"), [(WITH_DOCUMENT, TITLE), ("Refund order 7", "Write a title for: Refund order 7")]
)
def test_after_an_outage_a_chat_goes_on_in_its_own_session(chat, opening, title):
    for prompt in (title, opening, title.replace("a title", "tags")):
        chat.send(prompt, answer=[failure()], status=424)
    assert chat.send("Refund order 7", "", "Hello?") == ("s2", [])


def test_a_title_that_came_first_does_not_take_the_answer_to_a_pause(chat, engine):
    for name, prompt in enumerate((TITLE, WITH_DOCUMENT, WITH_DOCUMENT, TITLE), 1):
        chat.send(prompt, answer=[pause(f"p{name}", question="Refund?"), DONE])
    assert chat.send("Refund order 7", "Refund?", "yes") == ("s3", [])
    assert engine.last["resume"]["id"] == "p3"


def test_a_request_to_go_on_with_an_answer_does_not_run_its_prompt_again(adapter, engine, chat):
    chat.send("one")
    body = {"model": "a", "messages": [user("one"), assistant("re: one")]}
    reply = adapter.http().post("/chat/completions", json=body, headers={HEADER: "c1"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "invalid_input")
    assert len(engine.requests) == 1
    assert chat.send("one", "re: one", "two", "") == ("s1", [])


def test_messages_that_the_agent_has_not_seen_are_seeded_once(chat):
    assert chat.send("zero", "By another model", "one") == (None, ["zero", "By another model"])
    earlier = ["zero", "By another model", "one", "re: one", "two", "By a third"]
    assert chat.send(*earlier, "three") == ("s1", ["two", "By a third"])
    assert chat.send(*earlier, "three", "re: three", "four") == ("s1", [])


def test_a_deleted_chat_begins_again(adapter, chat):
    chat.send("one")
    adapter.http().delete(f"/threads/{chat.thread}")
    assert chat.send("one", "re: one", "two") == (None, ["one", "re: one"])


def test_only_an_edit_of_the_last_answer_reaches_the_agent(chat):
    chat.send("one")
    chat.send("one", "re: one", "two")
    assert chat.send("one", "edited", "two", "re: two", "three") == ("s1", [])
    earlier = ["one", "re: one", "two", "re: two", "three", "edited"]
    assert chat.send(*earlier, "four") == (None, earlier)
