"""Forks and reseeds of real ADK sessions, judged by what the model is then asked."""

import json
import uuid

import httpx
import openai
import pytest

from adapter.model.turn import engine_user
from tests.engines.calls import answer
from tests.oracle.case import Case
from tests.oracle.conversations import ARRIVES, CHECKING, INVOICE, LEFT, NOTES, REFUNDED, RETURNS, WHERE
from tests.oracle.families.adk import ADK
from tests.oracle.regenerate import requests_of
from tests.oracle.script import call, say, together
from tests.support.processes import wait_until

pytestmark = pytest.mark.oracle

FAMILY = ADK
NAMES = ("cart", "summarising", "resumable", "model_asks", "task_agent", "runs_code", "tools")
CASES = [Case(name, [], live=False) for name in NAMES]
anyone = pytest.mark.parametrize("is_named", [True, False], ids=["user", "no user"])


class Caller:
    def __init__(self, stack, agent="cart", is_named=True, **settings):
        self.responses = stack.client(settings).responses
        self._stack, self._agent = stack, agent
        self._user = uuid.uuid4().hex if is_named else None
        self.query = {"user": self._user} if is_named else {}
        self.request = None
        """The last that the model `main` got."""

    def ask(self, prompt, after=None, *replies, fields=None, **models):
        script = self._stack.model.play(models or {"main": list(replies or [say(RETURNS)])})
        response = self.responses.create(
            model=self._agent,
            input=prompt,
            previous_response_id=after.id if after else openai.omit,
            user=self._user or openai.omit,
            **fields or {},
        )
        script.check()
        asked = [each for each in requests_of(script) if each["model"] == "main"]
        self.request = max(asked, key=lambda each: len(each["contents"]), default=None)
        return response

    def add(self, item, after=None, **more):
        return self.ask(f"Add {item}.", after, call("add_to_cart", item=item), say("Added."), **more)

    def request_after(self, response, prompt="Returns?", **more):
        self.ask(prompt, response, **more)
        return self.request

    @property
    def seen(self):
        return json.dumps(self.request)

    def sessions(self, method="GET", path="", **options):
        user = engine_user("shop", self._user)
        url = f"{self._stack.url}/apps/{self._agent}/users/{user}/sessions{path}"
        return httpx.request(method, url, trust_env=False, **options).raise_for_status().json()

    def lose_sessions(self):
        for session in self.sessions():
            self.sessions("DELETE", f"/{session['id']}")


@anyone
def test_an_edit_has_the_state_of_its_parent_and_the_original_goes_on_unchanged(stack, is_named):
    caller = Caller(stack, is_named=is_named)
    first = caller.add("lamp")
    second = caller.add("rug", first)

    edited = caller.add("chair", first)
    assert '"cart": ["lamp", "chair"]' in caller.seen
    assert "rug" not in json.dumps(caller.request["contents"])

    caller.add("vase", second)
    assert '"cart": ["lamp", "rug", "vase"]' in caller.seen
    assert "chair" not in json.dumps(caller.request["contents"])

    caller.add("desk", edited)
    assert '"cart": ["lamp", "chair", "desk"]' in caller.seen


@pytest.mark.parametrize(("is_named", "customers"), [(True, "rug"), (False, "lamp")])
def test_a_fork_rolls_back_no_state_that_others_share(stack, is_named, customers):
    """With no `user`, the state under `user:` is the thread's alone."""
    caller = Caller(stack, is_named=is_named)
    first = caller.add("lamp")
    caller.add("rug", first)

    caller.ask("Returns?", first)

    assert f"Cart: ['lamp']. Plan: . Customer: {customers}. Shop: rug." in caller.seen


@anyone
def test_a_fork_of_a_fork_has_the_state_and_the_artifacts_of_its_own_parent(stack, is_named):
    caller = Caller(stack, is_named=is_named)

    def write(words, after):
        return caller.ask("Note it.", after, call("write_note", words=words), say("Saved."))

    def read(after, expected):
        return caller.ask("Read it.", after, call("read_notes"), say("Read.", expected, "Cart: ['lamp']."))

    parent = write("two", write("one", caller.add("lamp")))
    original = write("three", parent)
    fork = read(parent, "one to two")
    write("four", caller.add("rug", fork))

    read(fork, "one to two")
    assert "four" not in caller.seen
    read(original, "one to three")


