"""What every engine must do behind the adapter, as an `openai` client sees it."""

import base64
import json
import uuid

import openai
import pytest

from tests.engines.calls import answer, approval_requests, items, read_until, say, seen, streamed
from tests.engines.conformance.target import discover
from tests.support.processes import wait_until

pytestmark = pytest.mark.engines
TARGETS = discover()


def every(capability=None, *, delivery=None):
    """Collects a test for the targets that it applies to."""
    chosen = [
        each for each in TARGETS if capability in (None, *each.can) and delivery in (None, each.delivery)
    ]
    return pytest.mark.parametrize("target", chosen, ids=lambda target: target.name)


def word():
    """Short enough to survive in an assistant's message, which the agents report in part."""
    return "w" + uuid.uuid4().hex[:8]


def told(response, *keys):
    return json.dumps([seen(response).get(key) for key in keys])


def assert_knows(response, *words, forgot=()):
    """The engine knows each word once, in order."""
    conversation = told(response, "history", "prompt")
    assert [conversation.count(each) for each in words] == [1] * len(words), conversation
    assert sorted(words, key=conversation.index) == list(words)
    assert [each for each in forgot if each in conversation] == []


def ignored(raw):
    return {name.strip() for name in raw.headers.get("x-adapter-ignored", "").split(",")}


def start_slow(target, stack, after=None):
    """A turn that the engine is in the middle of: its stream, its response and its text so far."""
    waiting, text = stack.waiting_runs(), "" if target.delivery == "whole" else "tick "
    stream = streamed(stack.client, target.prompt("slow"), after)
    running = read_until(stream, text)
    wait_until(lambda: stack.waiting_runs() > waiting, 30, "the run to wait")
    return stream, running, text


@pytest.fixture
def client(stack):
    return stack.client


@every()
def test_three_turns_share_one_memory_and_report_usage(target, client):
    words, response, sessions = [word(), word(), word()], None, set()
    for each in words:
        response = say(client, each, response)
        sessions.add(told(response, "session"))

    assert_knows(response, *words)
    assert len(sessions) == 1 or target.sessions == "none"
    counted = (response.usage.input_tokens, response.usage.output_tokens) if response.usage else (0, 0)
    assert counted == ((11, 7) if "usage" in target.can else (0, 0))


@every()
def test_seeded_history_reaches_the_engine_at_the_start_and_in_mid_thread(target, client):
    words = [word() for _ in range(6)]
    roles = ["user", "assistant", "user"] * 2
    messages = [{"role": role, "content": each} for role, each in zip(roles, words, strict=True)]

    first = say(client, messages[:3])
    second = say(client, messages[3:], first)

    assert_knows(first, *words[:3])
    assert_knows(second, *words)
    assert (words[0] in told(first, "history")) == ("history" in target.can)


@every()
def test_a_fork_and_its_thread_do_not_know_each_other(client):
    shared, original, forked, later = word(), word(), word(), word()
    root = say(client, shared)
    tip = say(client, original, root)

    assert_knows(say(client, forked, root), shared, forked, forgot=[original])
    assert_knows(say(client, later, tip), shared, original, later, forgot=[forked])


@every()
def test_a_deleted_turn_is_forgotten(target, client, stack):
    kept, deleted, last = word(), word(), word()
    first = say(client, kept)
    second = say(client, deleted, first)
    assert not target.remembers or target.remembers(stack.engine.url, second.output_text)

    client.responses.delete(second.id)

    assert_knows(say(client, last, first), kept, last, forgot=[deleted])
    if target.remembers:
        wait_until(
            lambda: not target.remembers(stack.engine.url, second.output_text), what="the session's removal"
        )


@every()
def test_an_erasure_exits_with_0_only_if_the_engine_holds_nothing(target, client, stack):
    first = say(client, word(), user=(name := word()))
    replies = [first.output_text, say(client, word(), first, user=name).output_text]

    done = stack.erase(name)

    stays = not target.remembers and target.sessions != "none"
    assert (done.returncode, "  agent agent" in done.stdout) == (3 * stays, stays), done.stdout + done.stderr
    assert not (target.remembers and any(target.remembers(stack.engine.url, reply) for reply in replies))


