"""PostgreSQL: the one thing that replicas share."""

import asyncio
import contextlib
import functools
import re
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

import psycopg
from sqlalchemy import Dialect
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from adapter.store.dbms.base import Dbms
from adapter.store.errors import Conflict, StoreError
from adapter.store.queries.signals import CHANNEL
from adapter.store.schema.migrate import REVISION, migrate
from adapter.store.sql import Condition, Script, Sql, Transaction

_MIGRATION_LOCK = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('adapter migrations'))"
_LIVE_LEASES = "SELECT id, expires_at FROM runners WHERE expires_at > extract(epoch FROM clock_timestamp())"
LEASE_CHECK_SECONDS = 0.25
LISTEN_CHECK_SECONDS = 5
# Without these, a host that vanishes would hold a write, and the turns behind it, for many minutes.
_NETWORK: dict[str, Any] = {
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "application_name": "responses-adapter",
}
_SETTINGS = (
    # A replica that freezes in a transaction must not keep its locks for longer than its lease.
    "SET idle_in_transaction_session_timeout = '10s'; "
    # Nor may the requests that want those rows take up another replica's connections.
    "SET lock_timeout = '2s'; "
    # A walk along a thread looks costly enough to be compiled, which takes longer than the walk.
    "SET jit = off; "
    # Whoever has waited for a lock must see what its holder wrote, whatever the database's own default.
    "SET default_transaction_isolation = 'read committed'"
)
# No time-out covers a session whose client fell silent within a statement or a pipeline, so it would keep its
# locks. Whoever waits for those in vain connects anew, and ends it.
_END_STALLED = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = session_user "
    "AND application_name = current_setting('application_name') "
    "AND state = 'active' AND state_change < now() - interval '10s' "
    "AND (wait_event = 'ClientRead' OR wait_event = 'ClientWrite' AND backend_xid IS NOT NULL)"
)
STEPS_PER_STATEMENT = 48
_GUARD_FAILED = "RA001"  # the state that `adapter_require`, of the migrations, raises
_PARAMETER = re.compile(r"%\((\w+)\)s")


class PostgreSql(Dbms):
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

    def connect(self, on_socket: Callable[[int], None] | None = None) -> psycopg.Connection:
        connection = self._connect()
        if on_socket:
            on_socket(connection.fileno())
        connection.execute(_SETTINGS)
        with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
            connection.execute(_END_STALLED)
        return connection

    def commit_at_once(self, tx: Transaction, script: Script) -> bool:
        if len(script) > STEPS_PER_STATEMENT:
            return False
        with _guarded(script):
            _execute(tx, script)
        return True

    def commit_after(self, tx: Transaction, conditions: Script) -> None:
        """Sends the commit with them, so that their locks are not held across the network."""
        if not conditions:
            tx.connection.commit()
            return
        with _guarded(conditions), tx.connection.pipeline():
            _execute(tx, conditions)
            tx.connection.execute("COMMIT")

    async def listen(self, heard: Callable[[str], None]) -> None:
        """Passes on signals. They only make things quicker: whoever waits for one also looks each second."""
        while True:
            with contextlib.suppress(psycopg.Error):
                connect = psycopg.AsyncConnection.connect(autocommit=True, **self._options)
                async with await connect as connection:
                    while True:
                        await _listen_or_hang_up(connection)
                        async for notice in connection.notifies(timeout=LISTEN_CHECK_SECONDS):
                            heard(notice.payload)
            await asyncio.sleep(1)

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(autocommit=True, **self._options)
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            connection.close()
            raise StoreError(f"the database's encoding is {encoding}. Create it with ENCODING 'UTF8'")
        return connection


async def _listen_or_hang_up(connection: psycopg.AsyncConnection) -> None:
    """Raises if there is no answer. A time-out would not do: the driver answers it by waiting some more."""

    def hang_up() -> None:
        with contextlib.suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=socket.dup(connection.fileno())) as line:
        timer = asyncio.get_running_loop().call_later(LISTEN_CHECK_SECONDS, hang_up)
        try:
            await connection.execute(f"LISTEN {CHANNEL}")
        finally:
            timer.cancel()


def _execute(tx: Transaction, script: Script) -> None:
    sql, names = _as_one(tuple((step.sql, step.is_guard) for step in script))
    values = []
    for step, own in zip(script, names, strict=True):
        given = {**step.sql.compiled(tx.dialect)[1], **step.values, "shard": tx.shard}
        values += [given[name] for name in own]
    psycopg.RawCursor(tx.connection).execute(sql, values)


@contextlib.contextmanager
def _guarded(script: Script) -> Iterator[None]:
    """Turns the failure of one of its guards into `Conflict`."""
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate != _GUARD_FAILED:
            raise
        number = error.diag.message_detail
        raise Conflict(script[int(number)] if number else None) from None


@functools.lru_cache(maxsize=256)
def _as_one(steps: tuple[tuple[Sql, bool], ...]) -> tuple[bytes, list[list[str]]]:
    """One statement that runs the steps in order, and the names of each step's parameters in it.

    It holds no lock across the network. It checks the format too, as it may arrive after its sender's lease.
    """
    changes, names, count = [], [], 0
    checks = [f"adapter_require((SELECT version_num FROM alembic_version) = '{REVISION}')"]
    for number, (statement, is_guard) in enumerate(steps):
        sql = statement.compiled(PostgreSql.dialect)[0]
        names.append(list(dict.fromkeys(_PARAMETER.findall(sql))))
        numbered = sql % {name: f"${place}" for place, name in enumerate(names[-1], count + 1)}
        count += len(names[-1])
        changed = f"EXISTS (SELECT FROM step{number})"
        if isinstance(statement, Condition):
            changes.append(f"step{number} AS ({numbered})")
            checks.append(f"adapter_require({changed}, {number})")
        else:
            changes.append(f"step{number} AS ({numbered} RETURNING 1)")
            checks.append(f"adapter_require({changed})" if is_guard else changed)
    return f"WITH {', '.join(changes)} SELECT {', '.join(checks)}".encode(), names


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
