"""The migrations give the schema that the queries are written for."""

import contextlib
import sqlite3

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from adapter.store.dbms.sqlite import Sqlite
from adapter.store.errors import StoreError
from adapter.store.schema.tables import metadata


def test_the_migrations_match_the_tables(tmp_path):
    Sqlite(tmp_path / "a.db").prepare(serving=False)
    options = {
        "include_name": lambda name, kind, _: kind != "table" or not name.startswith(("search", "unindexed"))
    }
    engine = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/a.db", poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    Sqlite(tmp_path / "a.db").prepare(serving=False)
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(StoreError, match="newer release"):
        Sqlite(tmp_path / "a.db").prepare(serving=False)


def test_a_file_that_is_no_store_is_left_as_it_is(tmp_path):
    (tmp_path / "a.db").write_text("my notes " * 100)
    with pytest.raises(StoreError, match="not a database"):
        Sqlite(tmp_path / "a.db").prepare(serving=False)
    assert (tmp_path / "a.db").read_text() == "my notes " * 100
