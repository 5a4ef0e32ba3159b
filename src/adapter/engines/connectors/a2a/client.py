"""The JSON-RPC calls of one turn."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass

from adapter.engines.connectors.a2a.card import Endpoint
from adapter.engines.connectors.a2a.shapes import REPLY, RpcReply
from adapter.engines.errors import EngineError, ErrorInStream
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.link import Link, decode

FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.02, 1


@dataclass(frozen=True, slots=True)
class Client:
    endpoint: Endpoint
    link: Link
    headers: Mapping[str, str]
    """The thread's own, for every call."""

    async def send(self, params: Json) -> AsyncGenerator[RpcReply, None]:
        """All replies to a message: its stream, or else polls of its task."""
        dialect = self.endpoint.dialect
        body = self._envelope(dialect.stream if self.endpoint.streams else dialect.send, params)
        headers = {**dialect.headers, **self.headers}
        async with self.link.open("POST", self.endpoint.url, json=body, headers=headers) as reply:
            if reply.framing:
                async for _, data in reply.frames(reply.framing, only_json=True):
                    if (frame := decode(data, REPLY)).result or frame.error:
                        yield frame
                    elif frame.detail or frame.type in ("error", "ERROR"):
                        raise ErrorInStream(data)
                return
            whole = await reply.read()
        async with contextlib.aclosing(self.follow(decode(whole, REPLY), params)) as polls:
            async for polled in polls:
                yield polled

    async def follow(self, first: RpcReply, params: Json) -> AsyncGenerator[RpcReply, None]:
        """Yields a reply, and then polls of its task until the run is closed at its last event."""
        yield first
        task = first.result and first.result.unwrapped()
        history = {"historyLength": 0} if "historyLength" in params["configuration"] else {}
        wait = FIRST_POLL_SECONDS
        while task and (task_id := task.task_id or task.id):
            await asyncio.sleep(wait)
            wait = min(wait * 1.5, LAST_POLL_SECONDS)
            polled = await self._call(self.endpoint.dialect.get, {"id": task_id, **history})
            if polled.error:
                raise EngineError(f"the task cannot be followed: {polled.error}")
            yield polled

    async def look_up(self, task_id: str, context_id: str | None) -> RpcReply:
        params = {**self._naming(task_id, context_id), "historyLength": 0}
        return await self._call(self.endpoint.dialect.get, params, harmless=True)

    async def cancel(self, task_id: str, context_id: str | None) -> RpcReply:
        return await self._call(self.endpoint.dialect.cancel, self._naming(task_id, context_id))

    def _naming(self, task_id: str, context_id: str | None) -> Json:
        return {"id": task_id, "contextId": context_id} if self.endpoint.routes else {"id": task_id}

    async def _call(self, method: str, params: Json, *, harmless: bool = False) -> RpcReply:
        url, body = self.endpoint.routes.get(method, self.endpoint.url), self._envelope(method, params)
        headers = {**self.endpoint.dialect.headers, **self.headers}
        async with self.link.open("POST", url, json=body, headers=headers, harmless=harmless) as reply:
            return decode(await reply.read(), REPLY)

    def _envelope(self, method: str, params: Json) -> Json:
        tenant = {"tenant": self.endpoint.tenant} if self.endpoint.tenant else {}
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**tenant, **params}}