@every()
def test_vars_last_until_they_are_cleared(target, client):
    tenant = word()
    raw = client.responses.with_raw_response.create(
        model="agent", input="hello", extra_body={"vars": {"tenant": tenant}}
    )
    second = say(client, "again", raw.parse())
    cleared = say(client, "and again", second, extra_body={"vars": {}})

    carried = "vars" in target.can
    assert [tenant in told(each, "vars") for each in (raw.parse(), second)] == [carried, carried]
    assert ("vars" in ignored(raw)) != carried
    assert tenant not in told(cleared, "vars")


@every()
def test_extra_fields_arrive_or_are_named_as_ignored(target, client):
    topic = word()
    raw = client.responses.with_raw_response.create(
        model="agent", input="hello", extra_body={"extra_fields": {"topic": topic}}
    )

    carried = "extra_fields" in target.can
    assert (topic in told(raw.parse(), "extra")) == carried
    assert ("extra_fields" in ignored(raw)) != carried


@every()
def test_instructions_hold_for_one_turn(target, client):
    one, other = word(), word()
    first = say(client, "hello", instructions=one)
    second = say(client, "again", first, instructions=other)
    third = say(client, "and again", second)

    place = "instructions" if "instructions" in target.can else "prompt"
    in_force = [[each in told(turn, place) for each in (one, other)] for turn in (first, second, third)]
    assert in_force == [[True, False], [False, True], [False, False]]
    if place == "instructions":
        assert one not in told(third, "history")


@every()
def test_the_instructions_and_vars_of_a_failed_turn_do_not_linger(target, client):
    rule, tenant = word(), word()
    # In the prompt, instructions would hide the script's name.
    given = {"instructions": rule} if "instructions" in target.can else {}
    first = say(client, "hello")
    with pytest.raises(openai.APIError, match="scripted failure"):
        say(client, target.prompt("fail"), first, extra_body={"vars": {"tenant": tenant}}, **given)

    in_force = told(say(client, "again", first, extra_body={"vars": {}}), "instructions", "vars")

    assert [each for each in (rule, tenant) if each in in_force] == []


@every("user")
def test_the_engine_can_tell_end_users_apart(client):
    ann, ann_again, bob = (
        told(say(client, "hello", user=name), "user") for name in ("a/n n", "a/n n", "bob")
    )

    assert ann == ann_again != bob


@every()
def test_a_file_arrives_whole_or_is_refused(target, client, stack):
    content = word()
    data = base64.b64encode(content.encode()).decode()
    file = {"type": "input_file", "filename": "note.txt", "file_data": f"data:text/plain;base64,{data}"}
    message = {"role": "user", "content": [{"type": "input_text", "text": "hello"}, file]}

    if "files" in target.can:
        assert content in told(say(client, [message]), "files")
    else:
        with pytest.raises(openai.BadRequestError) as refused:
            say(client, [message])
        assert (refused.value.code, stack.tap.runs) == ("attachments_not_supported", 0)


@every("tools")
def test_a_tool_call_shows_once_with_its_result(target, client):
    response = say(client, target.prompt("tool"))

    [call] = items(response, "mcp_call")
    assert (call.name, json.loads(call.arguments)["city"], call.error) == ("weather", "Oslo", None)
    assert "sunny" in call.output
    assert response.output[-1].type == "message"
    assert response.output_text.count("sunny") == 1


@every("reasoning")
def test_reasoning_is_kept_apart_from_the_answer(target, client):
    response = say(client, target.prompt("think"))

    [reasoning] = items(response, "reasoning")
    assert "".join(part.text for part in reasoning.summary or reasoning.content) == "Let me think."
    assert response.output_text == "42"


@every("inner")
def test_an_inner_step_does_not_leak_into_the_answer(target, client):
    response = say(client, target.prompt("inner"))

    assert "ROUTE" not in response.output_text
    assert response.output_text != "(no reply)"


@every()
def test_line_separators_and_split_characters_survive(target, client, stack):
    stack.tap.split_characters = True

    assert say(client, target.prompt("unicode")).output_text == "a\u2028b\u0085c"


@every()
def test_an_error_under_http_200_fails_the_turn_and_the_thread_goes_on(target, client):
    before, after = word(), word()
    first = say(client, before)
    stream = streamed(client, target.prompt("fail"), first)
    failed = next(stream).response

    with pytest.raises(openai.APIError, match="scripted failure"):
        list(stream)

    stored = client.responses.retrieve(failed.id)
    assert (stored.status, stored.output_text) == ("failed", "Starting ")
    assert_knows(say(client, after, failed), before, after)


