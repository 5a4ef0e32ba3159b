"""Each store, with the ways in which it can fail."""

import asyncio
import contextlib
import sqlite3

import psycopg

LEFTOVERS = {
    "responses are in progress": "SELECT count(*) FROM responses WHERE status = 'in_progress'",
    "threads are busy": "SELECT count(*) FROM threads WHERE status = 'in_progress'",
    "turns hold a lease": "SELECT count(*) FROM running",
    "journal chunks are left": "SELECT count(*) FROM journal_chunks",
    "responses are miscounted in the usage": "SELECT (SELECT sum(responses) FROM usage) - count(*) "
    "FROM responses WHERE status NOT IN ('in_progress', 'deleted')",
}


class Store:
    def leftovers(self):
        with contextlib.closing(self.connect()) as connection:
            return {what: connection.execute(sql).fetchone()[0] for what, sql in LEFTOVERS.items()}


class SqliteStore(Store):
    replicas = 1
    over_network = False

    def __init__(self, folder):
        self._path = folder / "adapter.db"
        self.url = f"sqlite:///{self._path}"
        self.faults = (self.disk_full, self.store_locked)

    def connect(self):
        return sqlite3.connect(self._path, 60, isolation_level=None, check_same_thread=False)

    async def disk_full(self, replicas, seconds):
        with replicas[0].disk_full():
            await asyncio.sleep(seconds)

    async def store_locked(self, replicas, seconds):
        with contextlib.closing(self.connect()) as connection:
            await asyncio.to_thread(connection.execute, "BEGIN IMMEDIATE")
            await asyncio.sleep(seconds)

    def leftovers(self):
        with contextlib.closing(self.connect()) as connection:
            damage = [row for row in connection.execute("PRAGMA integrity_check") if row != ("ok",)]
        return super().leftovers() | {"faults are in the file": len(damage)}


class PostgresStore(Store):
    replicas = 2
    over_network = True

    def __init__(self, server):
        self._server = server
        self.url = server.new_database()
        self.faults = (self.store_restart, self.store_crash, self.store_read_only, self.connections_cut)

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    async def store_restart(self, replicas, seconds, mode="fast"):
        await asyncio.to_thread(self._server.stop, mode)
        await asyncio.sleep(seconds)
        await asyncio.to_thread(self._server.start)

    async def store_crash(self, replicas, seconds):
        await self.store_restart(replicas, seconds, "immediate")

    async def store_read_only(self, replicas, seconds):
        await asyncio.to_thread(self._server.set_read_only, True)
        await asyncio.sleep(seconds)
        await asyncio.to_thread(self._server.set_read_only, False)

    async def connections_cut(self, replicas, seconds):
        """Again and again, so that some cuts fall between a commit and its answer."""
        with self.connect() as connection:
            for _ in range(int(seconds * 10) + 1):
                connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE application_name = 'responses-adapter' AND datname = current_database()"
                )
                await asyncio.sleep(0.1)
