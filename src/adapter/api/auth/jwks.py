"""An issuer's signing keys, from its JWKS URL. PyJWT's own client would block every stream while it waits."""

import asyncio
import math
import ssl
import time
from collections.abc import Callable
from typing import Any

import httpx
import jwt
import msgspec
import structlog

from adapter.model.errors import ApiError

log = structlog.get_logger()
FRESH_SECONDS = 300
# While the issuer cannot be reached, the keys that it last gave are good for this long.
STALE_SECONDS = 24 * 3600
# Anybody can send a token with an unknown `kid`, so fetches are at least this far apart.
PAUSE_SECONDS = 10
FETCH_SECONDS = 5
DOCUMENT_BYTES = 1 << 20


class _Document(msgspec.Struct):
    keys: list[dict[str, Any]]


class KeySet:
    def __init__(
        self, url: str, clock: Callable[[], float] = time.monotonic, proxy: str | None = None
    ) -> None:
        """Without a `proxy`, the environment's is used."""
        self._url = url
        self._proxy = proxy
        self._clock = clock
        self._tls = ssl.create_default_context()
        self._keys: list[tuple[dict[str, Any], Any]] = []
        self._fetched_at = self._tried_at = -math.inf
        self._failed = False
        self._fetch: asyncio.Task[None] | None = None

    async def keys(self, kid: str | None, algorithm: str) -> list[Any]:
        """The public keys that a token with this header may be signed with."""
        now, found = self._clock(), self._matching(kid, algorithm)
        due = not found or now - self._fetched_at > FRESH_SECONDS
        if due and now - self._tried_at >= PAUSE_SECONDS:
            self._tried_at, self._fetch = now, asyncio.create_task(self._refresh())
        # An issuer that is known to be down holds up no token that an earlier key can check.
        if due and self._fetch and not (found and self._failed):
            await asyncio.shield(self._fetch)
            found = self._matching(kid, algorithm)
        if not found and self._failed:
            message = "The token's issuer cannot be asked for its signing keys just now. Try again."
            raise ApiError(503, "issuer_unavailable", message, None, {"retry-after": str(PAUSE_SECONDS)})
        return found

    def _matching(self, kid: str | None, algorithm: str) -> list[Any]:
        if self._clock() - self._fetched_at > STALE_SECONDS:
            return []
        return [
            key
            for about, key in self._keys
            if kid in (None, about.get("kid")) and about.get("alg", algorithm) == algorithm
        ]

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                document = msgspec.json.decode(await self._download(), type=_Document)
        # httpx raises ImportError for a SOCKS proxy in the environment, and InvalidURL for a malformed one.
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError, RecursionError) as error:
            log.warning("jwks_unavailable", url=self._url.partition("?")[0], detail=repr(error))
            self._failed = True
            return
        self._keys = [(about, key) for about in document.keys if (key := _signing_key(about))]
        self._fetched_at, self._failed = self._clock(), False

    async def _download(self) -> bytearray:
        body = bytearray()
        client = httpx.AsyncClient(verify=self._tls, proxy=self._proxy)
        async with client, client.stream("GET", self._url) as reply:
            reply.raise_for_status()
            async for chunk in reply.aiter_bytes():
                body += chunk
                if len(body) > DOCUMENT_BYTES:
                    raise ValueError(f"the document is larger than {DOCUMENT_BYTES} bytes")
        return body


def _signing_key(about: dict[str, Any]) -> Any:
    """The key that checks signatures. None if it is for something else, or of an unknown kind."""
    if about.get("use", "sig") != "sig" or about.get("kty") == "oct" or "d" in about:
        return None
    try:
        return jwt.PyJWK(about).key
    except (jwt.PyJWTError, TypeError):
        return None
