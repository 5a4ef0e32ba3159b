"""An error's traceback can live long, and must not keep the store's files open."""

import os

import pytest
from sqlalchemy import text

from adapter.store.connection import Connection
from adapter.store.dbms.sqlite import Sqlite
from adapter.store.errors import StoreError


def descriptors_of(path):
    return [
        name for name in os.listdir("/proc/self/fd") if os.path.realpath(f"/proc/self/fd/{name}") == str(path)
    ]


def test_a_connection_that_cannot_be_set_up_is_closed(tmp_path):
    path = tmp_path / "adapter.db"
    path.write_bytes(b"not a database " * 100)
    with pytest.raises(StoreError, match="not a database") as failure:
        Connection(Sqlite(str(path)), "", lambda: True).read(lambda tx: None)
    assert failure.tb and descriptors_of(path) == []


def test_a_connection_that_fails_with_rows_unread_is_closed(tmp_path):
    def query(tx):
        tx.run(text("SELECT name FROM notes"))
        tx.connection.execute("SELECT 1 FROM nowhere")

    path = tmp_path / "adapter.db"
    connection = Connection(Sqlite(str(path)), "", lambda: True)
    connection.commit(lambda tx: tx.run(text("CREATE TABLE notes AS SELECT 'a' AS name UNION SELECT 'b'")))
    with pytest.raises(StoreError, match="no such table") as failure:
        connection.read(query)
    assert failure.tb and descriptors_of(path) == []
