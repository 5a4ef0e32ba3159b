"""Looks for text in a store from outside: in every table, and in SQLite's files."""

import contextlib
import subprocess
from pathlib import Path

from adapter.store.dbms.base import dbms_for

_TABLES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'search_*'",
    "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
}


def values_in(store_url):
    """(table, bytes) of every value in every row."""
    dbms = dbms_for(store_url)
    with contextlib.closing(dbms.connect()) as connection:
        for (table,) in connection.execute(_TABLES[dbms.dialect.name]).fetchall():
            for row in connection.execute(f"SELECT * FROM {table}"):
                yield from (
                    (table, value if isinstance(value, bytes) else str(value).encode()) for value in row
                )


def tables_with(store_url, word):
    return sorted({table for table, value in values_in(store_url) if word.encode() in value})


def files_of(store_url):
    """The bytes of a SQLite store's files. Another process reads them, or this one would lose its locks."""
    if not store_url.startswith("sqlite:///"):
        return b""
    path = Path(store_url.removeprefix("sqlite:///"))
    return subprocess.run(["cat", path, f"{path}-wal"], capture_output=True).stdout


def places_with(store_url, word):
    return tables_with(store_url, word) + ["the files"] * (word.encode() in files_of(store_url))


def change(store_url, statement):
    """Writes what no route does on demand, such as the passing of time."""
    with contextlib.closing(dbms_for(store_url).connect()) as connection:
        connection.execute(statement)


def count(store_url, rows):
    """`rows` is what follows FROM."""
    with contextlib.closing(dbms_for(store_url).connect()) as connection:
        return connection.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
