"""What a thread keeps about its context, and the check that the agent still has that context."""

import asyncio
from typing import Any

import msgspec
from cachetools import TTLCache

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.shapes import TASK_NOT_FOUND
from adapter.engines.errors import EngineError, HttpError, Unreachable
from adapter.model.events import Memo, Pause

TRIAL_SECONDS = 2
TRUST_SECONDS = 300


class ThreadMemo(msgspec.Struct, omit_defaults=True):
    task: str | None = None
    """A task that the agent has for as long as it has the context."""
    ended_at: float = 0
    """When that task ended or paused."""
    newest: str | None = None
    """The context's newest task. None once a turn has broken off in it, whose task may be unknown."""
    server: str = ""
    forgets: bool = False
    """The server has shown that it keeps no memory."""
    waits: Pause | None = None
    """The task to which the next message goes, since it is the user's turn there."""
    broke_off: bool = False
    """The last turn did not reach its end."""
    is_stuck: bool = False
    """The context can take no further message."""
    carried: Any = None
    """What the server expects its client to keep."""

    @classmethod
    def of(cls, stored: Any) -> "ThreadMemo":
        """Reads a stored memo. The first releases stored a task's id alone, and another's says nothing."""
        try:
            return cls(stored) if isinstance(stored, str) else msgspec.convert(stored or {}, cls)
        except msgspec.ValidationError:
            return cls()

    @property
    def event(self) -> Memo:
        return Memo(msgspec.to_builtins(self))


class TaskCheck:
    """An unknown context is accepted without a word, but an agent that lost it has lost its tasks too."""

    def __init__(self) -> None:
        self._keeps_tasks: TTLCache[None, bool] = TTLCache(1, TRUST_SECONDS)

    async def has(self, client: Client, task_id: str, context_id: str | None) -> bool | None:
        """Whether the agent still has a task. None if it does not say."""
        try:
            error = (await client.look_up(task_id, context_id)).error
        except Unreachable:
            raise
        except EngineError as failure:
            by_status = client.endpoint.routes and isinstance(failure, HttpError) and failure.status == 404
            return False if by_status else None
        if error and error.code == TASK_NOT_FOUND:
            self._keeps_tasks.clear()
            return False
        return None if error else True

    async def can_vouch(self, client: Client, task_id: str, context_id: str | None) -> bool:
        """Whether a task that has just ended can be asked for later. One trial speaks for the next ones."""
        if (keeps := self._keeps_tasks.get(None)) is None:
            try:
                async with asyncio.timeout(TRIAL_SECONDS):
                    keeps = bool(await self.has(client, task_id, context_id))
            except (Unreachable, TimeoutError):
                return False
            self._keeps_tasks[None] = keeps
        return keeps