def test_a_regenerate_has_the_signatures_instructions_vars_and_seeds_of_the_original(stack):
    caller = Caller(stack)
    given = {"instructions": "Be brief.", "extra_body": {"vars": {"plan": "gold"}}}
    first = caller.add("lamp", fields=given)
    prompt = [{"role": "assistant", "content": "Anything else?"}, {"role": "user", "content": "Returns?"}]
    cleared = {"instructions": "Be kind.", "extra_body": {"vars": {}}}

    for fields, plan in (given, "gold"), (cleared, ""):
        parent = caller.ask("Hello.", first, fields=given)
        original = caller.request_after(parent, prompt, fields=fields)

        assert caller.request_after(parent, prompt, fields=fields) == original
        assert "thoughtSignature" in caller.seen
        assert f"Plan: {plan}." in caller.seen


@anyone
def test_a_fork_holds_nothing_of_a_deleted_turn(stack, is_named):
    caller = Caller(stack, is_named=is_named)
    first = caller.add("lamp")
    second = caller.add("rug", first)
    third = caller.ask("Hello.", second)
    caller.ask("Bye.", third)

    caller.responses.delete(second.id, extra_query=caller.query)

    for parent in first, third:
        request = caller.request_after(parent)
        assert "lamp" in json.dumps(request["contents"])
        assert "rug" not in json.dumps(request["contents"])
        assert "'rug'" not in caller.seen


def test_a_fork_that_is_deleted_leaves_no_session(stack):
    caller = Caller(stack)
    first = caller.ask("Note it.", None, call("write_note", words="one"), say("Saved."))
    caller.ask("Hello.", first)
    [original] = caller.sessions()
    fork = caller.ask("Returns?", first)
    [copy] = [each["id"] for each in caller.sessions() if each["id"] != original["id"]]
    assert caller.sessions(path=f"/{copy}/artifacts")

    caller.responses.delete(fork.id, extra_query=caller.query)

    wait_until(lambda: caller.sessions() == [original], what="the copy's removal")
    assert caller.sessions(path=f"/{copy}/artifacts") == []


def test_a_fork_from_a_pause_does_not_run_the_call(stack):
    caller = Caller(stack)
    paused = caller.ask("Refund it.", caller.add("lamp"), call("refund", order="7"))
    caller.ask(answer(paused, True), paused, say(REFUNDED))

    caller.ask("yes", paused, say(RETURNS, "Cart: ['lamp']", "requires confirmation"))

    assert "refunded order" not in caller.seen


def test_a_fork_leaves_a_turn_that_runs_now_alone_and_can_follow_a_cancelled_one(stack):
    caller = Caller(stack)
    first = caller.add("lamp")
    script = stack.model.play({"main": [say(ARRIVES)]}, live_answer=ARRIVES)
    running = {"model": "cart", "input": "When?", "previous_response_id": first.id, **caller.query}
    with caller.responses.create(**running, stream=True) as stream:
        started = next(stream).response
        next(event for event in stream if event.type == "response.output_text.delta")

        caller.ask("Returns?", first, say(RETURNS, "Cart: ['lamp']"))
        assert "When?" not in caller.seen

        assert caller.responses.cancel(started.id, extra_query=caller.query).status == "cancelled"
        script.shown.set()
    original = caller.request_after(started)

    assert caller.request_after(started) == original
    assert "When?" in caller.seen
    assert "Cart: ['lamp']" in caller.seen


def test_a_regenerate_has_the_summaries_of_the_original(stack):
    caller, last, played = Caller(stack, "summarising"), None, []

    def ask(number, after):
        return caller.ask(f"Question {number}?", after, main=[say(RETURNS)], summary=say(f"Up to {number}."))

    for number in range(1, 7):
        parent, last = last, ask(number, last)
        played.append((number, parent, caller.request))
    assert "Up to 4." in caller.seen
    assert "Question 1?" not in caller.seen

    for number, parent, original in played[1:]:
        ask(number, parent)
        assert caller.request == original


