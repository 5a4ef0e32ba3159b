"""The one place where the parts are wired together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib.util import find_spec

import httpx
from litestar import Litestar

from adapter import console
from adapter.api import router as routes
from adapter.api.auth.keyring import Keyring
from adapter.api.readers import Readers
from adapter.api.retired import RetiredPools
from adapter.api.routes import metrics
from adapter.api.services import LoadedConfig, Services
from adapter.config.settings import Config
from adapter.config.telemetry import TraceSettings
from adapter.engines.agent import Agent
from adapter.model.errors import ConfigError
from adapter.model.room import Room
from adapter.rules.policy import Ledger, build_gate
from adapter.schemas.pool import Checkers
from adapter.store.database import Database
from adapter.telemetry.logs import TurnLog
from adapter.turns.background import Background
from adapter.turns.followers import Followers
from adapter.turns.maintenance import Maintenance
from adapter.turns.removing.remover import Remover
from adapter.turns.running.registry import RunRegistry
from adapter.turns.service import Turns


def prepare_config(
    config: Config,
    transport: httpx.AsyncBaseTransport | None = None,
    ledger: Ledger | None = None,
    previous: Keyring | None = None,
    checkers: Checkers | None = None,
) -> LoadedConfig:
    """Builds the agents, keys and gate, and starts nothing. It raises `ConfigError` for a bad setting."""
    agents = {
        name: Agent(name, config.agent(name), config.limits, transport, checkers) for name in config.agents
    }
    if config.traces and not _has_otel():
        raise ConfigError("traces: needs the extra `otel`: pip install 'responses-adapter[otel]'")
    return LoadedConfig(config, agents, Keyring(config, previous), build_gate(config, agents, ledger))


def switch_config(services: Services, loaded: LoadedConfig) -> None:
    for agent in services.loaded.agents.values():
        services.retired.add(agent)
    services.loaded = loaded
    services.background.start(console.end_revoked_sign_ins(services.db, loaded.config))
    services.background.start(services.remover.hurry())
    _keep_metrics(services)


async def close_pools(loaded: LoadedConfig) -> None:
    for agent in loaded.agents.values():
        await agent.upstream.close()


@contextlib.asynccontextmanager
async def open_services(
    config: Config, transport: httpx.AsyncBaseTransport | None = None, worker: int | None = None
) -> AsyncIterator[Services]:
    """`transport` stands in for the network between the adapter and every engine."""
    db, background = Database(config.store.url), Background()
    ledger, checkers = Ledger(db), Checkers()
    remover = Remover(db, lambda name: services.loaded.agents.get(name), background)
    runs, followers = RunRegistry(db, background, remover), Followers(db, background)
    runs.observers.append(TurnLog())
    turns = Turns(db, runs, followers, remover, background)
    room = Room(lambda: services.loaded.config.limits.in_flight)
    services: Services = Services(
        loaded=prepare_config(config, transport, ledger, checkers=checkers),
        db=db,
        background=background,
        runs=runs,
        turns=turns,
        remover=remover,
        room=room,
        readers=Readers(turns, room),
        ledger=ledger,
        retired=RetiredPools(background),
        checkers=checkers,
        transport=transport,
        worker=worker,
    )
    maintenance = Maintenance(
        db, runs, followers, remover, background, lambda: services.loaded.config.store.retention_days
    )
    async with contextlib.AsyncExitStack() as watchers:
        _keep_metrics(services)
        if config.metrics and services.metrics:
            port = config.metrics.port + (worker or 0)
            await watchers.enter_async_context(services.metrics.on_port(config.metrics.host, port))
        if config.traces:
            await watchers.enter_async_context(_tracing(config.traces, runs))
        await db.open()
        try:
            await maintenance.start()
            background.start(console.end_revoked_sign_ins(db, config))
            yield services
        finally:
            await runs.drain(0)
            remover.stop()
            await background.close()
            await remover.close()
            checkers.close()
            await services.retired.close()
            await close_pools(services.loaded)
            await db.close()


def build_app(services: Services) -> Litestar:
    return Litestar(
        [
            *routes.handlers(services),
            routes.route(services, "/metrics", {"GET": metrics.scrape}),
            *console.handlers(services),
        ],
        exception_handlers={Exception: routes.error_reply},
        openapi_config=None,
        logging_config=None,
    )


def _keep_metrics(services: Services) -> None:
    """They are counted from the moment that somebody could read them."""
    config = services.loaded.config
    if services.metrics is None and (config.metrics or any(key.admin for key in config.keys)):
        from adapter.telemetry.metrics import Metrics

        services.metrics = Metrics(
            services.runs, services.remover, services.room, services.rule_hits, lambda: services.loaded.config
        )
        services.runs.observers.append(services.metrics)
        services.db.on_commit = services.metrics.on_commit
    if services.metrics:
        services.metrics.expect(services.loaded.agents)


def _has_otel() -> bool:
    try:
        return all(map(find_spec, ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http")))
    except ModuleNotFoundError:
        return False


@contextlib.asynccontextmanager
async def _tracing(settings: TraceSettings, runs: RunRegistry) -> AsyncIterator[None]:
    from adapter.telemetry.traces import Traces

    traces = Traces(settings)
    runs.observers.append(traces)
    try:
        yield
    finally:
        await asyncio.to_thread(traces.close)
