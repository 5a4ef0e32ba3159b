"""Prometheus metrics. Every label's value is a name from the config or a word of ours."""

import asyncio
import contextlib
import functools
import itertools
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from typing import Any, get_args
from wsgiref.simple_server import WSGIServer

import prometheus_client as prometheus
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from adapter.config.rules import Side
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.engines.backends import Backend
from adapter.model.errors import ConfigError
from adapter.model.journal import End
from adapter.model.memory import MemoryBudget
from adapter.model.run_state import RunState
from adapter.telemetry import logs
from adapter.telemetry.families import gauge, total
from adapter.telemetry.replies import TURN_FAULTS, Replies
from adapter.telemetry.store_figures import StoreFigures
from adapter.turns.removing.remover import Remover
from adapter.turns.rule_figures import GuardOutcome, RuleFigures
from adapter.turns.running.registry import RunRegistry
from adapter.turns.running.takeover import Takeovers
from adapter.turns.stage import Stage

TURN_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
COMMIT_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
OUTCOMES = ("completed", "incomplete", "cancelled", "failed")
_OF_A_GUARD = ("rule", "on")
# Those that deploy/alerts.yml reads.
ALERTING_EVENTS = (
    *("request_fault", "turn_fault", "chore_failed", "reload_failed", "process_died"),
    *("jwks_unavailable", "credentials_not_renewed", "guard_unavailable", "engine_cancel_failed"),
)

prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]


@functools.lru_cache(1024)
def _series(metric: Any, *labels: str) -> Any:
    return metric.labels(*labels)


