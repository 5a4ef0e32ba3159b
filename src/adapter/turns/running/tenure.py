"""Keeps a replica that was frozen or cut off from starting or stopping a run that may now be another's."""

import time

from adapter.engines.errors import EngineError
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import leases


class Tenure:
    def __init__(self, db: Database, response_id: str, holder: str, began: float) -> None:
        """`began` is a monotonic time before the turn became this process's."""
        self._db = db
        self._response_id = response_id
        self._holder = holder
        self._sure_at = began

    async def holds(self, *, in_doubt: bool = False) -> bool:
        """Whether the turn is still this process's, or `in_doubt` if the store does not answer.

        It asks the store only if the lease has lapsed.
        """
        if self._db.lease.has_held_since(self._sure_at):
            return True
        asked_at = time.monotonic()
        try:
            if await self._db.peek(leases.holder, self._response_id) != self._holder:
                return False
        except StoreError:
            return in_doubt
        self._sure_at = asked_at
        return True

    async def confirm(self) -> None:
        """Raises `EngineError` unless the turn is surely still this process's."""
        if not await self.holds():
            raise EngineError("the turn lost its lease")
