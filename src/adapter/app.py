"""The one place where the parts are wired together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib.util import find_spec

import httpx
from litestar import Litestar

from adapter import console
from adapter.api import metrics, routes
from adapter.api.keyring import Keyring
from adapter.api.retired import RetiredPools
from adapter.api.services import Services, Site
from adapter.config.settings import Config
from adapter.config.telemetry import TraceSettings
from adapter.engines.agent import Agent
from adapter.model.errors import ConfigError
from adapter.rules.policy import Ledger, build_gate
from adapter.store.database import Database
from adapter.telemetry.logs import TurnLog
from adapter.turns.chores import Chores
from adapter.turns.create import Creator
from adapter.turns.followers import Followers
from adapter.turns.responses import Responses
from adapter.turns.runs import Runs
from adapter.turns.sessions import Sessions
from adapter.turns.upkeep import Upkeep


def build_site(
    config: Config,
    transport: httpx.AsyncBaseTransport | None = None,
    ledger: Ledger | None = None,
    previous: Keyring | None = None,
) -> Site:
    """Starts nothing. It raises `ConfigError` for what only shows when settings are put to use."""
    agents = {name: Agent(name, config.agent(name), config.limits, transport) for name in config.agents}
    if config.traces and not _has_otel():
        raise ConfigError("traces: needs the extra `otel`: pip install 'responses-adapter[otel]'")
    return Site(config, agents, Keyring(config, previous), build_gate(config, agents, ledger))


def switch_site(services: Services, site: Site) -> None:
    for agent in services.site.agents.values():
        services.retired.add(agent)
    services.site = site
    _keep_metrics(services)


async def close_site(site: Site) -> None:
    for agent in site.agents.values():
        await agent.upstream.close()


@contextlib.asynccontextmanager
async def open_services(
    config: Config, transport: httpx.AsyncBaseTransport | None = None, worker: int | None = None
) -> AsyncIterator[Services]:
    """`transport` stands in for the network between the adapter and every engine."""
    db, chores = Database(config.store.url), Chores()
    ledger = Ledger(db)
    sessions = Sessions(lambda name: services.site.agents.get(name), chores)
    runs, followers = Runs(db, chores, sessions), Followers(db)
    runs.observers.append(TurnLog())
    services: Services = Services(
        site=build_site(config, transport, ledger),
        db=db,
        chores=chores,
        runs=runs,
        creator=Creator(db, runs, chores),
        responses=Responses(db, runs, followers, sessions),
        ledger=ledger,
        retired=RetiredPools(chores),
        transport=transport,
        worker=worker,
    )
    upkeep = Upkeep(db, runs, followers, sessions, chores, lambda: services.site.config.store.retention_days)
    async with contextlib.AsyncExitStack() as watchers:
        _keep_metrics(services)
        if config.metrics and services.metrics:
            port = config.metrics.port + (worker or 0)
            await watchers.enter_async_context(services.metrics.on_port(config.metrics.host, port))
        if config.traces:
            await watchers.enter_async_context(_tracing(config.traces, runs))
        await db.open()
        try:
            await upkeep.start()
            yield services
        finally:
            await runs.drain(0)
            await chores.close()
            await services.retired.close()
            await close_site(services.site)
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
    config = services.site.config
    if services.metrics is None and (config.metrics or any(key.admin for key in config.keys)):
        from adapter.telemetry.metrics import Metrics

        services.metrics = Metrics(services.runs, services.rule_hits, lambda: services.site.config)
        services.runs.observers.append(services.metrics)
        services.db.on_commit = services.metrics.on_commit
    if services.metrics:
        services.metrics.expect(config.agents)


def _has_otel() -> bool:
    try:
        return all(map(find_spec, ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http")))
    except ModuleNotFoundError:
        return False


@contextlib.asynccontextmanager
async def _tracing(settings: TraceSettings, runs: Runs) -> AsyncIterator[None]:
    from adapter.telemetry.traces import Traces

    traces = Traces(settings)
    runs.observers.append(traces)
    try:
        yield
    finally:
        await asyncio.to_thread(traces.close)
