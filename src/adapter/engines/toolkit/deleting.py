"""What several connectors need in order to delete things in their engines."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from adapter.engines.errors import EngineError, HttpError, NoDeleteCall
from adapter.engines.toolkit.loose_json import as_object
from adapter.engines.transport.link import Link


async def try_at_once(delete: Awaitable[None], seconds: float) -> None:
    """Ends a session that its thread still names. If that fails, it goes with the thread."""
    with contextlib.suppress(EngineError, TimeoutError):
        async with asyncio.timeout(seconds):
            await delete


def is_closed(error: HttpError) -> bool:
    """Whether the server lacks the route or keeps it from us, so that to ask again is of no use."""
    return error.status == 501 or (error.status < 500 and error.status not in (401, 408, 409, 429))


async def listed(link: Link, method: str, url: str, **options: Any) -> Any:
    """The reply of a route that lists what there is to delete. None if that route is closed to us."""
    try:
        return await link.call(method, url, harmless=True, **options)
    except HttpError as error:
        if not is_closed(error):
            raise
        return None


def beside(url: str, mark: str, *steps: str, query: str = "") -> str:
    """A route of the framework's own API, on the server whose path has `mark` after its root."""
    parts = urlsplit(url)
    root, is_stock, _ = parts.path.rpartition(mark)
    if not is_stock:
        raise NoDeleteCall
    return parts._replace(
        path="/".join([root, *(quote(step, safe="") for step in steps)]), query=query
    ).geturl()


async def delete_in_agent_os(link: Link, url: str, mark: str, session_id: str) -> None:
    """Deletes a session from every database, since Agno's A2A and AG-UI routes do not tell which has it."""
    databases = as_object(await listed(link, "GET", beside(url, mark, "config"))).get("databases")
    if not isinstance(databases, list):
        raise NoDeleteCall("AgentOS's own API is not open to the adapter")
    for database in databases:
        await link.delete(beside(url, mark, "sessions", session_id, query=urlencode({"db_id": database})))
