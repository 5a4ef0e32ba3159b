"""One agent's connection pool: a bare transport, since a client would share cookies among callers."""

import asyncio
import contextlib
import functools
import re
import ssl
from collections.abc import AsyncIterator

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from adapter.config.agent import AgentSettings
from adapter.config.limits import Limits
from adapter.model.errors import ConfigError

NETWORK_ERRORS = (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, aiohttp.http.HttpProcessingError)
DRAIN_SECONDS = 1
# For a server that does not say when it closes an idle connection. Gunicorn does so after 2 s.
IDLE_SECONDS = 1.5
# Whatever a server says, a router on the way may forget a connection.
MOST_IDLE_SECONDS = 30
HEADER_BYTES = 64 * 1024
_KEEP_ALIVE = re.compile(r"\btimeout ?= ?(\d{1,9})", re.IGNORECASE)


class _Pool(AiohttpTransport):
    """Retires an idle connection before its server does, since a request that meets the close is lost.

    The transport has no public setting for these changes, so tests guard the attributes.
    """

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(verify=tls, limits=httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS))
        self._idle_seconds: float = MOST_IDLE_SECONDS

    def get_client(self) -> aiohttp.ClientSession:
        client = super().get_client()
        client._retry_connection = False  # it would send a GET, PUT or DELETE again after a hang-up
        client._max_field_size = client._max_line_size = HEADER_BYTES
        return client

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await super().handle_async_request(request)
        said = _KEEP_ALIVE.search(response.headers.get("keep-alive", ""))
        seconds = max(int(said[1]) - 1, int(said[1]) / 2) if said else IDLE_SECONDS
        # The shortest so far, since one pool can reach several servers.
        self._idle_seconds = min(self._idle_seconds, seconds)
        if isinstance(self.client, aiohttp.ClientSession) and self.client.connector:
            self.client.connector._keepalive_timeout = self._idle_seconds
        return response


class Upstream:
    def __init__(
        self, settings: AgentSettings, limits: Limits, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        self.limits = limits
        self.connect_retries = settings.connect_retries
        self.headers = {name.lower(): value for name, value in settings.headers.items()}
        self.transport = transport or _Pool(_tls(settings))
        self._drains: set[asyncio.Task[None]] = set()

    def drain(self, response: httpx.Response, rest: AsyncIterator[bytes]) -> None:
        """Reads a reply to its end in the background, which keeps its connection for the next turn."""
        task = asyncio.create_task(_drain(response, rest))
        self._drains.add(task)
        task.add_done_callback(self._drains.discard)

    async def close(self) -> None:
        for task in self._drains:
            task.cancel()
        await asyncio.gather(*self._drains, return_exceptions=True)
        await self.transport.aclose()


def never_connected(error: Exception) -> bool:
    """Whether no request left. The transport also raises `ConnectError` for a hang-up after one has."""
    if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return False
    cause = error.__cause__
    if isinstance(cause, aiohttp.ClientError):
        return isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    return True


async def _drain(response: httpx.Response, rest: AsyncIterator[bytes]) -> None:
    try:
        with contextlib.suppress(TimeoutError, *NETWORK_ERRORS):
            async with asyncio.timeout(DRAIN_SECONDS):
                async for _ in rest:
                    pass
    finally:
        await response.aclose()


@functools.cache
def _default_tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _tls(settings: AgentSettings) -> ssl.SSLContext:
    if not (settings.ca_bundle or settings.client_cert):
        return _default_tls()
    try:
        context = ssl.create_default_context(cafile=settings.ca_bundle)
    except OSError as error:
        raise ConfigError(f"ca_bundle: {settings.ca_bundle} cannot be used: {error}") from None
    try:
        if settings.client_cert:
            context.load_cert_chain(settings.client_cert, settings.client_key, password="")
    except OSError as error:
        raise ConfigError(f"client_cert: {settings.client_cert} cannot be used: {error}") from None
    return context
