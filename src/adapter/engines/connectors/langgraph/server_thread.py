"""The calls to one thread of the server, and to its runs."""

import asyncio
import zlib
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

from adapter.engines.errors import EngineError, HttpError, TooLarge
from adapter.engines.transport.link import Link, decode
from adapter.engines.transport.network_errors import NETWORK_ERRORS

# The stream can end a moment before the run's status is written.
STATUS_WAITS = (0, 0.05, 0.15, 0.4, 1)
REJOIN_WAITS = (0, 0.2, 0.5, 1, 2)
_UNDER_WAY = ("pending", "running")
_OURS = {"started_by": "responses-adapter"}
_NO_REPLAY = "the stream broke off, and the server did not send it again"

Frame = tuple[str, bytes]


class ServerThread:
    def __init__(self, base_url: str, thread_id: str, link: Link) -> None:
        self.id = thread_id
        self._url = f"{base_url.rstrip('/')}/threads/{quote(thread_id, safe='')}"
        self._link = link
        self._run_url: str | None = None
        self._may_run = False

    async def run(self, body: dict[str, Any], *, is_new: bool) -> AsyncGenerator[Frame, None]:
        """The events of a new run, each once. They end without an error only if the run has succeeded."""
        self._may_run = True
        metadata = body["metadata"] | _OURS
        body = body | {"stream_resumable": True, "on_disconnect": "continue", "metadata": metadata}
        if is_new:  # on later turns it would hide a lost thread
            body["if_not_exists"] = "create"
        lost = () if is_new else (404,)
        opening = self._link.open("POST", f"{self._url}/runs/stream", json=body, lost=lost)
        read, attempts = _Read(), 0
        while True:
            before = read.rewind()
            try:
                async with opening as reply:
                    async for name, data in reply.frames(only_json=True):
                        if name == "metadata":
                            self._run_url = self._url_of(decode(data)["run_id"])
                        elif name != "end" and read.is_new(name, data):
                            yield name, data
                read.check_caught_up()
                if await self._is_over(read, may_be_cut=read.count > before):
                    return
            except EngineError as error:
                if not (self._run_url and _is_passing(error)):
                    raise
                attempts = 0 if read.count > before else attempts + 1
                if attempts == len(REJOIN_WAITS):
                    raise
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
        """Stops our runs whose id was never learnt, or was lost in a crash. Says whether there were any."""
        runs = await self._read(f"{self._url}/runs?status={status}", harmless=True) or ()
        ours = [run for run in runs if _OURS.items() <= (run.get("metadata") or {}).items()]
        found = [run["run_id"] for run in ours if run["status"] in _UNDER_WAY]
        for run_id in found:
            await self._unless_gone("POST", _cancelling(self._url_of(run_id)), harmless=True)
        return bool(found)

    async def result(self) -> dict[str, Any] | None:
        """The thread, whose `values` are what a caller who waits for the run is given."""
        for seconds in STATUS_WAITS:
            await asyncio.sleep(seconds)
            thread: dict[str, Any] | None = await self._read(self._url)
            if not thread or thread.get("status") != "busy":
                return thread
        return None

    async def state(self) -> dict[str, Any]:
        """Reads the state, with the work of nodes whose step did not end. Empty if it cannot be read."""
        try:
            return await self._read(f"{self._url}/state", harmless=True) or {}
        except HttpError as error:
            if error.status not in (400, 422, 500):
                raise
        # A reducer refuses some of that work. A new run drops it, and the thread's record never had it.
        return await self._read(self._url, harmless=True) or {}

    async def errors(self) -> list[str]:
        """What the nodes of the last step raised."""
        state = await self._read(f"{self._url}/state") or {}
        return [str(task["error"]) for task in state.get("tasks") or () if task.get("error")]

    async def delete(self) -> None:
        """A run that a crash has left going would write the thread anew, so it is stopped first."""
        for status in _UNDER_WAY:
            await self.stop_others(status)
        await self._link.delete(self._url)

    def _url_of(self, run_id: str) -> str:
        return f"{self._url}/runs/{quote(run_id, safe='')}"

    async def _is_over(self, read: "_Read", *, may_be_cut: bool) -> bool:
        """A stream ends just as cleanly when someone else cancels the run, or a proxy cuts it short."""
        if not self._run_url:
            raise EngineError("the reply named no run")
        for seconds in STATUS_WAITS[:2] if may_be_cut else STATUS_WAITS:
            await asyncio.sleep(seconds)
            status = (await self._link.call("GET", self._run_url))["status"]
            if status not in _UNDER_WAY:
                self._may_run = False
                break
        if status == "success" and read.between_steps:
            return True
        if may_be_cut and status in ("success", *_UNDER_WAY):
            return False
        if status == "success":
            raise EngineError("the stream ended before a step of the graph did")
        raise EngineError(f"the stream ended, but the run's status is {status!r}")

    async def _read(self, url: str, *, harmless: bool = False) -> Any:
        """Gets a URL. None if the thread is gone or too large, or the server's rules allow only runs."""
        try:
            return await self._link.call("GET", url, harmless=harmless)
        except TooLarge:
            return None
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
        self.between_steps = False
        self.count = self._checksum = 0
        self._position = self._checksum_here = 0

    def rewind(self) -> int:
        self._position = self._checksum_here = 0
        return self.count

    def is_new(self, name: str, data: bytes) -> bool:
        self._position += 1
        self._checksum_here = zlib.crc32(data, self._checksum_here)
        if self._position > self.count:
            self.count, self._checksum = self._position, self._checksum_here
            if name.startswith(("messages", "updates")):
                self.between_steps = name == "updates"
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
