"""Each store, with the ways in which it can fail."""

import asyncio
import contextlib
import sqlite3

import psycopg

USUAL_LATENCY, SLOW_LATENCY = 0.001, 0.02
LEFTOVERS = {
    "responses are in progress": "SELECT count(*) FROM responses WHERE status = 'in_progress'",
    "threads are busy": "SELECT count(*) FROM threads WHERE status = 'in_progress'",
    "turns hold a lease": "SELECT count(*) FROM running",
    "journal chunks are left": "SELECT count(*) FROM journal_chunks "
    "WHERE response_id NOT IN (SELECT id FROM responses WHERE entries_start > 0)",
    "parts of messages are left": "SELECT count(*) FROM message_parts "
    "WHERE response_id NOT IN (SELECT id FROM responses WHERE status != 'deleted' OR field = 'seeds')",
    "chunks of files are left": "SELECT count(*) FROM file_chunks "
    "WHERE file_id NOT IN (SELECT file_id FROM file_uses JOIN responses ON id = response_id)",
    "removals wait": "SELECT count(*) FROM removals WHERE thread_id IS NULL AND kind != 'scrub'",
    # A deleted thread's usage stays, so the users who delete threads are left out.
    "responses are miscounted in the usage": "SELECT count(*) - "
    "(SELECT sum(shown_responses) FROM ledger WHERE length(end_user) < 8) "
    "FROM responses WHERE status NOT IN ('in_progress', 'deleted') AND length(end_user) < 8",
    "turns are miscounted in the ledger": "SELECT count(*) - "
    "(SELECT sum(turns) FROM ledger WHERE length(end_user) < 8 AND shard != 'erased') "
    "FROM responses WHERE length(end_user) < 8",
    "tokens differ between the ledger and its totals": "SELECT sum(input_tokens + output_tokens) - "
    "(SELECT sum(input_tokens + output_tokens) FROM ledger_totals) FROM ledger",
}


class Store:
    def leftovers(self):
        with contextlib.closing(self.connect()) as connection:
            return {what: connection.execute(sql).fetchone()[0] for what, sql in LEFTOVERS.items()}


class SqliteStore(Store):
    replicas = 1
    over_network = False
    faults = ("disk_full", "store_locked")

    def __init__(self, folder):
        self._path = folder / "adapter.db"
        self.url = self.direct_url = f"sqlite:///{self._path}"

    def connect(self):
        return sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)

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
    faults = (
        "store_restart",
        "store_crash",
        "store_read_only",
        "connections_cut",
        "link_slow",
        "link_silent",
        "link_forgets",
    )

    def __init__(self, server, cable):
        self._server, self._cable = server, cable
        self.direct_url = server.new_database()
        self.url = cable.reroute(self.direct_url)
        cable.latency = USUAL_LATENCY

    def connect(self):
        return psycopg.connect(self.direct_url, autocommit=True)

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

    async def link_slow(self, replicas, seconds):
        self._cable.latency = SLOW_LATENCY
        await asyncio.sleep(seconds)
        self._cable.latency = USUAL_LATENCY

    async def link_silent(self, replicas, seconds):
        """The longest outlasts a lease."""
        with self._cable.silent():
            await asyncio.sleep(2.5 * seconds)

    async def link_forgets(self, replicas, seconds):
        """As a firewall can: the open connections drop everything for good, and none closes."""
        self._cable.forget_connections()
        await asyncio.sleep(seconds)
