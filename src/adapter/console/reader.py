"""The console's long reads."""

import asyncio
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from adapter.store.database import Database
from adapter.store.sql import Transaction

P = ParamSpec("P")
T = TypeVar("T")


class LongReads:
    """Runs one at a time, so that however many operators look, turns find a free reader in the store."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._busy = asyncio.Lock()

    async def read(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kw: P.kwargs) -> T:
        async with self._busy:
            return await self._db.read(query, *args, **kw)
