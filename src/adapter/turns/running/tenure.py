"""Keeps a replica that wakes from a freeze from starting or stopping a run that is now another's."""

import contextlib
import time

from adapter.engines.errors import EngineError
from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import leases


class Tenure:
    def __init__(self, db: Database, response_id: str, holder: str) -> None:
        self._db = db
        self._response_id = response_id
        self._holder = holder
        self._sure_at = time.monotonic()

    async def confirm(self) -> None:
        """Raises `EngineError` if the turn has been taken. It asks the store only if the lease has lapsed."""
        if self._db.lease.has_held_since(self._sure_at):
            return
        asked_at = time.monotonic()
        with contextlib.suppress(StoreError):  # a store that is down must not keep a Stop from the engine
            if await self._db.peek(leases.holder, self._response_id) != self._holder:
                raise EngineError("the turn lost its lease")
            self._sure_at = asked_at
