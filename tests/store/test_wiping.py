"""SQLite leaves copies of rows in the gaps of its pages, even with `secure_delete`."""

import contextlib
import random
import re
import sqlite3
import threading

import pytest

from adapter.store.dbms.sqlite import Sqlite
from adapter.store.errors import StoreError
from tests.support import stored


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Sqlite(tmp_path / "a.db")) as dbms:
        dbms.prepare(serving=False)
        dbms.url = f"sqlite:///{tmp_path}/a.db"
        yield dbms


def churn(connection, pick, rows, count):
    """Rows of many sizes grow, shrink and go, as responses do. `rows` has what the table should hold."""
    connection.execute(
        "CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, body BLOB, mark INT DEFAULT 2)"
    )
    for _ in range(count // 20):
        connection.execute("BEGIN IMMEDIATE")
        for _ in range(20):
            name = (
                f"<{pick.getrandbits(48):012x}>"
                if pick.random() < 0.4 or not rows
                else pick.choice([*rows][-60:])
            )
            if name in rows and pick.random() < 0.3:
                connection.execute("DELETE FROM notes WHERE name = ?", [name])
                del rows[name]
            else:
                # Overflow pages hold any bytes, such as those with which a b-tree page begins.
                rows[name] = name.encode() * pick.randrange(90) + b"\x0d\0\0\0\1\x0f" * pick.choice(
                    (0, 0, 0, 2000)
                )
                connection.execute(
                    "INSERT INTO notes VALUES (?, ?, 2) ON CONFLICT DO UPDATE SET body = excluded.body",
                    [name, rows[name]],
                )
        connection.commit()


def names_in_files(store):
    return {name.decode() for name in re.findall(rb"<[0-9a-f]{12}>", stored.files_of(store.url))}


def assert_sound(connection, rows):
    assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert dict(connection.execute("SELECT name, body FROM notes")) == rows


def test_no_copy_of_a_deleted_row_is_left_or_comes_back(store):
    pick, rows = random.Random(1), {}
    with contextlib.closing(store.connect()) as connection:
        churn(connection, pick, rows, 8000)
        for name in pick.sample(sorted(rows), len(rows) // 2):
            connection.execute("DELETE FROM notes WHERE name = ?", [name])
            del rows[name]
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert names_in_files(store) - rows.keys(), "this SQLite leaves no copies, so the test shows nothing"

        assert store.wipe()

        assert names_in_files(store) == rows.keys()
        connection.execute("UPDATE notes SET mark = 3")  # from the pages that it has in memory
        assert names_in_files(store) == rows.keys()
        assert_sound(connection, rows)


def test_a_writer_beside_it_loses_nothing(store):
    rows, wipes = {}, []
    with contextlib.closing(store._connect(30)) as connection:
        writer = threading.Thread(target=churn, args=(connection, random.Random(2), rows, 12_000))
        writer.start()
        while writer.is_alive():
            with contextlib.suppress(StoreError):  # this writer hardly lets go of the lock
                wipes.append(store.wipe())
        assert store.wipe() and wipes
        assert names_in_files(store) == rows.keys()
        assert_sound(connection, rows)


def test_a_file_whose_pages_cannot_be_told_apart_is_left_alone(store):
    with contextlib.closing(sqlite3.connect(store.url.removeprefix("sqlite:///"))) as connection:
        connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
    with pytest.raises(StoreError, match="auto_vacuum"):
        store.wipe()
