"""The caller gets the engine's own final answer, and each outcome keeps its meaning."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest
from sqlalchemy import select

from adapter.engines import Abilities, Done, Engine, FunctionCall, Session, Text, Usage, WholeText, registry
from adapter.store.schema.tables import journal_chunks
from tests.support.adapter import AGENT, PLAIN, STATEFUL
from tests.support.engine import DONE, Hold, failure, pause, text, tool
from tests.support.logs import lines
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal, user

BLOCKED, SAFE = "The refund is xyzzy.", "I cannot say."


@pytest.fixture
def editing(serve, monkeypatch):
    """Starts an adapter whose agent `a` has a connector that yields these events, and waits at a `Hold`."""

    def start(*steps, **agent):
        class Editing(Engine):
            Settings = registry.settings_of("workflow")
            abilities = Abilities(client_tools=True)

            async def run(self, turn, link):
                asks = turn.tools and not turn.results
                for step in (Session("s"), *((FunctionCall("c", "price"), Done()) if asks else steps)):
                    if isinstance(step, Hold):
                        await step._wait()
                    else:
                        yield step

        monkeypatch.setattr("adapter.engines.agent.connector", lambda _: Editing)
        return serve(agent=agent)

    return start


def stored(adapter):
    adapter.stop()
    return b"".join(path.read_bytes() for path in Path(adapter.folder).glob("adapter.db*"))


def test_flushed_text_that_is_withdrawn_is_not_kept_in_a_long_journal(editing):
    hold, long = Hold(), "fine " * 200_000
    adapter = editing(Text(BLOCKED, "m"), hold, WholeText("m", long), Done())
    shop = Shop(adapter.http())

    def flushed():
        return b"".join(
            chunk for (chunk,) in adapter.read(lambda tx: tx.rows(select(journal_chunks.c.entries)))
        )

    with ThreadPoolExecutor() as pool:
        saying = pool.submit(shop.say)
        wait_until(lambda: b"xyzzy" in flushed())
        hold.release()
    assert shop.read(saying.result().id).texts == [long]
    assert b"fine" in flushed() and b"xyzzy" not in flushed()


def test_a_caller_that_does_not_stream_gets_the_replacement(editing):
    adapter = editing(Text(BLOCKED, "m"), WholeText("m", SAFE), Done())
    shop = Shop(adapter.http())
    said = shop.say()
    assert said.texts == shop.read(said.id).texts == [SAFE]
    assert shop.transcript(shop.say(after=said.id).id) == ["hi", SAFE, "hi"]
    assert "xyzzy" not in json.dumps(shop.replay(said.id))
    assert b"xyzzy" not in stored(adapter)


@pytest.mark.parametrize("output", ["500", "5" * 600_000], ids=["one entry", "three"])
def test_a_correction_after_a_callers_tool_output_withdraws_only_its_own_message(editing, output):
    first = (Text("The refund is ", "a"), Text("500", "a"), WholeText("a"))
    adapter = editing(*first, Text(BLOCKED, "b"), WholeText("b", SAFE), Done(), client_tools=True)
    shop = Shop(adapter.http())
    (call,) = shop.say(tools=[{"type": "function", "name": "price"}]).output
    said = shop.say([{"type": "function_call_output", "call_id": call["call_id"], "output": output}])
    assert said.texts == shop.read(said.id).texts == [f"The refund is 500\n\n{SAFE}"]


def test_a_stream_whose_text_is_replaced_fails_and_keeps_none_of_it(editing, logs):
    hold = Hold()
    adapter = editing(Text(BLOCKED, "m"), hold, WholeText("m", SAFE), Done())
    shop = Shop(adapter.http())
    with shop.running() as running:
        seen = running.events[-1]["sequence_number"]
        hold.release()
        assert running.finish()["status"] == "failed"
    assert running.events[-2]["code"] == "answer_rewritten"
    assert (shop.read(running.id).status, shop.read(running.id).output) == ("failed", [])
    resumed = shop.replay(running.id, stream="true", starting_after=seen)
    assert [event["type"] for event in resumed] == ["error", "response.failed"]
    assert 'answer = "final"' in lines(logs, "turn")[0]["detail"]
    assert b"xyzzy" not in stored(adapter)


def test_a_step_that_withdraws_a_finished_message_is_held_from_then_on(editing, logs):
    hold = Hold()
    private = (Text(BLOCKED, "q", step="rewrite\0"), WholeText("q"), WholeText("q", ""))
    adapter = editing(*private, Text(SAFE, "a", step="answer"), hold, Done())
    assert Shop(adapter.http()).events()[-2]["code"] == "answer_rewritten"
    assert "the step 'rewrite" in lines(logs, "turn")[0]["detail"]
    for change in (lambda: None, adapter.reload, adapter.restart):
        change()
        shop = Shop(adapter.http())
        with shop.running() as running:  # the other step's text comes while the engine waits
            assert running.events[-1]["delta"] == SAFE
            shop.cancel(running.id)


def test_a_step_is_not_held_for_a_message_that_broke_off(editing):
    shop = Shop(editing(Text(BLOCKED, "a"), WholeText("a", ""), Text(SAFE, "b"), Done()).http())
    assert [shop.events()[-2]["code"] for _ in range(2)] == ["answer_rewritten"] * 2


def test_a_chat_stream_whose_text_is_replaced_raises(editing):
    chat = editing(Text(BLOCKED, "m"), WholeText("m", SAFE), Done()).openai().chat.completions
    assert chat.create(model="a", messages=[user("hi")]).choices[0].message.content == SAFE
    with pytest.raises(openai.APIError) as raised:
        list(chat.create(model="a", messages=[user("hi")], stream=True))
    assert raised.value.code == "answer_rewritten"


def test_a_follower_of_an_unstreamed_turn_fails_alone(editing):
    hold = Hold()
    adapter = editing(Text(BLOCKED, "m"), hold, WholeText("m", SAFE), Done())
    shop, keyed = Shop(adapter.http()), {"idempotency-key": "k"}
    with pytest.raises(httpx.ReadTimeout):
        shop.http.post("/responses", json={"model": "a", "input": "hi"}, headers=keyed, timeout=0.5)
    hold.wait_until_reached()
    (run,) = adapter.services.runs
    response_id = f"resp_{run.state.id}"
    assert shop.read(response_id).texts == [BLOCKED]
    with shop.http.stream("GET", f"/responses/{response_id}", params={"stream": "true"}) as follower:
        lines = follower.iter_lines()
        next(line for line in lines if "xyzzy" in line)
        hold.release()
        assert "answer_rewritten" in "".join(lines)
    assert (shop.read(response_id).status, shop.read(response_id).texts) == ("completed", [SAFE])


@pytest.mark.parametrize(("agent", "tentative"), [({"answer": "final"}, False), ({}, True)])
def test_held_text_is_not_shown_or_stored_unless_the_turn_ends_well(editing, agent, tentative):
    hold = Hold()
    adapter = editing(Text(BLOCKED, "m", tentative), hold, WholeText("m", SAFE), Done(), **agent)
    shop = Shop(adapter.http())
    with shop.http.stream("POST", "/responses", json={"model": "a", "input": "hi", "stream": True}) as reply:
        hold.wait_until_reached()
        assert shop.read(reply.headers["x-response-id"]).output == []
        assert shop.cancel(reply.headers["x-response-id"]).json()["output"] == []
    hold.release()
    assert shop.events()[-1]["response"]["output"][0]["content"][0]["text"] == SAFE
    assert b"xyzzy" not in stored(adapter)


@pytest.mark.parametrize(
    ("reason", "finish"), [("max_output_tokens", "length"), ("content_filter", "content_filter")]
)
def test_a_cut_off_answer_is_incomplete_and_is_history(editing, reason, finish):
    adapter = editing(Text("One, two,"), Done(reason))
    for base in (STATEFUL, AGENT, PLAIN):
        shop = Shop(adapter.http(base))
        said = shop.say()
        assert (said.status, said.body["incomplete_details"]) == ("incomplete", {"reason": reason})
        assert (said.texts, said.output[0]["status"]) == (["One, two,"], "incomplete")
        assert shop.read(said.id).body == said.body
        last = shop.events("Go on", said.id)[-1]
        assert (last["type"], last["response"]["status"]) == ("response.incomplete", "incomplete")
        assert sorted(shop.transcript(last["response"]["id"])) == ["Go on", "One, two,", "hi"]
    chat = adapter.openai().chat.completions
    assert chat.create(model="a", messages=[user("hi")]).choices[0].finish_reason == finish
    assert (
        list(chat.create(model="a", messages=[user("hi")], stream=True))[-1].choices[0].finish_reason
        == finish
    )


def test_usage_has_cached_and_reasoning_tokens(editing):
    client = editing(Text("Hi"), Usage(100, 20, 80, 15), Usage(1, 1, 1, 1), Done()).openai()
    usage = client.responses.create(model="a", input="hi").usage
    assert (usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens) == (
        81,
        16,
    )
    usage = client.chat.completions.create(model="a", messages=[user("hi")]).usage
    assert (usage.prompt_tokens_details.cached_tokens, usage.completion_tokens_details.reasoning_tokens) == (
        81,
        16,
    )


@pytest.mark.parametrize(
    ("counts", "total"),
    [([12, -1], 11), ([-5, 2], 2), (["9"], 9), ([1.5], 2), ([1e30, 3], 3), (["many", [1], True], 0)],
)
def test_an_odd_count_never_fails_a_good_answer(shop, engine, counts, total):
    engine.script(text("Hi"), *({"type": "usage", "input_tokens": count} for count in counts), DONE)
    assert shop.say().body["usage"]["input_tokens"] == total


def test_an_empty_reply_is_logged(shop, engine, logs):
    shop.say()
    engine.script(DONE)
    said = shop.say()
    assert [line["response_id"] for line in lines(logs, "empty_reply")] == [said.id]


def test_the_sdk_waits_out_an_engines_rate_limit_and_its_approval_still_counts(adapter, shop, engine):
    engine.script(pause(), DONE)
    asked = shop.say()
    yes = [{"type": "mcp_approval_response", "approval_request_id": asked.output[-1]["id"], "approve": True}]
    engine.script(429, {"retry-after": "1"})
    reply = shop.post(yes, headers={"idempotency-key": "k"})
    assert (refusal(reply), reply.headers["retry-after"]) == ((429, "upstream_rate_limited"), "1")
    engine.script(429)
    assert shop.events(yes)[-2]["code"] == "upstream_rate_limited"
    engine.script(429, {"retry-after": "0.01"})
    keyed = adapter.openai(max_retries=1, default_headers={"idempotency-key": "k"})
    assert keyed.responses.create(model="a", input=yes).status == "completed"
    assert engine.last["resume"]["approve"] and engine.cancels == []


@pytest.mark.parametrize(
    "words",
    [
        "Error code: 400 - {'error': {'code': 'context_length_exceeded'}}",
        "This model's maximum context length is 8192 tokens.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "the request exceeds the available context size",
    ],
)
def test_a_full_context_has_its_own_code(shop, engine, words):
    engine.script(failure(words))
    assert refusal(shop.post()) == (400, "context_length_exceeded")
    engine.script(failure(words))
    assert shop.events()[-2]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(("status", "may_have_run"), [(401, False), (404, False), (400, True), (500, True)])
def test_tools_are_said_to_have_run_only_if_they_may_have(shop, engine, status, may_have_run):
    engine.script(status)
    assert ("may have run" in shop.post().json()["error"]["message"]) == may_have_run


@pytest.mark.parametrize("base", [AGENT, PLAIN])
def test_a_prompt_that_our_answer_follows_does_not_run_again(serve, engine, base):
    rules = [{"name": "orders", "redact": {"pattern": "[0-9]+"}}]
    shop = Shop(serve(agent={"show": ["tools"]}, rules=rules).http(base))
    engine.script(*tool(), text("Refunded."), DONE)
    said = shop.say([asked := user("Refund order 7")])
    call, answer = said.output
    for ending in (
        said.output,
        [{"type": "item_reference", "id": answer["id"]}],
        [call, answer | {"id": None}],
        [*said.output, {"type": "web_search_call"}],
    ):
        assert refusal(shop.post([asked, *ending])) == (400, "invalid_input")
    assert len(engine.requests) == 1
    assert shop.say([user("Refund it all"), answer]).status == "completed"
    assert shop.say([asked, *said.output, asked]).status == "completed"


def test_a_prompt_that_a_failed_turns_text_follows_runs_again(shop, engine):
    engine.script(text("Half"), failure())
    assert shop.say([user("hi"), *shop.fail().output]).texts == ["re: hi"]


def test_skipped_items_at_the_end_are_named(adapter, shop):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "done"}
    ignored = shop.say([user("hi"), call, output]).headers["x-adapter-ignored"]
    assert ignored == "function_call, function_call_output"
    assert "x-adapter-ignored" not in shop.say([user("hi"), call, output, user("more")]).headers
    body = {"model": "a", "messages": [user("hi"), {"role": "tool", "tool_call_id": "c", "content": "done"}]}
    assert shop.http.post("/chat/completions", json=body).headers["x-adapter-ignored"] == "tool_messages"


@pytest.mark.parametrize("approves", [True, False])
def test_a_paused_thread_whose_agent_has_changed_its_engine_is_reseeded(serve, engine, logs, approves):
    adapter = serve()
    shop = Shop(adapter.http())
    engine.script(pause(question="Refund 5?"), DONE)
    asked = shop.say("Refund me")
    sent = []

    def chat(request):
        sent.append([message["content"] for message in json.loads(request.read())["messages"]])
        choice = {"index": 0, "message": {"content": "Done."}, "finish_reason": "stop"}
        return httpx.Response(200, stream=httpx.ByteStream(json.dumps({"choices": [choice]}).encode()))

    adapter.stop()
    agents = {"a": {"engine": "chat-completions", "url": engine.url}}
    shop = Shop(serve(agents=agents, transport=httpx.MockTransport(chat)).http())
    yes = {"type": "mcp_approval_response", "approval_request_id": asked.output[-1]["id"], "approve": True}
    assert shop.say([yes] if approves else "yes", asked.id).texts == ["Done."]
    assert sent == [["Refund me", "Refund 5?", 'I approve refund with {"amount":5}.' if approves else "yes"]]
    wait_until(lambda: lines(logs, "turn")[-1].get("reseed") == "engine_changed")
