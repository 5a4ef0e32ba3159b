"""The connection pools of agents that a reload has replaced."""

import asyncio
import weakref

from adapter.engines.agent import Agent
from adapter.engines.transport.upstream import Upstream
from adapter.turns.background import Background


class RetiredPools:
    def __init__(self, background: Background) -> None:
        self._background = background
        self._open: dict[Upstream, weakref.finalize[..., Agent]] = {}

    def add(self, agent: Agent) -> None:
        """Its pool closes once nothing holds the agent: no turn, no request about to be one, no clean-up."""
        call_soon = asyncio.get_running_loop().call_soon_threadsafe
        self._open[agent.upstream] = weakref.finalize(agent, call_soon, self._unused, agent.upstream)

    async def close(self) -> None:
        while self._open:
            upstream, watch = self._open.popitem()
            watch.detach()
            await upstream.close()

    def _unused(self, upstream: Upstream) -> None:
        if self._open.pop(upstream, None):
            self._background.start(upstream.close())
