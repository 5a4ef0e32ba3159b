"""The metrics that a scrape reads from the store: whether it works, and what each key has spent."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from adapter.model.spending import Account
from adapter.store.database import Database, charged_to
from adapter.store.errors import StoreError
from adapter.store.removal import backlog
from adapter.store.sql import Transaction
from adapter.telemetry.families import gauge, total

STORE_SECONDS = 2
BUSY_LOOP_SECONDS = 2
Accounts = Callable[[Transaction, float], list[Account]]


class StoreFigures(Collector):
    """It is collected on a thread, which waits while the event loop asks the store."""

    def __init__(self, db: Database, accounts: Accounts) -> None:
        self._db = db
        self._accounts = accounts
        self._loop: asyncio.AbstractEventLoop | None = None
        self._reading = asyncio.Lock()

    @property
    def has_begun(self) -> bool:
        return self._loop is not None

    def begin(self) -> None:
        """Says that the store is open. The metrics' own port is served before that, during a migration."""
        self._loop = asyncio.get_running_loop()

    def collect(self) -> Iterator[Metric]:
        if self._loop:
            is_up, accounts = False, list[Account]()
            asked = asyncio.run_coroutine_threadsafe(self._ask(), self._loop)
            with contextlib.suppress(TimeoutError):
                is_up, accounts = asked.result(STORE_SECONDS + BUSY_LOOP_SECONDS)
            yield gauge("store_up", "Whether the store took a write during this scrape.", {(): is_up})
            yield from _of_accounts(accounts)
        yield total("store_errors", "Reads and writes of the store that failed.", {(): self._db.errors})

    async def _ask(self) -> tuple[bool, list[Account]]:
        with charged_to(None):  # a lack of memory must not hide the figures
            return await asyncio.gather(self._takes_a_write(), self._read_accounts())

    async def _takes_a_write(self) -> bool:
        with contextlib.suppress(StoreError, TimeoutError):
            await asyncio.wait_for(self._db.write(backlog.try_a_write), STORE_SECONDS)
            return True
        return False

    async def _read_accounts(self) -> list[Account]:
        """Scrapes take turns, so that they leave the other connections for reads to callers."""
        with contextlib.suppress(StoreError, TimeoutError):
            async with asyncio.timeout(STORE_SECONDS), self._reading:
                return await self._db.read(self._accounts, time.time())
        return []


def _of_accounts(accounts: list[Account]) -> Iterator[Metric]:
    spent = {(it.key, "day"): it.today for it in accounts} | {(it.key, "month"): it.month for it in accounts}
    for figure, meaning in (
        ("turns", "A key's turns in this UTC day or month."),
        ("cost", "What those turns cost."),
        ("cached_tokens", "Of their input tokens, those that were cached."),
        ("estimated_tokens", "Of their tokens, those that no engine reported."),
    ):
        values = {labels: getattr(each, figure) for labels, each in spent.items()}
        yield gauge(f"spent_{figure}", meaning, values, "key", "period")
    tokens = {(*labels, "input"): each.input_tokens for labels, each in spent.items()}
    tokens |= {(*labels, "output"): each.output_tokens for labels, each in spent.items()}
    yield gauge("spent_tokens", "Their tokens, with estimates.", tokens, "key", "period", "type")
    budgets = {(it.key, budget.setting): budget for it in accounts for budget in it.budgets}
    for figure, meaning in (("limit", "A key's budget."), ("used", "How much of a key's budget is spent.")):
        values = {labels: getattr(each, figure) for labels, each in budgets.items()}
        yield gauge(f"budget_{figure}", meaning, values, "key", "budget")
