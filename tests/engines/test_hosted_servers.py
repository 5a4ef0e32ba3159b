"""The hosted runtimes' own servers behind `adapter serve`: what the conformance suite does not ask of all."""

import json
import uuid

import httpx
import openai
import pytest

from adapter.cli import main
from adapter.engines import Done, EngineError
from tests.engines.calls import answer, approval_requests, deltas, items, say, seen, streamed
from tests.engines.conformance.targets.hosted import AGENTCORE, FOUNDRY, MLFLOW, VERTEX
from tests.engines.conformance.test_beyond_text import LOCATE
from tests.engines.mapped.recorded import write_config
from tests.engines.replay import Connector
from tests.support.processes import wait_until

pytestmark = pytest.mark.engines
SYSTEM_PROMPT = "SWORDFISH"
SESSION = "x-amzn-bedrock-agentcore-runtime-session-id"


def on(target):
    return pytest.mark.parametrize("target", [target], ids=[target.name])


@pytest.fixture
def client(stack):
    return stack.client


def raw_stream(stack, prompt):
    options = {"json": {"prompt": prompt}, "headers": {SESSION: str(uuid.uuid4())}, "trust_env": False}
    return httpx.post(f"{stack.engine.url}/invocations", timeout=60, **options).content


@on(AGENTCORE)
def test_the_system_prompt_is_in_the_stream_and_nowhere_else(target, client, stack, tmp_path, capsys):
    assert SYSTEM_PROMPT.encode() in raw_stream(stack, "tool")
    config = write_config(target.settings(stack.tap.url), tmp_path)
    probe = ["probe", f"--config={config}", "agent", "--prompt=tool", f"--record={tmp_path}/recording.json"]

    shown = [event.model_dump_json() for event in streamed(client, "tool", model="rich")]
    with pytest.raises(openai.APIError, match='must be "strands"'):
        say(client, "tool", model="mistaken")
    main(probe)

    kept = [*stack.adapter.config.parent.rglob("*"), tmp_path / "recording.json"]
    assert any(b"sunny" in path.read_bytes() for path in kept if ".db" in path.name)
    assert [path for path in kept if path.is_file() and SYSTEM_PROMPT.encode() in path.read_bytes()] == []
    everything = "".join([*shown, capsys.readouterr().out])
    assert "Python dump" in (tmp_path / "recording.json").read_text() and SYSTEM_PROMPT not in everything


@on(AGENTCORE)
@pytest.mark.parametrize("prompt", ["tool", "pause", "guarded", "order"])
def test_a_stream_of_strands_that_is_cut_anywhere_fails(stack, prompt):
    body = raw_stream(stack, prompt).rstrip()
    between_events = [at for at in range(len(body)) if body.startswith(b"\n\n", at)]
    connector = Connector("agentcore")
    route = connector.routes.post("/invocations")

    def run(size):
        route.respond(content=body[:size], content_type="text/event-stream")
        return connector.run(streamed=False)[-1]

    assert isinstance(run(len(body)), Done)
    for size in (*between_events, *(at - 9 for at in between_events), len(body) - 9):
        with pytest.raises(EngineError) as failed:
            run(size)
        assert "strands." not in str(failed.value) and SYSTEM_PROMPT not in str(failed.value)


@on(AGENTCORE)
@pytest.mark.parametrize("model", ["agent", "model", "message", "result", "bare", "texts"])
def test_each_style_of_entrypoint_gives_the_answer(client, model):
    assert say(client, "tool", model=model).output_text.rstrip() == "Result: sunny in Oslo"
    with pytest.raises(openai.APIError, match="scripted failure"):
        say(client, "fail", model=model)


@on(AGENTCORE)
def test_text_is_streamed_as_it_comes_and_strings_are_text_only_by_the_setting(client):
    assert [deltas(client, "hello", model=model)[0] for model in ("agent", "model", "texts")] == ["saw "] * 3
    with pytest.raises(openai.APIError, match='yields = "text"'):
        say(client, "hello", model="text")


@on(AGENTCORE)
@pytest.mark.parametrize(
    ("prompt", "reason", "text"),
    [
        ("long", "max_output_tokens", "It begins"),
        ("filtered", "content_filter", "It begins"),
        ("guarded", "content_filter", "[redacted]"),
        ("denied", None, "Not today."),
        ("hasty", None, "That will do."),
        ("retry", None, "attempt 2"),
    ],
)
def test_the_result_of_strands_has_the_last_word(client, prompt, reason, text):
    whole = client.responses.create(model="agent", input=prompt)
    held = list(streamed(client, prompt, model="final"))[-1].response

    for response in (whole, held):
        assert response.output_text == text
        assert (response.incomplete_details and response.incomplete_details.reason) == reason


@on(AGENTCORE)
def test_a_tool_that_fails_shows_its_error_and_each_model_call_is_counted(client):
    response = say(client, "broken")

    [call] = items(response, "mcp_call")
    assert "no such city" in str(call.error)
    assert (response.usage.input_tokens, response.usage.output_tokens) == (22, 14)


