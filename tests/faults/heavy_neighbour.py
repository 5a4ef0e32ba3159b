"""Another key, whose legal requests are very large."""

import io
import json
import random

import aiohttp

from tests.faults.clients import PATIENCE_SECONDS

SECRET = "sk-heavy-0123456789"
_WORDS = random.Random(0).randbytes(1 << 18).hex(" ", 4)
_INPUTS = (
    [{"role": "user", "content": _WORDS[at * 40 : at * 40 + 40]} for at in range(10_000)],
    _WORDS * 24,
)
_BODIES = [json.dumps({"model": "sink", "input": said}).encode() for said in _INPUTS]


async def visit(replica):
    """Sends the most messages and a prompt of 13 MiB, and deletes both. Returns the first refusal, if any."""
    headers, timeout = (
        {"authorization": f"Bearer {SECRET}"},
        aiohttp.ClientTimeout(sock_read=PATIENCE_SECONDS),
    )
    try:
        async with aiohttp.ClientSession(replica.url, headers=headers, timeout=timeout) as http:
            for body in _BODIES:
                async with http.post("/v1/responses", data=io.BytesIO(body), raise_for_status=True) as reply:
                    response = await reply.json()
                await http.delete(f"/v1/responses/{response['id']}", raise_for_status=True)
    except aiohttp.ClientError as error:
        return error
    return None


def is_excused(error):
    """Whether a kill or a fault of the store could explain it."""
    if isinstance(error, aiohttp.ClientResponseError):
        return error.status in (404, 424, 503)
    return not isinstance(error, aiohttp.SocketTimeoutError)
