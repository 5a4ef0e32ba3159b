"""Has engines remove the sessions that no thread uses any longer."""

import asyncio
from collections.abc import Callable

import structlog

from adapter.engines.agent import Agent
from adapter.engines.base import Engine, OwnedSession
from adapter.engines.errors import EngineError
from adapter.engines.transport.link import Link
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

    async def _delete(self, abandoned: Abandoned) -> bool:
        session = abandoned.session
        try:
            if (agent := self._agent_named(abandoned.agent)) is None:
                raise EngineError("the config has no such agent")
            if backend := agent.backends.find(session.backend, by_plain_url=session.by_plain_url):
                async with asyncio.timeout(DELETE_SECONDS):
                    owned = OwnedSession(session.id, abandoned.key, abandoned.user, abandoned.anonymous_id)
                    await backend.engine.delete_session(owned, Link(agent.upstream))
            elif type(agent.engine).delete_session is not Engine.delete_session:
                raise EngineError("the config has no such backend")
        except (EngineError, TimeoutError) as error:
            log.warning(
                "session_not_deleted",
                agent=abandoned.agent,
                session_id=session.id,
                detail=agent.redactor.for_log(repr(error)) if agent else repr(error),
                **({"backend": session.backend} if session.backend else {}),
            )
            return False
        return True
