"""What a turn's log line and span say of the engine's run, and of what the turn spent."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions

from adapter.telemetry import providers
from tests.api.gateway.sinks import Sink
from tests.support.engine import DONE, Hold, failure, pause, text
from tests.support.processes import wait_until

RUN = {"type": "run", "id": "run-7"}
USAGE = {"type": "usage", "input_tokens": 9, "output_tokens": 5, "cached_tokens": 4, "reasoning_tokens": 2}


def ids_in(logs):
    lines = [line for line in logs if line["event"] == "turn"]
    return [(line["status"], line.get("engine_session_id"), line.get("engine_run_id")) for line in lines]


def ask(adapter, headers=None, **fields):
    return adapter.http().post("/responses", json={"model": "a", "input": "hi", **fields}, headers=headers)


def exported(adapter, collector):
    """The resource's attributes, and those of each span."""

    def plain(value):
        inner = getattr(value, value.WhichOneof("value"))
        return [plain(each) for each in inner.values] if value.HasField("array_value") else inner

    def attributes(holder):
        return {pair.key: plain(pair.value) for pair in holder.attributes}

    adapter.stop()
    exports = [ExportTraceServiceRequest.FromString(body) for _, _, body in collector.requests]
    parts = [part for export in exports for part in export.resource_spans]
    spans = [span for part in parts for scope in part.scope_spans for span in scope.spans]
    return attributes(parts[0].resource), [attributes(span) for span in spans]


@pytest.fixture
def collector():
    with Sink() as sink:
        yield sink


def test_the_log_and_the_span_have_the_ids_however_the_turn_ends(serve, engine, logs, collector):
    adapter = serve(traces={"url": collector.url})
    client, hold = adapter.openai(), Hold()
    engine.script(RUN, text("a"), DONE)
    engine.script({"type": "run", "id": 8}, failure())
    engine.script({"type": "run", "id": "run-9"}, text("so far"), hold, DONE)
    engine.script(text("a"), DONE)

    first = client.responses.create(model="a", input="hi")
    ask(adapter, previous_response_id=first.id)
    with client.responses.create(model="a", input="hi", previous_response_id=first.id, stream=True) as stream:
        running = next(stream).response
        next(event for event in stream if event.type == "response.output_text.delta")
        client.responses.cancel(running.id)
    ask(adapter, previous_response_id=running.id)

    _, spans = exported(adapter, collector)
    expected = [
        ("completed", "s1", "run-7"),
        ("failed", "s1", "8"),
        ("cancelled", "s1", "run-9"),
        ("completed", "s1", None),
    ]
    assert ids_in(logs) == expected
    names = ("outcome", "engine_session_id", "engine_run_id")
    assert [tuple(span.get(f"adapter.{name}") for name in names) for span in spans] == expected


def test_a_reseed_is_logged_with_its_new_session_and_never_the_lost_one(serve, engine, logs):
    adapter = serve()
    first = ask(adapter).json()
    engine.sessions.clear()
    engine.names_sessions = False
    ask(adapter, previous_response_id=first["id"])
    adapter.stop()

    assert ids_in(logs) == [("completed", "s1", None), ("completed", None, None)]


@pytest.mark.parametrize(
    ("user", "sent", "logged"),
    [
        ("ann@example.com", "ann@example.com:17", "[user]:17"),
        ("Ann@Example.com", "chat-ann_example_com-17", "chat-[user]-17"),
        ("ann@example.com", "ann%40example.com/17", "[user]/17"),
        ("Åsa Öberg", "åsaöberg17", "[user]17"),
        ("al", "al-17-final", "[user]-17-final"),
        ("7", "01a2aebb-e16e-783e-a34e-05aaa2e9737a", "01a2aebb-e16e-783e-a34e-05aaa2e9737a"),
        (None, "for-engines-own-key-17", "for-[hidden]-17"),
        (None, "for-account-4821-17", "for-[hidden]-17"),
        (None, "for-callers-token-17", "for-[hidden]-17"),
        (None, "a\nb\x1b[2J", "a?b?[2J"),
        pytest.param(None, "x" * 100_000, "x" * 199 + "…", id="long"),
        pytest.param("ann@example.com", "x" * 192 + "ann@example.com", "x" * 192 + "[user]", id="at the cut"),
    ],
)
def test_an_id_is_short_and_holds_no_user_var_or_secret(serve, engine, logs, user, sent, logged):
    adapter = serve(agent={"headers": {"x-api-key": "engines-own-key"}, "forward_headers": ["x-token"]})
    engine.names_sessions = False
    engine.script({"type": "session", "id": sent}, {"type": "run", "id": sent}, text("a"), DONE)

    first = ask(adapter, {"x-token": "callers-token"}, user=user, vars={"account": "account-4821"}).json()
    engine.sessions.add(sent)
    ask(adapter, {"x-token": "callers-token"}, user=user, previous_response_id=first["id"])
    adapter.stop()

    assert ids_in(logs) == [("completed", logged, logged), ("completed", logged, None)]
    assert engine.last["input"]["session_id"] == sent


