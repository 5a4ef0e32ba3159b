"""Refuses a JWT or a service account's token, whose user AgentOS puts in place of the end user."""

import re

import httpx

from adapter.engines.errors import EngineError
from adapter.engines.transport.link import Link

_SERVICE_ACCOUNT = "agno_pat_"
_JWT = re.compile(r"\beyJ[\w-]+\.[\w-]+\.")


async def refuse_a_shared_user(link: Link, url: str, auth_mode: str) -> None:
    """The server's `auth_mode` decides for a JWT, which may be meant for a gateway in front of it."""
    request = httpx.Request("GET", url, headers=link.upstream.headers)
    if link.upstream.authorizer:
        await link.upstream.authorizer.authorize(request, None)
    sent = " ".join(request.headers.values())
    if auth_mode == "jwt" or _SERVICE_ACCOUNT in sent or (not auth_mode and _JWT.search(sent)):
        raise EngineError(
            "AgentOS takes its user from the token, so end users would share their memories. Give it a "
            "security key in place of the token. If no two people share a token, set `user_from_token = true`"
        )
