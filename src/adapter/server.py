"""The HTTP server around the app: its socket, its signals and its drain."""

import asyncio
import contextlib
import functools
import gc
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import structlog
import uvicorn

from adapter.api.connection import Connection
from adapter.api.cors import with_cors
from adapter.api.services import Services
from adapter.api.websocket.connection import SocketConnection
from adapter.app import build_app, open_services
from adapter.config.settings import Config
from adapter.model.errors import ConfigError
from adapter.reload import Reloader

log = structlog.get_logger()
BACKLOG = 8192
VANISHED_CLIENT_SECONDS = 300
LAST_REQUESTS_SECONDS = 4
TICKS_PER_CHECK = 5  # uvicorn ticks ten times a second
SWITCH_SECONDS = 0.001


class Server(uvicorn.Server):
    def __init__(self, services: Services, on_ready: Callable[["Server"], None]) -> None:
        config = uvicorn.Config(
            with_cors(build_app(services), services),
            http=functools.partial(Connection, lambda: services.loaded.config.limits),  # type: ignore[arg-type]
            ws=functools.partial(SocketConnection, lambda: services.loaded.config),  # type: ignore[arg-type]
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
            for connection in list(self.server_state.connections):
                if isinstance(connection, Connection | SocketConnection):
                    connection.check_time(now)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drains. It goes on listening while turns end, so that they can be read and cancelled."""
        log.info("draining", turns=len(list(self.services.runs)))
        for connection in list(self.server_state.connections):
            if isinstance(connection, SocketConnection):
                connection.shutdown()
        await self.services.runs.drain(self.services.loaded.config.server.drain_seconds)
        deadline = asyncio.get_running_loop().call_later(LAST_REQUESTS_SECONDS, self._cut_off_requests)
        await super().shutdown(sockets)
        deadline.cancel()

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


def bind(host: str, port: int) -> socket.socket:
    """Takes the port. Connections are refused until the server is ready and listens."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # drops a client that takes no more of what was sent
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, VANISHED_CLIENT_SECONDS * 1000)
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
