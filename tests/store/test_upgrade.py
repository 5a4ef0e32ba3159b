"""A process never meets data of a newer format."""

import fcntl
import shutil
import threading

import psycopg
import pytest

from adapter.store.dbms.base import dbms_for
from adapter.store.errors import StoreError
from adapter.store.schema.migrate import REVISION
from tests.store.released.reading import HERE
from tests.support.cable import Cable
from tests.support.processes import wait_until
from tests.support.serving import ask

RENEW = (
    "INSERT INTO runners VALUES ('older', extract(epoch FROM clock_timestamp()) + 3) "
    "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at"
)


@pytest.fixture
def released(postgres):
    """A connection to a store of format 0002, and its URL."""
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((HERE / "0002/store.sql").read_text(encoding="utf-8"))
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection, url


def format_of(connection):
    return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def test_a_sqlite_store_is_not_migrated_under_a_server(tmp_path):
    path = shutil.copy(HERE / "0002/store.sqlite", tmp_path)
    with (tmp_path / "store.sqlite.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(StoreError, match="another"):
            dbms_for(f"sqlite:///{path}").prepare(serving=False)


@pytest.mark.postgres
def test_a_store_is_not_migrated_while_an_older_replica_renews_its_lease(released):
    connection, url = released
    stopped = threading.Event()

    def renew():
        while not stopped.wait(0.2):
            connection.execute(RENEW)

    connection.execute(RENEW)
    renewing = threading.Thread(target=renew)
    renewing.start()
    try:
        with pytest.raises(StoreError, match="Stop every older replica"):
            dbms_for(url).prepare(serving=True)
    finally:
        stopped.set()
        renewing.join()
    assert format_of(connection) == "0002"

    dbms_for(url).prepare(serving=True)  # it waits for the last lease to run out
    assert format_of(connection) == REVISION
    with pytest.raises(psycopg.errors.UndefinedColumn):  # as each of that release's turns and reads would
        connection.execute("SELECT journal FROM responses")


@pytest.mark.postgres
def test_a_replica_that_was_cut_off_during_an_upgrade_serves_no_more(postgres, serve, engine):
    url = postgres.new_database()
    with Cable(postgres.port) as cable, psycopg.connect(url, autocommit=True) as direct:
        adapter = serve(store={"url": cable.reroute(url)})
        http = adapter.http()
        first = ask(http).json()["id"]
        live = "SELECT count(*) FROM runners WHERE expires_at > extract(epoch FROM clock_timestamp())"
        with cable.silent():
            wait_until(lambda: direct.execute(live).fetchone() == (0,), 60, "its lease to run out")
            direct.execute("UPDATE alembic_version SET version_num = 'future'")
        assert {ask(http).status_code, http.get(f"/responses/{first}").status_code} == {503}
        assert len(engine.requests) == 1
        adapter.stop()