def test_a_regenerate_lacks_what_was_rewound(stack):
    caller = Caller(stack)
    second = caller.add("rug", caller.add("lamp"))
    [session] = caller.sessions()
    invocation = caller.sessions(path=f"/{session['id']}")["events"][-1]["invocationId"]
    caller.sessions("POST", f"/{session['id']}/rewind", json={"rewindBeforeInvocationId": invocation})
    parent = caller.ask("Hello.", second)
    original = caller.request_after(parent)

    assert caller.request_after(parent) == original
    assert "Add rug." not in caller.seen
    assert "Cart: ['lamp']" in caller.seen


def test_the_agent_that_has_the_conversation_of_a_resumable_app_keeps_it_in_a_fork(stack):
    caller = Caller(stack, "resumable")
    handed = {"main": [call("transfer_to_agent", agent_name="billing")], "billing": [say(INVOICE)]}
    first = caller.ask("What do I owe?", **handed)

    for _ in "original", "fork":
        assert caller.ask("Returns?", first, billing=[say(RETURNS, INVOICE)]).output_text == RETURNS


def test_a_task_that_waits_for_the_user_goes_on_in_a_fork(stack):
    caller, requests = Caller(stack, "task_agent"), []
    asks = {"main": [call("researcher", request="lamps")], "researcher": [say("For which room?")]}
    first = caller.ask("Which lamp?", **asks)

    for _ in "original", "fork":
        ends = {"researcher": [call("finish_task", result=NOTES)], "main": [say(RETURNS, NOTES)]}
        assert caller.ask("The hall.", first, **ends).output_text == RETURNS
        requests.append(caller.request)
    assert requests[0] == requests[1]


def test_a_request_for_input_is_copied_as_a_question_and_its_answer(stack):
    """The server takes none of ADK's own calls for a new session."""
    caller = Caller(stack, "model_asks")
    asked = caller.ask("A lamp.", None, call("adk_request_input", message="In brass?"))
    parent = caller.ask("No, in steel.", asked)
    before = caller.request_after(parent)["contents"]

    after = caller.request_after(parent)["contents"]

    assert after[1:3] == [
        {"role": "model", "parts": [{"text": "In brass?"}]},
        {"role": "user", "parts": [{"text": "No, in steel."}]},
    ]
    assert [after[0], *after[3:]] == [before[0], *before[3:]]


def test_a_long_running_call_that_waits_is_closed_in_a_fork(stack):
    caller = Caller(stack, "model_asks")
    asked = caller.ask("Refund it.", None, call("ask_manager", order="7"))
    caller.ask("yes", asked)

    assert caller.ask("Returns?", asked, say(RETURNS, "No result was recorded")).output_text == RETURNS


def test_a_history_in_the_prompt_is_not_copied_as_events_too(stack):
    caller = Caller(stack, history_via="prompt")
    first = caller.add("lamp")
    caller.add("rug", first)

    caller.ask("Returns?", first, say(RETURNS, "Cart: ['lamp']"))

    assert caller.seen.count("Add lamp.") == 1


@pytest.mark.parametrize("is_fork", [True, False], ids=["fork", "same thread"])
def test_a_session_that_is_gone_is_reseeded_with_its_calls_and_results(stack, is_fork):
    caller = Caller(stack, "tools")
    both = together(call("get_order", order="7"), call("get_order", order="8"))
    parent = caller.ask(WHERE, None, both, call("get_order", CHECKING, order="9"), say(LEFT))
    last = caller.ask("Returns?", parent)
    original = caller.request
    caller.lose_sessions()

    request = caller.request_after(parent if is_fork else last)

    assert request["contents"][: len(original["contents"])] == original["contents"]


def test_a_reseed_has_an_approved_call_once_and_an_object_as_the_tool_gave_it(stack):
    caller = Caller(stack)
    paused = caller.ask("Refund it.", caller.add("lamp"), call("refund", order="7"))
    parent = caller.ask(answer(paused, True), paused, say(REFUNDED))
    original = caller.request_after(parent)["contents"]
    for part in (part for content in original for part in content["parts"]):
        part.pop("thoughtSignature", None)
    caller.lose_sessions()

    assert caller.request_after(parent)["contents"] == original


def test_a_reseed_has_code_that_was_run_as_code(stack):
    caller = Caller(stack, "runs_code")
    first = caller.ask("What do I owe?", None, say("```python\nprint(5 * 9)\n```"), say(INVOICE))
    caller.lose_sessions()

    caller.ask("Returns?", first, say(RETURNS, "print(5 * 9)", "45"))

    assert "functionCall" not in caller.seen
