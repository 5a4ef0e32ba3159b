"""Prometheus metrics. Every label's value is a name from the config or a word of ours."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adapter.config.settings import Config
from adapter.model.errors import ConfigError
from adapter.model.report import TurnReport
from adapter.model.room import Room
from adapter.telemetry import logs
from adapter.turns.running.registry import RunRegistry

TURN_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
COMMIT_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
OUTCOMES = ("completed", "incomplete", "cancelled", "failed")


class Metrics(Collector):
    content_type = prometheus.CONTENT_TYPE_PLAIN_0_0_4

    def __init__(
        self, runs: RunRegistry, room: Room, rule_hits: Mapping[str, int], config: Callable[[], Config]
    ) -> None:
        self._runs, self._rule_hits, self._config = runs, rule_hits, config
        self._room = room
        registry = self._registry = prometheus.CollectorRegistry()

        def counter(name: str, meaning: str, label: str) -> prometheus.Counter:
            return prometheus.Counter(f"adapter_{name}", meaning, ["agent", label], registry=registry)

        def seconds(
            name: str, meaning: str, buckets: tuple[float, ...], *labels: str
        ) -> prometheus.Histogram:
            return prometheus.Histogram(
                f"adapter_{name}_seconds", meaning, labels, registry=registry, buckets=buckets
            )

        self._turns = counter("turns", "Turns that have ended.", "outcome")
        self._failures = counter("turn_failures", "Failed turns, by error code.", "code")
        self._tokens = counter("tokens", "Tokens that engines reported.", "type")
        self._reseeds = counter("reseeds", "Turns that sent a new session the whole history.", "reason")
        self._first_delta = seconds(
            "first_delta", "From a turn's start to its first text.", TURN_BUCKETS, "agent"
        )
        self._duration = seconds("turn_duration", "From a turn's start to its commit.", TURN_BUCKETS, "agent")
        self.on_commit = seconds("store_commit", "One group of writes, committed.", COMMIT_BUCKETS).observe
        self._reloads = prometheus.Counter(
            "adapter_reloads", "Reloads of the config.", ["outcome"], registry=registry
        )
        for outcome in ("applied", "failed"):
            self._reloads.labels(outcome)
        registry.register(self)
        prometheus.ProcessCollector(registry=registry)

    def expect(self, agents: Mapping[str, object]) -> None:
        """A series that starts at 1 shows no increase, so the first failure would raise no alert."""
        for agent in agents:
            for outcome in OUTCOMES:
                self._turns.labels(agent, outcome)

    def reloaded(self, *, applied: bool) -> None:
        self._reloads.labels("applied" if applied else "failed").inc()

    def started(self, report: TurnReport) -> None:
        """Running turns are counted at each scrape."""

    def ended(self, report: TurnReport) -> None:
        agent = report.agent
        self._turns.labels(agent, report.status).inc()
        self._duration.labels(agent).observe(report.seconds)
        if report.first_delta_seconds is not None:
            self._first_delta.labels(agent).observe(report.first_delta_seconds)
        if report.input_tokens or report.output_tokens:
            self._tokens.labels(agent, "input").inc(report.input_tokens)
            self._tokens.labels(agent, "output").inc(report.output_tokens)
        if report.status == "failed":
            self._failures.labels(agent, report.code).inc()
        if report.reseed:
            self._reseeds.labels(agent, report.reseed).inc()

    def collect(self) -> Iterator[Metric]:
        """It may run on the metrics port's thread, so it reads only copies."""
        config = self._config()
        readers: dict[str, list[int]] = {agent: [] for agent in config.agents}
        for run in self._runs:
            if run.journal.end is None:
                readers.setdefault(run.agent.name, []).append(run.journal.readers)
        turns = GaugeMetricFamily("adapter_running_turns", "Turns that run now.", labels=["agent"])
        streams = GaugeMetricFamily(
            "adapter_open_streams", "Clients that read a running turn.", labels=["agent"]
        )
        for agent, counts in readers.items():
            turns.add_metric([agent], len(counts))
            streams.add_metric([agent], sum(counts))
        hits = CounterMetricFamily("adapter_rule_hits", "Requests on which a rule fired.", labels=["rule"])
        for rule in config.rules:
            hits.add_metric([rule.name], self._rule_hits.get(rule.name, 0))
        refusals = CounterMetricFamily(
            "adapter_in_flight_refusals", "Requests and turns for which there was no room.", labels=["limit"]
        )
        for limit in ("in_flight_bytes", "key_in_flight_bytes"):
            refusals.add_metric([limit], self._room.refusals[limit])
        yield from (turns, streams, hits, refusals)
        yield GaugeMetricFamily("adapter_in_flight_bytes", "What requests hold in memory.", self._room.used)
        yield CounterMetricFamily(
            "adapter_log_lines_dropped", "Lines that the log did not take.", logs.writer.dropped
        )

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)

    @contextlib.asynccontextmanager
    async def on_port(self, host: str, port: int) -> AsyncIterator[None]:
        try:
            server, _ = prometheus.start_http_server(port, host, self._registry)
        except (OSError, OverflowError) as error:
            raise ConfigError(f"metrics: cannot listen on {host} port {port}: {error}") from None
        try:
            yield
        finally:
            await asyncio.to_thread(server.shutdown)
            server.server_close()
