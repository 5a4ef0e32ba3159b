"""Notices a process that has ended without draining, even one that ran no turn."""

import asyncio
import contextlib

import structlog

from adapter.store.database import Database
from adapter.store.errors import StoreError
from adapter.store.queries import leases

log = structlog.get_logger()
LEAVING_SECONDS = 1


class Deaths:
    """A clean exit removes the process's lease, or on SQLite its mark. One that is left behind is a death."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def begin_alone(self) -> None:
        _report(await self._db.write(leases.mark_as_served))

    async def forget_expired(self) -> None:
        """Only the replica that removes a lease reports it."""
        if await self._db.peek(leases.any_expired):
            _report(await self._db.write(leases.forget_expired))

    async def leave(self) -> None:
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(LEAVING_SECONDS):
                if self._db.dbms.shared:
                    await self._db.lease.stop_renewing()
                runner = self._db.runner_id if self._db.dbms.shared else leases.SOLE_SERVER
                await self._db.write_script(leases.give_up(runner))


def _report(deaths: int) -> None:
    for _ in range(deaths):
        log.warning("process_died")
