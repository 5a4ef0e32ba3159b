"""examples/presidio: the real Presidio behind the example's own config, with only its addresses changed."""

import subprocess
import tomllib

import httpx
import openai
import pytest

from tests.support.adapter import SECRET, Adapter
from tests.support.engine import DONE, text
from tests.support.processes import ROOT

pytestmark = pytest.mark.engines
streamed_or_not = pytest.mark.parametrize("stream", [False, True])

INTRODUCTION = "My name is Sarah Connor, and my address is sarah@example.com."
REWRITTEN = "My name is <PERSON>, and my address is <EMAIL_ADDRESS>."
FORBIDDEN = "My SSN is 536-90-4399."
REFUSAL = "Social security numbers are not allowed here."


@pytest.fixture
def client(presidio, engine, logs, store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("ADAPTER_KEY", SECRET)
    tables = tomllib.loads((ROOT / "examples/presidio/adapter.toml").read_text())
    tables["agents"]["support"]["url"] = f"{engine.url}/run"
    tables["rules"][0]["guard"]["url"] = presidio.url
    with Adapter(tables | {"store": {"url": store_url}}, tmp_path) as adapter:
        yield adapter.openai()


def ask(client, prompt, stream=False):
    """The response, and all that the caller was sent."""
    reply = client.responses.create(model="support", input=prompt, stream=stream)
    if not stream:
        return reply, reply.to_json()
    events = list(reply)
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == events[-1].response.output_text
    return events[-1].response, "".join(event.to_json() for event in events)


def call(presidio, *texts, **params):
    body = {"texts": texts, "additional_provider_specific_params": params}
    return httpx.post(
        f"{presidio.url}/beta/litellm_basic_guardrail_api", json=body, trust_env=False, timeout=60
    )


def test_the_adapter_leaves_other_text_alone(client):
    assert ask(client, "Where is order 1001?")[0].output_text == "re: Where is order 1001?"


def test_the_engine_gets_the_rewritten_prompt(client, engine):
    response, _ = ask(client, INTRODUCTION)

    assert engine.last["input"]["user_prompt"] == REWRITTEN
    assert response.output_text == f"re: {REWRITTEN}"


@streamed_or_not
def test_the_caller_gets_the_rewritten_answer(client, engine, stream):
    engine.script(*map(text, ["Ask David Mil", "ler about the card 4111 11", "11 1111 1111, please."]), DONE)
    response, sent = ask(client, "Who knows?", stream)

    assert response.status == "completed"
    assert response.output_text == "Ask <PERSON> about the card <CREDIT_CARD>, please."
    assert "David" not in sent and "4111 " not in sent
    assert client.responses.retrieve(response.id).output_text == response.output_text


@streamed_or_not
def test_a_blocked_request_reaches_no_engine(client, engine, stream):
    with pytest.raises(openai.PermissionDeniedError, match=REFUSAL) as raised:
        ask(client, FORBIDDEN, stream)

    assert raised.value.code == "personal_data"
    assert engine.requests == []


@streamed_or_not
def test_a_blocked_answer_is_incomplete(client, engine, stream):
    engine.script(text("Your SSN is 536-90"), text("-4399."), DONE)
    response, sent = ask(client, "What is my number?", stream)

    assert (response.status, response.incomplete_details.reason) == ("incomplete", "content_filter")
    assert "Your SSN" not in sent
    assert client.responses.retrieve(response.id).output_text == response.output_text == REFUSAL


def test_a_history_that_is_resent_with_its_ids_goes_on_in_its_session(client, engine):
    engine.script(text("Thank you. David Miller will write to you."), DONE)
    history, answers = [], []
    for prompt in (INTRODUCTION, "Please tell Mary Jones too.", "When?"):
        history.append({"role": "user", "content": prompt})
        response, _ = ask(client, history)
        history += response.output
        answers.append(response.output_text)

    assert answers == ["Thank you. <PERSON> will write to you.", "re: Please tell <PERSON> too.", "re: When?"]
    assert [request["input"]["session_id"] for request in engine.requests] == [None, "s1", "s1"]
    assert not any(name in str(engine.requests) for name in ("Sarah", "David", "Mary"))


def test_a_history_that_is_resent_as_plain_text_is_rewritten_too(client, engine):
    history = [{"role": "user", "content": INTRODUCTION}]
    history.append({"role": "assistant", "content": ask(client, history)[0].output_text})
    response, _ = ask(client, [*history, {"role": "user", "content": "When?"}])

    assert response.output_text == "re: When?"
    assert engine.history == [REWRITTEN, f"re: {REWRITTEN}"]


def test_the_server_answers_for_each_text(presidio):
    assert call(presidio, "Hello.", "").json() == {"action": "NONE"}
    assert call(presidio, "Hello.", INTRODUCTION, FORBIDDEN, "Call 212-555-0143.").json() == {
        "action": "GUARDRAIL_INTERVENED",
        "texts": ["Hello.", REWRITTEN, "My SSN is <US_SSN>.", "Call <PHONE_NUMBER>."],
    }


def test_the_server_follows_its_params(presidio):
    blocked = call(presidio, "Hello.", INTRODUCTION, block=["PERSON"])
    assert blocked.json() == {"action": "BLOCKED", "blocked_reason": "Found PERSON."}
    assert call(presidio, INTRODUCTION, rewrite=[]).json() == {"action": "NONE"}
    (sure,) = call(presidio, INTRODUCTION, threshold=0.9).json()["texts"]
    assert sure == "My name is Sarah Connor, and my address is <EMAIL_ADDRESS>."


@pytest.mark.parametrize(
    ("copies", "params", "words"),
    [
        (1, {"block": ["SSN"]}, "Unknown entity types: ['SSN']"),
        (1, {"rewrite": ["EMAIL"]}, "Unknown entity types: ['EMAIL']"),
        (1, {"blocks": ["US_SSN"]}, "'blocks'"),
        (2000, {}, "at most 100000 characters"),
    ],
)
def test_the_server_refuses_what_it_cannot_check(presidio, copies, params, words):
    reply = call(presidio, INTRODUCTION * copies, **params)

    assert reply.status_code == 422
    assert words in reply.json()["error"] and words in presidio.output()
    assert "Sarah" not in reply.text + presidio.output()


def test_the_server_downloads_no_missing_model(presidio_command):
    done = subprocess.run([*presidio_command, "--model", "en_absent"], capture_output=True, text=True)

    assert done.returncode == 2 and "python -m spacy download en_absent" in done.stderr
    assert "network call" not in done.stdout
