"""A proxy before an A2A server. It notes the calls, and can cut streams short or fail polls."""

import asyncio
import json
import re

import aiohttp
from aiohttp import web

from tests.engines.conformance.tap import HOP_BY_HOP, Tap
from tests.support.processes import wait_until

SENDING = ("SendMessage", "SendStreamingMessage", "message/send", "message/stream")
POLLING = ("GetTask", "tasks/get")
EVENT = re.compile(rb".*?data: [^\n]*\n\r?\n", re.DOTALL)


class Proxy(Tap):
    def reset(self):
        self.methods, self.messages = [], []
        """Of the calls that have reached the server."""
        self.passes = None
        """The reply to a message is cut after so many events. A list has a number for each message."""
        self.hears_out = False
        """The server's side of it is read to its end first, so the task stops while nobody listens."""
        self.loses_messages = False
        """They do not reach the server, and are cut as if they had."""
        self.ends_cleanly = False
        """A cut reply ends as if it were whole."""
        self.before_cut = lambda: None
        """Called on a thread, so it can wait."""
        self.cuts_subscriptions = False
        self.poll_statuses = []
        """What the next polls get in place of the server's reply."""

    async def _forward(self, request):
        body = await request.content.read()
        call = json.loads(body) if body else {}
        method, passes = call.get("method"), None
        if method in POLLING and self.poll_statuses:
            return web.Response(status=self.poll_statuses.pop(0))
        if method in SENDING:
            if self.loses_messages:
                return await self._cut(request)
            self.messages.append(call["params"]["message"])
            passes = self.passes.pop(0) if isinstance(self.passes, list) else self.passes
        self.methods.append(method)
        headers = {name: value for name, value in request.headers.items() if name.lower() not in HOP_BY_HOP}
        url = self._engine_url + request.raw_path
        try:
            async with self._client.request(request.method, url, headers=headers, data=body or None) as real:
                reply = web.StreamResponse(status=real.status, headers={"content-type": real.content_type})
                await reply.prepare(request)
                if method == "SubscribeToTask" and self.cuts_subscriptions:
                    await _pass_on(real, reply, 1)
                    return reply
                if await _pass_on(real, reply, passes) or self.ends_cleanly:
                    return reply
                if self.hears_out:
                    await real.content.read()
                real.close()
        except aiohttp.ClientError:
            pass
        return await self._cut(request)

    async def _cut(self, request):
        await asyncio.to_thread(self.before_cut)
        if request.transport:
            request.transport.close()
        return web.Response(status=502)


def ended(client, response_id):
    """The stored response, once its turn is over."""

    def look():
        response = client.responses.retrieve(response_id)
        return response.status != "in_progress" and response

    return wait_until(look, 60, "the turn to end")


async def _pass_on(real, reply, events):
    """Returns whether the whole reply has passed."""
    rest = b""
    async for chunk in real.content.iter_any():
        if events is None or (events and real.content_type != "text/event-stream"):
            await reply.write(chunk)
            continue
        rest += chunk
        while events and (event := EVENT.match(rest)):
            await reply.write(event[0])
            events, rest = events - 1, rest[event.end() :]
        if not events:
            return False
    return True
