"""Has engines remove the sessions that no thread uses any longer."""

import asyncio
from collections.abc import Callable

import structlog

from adapter.engines.agent import Agent
from adapter.engines.base import OwnedSession
from adapter.engines.errors import EngineError
from adapter.engines.link import Link
from adapter.store.queries.removal import Abandoned
from adapter.turns.background import Background

log = structlog.get_logger()
DELETE_SECONDS = 10


class SessionCleaner:
    def __init__(self, agent_named: Callable[[str], Agent | None], background: Background) -> None:
        self._agent_named = agent_named
        self._background = background

    def delete_soon(self, sessions: list[Abandoned]) -> None:
        if sessions:
            self._background.start(self.delete(sessions))

    async def delete(self, sessions: list[Abandoned]) -> int:
        """Deletes each in its engine. Returns how many are left; the log names them."""
        return sum([not await self._delete(session) for session in sessions])

    async def _delete(self, session: Abandoned) -> bool:
        try:
            if (agent := self._agent_named(session.agent)) is None:
                raise EngineError("the config has no such agent")
            async with asyncio.timeout(DELETE_SECONDS):
                owned = OwnedSession(session.session_id, session.key, session.user)
                await agent.engine.delete_session(owned, Link(agent.upstream))
        except (EngineError, TimeoutError) as error:
            detail = agent.redactor.for_log(repr(error)) if agent else repr(error)
            log.warning(
                "session_not_deleted", agent=session.agent, session_id=session.session_id, detail=detail
            )
            return False
        return True
