"""How a task is found and joined, with made-up agents for what a real one does only by chance."""

import asyncio
import json
import time
from datetime import UTC, datetime

import httpx
import pytest

from adapter.config.limits import Limits
from adapter.engines import Answer, Bookmark, Done, EngineError, Link, Memo, Pause
from adapter.engines.answer.builder import AnswerBuilder
from adapter.engines.connectors.a2a import following, joining
from adapter.engines.driver import Driver
from adapter.engines.errors import ConnectionLost, RunNotFound
from adapter.engines.toolkit.strands_interrupts import HAND_OFF
from adapter.model.ids import new_id
from adapter.model.trace import Trace
from adapter.turns.journal import Journal
from adapter.turns.running.recorder import Recorder
from tests.engines.replay import HEADER, Connector, attachment, only, sse, turn
from tests.engines.test_a2a import CARD, COMPLETED, OLD_CARD, artifact, card, parts, rpc, state, status, task

SEND = "SendStreamingMessage"
ASKS = {**state("INPUT_REQUIRED", "Go on?"), "timestamp": "2026-01-01T00:00:00Z"}


@pytest.fixture(autouse=True)
def no_long_waits(monkeypatch):
    monkeypatch.setattr(joining, "LOOK_WAITS", (0, 0))
    monkeypatch.setattr(joining, "BRIEF_WAITS", (0, 0))
    monkeypatch.setattr(following, "QUIET_SECONDS", 0.2)


class Agent(Connector):
    """Answers each method from its list in `replies`, whose last entry stays. Others are unknown to it."""

    def __init__(self, its_card=None, **settings):
        super().__init__("a2a", check_session=False, **settings)
        self.replies, self.calls, self.fields = {"CancelTask": [task("CANCELED")]}, [], {}
        self.routes.get(CARD).respond(json=its_card or card())
        self.routes.post().mock(side_effect=self._reply)

    def _reply(self, request):
        self.calls.append(call := json.loads(request.content))
        if not (replies := self.replies.get(call["method"])):
            return rpc(error={"code": -32601, "message": "no such method"})
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(call["params"]) if callable(reply) else reply
        return reply if isinstance(reply, httpx.Response) else rpc(result=reply)

    def params(self, method):
        return [call["params"] for call in self.calls if call["method"] == method]

    def ask(self, *events, **fields):
        self.replies[SEND], self.fields = [sse(*events)], {"response_id": f"resp_{new_id()}", **fields}
        return self.run(**self.fields)

    def lose(self, *events, **fields):
        """Begins a turn whose stream breaks. Returns its message, as a task's history would have it."""
        with pytest.raises(ConnectionLost):
            self.ask(*events, **fields)
        self.bookmark = self.turn.bookmark
        return self.params(SEND)[-1]["message"]

    def in_another_process(self):
        self.link, self.entries = Link(self.agent.upstream, trace=Trace()), []
        self.link.state.reached, recorder = True, Recorder(Journal(HEADER, self.entries))
        answer = AnswerBuilder(
            self.agent.settings, self.agent.limits, self.link.state, recorder, streamed=True
        )
        self._driver = Driver(self.agent, self.link, answer)
        return turn(**self.fields, bookmark=self.bookmark)

    def join(self):
        sent, again = len(self.params(SEND)), self.in_another_process()
        try:
            assert asyncio.run(self._driver.run(self.agent.engine, again, has_begun=True)) == Done()
        finally:
            assert len(self.params(SEND)) == sent
        return self.answer

    def stop(self):
        again = self.in_another_process()
        self._driver.meet(self.agent.engine, again)
        self.cancel()
        return [params["id"] for params in self.params("CancelTask")]


def whole(name, *said, **fields):
    return {"result": {"task": task(name, *said) | fields}}


def listed(its_id, *history, context="context-1"):
    return {"id": its_id, "contextId": context, "history": list(history)}


def from_user(its_id, text="hello"):
    return {"messageId": its_id, "role": "ROLE_USER", "parts": parts(text)}


def more(text):
    return artifact(text, append=True)


def paused(agent, its_status=ASKS):
    """The fields of the turn that follows a pause."""
    events = agent.ask(whole("WORKING", status=its_status))
    answers = tuple(Answer(pause, True) for pause in only(events, Pause))
    return {"session_id": "context-1", "answers": answers, "memo": only(events, Memo)[-1].value}


@pytest.mark.parametrize(
    "updates",
    [
        [more("b "), more("c ")],
        [more("a "), more("b "), more("c ")],
        [artifact("a "), more("b "), more("c ")],
        [artifact("c ", id="unknown", append=True)],
    ],
    ids=["the last chunk again", "all chunks again", "the first again", "a chunk of what it has not shown"],
)
def test_updates_that_do_not_follow_their_snapshot_are_not_believed(updates):
    agent = Agent()
    agent.lose(artifact("a "))
    agent.replies["GetTask"] = [task("WORKING", "a "), task("COMPLETED", "a ", "b ", "c ")]
    agent.replies["SubscribeToTask"] = [sse(whole("WORKING", "a ", "b "), *updates, COMPLETED)]

    assert agent.join() == "a b c "


