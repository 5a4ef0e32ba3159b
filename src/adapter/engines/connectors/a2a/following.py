"""Follows a task whose own stream is gone, by subscriptions where they are safe and else by polls."""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncGenerator

import msgspec

from adapter.engines.connectors.a2a.client import Client, poll_waits, task_in
from adapter.engines.connectors.a2a.dialects import V1
from adapter.engines.connectors.a2a.servers.base import Server, text_of
from adapter.engines.connectors.a2a.servers.known import Recogniser
from adapter.engines.connectors.a2a.shapes import Content, Result, RpcReply, Status
from adapter.engines.connectors.a2a.trail import Place, Sending, Trail
from adapter.engines.errors import EngineError, TooLarge

QUIET_SECONDS = 5
"""A subscription is made anew after so long, since a replica that does not run the task tells it nothing."""


class Follower:
    def __init__(
        self, client: Client, recogniser: Recogniser, trail: Trail, sending: Sending, place: Place
    ) -> None:
        self._client = client
        self._recogniser = recogniser
        self._trail = trail
        self._paused = sending.paused
        self._place = place
        # The 0.3 SDK sends a subscriber no snapshot, and then stores each appended chunk twice.
        self._subscribes = client.endpoint.streams and client.endpoint.dialect is V1
        self._asks_for_history = True

    @property
    def _server(self) -> Server:
        return self._recogniser.server

    async def look(self) -> RpcReply:
        if self._asks_for_history:
            with contextlib.suppress(TooLarge):
                return await self._client.look_up(self._place.task, self._place.context, history=None)
            self._asks_for_history = False
        return await self._client.look_up(self._place.task, self._place.context)

    async def is_as_left(self, task: Result) -> bool:
        """Whether the task still shows the pause that the message answers."""
        return bool(self._paused and await self._server.is_as_left(self._client, task, self._paused))

    async def replies(self, task: Result) -> AsyncGenerator[RpcReply, None]:
        """The task from its start, given a first look at it. It goes on until it is closed."""
        self._recogniser.see(task)
        if self._server.keeps_only_the_end or self._server.turn.attachments:
            self._asks_for_history = False  # or each poll would bring the files back
        last = b""
        for seconds in poll_waits():
            if (mark := hashlib.sha256(msgspec.json.encode(task)).digest()) != last:
                if last:
                    self._trail.life_expected_by = None
                last = mark
                for result in await self._retold(task):
                    yield RpcReply(result)
            elif (deadline := self._trail.life_expected_by) and time.monotonic() > deadline:
                raise EngineError("the stream ended before the task did, which has shown no life since")
            await asyncio.sleep(seconds)
            if self._subscribes and self._asks_for_history:
                async with contextlib.aclosing(self._subscription()) as results:
                    async for result in results:
                        yield RpcReply(result)
            task = task_in(await self.look())

    async def _retold(self, task: Result) -> list[Result]:
        """A snapshot as replies that a stream could have given."""
        if await self.is_as_left(task):
            task = msgspec.structs.replace(task, status=Status("working"))
        if not task.has_stopped:
            self._trail.is_whole = True  # the next message is sent only once this task has stopped
            if self._server.keeps_only_the_end:
                task = msgspec.structs.replace(task, artifacts=None, history=None, status=Status("working"))
            elif task.history is None and not self._asks_for_history:  # the history will have it, in order
                task = msgspec.structs.replace(task, status=Status("working"))
            return [task]
        if task.history is None and not self._asks_for_history:
            task = await self._with_history(task)
        return await self._recogniser.see(task).retell(self._client, task)

    async def _with_history(self, task: Result) -> Result:
        try:
            return task_in(await self._client.look_up(self._place.task, self._place.context, history=None))
        except TooLarge:
            if not (task.artifacts or (task.status and task.status.message)):  # its history has the answer
                raise
            return task

    async def _subscription(self) -> AsyncGenerator[Result, None]:
        """Its snapshot and updates, until it breaks, is quiet, or may say something twice."""
        snapshot: _Snapshot | None = None
        async with contextlib.aclosing(self._client.subscribe(self._place.task)) as replies:
            while result := await _next(replies):
                if result.id and result.status:
                    snapshot = _Snapshot(result)
                    for retold in await self._retold(result):
                        yield retold
                elif snapshot and snapshot.is_followed_by(result):
                    yield result
                else:
                    break
        self._subscribes = snapshot is not None


async def _next(replies: AsyncGenerator[RpcReply, None]) -> Result | None:
    """None at any trouble. The poll that follows shows whether it matters."""
    with contextlib.suppress(EngineError, TimeoutError):
        async with asyncio.timeout(QUIET_SECONDS):
            reply = await anext(replies, None)
        return reply.result.unwrapped() if reply and reply.result else None
    return None


class _Snapshot:
    """A server takes it while updates are on their way, so the first of those may be in it already."""

    def __init__(self, task: Result) -> None:
        said = [*(task.history or ()), (task.status and task.status.message) or Content()]
        self._messages = {(each.message_id, text_of(each)) for each in said if each.parts}
        self._unchecked = {each.artifact_id: each for each in task.artifacts or ()}
        self._continued: set[str | None] = set()

    def is_followed_by(self, update: Result) -> bool:
        """Whether the update is surely new, and joins on to what has come."""
        if artifact := update.artifact:
            if artifact.artifact_id in self._continued:
                return True
            self._continued.add(artifact.artifact_id)
            if (known := self._unchecked.pop(artifact.artifact_id, None)) is None:
                return not update.append
            text, so_far = text_of(artifact), text_of(known)
            return bool(text) and text not in so_far and (update.append or text.startswith(so_far))
        if self._messages and update.status and (message := update.status.message):
            messages, self._messages = self._messages, set()
            return (message.message_id, text_of(message)) not in messages
        return True
