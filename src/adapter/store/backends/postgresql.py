"""PostgreSQL: the one thing that replicas share."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

import psycopg
from sqlalchemy import Dialect
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from adapter.store.errors import StoreError
from adapter.store.queries.signals import CHANNEL
from adapter.store.schema.migrate import migrate

_MIGRATION_LOCK = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('adapter migrations'))"
_LIVE_LEASES = "SELECT id, expires_at FROM runners WHERE expires_at > extract(epoch FROM clock_timestamp())"
LEASE_CHECK_SECONDS = 0.25
# Without these, a host that vanishes would hold a write, and the turns behind it, for many minutes.
_NETWORK: dict[str, Any] = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "responses-adapter",
}


class PostgreSql:
    dialect: Dialect = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]
    error: type[Exception] = psycopg.Error
    begin = "BEGIN"
    shared = True

    def __init__(self, url: str) -> None:
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its words can quote the password
            raise StoreError(
                "the PostgreSQL URL cannot be read. Check its parameters, and percent-encode its password"
            ) from None
        self._options: dict[str, Any] = {**_NETWORK, **given, "client_encoding": "UTF8"}

    def prepare(self, *, serving: bool) -> None:
        migrate("postgresql+psycopg://", self._connect, _MIGRATION_LOCK, _outlast_leases)

    def connect(self) -> psycopg.Connection:
        connection = self._connect()
        # A replica that freezes in a transaction must not keep its locks for longer than its lease.
        connection.execute("SET idle_in_transaction_session_timeout = '10s'")
        # Nor may another wait for them until its own lease, which the same writer renews, has run out.
        connection.execute("SET lock_timeout = '2s'")
        return connection

    async def listen(self, heard: Callable[[str], None]) -> None:
        """Signals only make things quicker: whoever waits for one also looks each second."""
        while True:
            with contextlib.suppress(psycopg.Error):
                connect = psycopg.AsyncConnection.connect(autocommit=True, **self._options)
                async with await connect as connection:
                    await connection.execute(f"LISTEN {CHANNEL}")
                    async for notice in connection.notifies():
                        heard(notice.payload)
            await asyncio.sleep(1)

    def close(self) -> None:
        """The server does its own tidying."""

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(autocommit=True, **self._options)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StoreError(f"the database's encoding is {encoding}. Create it with ENCODING 'UTF8'")
        return connection


def _outlast_leases(connection: Any) -> None:
    """Waits out the leases of older replicas that have stopped, and refuses if one is renewed meanwhile."""
    first = leases = set(connection.execute(_LIVE_LEASES))
    while leases and leases <= first:
        time.sleep(LEASE_CHECK_SECONDS)
        leases = set(connection.execute(_LIVE_LEASES))
    if not leases:
        connection.execute("LOCK TABLE runners IN EXCLUSIVE MODE")  # none is taken until the commit
        leases = set(connection.execute(_LIVE_LEASES))
    if leases:
        raise StoreError(
            "this release must migrate the store, and a replica of an older one is still serving from it. "
            "Stop every older replica, then start this one"
        )
