"""The calls to one thread of the server, and to its runs."""

import asyncio
import zlib
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

from adapter.engines.errors import EngineError, HttpError
from adapter.engines.link import Link, decode
from adapter.engines.upstream import NETWORK_ERRORS

# The stream can end a moment before the run's status is written.
STATUS_WAITS = (0, 0.05, 0.15, 0.4, 1)
REJOIN_WAITS = (0, 0.2, 0.5, 1, 2)
_UNDER_WAY = ("pending", "running")
_NO_REPLAY = "the stream broke off, and the server did not send it again"

Frame = tuple[str, bytes]


class Thread:
    def __init__(self, base_url: str, thread_id: str, link: Link) -> None:
        self.id = thread_id
        self._url = f"{base_url.rstrip('/')}/threads/{quote(thread_id, safe='')}"
        self._link = link
        self._run_url: str | None = None
        self._may_run = False

    async def run(self, body: dict[str, Any], *, is_new: bool) -> AsyncGenerator[Frame, None]:
        """The events of a new run, each once. They end without an error only if the run has succeeded."""
        read = _Read()
        self._may_run = True
        opening = self._link.open(
            "POST", f"{self._url}/runs/stream", json=body, lost=() if is_new else (404,)
        )
        attempts = 0
        while True:
            before = read.count
            read.rewind()
            try:
                async with opening as reply:
                    async for name, data in reply.frames(only_json=True):
                        if name == "metadata":
                            self._run_url = f"{self._url}/runs/{quote(decode(data)['run_id'], safe='')}"
                        if read.is_new(name, data):
                            yield name, data
                read.check_caught_up()
                if await self._has_succeeded():
                    return
                problem = EngineError("the stream ended, but the run is still under way")
                if read.count == before:
                    raise problem
            except EngineError as error:
                if not (self._run_url and _is_passing(error)):
                    raise
                problem = error
            attempts = 0 if read.count > before else attempts + 1
            if attempts == len(REJOIN_WAITS):
                raise problem
            await asyncio.sleep(REJOIN_WAITS[attempts])
            opening = self._link.open("GET", f"{self._run_url}/stream", headers={"last-event-id": "-1"})

    async def stop(self) -> None:
        """Stops the run, which goes on without its stream."""
        if self._may_run and self._run_url:
            await self._unless_gone("POST", _cancelling(self._run_url))
        elif self._may_run:
            await self.stop_others("pending")
            await self.stop_others("running")

    async def stop_others(self, status: str) -> bool:
        """Stops runs whose id was never learnt, or was lost in a crash. Says whether there were any."""
        runs = await self._read(f"{self._url}/runs?status={status}", harmless=True) or ()
        found = [run["run_id"] for run in runs if run["status"] in _UNDER_WAY]
        for run_id in found:
            url = _cancelling(f"{self._url}/runs/{quote(run_id, safe='')}")
            await self._unless_gone("POST", url, harmless=True)
        return bool(found)

    async def result(self) -> dict[str, Any] | None:
        """The thread, whose `values` are what a caller who waits for the run is given."""
        thread: dict[str, Any] | None = await self._read(self._url)
        return thread

    async def values(self) -> Any:
        """The state, with the work of nodes that ended in a step that did not."""
        state = await self._read(f"{self._url}/state", harmless=True)
        return state and state.get("values")

    async def delete(self) -> None:
        await self._unless_gone("DELETE", self._url)

    async def _has_succeeded(self) -> bool:
        """A stream ends just as cleanly when someone else cancels the run, or a proxy cuts it short."""
        if not self._run_url:
            raise EngineError("the reply named no run")
        for seconds in STATUS_WAITS:
            await asyncio.sleep(seconds)
            status = (await self._link.call("GET", self._run_url))["status"]
            if status not in _UNDER_WAY:
                self._may_run = False
                if status != "success":
                    raise EngineError(f"the stream ended, but the run's status is {status!r}")
                return True
        return False

    async def _read(self, url: str, *, harmless: bool = False) -> Any:
        """None if the thread is gone, or the server's rules or a gateway allow no more than runs."""
        try:
            return await self._link.call("GET", url, harmless=harmless)
        except HttpError as error:
            if error.status not in (403, 404, 405):
                raise
            return None

    async def _unless_gone(self, method: str, url: str, *, harmless: bool = False) -> None:
        try:
            await self._link.call(method, url, harmless=harmless)
        except HttpError as error:
            if error.status != 404:
                raise


class _Read:
    """A stream that is joined again is sent from its start. This tells what of it has been read before."""

    def __init__(self) -> None:
        self.count = self._checksum = 0
        self._position = self._checksum_here = 0

    def rewind(self) -> None:
        self._position = self._checksum_here = 0

    def is_new(self, name: str, data: bytes) -> bool:
        if name in ("metadata", "end"):  # not every server keeps these for a replay
            return False
        self._position += 1
        self._checksum_here = zlib.crc32(data, self._checksum_here)
        if self._position > self.count:
            self.count, self._checksum = self._position, self._checksum_here
            return True
        if self._position == self.count and self._checksum_here != self._checksum:
            raise EngineError(_NO_REPLAY)
        return False

    def check_caught_up(self) -> None:
        if self._position < self.count:
            raise EngineError(_NO_REPLAY)


def _is_passing(error: EngineError) -> bool:
    if isinstance(error, HttpError):
        return error.status in (429, 502, 503, 504)
    return isinstance(error.__cause__, NETWORK_ERRORS)


def _cancelling(run_url: str) -> str:
    return f"{run_url}/cancel?wait=true&action=interrupt"
