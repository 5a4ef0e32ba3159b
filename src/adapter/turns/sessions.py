"""Has engines remove the sessions that no thread uses any longer."""

import asyncio
from collections.abc import Callable

import structlog

from adapter.engines.agent import Agent
from adapter.engines.base import OwnedSession
from adapter.engines.errors import EngineError
from adapter.engines.link import Link
from adapter.store.removal import Abandoned
from adapter.turns.chores import Chores

log = structlog.get_logger()
DELETE_SECONDS = 10


class Sessions:
    def __init__(self, agent_named: Callable[[str], Agent | None], chores: Chores) -> None:
        self._agent_named = agent_named
        self._chores = chores

    def delete_soon(self, sessions: list[Abandoned]) -> None:
        if sessions:
            self._chores.start(self.delete(sessions))

    async def delete(self, sessions: list[Abandoned]) -> int:
        """Returns how many could not be removed. The log names them."""
        return sum([not await self._delete(session) for session in sessions])

    async def _delete(self, session: Abandoned) -> bool:
        try:
            if (agent := self._agent_named(session.agent)) is None:
                raise EngineError("the config has no such agent")
            async with asyncio.timeout(DELETE_SECONDS):
                owned = OwnedSession(session.session_id, session.key, session.user)
                await agent.engine.delete_session(owned, Link(agent.upstream))
        except (EngineError, TimeoutError) as error:
            log.warning(
                "session_not_deleted", agent=session.agent, session_id=session.session_id, detail=repr(error)
            )
            return False
        return True
