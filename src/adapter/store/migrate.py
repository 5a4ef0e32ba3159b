"""Brings a store's schema up to date, in one transaction that no two processes enter at once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from adapter.store.errors import StoreError


def migrate(url: str, connect: Callable[[], Any], lock: str) -> None:
    """`url` picks the dialect, `connect` gives an autocommit connection, `lock` begins the transaction."""
    engine = sqlalchemy.create_engine(
        url, creator=connect, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT"
    )
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        with engine.connect() as connection:
            connection.exec_driver_sql(lock)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
            connection.exec_driver_sql("COMMIT")
    except CommandError as error:
        raise StoreError(f"the store was written by a newer release; upgrade the adapter ({error})") from None
    except sqlalchemy.exc.DBAPIError as error:
        raise StoreError(f"the store cannot be opened: {error.orig}") from None