@pytest.mark.parametrize(
    "target",
    [each for each in TARGETS if each.delivery == "stream" and not each.outlasts_cuts],
    ids=lambda target: target.name,
)
def test_a_stream_that_ends_early_but_cleanly_is_a_failure(target, client, stack):
    stack.tap.cut_after, waiting, stopped = b"tick ", stack.waiting_runs(), stack.stopped_runs()
    stack.tap.before_cut = lambda: wait_until(lambda: stack.waiting_runs() > waiting, 30, "the run to wait")
    stream = streamed(client, target.prompt("slow"))
    started = next(stream).response

    with pytest.raises(openai.APIError):
        list(stream)

    stored = client.responses.retrieve(started.id)
    assert (stored.status, stored.output_text) == ("failed", "tick ")
    if "cancel" in target.can:
        wait_until(lambda: stack.stopped_runs() > stopped, 30, "the engine to stop the run")


@every()
def test_a_cancel_keeps_the_text_and_frees_the_thread(target, client, stack):
    before, after, stopped = word(), word(), stack.stopped_runs()
    stream, running, text = start_slow(target, stack, say(client, before))

    cancelled = client.responses.cancel(running.id)

    assert (cancelled.status, cancelled.output_text) == ("cancelled", text)
    assert list(stream)[-1].type == "response.incomplete"
    if "cancel" in target.can:
        wait_until(lambda: stack.stopped_runs() > stopped, 30, "the engine to stop the run")
    assert_knows(say(client, after, running), before, after)


@every("approvals")
def test_an_approval_resumes_the_engine_once(target, client, stack):
    paused = say(client, target.prompt("pause"))
    assert [item.type for item in paused.output][-2:] == ["message", "mcp_approval_request"]
    assert target.approved not in paused.output_text

    resumed = say(client, answer(paused, True), paused)

    assert target.approved in resumed.output_text
    assert approval_requests(resumed) == []
    runs = stack.tap.runs
    for previous in (paused, resumed):
        with pytest.raises(openai.BadRequestError):
            say(client, answer(paused, True), previous)
    assert stack.tap.runs == runs


@every("approvals")
def test_a_threads_items_have_the_decision_and_at_most_one_call_for_it(target, client):
    paused = say(client, target.prompt("pause"))
    resumed = client.responses.with_raw_response.create(
        model="agent", input=answer(paused, True), previous_response_id=paused.id
    )

    listed = client.get(f"/threads/{resumed.headers['x-thread-id']}/items?order=asc", cast_to=object)["data"]

    (request,) = approval_requests(paused)
    answered = [
        (item["type"], item["approval_request_id"]) for item in listed if "approval_request_id" in item
    ]
    assert answered[0] == ("mcp_approval_response", request.id)
    assert answered[1:] in ([], [("mcp_call", request.id)])
    assert len(answered) > 1 or items(paused, "mcp_call") == items(resumed.parse(), "mcp_call") == []


@every("approvals")
def test_a_pause_and_the_session_outlast_a_restart_of_the_adapter(target, client, stack):
    before, after = word(), word()
    first = say(client, before)
    paused = say(client, target.prompt("pause"))

    stack.adapter.restart()

    assert target.approved in say(client, answer(paused, True), paused).output_text
    second = say(client, after, first)
    assert_knows(second, before, after)
    assert told(second, "session") == told(first, "session") or target.sessions == "none"


@every("approvals")
def test_a_refusal_resumes_the_engine(target, client):
    paused = say(client, target.prompt("pause"))

    text = say(client, answer(paused, False), paused).output_text

    assert target.refused in text
    assert target.approved not in text


@every("approvals")
def test_plain_text_answers_a_pause_and_does_not_approve(target, client):
    reason = word()
    paused = say(client, target.prompt("pause"))

    resumed = say(client, reason, paused)

    assert reason in resumed.output_text
    assert target.approved not in resumed.output_text
    with pytest.raises(openai.BadRequestError):
        say(client, answer(paused, True), resumed)


@every()
@pytest.mark.timeout(300)
def test_an_engine_that_dies_fails_the_turn_and_its_lost_session_is_reseeded(target, client, stack):
    before, after = word(), word()
    first = say(client, before)
    stream, running, _ = start_slow(target, stack)

    stack.kill_and_replace_engine()

    with pytest.raises(openai.APIError):
        list(stream)
    assert client.responses.retrieve(running.id).status == "failed"
    if target.sessions == "silent loss":
        assert_knows(say(client, after, first), after, forgot=[before])
    else:
        assert_knows(say(client, after, first), before, after)
