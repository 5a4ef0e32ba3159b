"""One OpenTelemetry span for each turn, named by the GenAI conventions. It holds no text and no end user."""

from importlib.metadata import version
from urllib.parse import urlsplit

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from adapter.config.telemetry import TraceSettings
from adapter.model.journal import End
from adapter.model.run_state import RunState
from adapter.telemetry.providers import provider_name
from adapter.turns.stage import Draft, Stage

EXPORT_SECONDS = 5
_CUT_OFF = {"max_output_tokens": "length", "content_filter": "content_filter"}


class Traces(Stage):
    def __init__(self, settings: TraceSettings) -> None:
        url = (
            settings.url
            if urlsplit(settings.url).path.strip("/")
            else f"{settings.url.rstrip('/')}/v1/traces"
        )
        self._provider = TracerProvider(
            ParentBasedTraceIdRatio(settings.sample), _resource(settings), shutdown_on_exit=False
        )
        exporter = OTLPSpanExporter(url, headers=settings.headers, timeout=EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("adapter")
        self._propagator = TraceContextTextMapPropagator()
        self._spans: dict[str, Span] = {}

    def start(self, draft: Draft, state: RunState) -> None:
        url = draft.agent.engine.settings.url
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": provider_name(state.engine, url),
            "gen_ai.agent.name": state.agent,
            "gen_ai.conversation.id": state.thread_id,
            "gen_ai.response.id": f"resp_{state.id}",
            "adapter.key": state.key,
            "adapter.engine": state.engine,
        }
        parent = self._propagator.extract(draft.request.headers, Context())
        span = self._tracer.start_span(f"invoke_agent {state.agent}", parent, SpanKind.CLIENT, attributes)
        self._spans[state.id] = span
        self._propagator.inject(draft.engine_headers, set_span_in_context(span))

    def end(self, state: RunState) -> None:
        if (span := self._spans.pop(state.id, None)) is None:
            return
        span.set_attributes({f"adapter.{name}": its_id for name, its_id in state.engine_ids.items()})
        if (end := state.end) is None:
            span.set_attribute("adapter.outcome", "moved")
            span.end()
            return
        span.set_attribute("adapter.outcome", end.status)
        span.set_attribute("gen_ai.response.finish_reasons", [_finish_reason(end, waits=state.waits)])
        if state.usage.input_tokens or state.usage.output_tokens:
            span.set_attribute("gen_ai.usage.input_tokens", state.usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", state.usage.output_tokens)
        if state.usage.cached_tokens:
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", state.usage.cached_tokens)
        if state.usage.reasoning_tokens:
            span.set_attribute("gen_ai.usage.reasoning.output_tokens", state.usage.reasoning_tokens)
        if state.first_delta_seconds is not None:
            span.set_attribute("gen_ai.response.time_to_first_chunk", state.first_delta_seconds)
        if state.listed_backend:
            span.set_attribute("adapter.backend", state.listed_backend)
        if state.unreachable:
            span.set_attribute("adapter.unreachable", state.unreachable)
        if state.reseed:
            span.set_attribute("adapter.reseed", state.reseed)
        if end.status == "failed":
            span.set_attribute("error.type", end.code)
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Sends the spans that are left. It blocks."""
        self._provider.shutdown()


def _resource(settings: TraceSettings) -> Resource:
    """The config comes first, then the environment, and last the adapter's own name and version."""
    own = {"service.name": "responses-adapter", "service.version": version("responses-adapter")}
    named = {"service.name": settings.service_name} if settings.service_name else {}
    from_environment = {
        name: value for name, value in OTELResourceDetector().detect().attributes.items() if value
    }
    return Resource.create({**own, **from_environment, **named})


def _finish_reason(end: End, *, waits: bool) -> str:
    if end.status == "completed":
        return "tool_call" if waits else "stop"
    return _CUT_OFF[end.cut_off] if end.cut_off else "error" if end.status == "failed" else end.status
