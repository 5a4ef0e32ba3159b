"""The HTTP server around the app: its signals and its drain."""

import asyncio
import contextlib
import functools
import gc
import itertools
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import httpx
import structlog
import uvicorn

from adapter.api.connection import Connection
from adapter.api.cors import with_cors
from adapter.api.services import Services
from adapter.api.websocket.connection import SocketConnection
from adapter.app import build_app, open_services
from adapter.config.settings import Config
from adapter.listener import BACKLOG, address_of, run_dry
from adapter.reload import Reloader
from adapter.store.dbms.base import dbms_for
from adapter.store.dbms.sqlite import Sqlite

log = structlog.get_logger()
DRAIN_TICK_SECONDS = 0.05
QUIET_SECONDS = 0.5
NEW_REQUESTS_SECONDS = 5
LAST_REQUESTS_SECONDS = 4
TICKS_PER_CHECK = 5  # uvicorn ticks ten times a second
SWITCH_SECONDS = 0.001


class Server(uvicorn.Server):
    def __init__(self, services: Services, on_ready: Callable[["Server"], None]) -> None:
        count = services.count_reply
        config = uvicorn.Config(
            with_cors(build_app(services), services),
            http=functools.partial(Connection, lambda: services.loaded.config.limits, count),  # type: ignore[arg-type]
            ws=functools.partial(SocketConnection, lambda: services.loaded.config, count),  # type: ignore[arg-type]
            ws_per_message_deflate=False,  # a frame would be inflated before it could be counted
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=BACKLOG,
            timeout_graceful_shutdown=LAST_REQUESTS_SECONDS + 1,
        )
        super().__init__(config)
        self.services = services
        self.is_port_closing = True
        """False if other processes go on serving from the listener when this one has stopped."""
        self._on_ready = on_ready

    def stop(self) -> None:
        """The first call drains; the second ends the running turns at once."""
        if self.should_exit:
            self.services.runs.stop_all()
        self.should_exit = self.services.runs.draining = True

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Captures none, since uvicorn's own handlers would end the process before the store is closed."""
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready(self)

    async def on_tick(self, counter: int) -> bool:
        if counter % TICKS_PER_CHECK == 0:
            now = time.monotonic()
            for connection in self._connections():
                connection.check_time(now)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drains: frees the ports for the next process, and serves the connections that it already has."""
        runs = self.services.runs
        deadline = time.monotonic() + self.services.loaded.config.server.drain_seconds
        self.server_state.lame_duck = True  # a connection that is still to be accepted gets one reply
        for connection in self._connections():
            connection.retire()
        await self._make_way(sockets or [])
        log.info("draining", turns=len(list(runs)))
        await self._serve_the_rest(deadline)
        await runs.close()
        cut_off = asyncio.get_running_loop().call_later(LAST_REQUESTS_SECONDS, self._cut_off_requests)
        await super().shutdown(sockets)
        cut_off.cancel()

    def _connections(self) -> list[Connection | SocketConnection]:
        return cast(list[Connection | SocketConnection], list(self.server_state.connections))

    async def _make_way(self, listeners: list[socket.socket]) -> None:
        if isinstance(dbms := self.services.db.dbms, Sqlite):
            dbms.lock.announce_leaving()
        if self.is_port_closing and not self.services.runs.is_closed:
            for listener in listeners:
                await run_dry(listener)
        for server in self.servers:
            server.close()
        for listener in listeners:
            listener.close()
        if self.services.metrics:
            await self.services.metrics.free_port()

    async def _serve_the_rest(self, deadline: float) -> None:
        """Returns when no turn and no connection is left, or at the deadline.

        To close an idle connection could cross with a request on it. So a busy proxy is left to use them up,
        one last request each, and they are closed only once it has stopped doing so.
        """
        runs, idle = self.services.runs, 0
        began = last_used = time.monotonic()
        ticks = itertools.count()
        while not runs.is_closed:
            await asyncio.sleep(DRAIN_TICK_SECONDS)
            now, connections = time.monotonic(), self._connections()
            if now > deadline or (runs.is_idle and not connections):
                return
            before, idle = idle, sum(connection.is_idle(now) for connection in connections)
            if idle < before:
                last_used = now
            is_late, is_quiet = now > began + NEW_REQUESTS_SECONDS, now > last_used + QUIET_SECONDS
            for connection in connections:
                if is_late or (is_quiet and connection.is_idle(now)):
                    connection.shutdown()  # it first answers a request whose head is whole
            await self.on_tick(next(ticks))

    def _cut_off_requests(self) -> None:
        """Drops the open requests with no answer, as nobody knows their end. uvicorn would send a 500."""
        log.warning("requests_cut_off", count=len(self.server_state.tasks))
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        for task in self.server_state.tasks:
            task.cancel()


async def serve(
    config: Config,
    listener: socket.socket,
    on_ready: Callable[[Server], None],
    transport: httpx.AsyncBaseTransport | None = None,
    *,
    worker: int | None = None,
) -> None:
    """Serves until stopped. `worker` is this process's number from 0, when several share the listener."""
    async with open_services(config, transport, worker) as services:
        await Server(services, on_ready).serve([listener])


def wait_for_store(config: Config, listener: socket.socket) -> None:
    """Waits for a process that drains to let go of the SQLite file. Connections queue meanwhile."""
    dbms = dbms_for(config.store.url)
    if isinstance(dbms, Sqlite) and dbms.lock.is_holder_leaving():
        listener.listen(BACKLOG)
        log.info("waiting_for_store", url=address_of(listener))
        dbms.lock.wait_for_holder()


def take_over_process(server: Server, config_path: Path | None = None) -> None:
    """Sets signals, limits and the collector for a server that has its process to itself."""
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    if config_path:
        asyncio.get_running_loop().add_signal_handler(
            signal.SIGHUP, Reloader(server.services, config_path).start
        )
    # Each open stream holds two sockets, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # While a thread works on a large request, the loop waits this long after each system call.
    sys.setswitchinterval(SWITCH_SECONDS)
    # What is loaded by now stays, and a turn leaves few cycles, so the collector has little to look for.
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