class Metrics(Stage, Collector):
    content_type = prometheus.CONTENT_TYPE_PLAIN_0_0_4

    def __init__(
        self,
        runs: RunRegistry,
        takeovers: Takeovers,
        remover: Remover,
        memory: MemoryBudget,
        rule_hits: RuleFigures,
        store: StoreFigures,
        config: Callable[[], Config],
    ) -> None:
        self.replies = Replies()
        self._runs, self._rule_hits, self._config = runs, rule_hits, config
        self._takeovers, self._memory, self._remover, self._store = takeovers, memory, remover, store
        self._began = time.monotonic()
        self._turns_of_keys: Counter[tuple[str, str, str]] = Counter()
        self._backends: list[tuple[str, Backend]] = []
        self._port_server: WSGIServer | None = None
        registry = self._registry = prometheus.CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"adapter_{name}", meaning, ["agent", *labels], registry=registry)

        def seconds(name: str, meaning: str, *labels: str, buckets: Any = TURN_BUCKETS) -> Any:
            name = f"adapter_{name}_seconds"
            return prometheus.Histogram(name, meaning, labels, registry=registry, buckets=buckets)

        self._turns = counter("turns", "Turns that have ended.", "outcome")
        self._failures = counter("turn_failures", "Failed turns, by error code.", "code")
        self._tokens = counter("tokens", "Tokens that engines reported.", "type")
        self._reseeds = counter("reseeds", "Turns that sent a new session the whole history.", "reason")
        self._first_delta = seconds("first_delta", "From a turn's start to its first text.", "agent")
        self._duration = seconds("turn_duration", "From a turn's start to its commit.", "agent")
        # Series of their own, so that those above keep their labels whether or not an agent lists backends.
        self._backend_turns = counter("backend_turns", "Turns that ended on a backend.", "backend", "outcome")
        self._backend_failures = counter(
            "backend_turn_failures", "A backend's failed turns, by error code.", "backend", "code"
        )
        self._connect_failures = counter(
            "backend_connect_failures", "Turns that could not connect to a backend.", "backend"
        )
        self._backend_first_delta = seconds(
            "backend_first_delta", "A backend's time to a turn's first text.", "agent", "backend"
        )
        self._backend_duration = seconds(
            "backend_turn_duration", "A backend's time to a turn's commit.", "agent", "backend"
        )
        self._guard_checks = prometheus.Counter(
            "adapter_guard_checks",
            "Verdicts that guards were asked for.",
            [*_OF_A_GUARD, "outcome"],
            registry=registry,
        )
        self._guard_delay = seconds("guard_delay", "The wait for a guard's verdict.", *_OF_A_GUARD)
        self.on_commit = seconds(
            "store_commit", "One group of writes, committed.", buckets=COMMIT_BUCKETS
        ).observe
        self._reloads = prometheus.Counter(
            "adapter_reloads", "Reloads of the config.", ["outcome"], registry=registry
        )
        for outcome in ("applied", "failed"):
            self._reloads.labels(outcome)
        for collector in (self, self.replies, store):
            registry.register(collector)
        prometheus.ProcessCollector(registry=registry)

    def begin(self) -> None:
        """Says that the store is open, so that there is something to count from now on."""
        if not self._store.has_begun:
            self._began = time.monotonic()
            self._store.begin()

    def expect(self, agents: Mapping[str, Agent], config: Config) -> None:
        """A series that starts at 1 shows no increase, so the first failure would raise no alert."""
        for rule in (rule for rule in config.rules if rule.guard):
            for side, verdict in itertools.product(rule.on, get_args(GuardOutcome)):
                self._guard_checks.labels(rule.name, side, verdict)
        for agent in agents:
            for outcome in OUTCOMES:
                self._turns.labels(agent, outcome)
            for code in TURN_FAULTS:
                self._failures.labels(agent, code)
        callers = [key for key in config.keys if key.role is None]
        self.replies.expect(key.name for key in callers)
        for key in callers:
            labels = itertools.product([key.name], agents if key.agents is None else key.agents, OUTCOMES)
            self._turns_of_keys.update(dict.fromkeys(labels, 0))
        self._backends = [
            (name, backend)
            for name, agent in agents.items()
            if agent.backends.listed
            for backend in agent.backends
        ]
        for agent, backend in self._backends:
            self._connect_failures.labels(agent, backend.name)
            for outcome in OUTCOMES:
                self._backend_turns.labels(agent, backend.name, outcome)

    def on_guard_check(self, rule: str, side: Side, outcome: GuardOutcome, seconds: float) -> None:
        self._guard_checks.labels(rule, side, outcome).inc()
        self._guard_delay.labels(rule, side).observe(seconds)

    def reloaded(self, *, applied: bool) -> None:
        self._reloads.labels("applied" if applied else "failed").inc()

    def end(self, state: RunState) -> None:
        if (end := state.end) is None:
            return
        agent = state.agent
        _series(self._turns, agent, end.status).inc()
        self._turns_of_keys[state.key, agent, end.status] += 1
        if not end.cut:  # else its time holds the wait for a dead process
            _series(self._duration, agent).observe(state.seconds)
        if state.first_delta_seconds is not None:
            _series(self._first_delta, agent).observe(state.first_delta_seconds)
        if state.usage.input_tokens or state.usage.output_tokens:
            _series(self._tokens, agent, "input").inc(state.usage.input_tokens)
            _series(self._tokens, agent, "output").inc(state.usage.output_tokens)
        if end.status == "failed":
            self._failures.labels(agent, end.code).inc()
        if state.reseed:
            self._reseeds.labels(agent, state.reseed).inc()
        if state.listed_backend:
            self._ended_on_backend(state, end)

    def _ended_on_backend(self, state: RunState, end: End) -> None:
        labels = state.agent, state.listed_backend
        self._backend_turns.labels(*labels, end.status).inc()
        if end.status == "failed":
            self._backend_failures.labels(*labels, end.code).inc()
        for backend in state.unreachable:
            self._connect_failures.labels(state.agent, backend).inc()
        if state.unreachable or end.cut:  # its times hold a wait that may not be this backend's doing
            return
        self._backend_duration.labels(*labels).observe(state.seconds)
        if state.first_delta_seconds is not None:
            self._backend_first_delta.labels(*labels).observe(state.first_delta_seconds)

    def collect(self) -> Iterator[Metric]:
        """Yields the figures of the moment. It runs on a thread, so it reads copies."""
        config, runs = self._config(), [run for run in self._runs if run.journal.end is None]
        turns, streams = Counter(dict.fromkeys(config.agents, 0)), Counter(dict.fromkeys(config.agents, 0))
        on_backends = Counter({(agent, backend.name): 0 for agent, backend in self._backends})
        for run in runs:
            turns[run.state.agent] += 1
            streams[run.state.agent] += run.journal.readers
            if name := run.state.listed_backend:
                on_backends[run.state.agent, name] += 1
        up = {(agent, backend.name): backend.failed_at is None for agent, backend in self._backends}
        counted = self._rule_hits.hits
        hits = {
            rule.name: counted[rule.name, "input"] + counted[rule.name, "output"] for rule in config.rules
        }
        on_output = {rule.name: counted[rule.name, "output"] for rule in config.rules if "output" in rule.on}
        refusals = {name: self._memory.refusals[name] for name in ("in_flight_bytes", "key_in_flight_bytes")}
        yield gauge("running_turns", "Turns that run now.", turns, "agent")
        yield gauge("open_streams", "Clients that read a running turn.", streams, "agent")
        yield gauge("backend_running_turns", "Turns that run on it now.", on_backends, "agent", "backend")
        yield gauge("backend_up", "0 from a failed connection to its next answer.", up, "agent", "backend")
        yield gauge("in_flight_bytes", "What requests hold in memory.", {(): self._memory.used})
        yield total("rule_hits", "Requests and answers on which a rule fired.", hits, "rule")
        yield total("rule_output_hits", "Answers on which a rule fired.", on_output, "rule")
        yield total("in_flight_refusals", "Requests and turns that did not fit.", refusals, "limit")
        yield total("key_turns", "A key's turns that ended.", self._turns_of_keys, "key", "agent", "outcome")
        expiries = {key.name: key.expires_at for key in config.keys if key.expires_at is not None}
        yield gauge("key_expiry_timestamp_seconds", "When a key stops working.", expiries, "key")
        yield from self._of_process()
        yield from self._of_takeovers(config)
        yield from self._of_removals(config)

    def _of_process(self) -> Iterator[Metric]:
        warnings = dict.fromkeys(ALERTING_EVENTS, 0) | logs.warnings
        yield total("log_warnings", "Warnings and errors in the log.", warnings, "event")
        yield total("log_lines_dropped", "Lines that the log did not take.", {(): logs.writer.dropped})
        yield gauge("uptime_seconds", "For how long it has counted.", {(): time.monotonic() - self._began})

    def _of_takeovers(self, config: Config) -> Iterator[Metric]:
        lost = dict.fromkeys(config.agents, 0) | self._takeovers.lost
        taken = dict.fromkeys(itertools.product(config.agents, ("crash", "handover")), 0)
        taken |= self._takeovers.taken
        yield total("turns_lost", "Turns that were failed since their process was gone.", lost, "agent")
        yield total("turns_taken_over", "Turns that went on in this process.", taken, "agent", "after")

    def _of_removals(self, config: Config) -> Iterator[Metric]:
        """Yields the figures of the list of removals. That is the store's, so all replicas give the same."""
        now, waiting, labels, jobs, ages = time.time(), self._remover.waiting, ("place", "agent"), {}, {}
        for agent in ("", *config.agents, *(each.agent for each in waiting)):
            place, its = ("engine" if agent else "store", agent), [it for it in waiting if it.agent == agent]
            jobs[place] = sum(each.jobs for each in its)
            ages[place] = max([0, *(now - each.since for each in its)])
        yield gauge("removals_waiting", "What is still to be removed.", jobs, *labels)
        yield gauge("removals_oldest_seconds", "For how long the oldest removal has waited.", ages, *labels)

    async def text(self) -> bytes:
        return await asyncio.to_thread(prometheus.generate_latest, self._registry)

    @contextlib.asynccontextmanager
    async def on_port(self, host: str, port: int) -> AsyncIterator[None]:
        try:
            server, _ = prometheus.start_http_server(port, host, self._registry)
        except (OSError, OverflowError) as error:
            raise ConfigError(f"metrics: cannot listen on {host} port {port}: {error}") from None
        self._port_server = server
        try:
            yield
        finally:
            await self.free_port()

    async def free_port(self) -> None:
        """Stops serving on the metrics' own port, which the next process needs."""
        server, self._port_server = self._port_server, None
        if server:
            with contextlib.suppress(OSError):  # on Linux this frees it at once, and wakes its thread
                server.socket.shutdown(socket.SHUT_RDWR)
            await asyncio.to_thread(server.shutdown)
            server.server_close()
