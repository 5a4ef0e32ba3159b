"""A response's entries so far. Clients only read it, so a slow one holds up nothing."""

import asyncio

from adapter.model.journal import End, Entry, Header, append_entry


class Journal:
    """A list of entries that only grows, and that wakes those who wait for it."""

    __slots__ = ("_for_end", "_for_news", "entries", "header", "readers")

    def __init__(self, header: Header, entries: list[Entry]) -> None:
        self.header = header
        self.entries = entries
        self.readers = 0
        """How many `Attendance`s hold it."""
        self._for_news: list[asyncio.Future[None]] = []
        self._for_end: list[asyncio.Future[None]] = []

    @property
    def end(self) -> End | None:
        last = self.entries[-1] if self.entries else None
        return last if type(last) is End else None

    def append(self, entry: Entry) -> None:
        append_entry(self.entries, entry)
        if self._for_news:
            _wake(self._for_news)
        if type(entry) is End:
            _wake(self._for_end)

    def news(self) -> asyncio.Future[None]:
        """Resolves at the next entry. Whoever holds it may resolve it sooner."""
        future = asyncio.get_running_loop().create_future()
        self._for_news.append(future)
        return future

    async def ended(self) -> End:
        while (end := self.end) is None:
            self._for_end.append(asyncio.get_running_loop().create_future())
            await self._for_end[-1]
        return end


def _wake(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
    futures.clear()