@on(AGENTCORE)
def test_two_interrupts_get_an_answer_each(client):
    paused = say(client, "twice")
    amounts = [json.loads(request.arguments)["amount"] for request in approval_requests(paused)]
    given = [
        one | {"approve": amount == 6} for one, amount in zip(answer(paused, True), amounts, strict=True)
    ]

    resumed = say(client, given, paused)

    assert "Refund 5?" in paused.output_text
    assert sorted(call.output for call in items(resumed, "mcp_call")) == ["not done: n", "refunded 6"]


@on(AGENTCORE)
@pytest.mark.parametrize("model", ["agent", "result", "bare"])
def test_an_interrupt_that_only_the_result_names_is_an_approval(client, model):
    paused = say(client, "batch", model=model)
    [request] = approval_requests(paused)

    assert (request.name, json.loads(request.arguments)) == ("batch", {"calls": 1})
    assert "sunny" in say(client, answer(paused, True), paused, model=model).output_text


@on(AGENTCORE)
def test_other_words_refuse_unless_the_interrupt_is_a_question(client):
    replies = [
        say(client, "later", say(client, "pause", model=each), model=each) for each in ("agent", "asks")
    ]

    assert [items(each, "mcp_call")[0].output for each in replies] == ["not done: n", "not done: later"]


@on(AGENTCORE)
def test_an_open_question_takes_the_persons_words(client):
    assert say(client, "1001", say(client, "which")).output_text == "Result: they said 1001"


@on(AGENTCORE)
@pytest.mark.parametrize("words", ["The blue one", "No, thanks"])
def test_a_hand_off_to_the_user_is_no_approval_request(client, words):
    handed = say(client, "handback")
    replied = say(client, words, handed)

    assert (handed.output_text, approval_requests(handed)) == ("Over to you.", [])
    assert replied.output_text == f"Result: {words}"
    assert words in seen(say(client, "hello", replied))["prompt"]


@on(AGENTCORE)
def test_the_thread_goes_on_after_a_pause_and_no_machine_is_left_running(client, stack):
    first = say(client, "remember-me")
    paused = say(client, "pause", first)
    last = seen(say(client, "hello", say(client, answer(paused, True), paused)))

    assert last["prompt"].count("<user>remember-me") == 1 and last["history"] == []
    machines = [f"{stack.engine.url}/sessions/{each['session']}" for each in (seen(first), last)]
    assert wait_until(lambda: all(httpx.get(url, trust_env=False).status_code == 404 for url in machines))


@on(AGENTCORE)
def test_a_session_that_may_have_ended_is_reseeded(client):
    first = say(client, "remember-me", model="aged")

    second = seen(say(client, "again", first, model="aged"))

    assert second["session"] != seen(first)["session"]
    assert "<user>remember-me</user>" in second["prompt"]


@on(VERTEX)
def test_outputs_reach_a_new_session_of_agent_engine_in_words(client, stack):
    offer = {"model": "rich", "tools": [LOCATE]}
    first = say(client, "hello", **offer)
    asked = say(client, "locate", first, **offer)
    [call] = items(asked, "function_call")
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Bergen"}
    httpx.delete(
        f"{stack.engine.url}/apps/scripted/users/{seen(first)['user']}/sessions/{seen(first)['session']}",
        trust_env=False,
    ).raise_for_status()

    resent = say(client, [output], asked, **offer)

    assert seen(resent)["prompt"].count("Bergen") == 1


@on(VERTEX)
def test_an_image_from_agent_engine_arrives_whole(client):
    [image] = items(say(client, "draw", model="rich"), "image_generation_call")

    assert image.result == "iVBORw0KGgr7//7/"


@on(FOUNDRY)
def test_a_call_that_foundry_has_answered_is_not_the_callers_whatever_its_name(client):
    response = say(client, "tool", model="rich", tools=[LOCATE | {"name": "weather"}])

    assert [item.type for item in response.output] == ["mcp_call", "message"]


@on(FOUNDRY)
def test_the_request_for_a_prompt_agent_is_one_that_the_server_takes(client):
    told = seen(say(client, "hello", model="prompt", instructions="Be brief.", tools=[LOCATE]))

    assert told["prompt"] == "hello" and "instructions" not in told


@on(MLFLOW)
def test_an_exception_with_no_message_fails_the_turn(client):
    with pytest.raises(openai.APIError, match="no message"):
        say(client, "mute")


@on(MLFLOW)
def test_a_models_own_end_event_does_not_end_the_run(client):
    response = say(client, "relay")

    assert [item.type for item in response.output] == ["message", "mcp_call", "message"]
    assert (response.output[-1].content[0].text, response.usage.input_tokens) == ("It is sunny", 22)
    with pytest.raises(openai.APIError, match="scripted failure"):
        say(client, "relay and fail")


@on(MLFLOW)
def test_words_that_no_item_holds_are_no_part_of_the_answer(client):
    assert seen(client.responses.create(model="agent", input="draft"))["prompt"] == "draft"
    with pytest.raises(openai.APIError) as failed:
        say(client, "draft")
    assert failed.value.code == "answer_rewritten"
