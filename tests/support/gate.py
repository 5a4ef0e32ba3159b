"""A proxy in front of an engine, at which a test can refuse or hold a request."""

import re

from aiohttp import web

from tests.engines.conformance.tap import Tap


class Gate(Tap):
    """Answers some requests itself, as a server's own rules or a proxy in front of it would."""

    def __init__(self, url):
        super().__init__(url)
        self.refusals, self.before = {}, {}

    async def _forward(self, request):
        route = f"{request.method} {request.path}"
        for pattern in [pattern for pattern in self.before if re.fullmatch(pattern, route)]:
            await self._loop.run_in_executor(None, self.before.pop(pattern))
        for pattern, status in self.refusals.items():
            if re.fullmatch(pattern, route):
                return web.Response(status=status)
        return await super()._forward(request)