def test_a_subscription_gives_the_rest_without_further_polls():
    agent = Agent()
    agent.lose(artifact("a "))
    agent.replies["GetTask"] = [task("WORKING", "a ")]
    agent.replies["SubscribeToTask"] = [sse(whole("WORKING", "a ", "b "), more("c "), more("c "), COMPLETED)]

    assert (agent.join(), len(agent.params("GetTask"))) == ("a b c c ", 1)


def test_a_replica_that_tells_a_subscriber_nothing_is_polled():
    async def silent():
        yield f"data: {json.dumps(whole('WORKING', 'a '))}\n\n".encode()
        await asyncio.Future()

    agent = Agent()
    agent.lose(artifact("a "))
    agent.replies["GetTask"] = [task("WORKING", "a "), task("COMPLETED", "a ", "b")]
    headers = {"content-type": "text/event-stream"}
    agent.replies["SubscribeToTask"] = [httpx.Response(200, headers=headers, content=silent())]

    assert agent.join() == "a b"


def test_equal_pieces_of_one_message_are_all_kept():
    agent, piece = Agent(), {"messageId": "m", "role": "ROLE_AGENT", "parts": parts("ha")}
    agent.lose(status("WORKING"))
    at_work = task("WORKING") | {"history": [piece], "status": {**state("WORKING"), "message": piece}}
    agent.replies["GetTask"] = [at_work, task("COMPLETED") | {"history": [piece] * 3}]

    assert agent.join() == "hahaha"


def test_a_stream_that_is_cut_within_an_event_can_be_joined():
    agent = Agent()
    agent.replies[SEND] = [
        httpx.Response(200, headers={"content-type": "text/event-stream"}, text='data: {"resu')
    ]

    with pytest.raises(ConnectionLost):
        agent.run()


def test_a_first_turns_task_is_found_on_a_later_page_and_no_trace_shows_the_others():
    agent = Agent(limits=Limits(upstream_event_bytes=5000))
    sent = agent.lose()
    huge = {"tasks": [listed("huge", from_user("x", "secret " * 1000))], "nextPageToken": "2"}

    def page(params):
        if params.get("pageToken"):
            return {"tasks": [listed("other", from_user("y", "secret")), listed("task-1", sent)]}
        return huge | {"tasks": [listed("huge")]} if params.get("historyLength") == 0 else huge

    agent.replies |= {"ListTasks": [page], "GetTask": [task("COMPLETED", "Yours.")]}

    assert (agent.join(), agent.params("GetTask")) == ("Yours.", [{"id": "task-1"}])
    assert "secret" not in str([detail for kind, detail in agent.link.trace.steps if kind == "frame"])


def test_an_endless_list_is_given_up():
    agent = Agent()
    agent.lose()
    agent.replies["ListTasks"] = [{"tasks": [listed("other")], "nextPageToken": "more"}]

    with pytest.raises(RunNotFound):
        agent.join()

    assert len(agent.params("ListTasks")) == 30


@pytest.mark.parametrize(
    ("tasks", "is_known", "is_found"),
    [
        ([listed("new"), listed("task-1")], True, True),
        ([listed("task-1")], True, False),
        ([listed("new", from_user("another")), listed("task-1")], True, False),
        ([listed("new", context="another"), listed("task-1")], True, False),
        ([listed("new"), listed("newer"), listed("task-1")], True, False),
        ([listed("new"), listed("task-1")], False, False),
    ],
    ids=["ours", "none", "another's message", "another context", "two", "after a turn that broke off"],
)
def test_a_task_with_no_message_is_taken_only_if_it_can_be_no_other_turns(tasks, is_known, is_found):
    agent = Agent()
    thread = {"session_id": "context-1", "memo": only(agent.ask(artifact("Hi"), COMPLETED), Memo)[-1].value}
    if not is_known:
        agent.lose(**thread)
        thread["memo"] = only(agent.events, Memo)[-1].value
    agent.lose(**thread)
    agent.replies |= {"ListTasks": [{"tasks": tasks}], "GetTask": [task("COMPLETED", "Yours.")]}

    assert agent.stop() == ["new"] * is_found
    if is_found:
        assert agent.join() == "Yours."
    else:
        with pytest.raises(RunNotFound):
            agent.join()


