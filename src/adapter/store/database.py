"""Runs queries: writes on one thread that commits all waiting ones together, reads beside it."""

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import text

from adapter.model.ids import new_id
from adapter.store.backends.base import backend_for
from adapter.store.errors import StoreError
from adapter.store.schema.migrate import REVISION, newer_release
from adapter.store.sql import Sql, Transaction

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[[Transaction], Any]
Write = tuple[Query, asyncio.Future[Any]]
Result = tuple[Any, Exception | None]

READERS = 4
WRITES_PER_COMMIT = 256
_FORMAT = Sql(text("SELECT version_num FROM alembic_version"))


class Database:
    """Runs the functions of `store.queries` off the event loop. No driver's error gets past it."""

    def __init__(self, url: str) -> None:
        self.backend = backend_for(url)
        self.runner_id = new_id()
        self.on_commit: Callable[[float], None] | None = None
        """Told each commit's seconds, on the writer's thread."""
        self.leased_until = 0.0
        """Until this monotonic time the process holds a lease, so no newer release can migrate the store."""
        self._shard = self.runner_id if self.backend.shared else ""
        self._writes: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_forever, name="store-writer", daemon=True)
        self._readers = ThreadPoolExecutor(READERS, "store-reader")
        self._by_thread: dict[int, Transaction] = {}
        self._closed = False

    async def open(self, *, serving: bool = True) -> None:
        self._loop = asyncio.get_running_loop()
        await asyncio.to_thread(self.backend.prepare, serving=serving)
        self._writer.start()

    async def close(self) -> None:
        self._closed = True
        await asyncio.to_thread(self._close)

    async def write(
        self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        """Returns once committed. The query may be run twice, so it must change nothing but the database."""
        if self._closed:
            raise StoreError("the store is closed")
        future: asyncio.Future[T] = self._loop.create_future()
        self._writes.put((lambda tx: query(tx, *args, **kw), future))
        return await future

    async def read(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kw: P.kwargs) -> T:
        if self._closed:
            raise StoreError("the store is closed")
        result: T = await self._loop.run_in_executor(
            self._readers, self._read, lambda tx: query(tx, *args, **kw)
        )
        return result

    async def peek(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kw: P.kwargs) -> T:
        """A read of a few small rows by key. SQLite answers it sooner than a thread could be woken."""
        if self.backend.shared or self._closed:
            return await self.read(query, *args, **kw)
        result: T = self._read(lambda tx: query(tx, *args, **kw))
        return result

    def _read(self, query: Query) -> Any:
        try:
            with contextlib.suppress(self.backend.error):
                return query(self._in_our_format(self._transaction()))
            self._disconnect()  # the database may have restarted since this connection was last used
            return query(self._in_our_format(self._transaction()))
        except self.backend.error as error:
            raise StoreError(_describe(error)) from error

    def _write_forever(self) -> None:
        while write := self._writes.get():
            batch = [write]
            while len(batch) < WRITES_PER_COMMIT and not self._writes.empty():
                if write := self._writes.get():
                    batch.append(write)
                else:
                    self._writes.put(None)
                    break
            results = self._commit_all([query for query, _ in batch])
            self._loop.call_soon_threadsafe(_settle, [future for _, future in batch], results)
            del write, batch, results  # or an idle writer would keep the last turn's data alive

    def _commit_all(self, queries: list[Query]) -> list[Result]:
        with contextlib.suppress(Exception):
            return [(value, None) for value in self._commit(queries)]
        # One write spoiled the group, or the connection was stale. Each now gets its own verdict.
        results: list[Result] = []
        outage: StoreError | None = None
        for query in queries:
            try:
                results.append((None, outage) if outage else (self._commit([query])[0], None))
            except StoreError as error:
                outage = error  # it could not even begin, and the rest would each wait as long
                results.append((None, error))
            except self.backend.error as error:
                results.append((None, StoreError(_describe(error))))
            except Exception as error:  # the query's own, for its caller to handle
                results.append((None, error))
        return results

    def _commit(self, queries: list[Query]) -> list[Any]:
        started = time.perf_counter()
        try:
            tx = self._transaction()
            tx.connection.execute(self.backend.begin)
        except self.backend.error as error:
            self._disconnect()
            raise StoreError(_describe(error)) from error
        try:
            values = [query(tx) for query in queries]
            self._in_our_format(tx).connection.commit()  # last, as a query may have waited for a migration
        except self.backend.error:
            self._disconnect()  # after a failover it may lead to a standby, and a new one to the primary
            raise
        except Exception:
            try:
                tx.connection.rollback()
            except self.backend.error:
                self._disconnect()
            raise
        if self.on_commit:
            self.on_commit(time.perf_counter() - started)
        return values

    def _transaction(self) -> Transaction:
        thread = threading.get_ident()
        if thread not in self._by_thread:
            self._by_thread[thread] = Transaction(self.backend.connect(), self.backend.dialect, self._shard)
        return self._by_thread[thread]

    def _in_our_format(self, tx: Transaction) -> Transaction:
        """Keeps a replica that was cut off during an upgrade from data that it cannot read."""
        if self.backend.shared and time.monotonic() > self.leased_until:
            (found,) = tx.rows(_FORMAT)[0]
            if found != REVISION:
                raise newer_release(found)
        return tx

    def _disconnect(self) -> None:
        if tx := self._by_thread.pop(threading.get_ident(), None):
            with contextlib.suppress(self.backend.error):
                tx.connection.close()

    def _close(self) -> None:
        self._writes.put(None)
        self._writer.join()
        self._readers.shutdown()
        while self._by_thread:
            self._by_thread.popitem()[1].connection.close()
        try:
            self.backend.close()
        except self.backend.error as error:
            raise StoreError(_describe(error)) from error


def _settle(futures: list[asyncio.Future[Any]], results: list[Result]) -> None:
    for future, (value, error) in zip(futures, results, strict=True):
        if future.cancelled():
            continue
        if error:
            future.set_exception(error)
        else:
            future.set_result(value)


def _describe(error: Exception) -> str:
    """The first line only: PostgreSQL's details can quote a row."""
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
