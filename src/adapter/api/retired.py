"""The connection pools of agents and guards that a reload has replaced."""

import asyncio
import weakref
from typing import Protocol

from adapter.engines.transport.upstream import Upstream
from adapter.turns.background import Background


class PoolOwner(Protocol):
    upstream: Upstream


class RetiredPools:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._open: dict[Upstream, weakref.finalize[..., PoolOwner]] = {}

    def add(self, owner: PoolOwner) -> None:
        """Its pool closes once nothing holds the owner: no turn, no request about to be one, no clean-up."""
        call_soon = asyncio.get_running_loop().call_soon_threadsafe
        self._open[owner.upstream] = weakref.finalize(owner, call_soon, self._unused, owner.upstream)

    async def close(self) -> None:
        while self._open:
            upstream, watch = self._open.popitem()
            watch.detach()
            await upstream.close()

    def _unused(self, upstream: Upstream) -> None:
        if self._open.pop(upstream, None):
            self._background.start(upstream.close())
