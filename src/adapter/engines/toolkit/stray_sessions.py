"""Deletes a session in the course of a turn, which has no use for it afterwards."""

import asyncio
from collections.abc import Awaitable

import structlog

from adapter.engines.errors import EngineError, HttpError

log = structlog.get_logger()


async def try_to_delete(delete: Awaitable[None], seconds: float, *, agent: str, session_id: str) -> None:
    """The turn's own outcome stands. The log leaves out the engine's words, since they may hold a secret."""
    try:
        async with asyncio.timeout(seconds):
            await delete
    except (EngineError, TimeoutError) as error:
        detail = f"HTTP {error.status}" if isinstance(error, HttpError) else type(error).__name__
        log.warning("session_not_deleted", agent=agent, session_id=session_id, detail=detail)