@pytest.mark.parametrize(("its_card", "urgencies"), [(card(), [True, False]), (OLD_CARD, [True, True])])
def test_a_bookmark_costs_a_write_only_where_the_task_could_not_be_found(its_card, urgencies):
    agent = Agent(its_card)
    agent.replies["message/stream"] = [sse(artifact("Hi"), COMPLETED) for _ in range(2)]
    first = agent.ask(artifact("Hi"), COMPLETED)
    second = agent.ask(artifact("Hi"), COMPLETED, session_id="context-1", memo=only(first, Memo)[-1].value)

    assert [only(each, Bookmark)[-1].is_urgent for each in (first, second)] == urgencies


def test_a_task_that_has_taken_an_approval_does_not_ask_again_while_it_still_shows_its_pause():
    agent = Agent()
    sent = agent.lose(**paused(agent))
    taken = task("WORKING") | {"history": [sent], "status": {**ASKS, "message": None}}
    agent.replies["GetTask"] = [task("WORKING") | {"status": ASKS}, taken, taken, task("COMPLETED", "Paid.")]

    assert (agent.join(), only(agent.events, Pause)) == ("Paid.", [])


def test_the_same_question_at_a_later_time_is_a_new_pause():
    agent = Agent()
    agent.lose(**paused(agent))
    agent.replies["GetTask"] = [task("WORKING") | {"status": ASKS | {"timestamp": "2026-01-01T00:00:09Z"}}]

    agent.join()

    assert [pause.question for pause in only(agent.events, Pause)] == ["Go on?"]


def ended_an_hour_ago(*said):
    when = datetime.fromtimestamp(time.time() - 3600, UTC).isoformat()
    return task("COMPLETED", *said) | {"status": {**state("COMPLETED"), "timestamp": when}}


def test_a_task_that_had_ended_before_an_approval_is_not_its_result():
    agent = Agent()
    agent.lose(**paused(agent))
    agent.replies["GetTask"] = [ended_an_hour_ago("Nobody answered.")]

    with pytest.raises(RunNotFound):
        agent.join()


def test_a_task_that_went_on_after_a_sign_in_is_the_result():
    agent = Agent()
    thread = paused(agent, state("AUTH_REQUIRED", "Sign in."))
    agent.lose(**thread)
    agent.replies["GetTask"] = [ended_an_hour_ago("Booked.")]

    assert agent.join() == "Booked."


def test_a_message_for_a_task_that_no_longer_waited_is_joined_in_the_task_that_it_began():
    agent = Agent()
    thread = paused(agent, state("INPUT_REQUIRED", "Which currency?"))
    agent.replies[SEND] = [rpc(error={"code": -32004}), sse()]
    agent.fields, agent.bookmark = {"response_id": f"resp_{new_id()}", **thread}, None
    with pytest.raises(ConnectionLost):
        agent.run(**agent.fields)
    agent.replies["ListTasks"] = [{"tasks": [listed("new", agent.params(SEND)[-1]["message"])]}]
    agent.replies["GetTask"] = [ended_an_hour_ago("Nobody answered."), task("COMPLETED", "In euros.")]

    assert (agent.join(), agent.params("GetTask")[-1]["id"]) == ("In euros.", "new")


def test_a_task_that_has_taken_both_messages_of_a_turn_gets_no_third():
    def interrupt(name):
        asking = state("INPUT_REQUIRED", {"data": {"interrupts": [{"interruptId": name, "name": name}]}})
        return asking | {"timestamp": datetime.now(UTC).isoformat()}

    agent = Agent(text_on_interrupt="refuse")
    [pause] = only(agent.ask(whole("WORKING", status=interrupt("pay"))), Pause)
    agent.replies[SEND] = [sse(whole("WORKING", status=interrupt(HAND_OFF))), sse()]
    agent.bookmark = None
    agent.fields = {"prompt": "Why?", "session_id": "context-1", "answers": (Answer(pause, None, "Why?"),)}
    with pytest.raises(ConnectionLost):
        agent.run(**agent.fields)
    both = [params["message"] for params in agent.params(SEND)[1:]]
    agent.replies["GetTask"] = [task("WORKING") | {"history": both}, task("COMPLETED", "Because.")]

    with pytest.raises(EngineError, match="both of the turn's messages"):
        agent.join()


def test_the_files_of_a_turn_do_not_come_back_with_each_poll():
    agent, said = Agent(), {"role": "ROLE_AGENT", "parts": parts("It is a lamp.")}
    sent = agent.lose(status("WORKING"), attachments=(attachment(b"hi"),))
    states = ["WORKING", "WORKING", "WORKING", "COMPLETED", "COMPLETED"]
    agent.replies["GetTask"] = [
        lambda params: task(states.pop(0)) | ({} if "historyLength" in params else {"history": [sent, said]})
    ]

    assert agent.join() == "It is a lamp."
    assert [params.get("historyLength") for params in agent.params("GetTask")] == [None, 0, 0, 0, None]
