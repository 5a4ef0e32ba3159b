"""One OpenTelemetry span for each turn, named by the GenAI conventions. It holds no text and no end user."""

from importlib.metadata import version
from urllib.parse import urlsplit

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from adapter.config.telemetry import TraceSettings
from adapter.model.report import TurnReport

EXPORT_SECONDS = 5


class Traces:
    def __init__(self, settings: TraceSettings) -> None:
        url = (
            settings.url
            if urlsplit(settings.url).path.strip("/")
            else f"{settings.url.rstrip('/')}/v1/traces"
        )
        service = {"service.name": settings.service_name, "service.version": version("responses-adapter")}
        self._provider = TracerProvider(
            ParentBasedTraceIdRatio(settings.sample), Resource.create(service), shutdown_on_exit=False
        )
        exporter = OTLPSpanExporter(url, headers=settings.headers, timeout=EXPORT_SECONDS)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("adapter")
        self._propagator = TraceContextTextMapPropagator()
        self._spans: dict[str, Span] = {}

    def started(self, report: TurnReport) -> None:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": report.engine,
            "gen_ai.agent.name": report.agent,
            "gen_ai.conversation.id": report.thread_id,
            "gen_ai.response.id": f"resp_{report.id}",
            "adapter.key": report.key,
        }
        parent = self._propagator.extract(report.request_headers, Context())
        span = self._tracer.start_span(f"invoke_agent {report.agent}", parent, SpanKind.CLIENT, attributes)
        self._spans[report.id] = span
        self._propagator.inject(report.engine_headers, set_span_in_context(span))

    def ended(self, report: TurnReport) -> None:
        span = self._spans.pop(report.id)
        span.set_attribute("adapter.outcome", report.status)
        if report.input_tokens or report.output_tokens:
            span.set_attribute("gen_ai.usage.input_tokens", report.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", report.output_tokens)
        if report.first_delta_seconds is not None:
            span.set_attribute("gen_ai.response.time_to_first_chunk", report.first_delta_seconds)
        if report.backend:
            span.set_attribute("adapter.backend", report.backend)
        if report.unreachable:
            span.set_attribute("adapter.unreachable", report.unreachable)
        if report.reseed:
            span.set_attribute("adapter.reseed", report.reseed)
        if report.status == "failed":
            span.set_attribute("error.type", report.code)
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Sends the spans that are left. It blocks."""
        self._provider.shutdown()
