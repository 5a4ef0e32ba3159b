"""The one place where the parts are wired together."""

import contextlib
from collections.abc import AsyncIterator

import httpx
from litestar import Litestar

from adapter import console
from adapter.api import routes
from adapter.api.keyring import Keyring
from adapter.api.services import Services, Site
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.store.database import Database
from adapter.telemetry.logs import TurnLog
from adapter.turns.chores import Chores
from adapter.turns.create import Creator
from adapter.turns.followers import Followers
from adapter.turns.gate import Gate
from adapter.turns.responses import Responses
from adapter.turns.runs import Runs
from adapter.turns.sessions import Sessions
from adapter.turns.upkeep import Upkeep


def build_site(config: Config, transport: httpx.AsyncBaseTransport | None = None) -> Site:
    """Starts nothing. It raises `ConfigError` for what only shows when settings are put to use."""
    agents = {name: Agent(name, config.agent(name), config.limits, transport) for name in config.agents}
    return Site(config, agents, Keyring(config), Gate())


async def close_site(site: Site) -> None:
    for agent in site.agents.values():
        await agent.upstream.close()


@contextlib.asynccontextmanager
async def open_services(
    config: Config, transport: httpx.AsyncBaseTransport | None = None
) -> AsyncIterator[Services]:
    """`transport` stands in for the network between the adapter and every engine."""
    site = build_site(config, transport)
    db, chores = Database(config.store.url), Chores()
    sessions = Sessions(lambda name: services.site.agents.get(name), chores)
    runs, followers = Runs(db, chores, sessions), Followers(db)
    runs.observers.append(TurnLog())
    services: Services = Services(
        site=site,
        db=db,
        chores=chores,
        runs=runs,
        creator=Creator(db, runs, chores),
        responses=Responses(db, runs, followers, sessions),
    )
    upkeep = Upkeep(db, runs, followers, sessions, chores, lambda: services.site.config.store.retention_days)
    await db.open()
    try:
        await upkeep.start()
        yield services
    finally:
        await runs.drain(0)
        await chores.close()
        await close_site(services.site)
        await db.close()


def build_app(services: Services) -> Litestar:
    return Litestar(
        [*routes.handlers(services), *console.handlers(services)],
        exception_handlers={Exception: routes.error_reply},
        openapi_config=None,
        logging_config=None,
    )
