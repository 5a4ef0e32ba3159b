"""What differs between SQLite and PostgreSQL, apart from a few statements."""

from collections.abc import Callable
from typing import Any, Protocol

from sqlalchemy import Dialect

from adapter.store.errors import StoreError


class Backend(Protocol):
    dialect: Dialect
    error: type[Exception]
    begin: str
    shared: bool
    """Whether other processes serve from the same store."""

    def prepare(self, *, serving: bool) -> None:
        """Migrates. A `serving` process first makes sure that it may be one."""

    def connect(self) -> Any:
        """A DB-API connection in autocommit mode."""

    async def listen(self, heard: Callable[[str], None]) -> None:
        """Passes on what other processes announce, until cancelled."""

    def close(self) -> None:
        """Tidies up, once all connections are closed."""


def backend_for(url: str) -> Backend:
    if url.startswith("sqlite:///"):
        from adapter.store.backends.sqlite import Sqlite

        return Sqlite(url.removeprefix("sqlite:///"))
    try:
        from adapter.store.backends.postgresql import PostgreSql
    except ImportError:
        raise StoreError("PostgreSQL needs the `postgres` extra: pip install '.[postgres]'") from None
    return PostgreSql(url)
