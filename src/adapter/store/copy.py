"""Moves a whole store from SQLite to PostgreSQL, in one transaction on each."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from adapter.config.settings import SQLITE_PREFIX
from adapter.store.dbms.base import Dbms, dbms_for
from adapter.store.errors import StoreError
from adapter.store.queries.search import CATCH_UP
from adapter.store.schema.tables import metadata, runners

# A lease belongs to the process that holds it, and is no part of the data.
_TABLES: dict[str, list[str]] = {
    **{table.name: table.columns.keys() for table in metadata.sorted_tables if table is not runners},
    # Its words are letters and digits with spaces between, which PostgreSQL reads as a tsvector.
    "search": ["rowid", "words", "response_id", "message_id"],
}
_SERVED = "SELECT 1 FROM runners WHERE expires_at > extract(epoch FROM clock_timestamp())"
_CONTINUE_SEARCH_IDS = "SELECT setval(pg_get_serial_sequence('search', 'rowid'), max(rowid)) FROM search"


def copy(source_url: str, target_url: str, progress: Callable[[int, int], None]) -> dict[str, int]:
    """Returns each table's rows. `progress` is told how many rows of how many are copied."""
    if not (source_url.startswith(SQLITE_PREFIX) and target_url.startswith(("postgresql://", "postgres://"))):
        raise StoreError("FROM must be sqlite:///FILE, and TO postgresql://USER@HOST/DATABASE")
    if not (path := Path(source_url.removeprefix(SQLITE_PREFIX))).is_file():
        raise StoreError(f"there is no store at {path.absolute()}")
    reader, writer = dbms_for(source_url), dbms_for(target_url)
    try:
        with _opened(reader, alone=True) as source, _opened(writer, alone=False) as target:
            _hold_empty(target)
            for statement in CATCH_UP:  # it is undone with the rest, so the source stays as it is
                source.execute(statement)
            counts = {table: _count(source, table) for table in _TABLES}
            _copy_rows(source, target, sum(counts.values()), progress)
            target.execute(_CONTINUE_SEARCH_IDS)
            target.execute(f"ANALYZE {', '.join(_TABLES)}")
            target.commit()
    except (sqlite3.Error, writer.error) as error:
        raise StoreError(f"the copy failed, and the source is as it was: {error}") from None
    return counts


@contextlib.contextmanager
def _opened(dbms: Dbms, *, alone: bool) -> Iterator[Any]:
    dbms.prepare(serving=alone)
    with contextlib.closing(dbms), contextlib.closing(dbms.connect()) as connection:
        connection.execute(dbms.begin)
        yield connection


def _hold_empty(target: Any) -> None:
    # The source is counted meanwhile, which takes a while if it is large.
    target.execute("SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL statement_timeout = 0")
    target.execute(f"LOCK TABLE {', '.join(_TABLES)} IN EXCLUSIVE MODE")
    for table in _TABLES:
        if target.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
            raise StoreError(f"the target already holds data (in `{table}`). Copy into an empty database")
    if target.execute(_SERVED).fetchone():
        raise StoreError("an adapter is serving from the target. Stop it, and try again in 10 seconds")


def _copy_rows(source: Any, target: Any, total: int, progress: Callable[[int, int], None]) -> None:
    done = 0
    for table, columns in _TABLES.items():
        names = ", ".join(f'"{name}"' for name in columns)
        with target.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as into:
            for row in source.execute(f"SELECT {names} FROM {table}"):
                into.write_row(row)
                done += 1
                progress(done, total)


def _count(source: Any, table: str) -> int:
    count: int = source.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return count
