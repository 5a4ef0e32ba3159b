"""Metrics and traces."""

import httpx
import openai
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from adapter.model.errors import ConfigError
from tests.api.gateway.sinks import Sink
from tests.support.adapter import BASES
from tests.support.engine import failure
from tests.support.logs import lines
from tests.support.metrics import samples
from tests.support.processes import free_port, listening

every_base = pytest.mark.parametrize("base", BASES)
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@every_base
def test_metrics_tell_what_happened(serve, engine, base):
    rules = [{"name": name, "when": f'prompt == "{name}"', "reject": {}} for name in ("no", "never")]
    adapter = serve(key={"admin": True}, rules=rules)
    responses, private = adapter.openai(base).responses, {"model": "a", "user": "private-user"}
    first = responses.create(input="private words", **private)
    for _ in range(2):
        responses.create(input="again", previous_response_id=first.id, **private)
    engine.script(failure("private cause"))
    for prompt in ("fail", "no"):
        with pytest.raises(openai.APIStatusError):
            responses.create(input=prompt, **private)
    engine.hold()
    stream = responses.create(model="a", input="wait", stream=True)
    response_id = next(stream).response.id
    next(event for event in stream if event.type == "response.output_text.delta")
    with responses.retrieve(response_id, stream=True) as second:
        next(second)
        during = samples(adapter.http("").get("/metrics"))
    responses.cancel(response_id)
    reply = adapter.http("").get("/metrics")

    assert (during["running_turns", "a"], during["open_streams", "a"]) == (1, 2)
    expected = {
        ("turns_total", "a", "completed"): 3,
        ("turns_total", "a", "failed"): 1,
        ("turns_total", "a", "cancelled"): 1,
        ("turns_total", "b", "failed"): 0,
        ("turn_failures_total", "a", "upstream_error"): 1,
        ("turn_duration_seconds_count", "a"): 5,
        ("first_delta_seconds_count", "a"): 4,
        ("tokens_total", "a", "input"): 9,
        ("tokens_total", "a", "output"): 6,
        ("reseeds_total", "a", "fork"): 1,
        ("rule_hits_total", "no"): 1,
        ("rule_hits_total", "never"): 0,
        ("running_turns", "a"): 0,
        ("open_streams", "a"): 0,
    }
    after = samples(reply)
    assert {name: after[name] for name in expected} == expected
    assert after["store_commit_seconds_count",] >= 10
    assert 0 < after["first_delta_seconds_sum", "a"] < after["turn_duration_seconds_sum", "a"]
    assert "private" not in reply.text


def test_only_an_admin_key_reads_them_on_the_apis_port(serve):
    adapter = serve(key={"admin": True})
    statuses = [adapter.http("", secret=secret).get("/metrics").status_code for secret in (None, "other")]
    assert statuses == [401, 403]


def test_the_port_that_workers_share_points_to_their_own(serve):
    adapter = serve(key={"admin": True})
    adapter.services.worker = 0
    reply = adapter.http("").get("/metrics")
    assert reply.status_code == 404 and "metrics.port" in reply.json()["error"]["message"]


def test_their_own_port_needs_no_key_and_closes_with_the_server(serve):
    port = free_port()
    adapter = serve(metrics={"port": port})
    adapter.openai().responses.create(model="a", input="hi")
    reply = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False)
    assert samples(reply)["turns_total", "a", "completed"] == 1
    with pytest.raises(ConfigError, match=f"metrics: cannot listen on 127.0.0.1 port {port}"):
        serve(metrics={"port": port})
    adapter.stop()
    assert not listening(port)


def spans(collector):
    exports = [ExportTraceServiceRequest.FromString(body) for _, _, body in collector.requests]
    scopes = [scope for export in exports for part in export.resource_spans for scope in part.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


@every_base
def test_a_turn_is_a_span_between_the_callers_and_the_engines(serve, engine, base):
    with Sink() as collector:
        adapter = serve(traces={"url": collector.url, "headers": {"x-api-key": "k"}})
        create = adapter.openai(base).responses.with_raw_response.create
        context = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "shop=1"}
        reply = create(model="a", input="private words", user="private-user", extra_headers=context)
        engine.script(failure("private cause"))
        with pytest.raises(openai.APIStatusError):
            create(model="a", input="fail", extra_headers={"traceparent": "nonsense"})
        adapter.stop()

    good, bad = spans(collector)
    assert (good.name, good.trace_id.hex(), good.parent_span_id.hex()) == ("invoke_agent a", TRACE, PARENT)
    assert engine.headers[0]["traceparent"] == f"00-{TRACE}-{good.span_id.hex()}-01"
    assert engine.headers[0]["tracestate"] == "shop=1"
    described = attributes(good)
    assert described.pop("gen_ai.response.time_to_first_chunk") > 0
    assert [each.string_value for each in described.pop("gen_ai.response.finish_reasons").values] == ["stop"]
    assert described == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "workflow",
        "gen_ai.agent.name": "a",
        "gen_ai.conversation.id": reply.headers["x-thread-id"],
        "gen_ai.response.id": reply.parse().id,
        "gen_ai.usage.input_tokens": 3,
        "gen_ai.usage.output_tokens": 2,
        "adapter.key": "shop",
        "adapter.engine": "workflow",
        "adapter.engine_session_id": "s1",
        "adapter.outcome": "completed",
    }
    assert (bad.parent_span_id, bad.status.code) == (b"", bad.status.STATUS_CODE_ERROR)
    assert attributes(bad)["error.type"] == "upstream_error"
    assert engine.headers[1]["traceparent"].startswith(f"00-{bad.trace_id.hex()}-{bad.span_id.hex()}")
    for path, headers, body in collector.requests:
        assert (path, headers["x-api-key"]) == ("/v1/traces", "k") and b"private" not in body


def test_an_unsampled_turn_still_passes_its_trace_on(serve, engine):
    with Sink() as collector:
        adapter = serve(traces={"url": collector.url, "sample": 0})
        adapter.openai().responses.create(model="a", input="hi")
        adapter.stop()
    assert collector.requests == [] and int(engine.headers[0]["traceparent"][-2:], 16) & 1 == 0


def test_a_collector_that_fails_costs_no_turn(serve):
    with Sink() as collector:
        collector.status = 400
        adapter = serve(traces={"url": f"{collector.url}/own/path"})
        assert adapter.openai().responses.create(model="a", input="hi").status == "completed"
        adapter.stop()
    assert [path for path, _, _ in collector.requests] == ["/own/path"]


def test_a_turns_log_line_says_which_secret_was_used(serve, logs):
    adapter = serve(key={"secret": ["old", "new"]})
    for secret in ("old", "new"):
        adapter.openai(secret=secret).responses.create(model="a", input="hi")
    adapter.stop()
    old, new = (line["secret_id"] for line in lines(logs, "turn"))
    assert old != new and [old, new] == [line["secret_id"] for line in lines(logs, "key_used")]