def test_a_session_that_is_not_deleted_is_logged_without_its_users_name(serve, engine, logs):
    adapter = serve(agent={"delete_url": f"{engine.url}/delete"})
    engine.names_sessions, engine.delete_status = False, 503
    engine.script({"type": "session", "id": "ann-lee-17"}, text("a"), DONE)
    first = ask(adapter, user="Ann Lee").json()

    adapter.http().delete(f"/responses/{first['id']}", params={"user": "Ann Lee"}).raise_for_status()

    wait_until(lambda: any(line["event"] == "session_not_deleted" for line in logs))
    assert {line["session_id"] for line in logs if "session_id" in line} == {"[user]-17"}


def test_a_run_event_of_another_shape_is_passed_over(serve, engine, logs):
    adapter = serve()
    engine.script({"type": "run", "id": {"prompt": "hi"}}, {"type": "run"}, text("a"), DONE)
    ask(adapter)
    adapter.stop()

    assert ids_in(logs) == [("completed", "s1", None)]


def test_the_log_has_a_priced_turns_cost_and_what_was_estimated(serve, engine, logs):
    adapter = serve(agent={"price": {"input": 0.01, "cached": 0.005, "output": 0.02}})
    engine.script(text("a"), USAGE, DONE)
    engine.script(text("a" * 40), DONE)
    ask(adapter)
    ask(adapter, model="b", input="four")
    adapter.stop()

    priced, estimated = (line for line in logs if line["event"] == "turn")
    assert (priced["cost"], priced.get("estimated_tokens")) == ("0.00000017", None)
    assert (estimated.get("cost"), estimated["estimated_tokens"]) == (None, 11)
    json.dumps([priced, estimated])


def test_a_span_has_the_conventions_token_counts_and_finish_reasons(serve, engine, collector):
    adapter = serve(traces={"url": collector.url})
    endings = [
        [DONE],
        [pause(), DONE],
        [DONE | {"reason": "length"}],
        [DONE | {"reason": "SAFETY"}],
        [failure()],
    ]
    for ending in endings:
        engine.script(text("a"), USAGE, *ending)
        ask(adapter)

    _, spans = exported(adapter, collector)
    reasons = [span[conventions.GEN_AI_RESPONSE_FINISH_REASONS] for span in spans]
    assert reasons == [["stop"], ["tool_call"], ["length"], ["content_filter"], ["error"]]
    assert spans[0][conventions.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] == 4
    assert spans[0][conventions.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS] == 2
    known = {value for name, value in vars(conventions).items() if name.startswith("GEN_AI_")}
    assert {name for span in spans for name in span if name.startswith("gen_ai.")} <= known


@pytest.mark.parametrize(
    ("environment", "settings", "name"),
    [
        ({}, {}, "responses-adapter"),
        ({"OTEL_SERVICE_NAME": "gateway"}, {}, "gateway"),
        ({"OTEL_RESOURCE_ATTRIBUTES": "team=shop,service.name=edge"}, {}, "edge"),
        ({"OTEL_SERVICE_NAME": "gateway"}, {"service_name": "named"}, "named"),
    ],
)
def test_the_environment_names_the_service_unless_the_config_does(
    serve, collector, monkeypatch, environment, settings, name
):
    for variable, value in (
        {"OTEL_SERVICE_NAME": "", "OTEL_RESOURCE_ATTRIBUTES": "team=shop"} | environment
    ).items():
        monkeypatch.setenv(variable, value)
    adapter = serve(traces={"url": collector.url, **settings})
    ask(adapter)

    resource, _ = exported(adapter, collector)
    assert (resource["service.name"], resource["team"]) == (name, "shop")


def test_the_provider_has_the_conventions_name_and_the_engine_keeps_its_own(serve, engine, collector):
    adapter = serve(traces={"url": collector.url}, agents={"a": {"engine": "agentcore", "url": engine.url}})
    ask(adapter)

    _, [span] = exported(adapter, collector)
    assert (span["gen_ai.provider.name"], span["adapter.engine"]) == ("aws.bedrock", "agentcore")


@pytest.mark.parametrize(
    ("engine_name", "url", "provider"),
    [
        ("responses", "https://api.openai.com/v1", "openai"),
        ("chat-completions", "https://shop.openai.azure.com/openai/v1", "azure.ai.openai"),
        ("a2a", "https://bedrock-agentcore.eu-west-1.amazonaws.com/runtimes/x", "aws.bedrock"),
        ("vertex", "http://agent.test", "gcp.vertex_ai"),
        ("responses", "https://api.openai.com.example.test/v1", "responses"),
    ],
)
def test_a_provider_is_known_by_its_engine_or_its_host(engine_name, url, provider):
    assert providers.provider_name(engine_name, url) == provider


def test_every_providers_name_is_one_of_the_conventions():
    known = {each.value for each in conventions.GenAiProviderNameValues}
    assert {*providers.BY_ENGINE.values(), *providers.BY_HOST.values()} <= known
