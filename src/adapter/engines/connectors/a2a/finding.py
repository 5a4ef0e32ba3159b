"""Finds the task that a message began, if its id was lost, in the agent's list of tasks."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.shapes import Listed, Page
from adapter.engines.connectors.a2a.trail import Place, Sending
from adapter.engines.errors import TooLarge
from adapter.engines.toolkit.loose_json import Json

LOOK_WAITS = (0, 0.2, 0.8, 2)
"""A server makes the task, or notes the message in it, only at its agent's first event."""
BRIEF_WAITS = LOOK_WAITS[:3]
NEWEST_IN_CONTEXT = 5
PAGE_SIZE, MOST_PAGES = 100, 30
CLOCK_SKEW_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Finding:
    place: Place | None = None
    is_absent: bool = False
    """The message's context has surely had no task since."""


async def find(client: Client, sending: Sending, since: float | None, waits: Sequence[float]) -> Finding:
    """`since` is a time before the message was sent."""
    finding = None
    for seconds in waits if client.endpoint.lists else ():
        await asyncio.sleep(seconds)
        finding = await (
            _in_context(client, sending) if sending.context else _by_time(client, sending, since)
        )
        if finding is None or finding.place:
            break
    return finding or Finding()


async def _in_context(client: Client, sending: Sending) -> Finding | None:
    """A context is one thread's, so a task that holds no message can be told by its place in the list."""
    params: Json = {"contextId": sending.context, "pageSize": NEWEST_IN_CONTEXT}
    try:
        page = await client.list_tasks(params)
    except TooLarge:  # a history holds the files that were sent
        page = await client.list_tasks({**params, "historyLength": 0})
    if page is None or any(task.context_id != sending.context for task in page.tasks):
        return None
    if found := _holder(page, sending):
        return found
    ids = [task.id for task in page.tasks]
    if sending.after is None or (sending.after and sending.after not in ids):
        return Finding()
    newer = page.tasks[: ids.index(sending.after)] if sending.after else page.tasks
    if len(newer) == 1 and not any(message.from_user for message in newer[0].history or ()):
        return _found(newer[0])
    return Finding(is_absent=not newer)


async def _by_time(client: Client, sending: Sending, since: float | None) -> Finding | None:
    """Goes through everyone's recent tasks, the newest first."""
    params: Json = {"pageSize": PAGE_SIZE}
    if since:
        earliest = datetime.fromtimestamp(since - CLOCK_SKEW_SECONDS, UTC)
        params["statusTimestampAfter"] = earliest.strftime("%Y-%m-%dT%H:%M:%SZ")
    for _ in range(MOST_PAGES):
        try:
            page = await client.list_tasks(params)
        except TooLarge:
            if params["pageSize"] > 1:
                params["pageSize"] = max(params["pageSize"] // 10, 1)
                continue
            page = await client.list_tasks({**params, "historyLength": 0})  # to get past that task
            params["pageSize"] = PAGE_SIZE
        if page is None:
            return None
        if found := _holder(page, sending):
            return found
        if not page.next_page_token:
            return Finding()
        params["pageToken"] = page.next_page_token
    return None


def _holder(page: Page, sending: Sending) -> Finding | None:
    for task in page.tasks:
        if any(message.message_id == sending.id for message in task.history or ()):
            return _found(task)
    return None


def _found(task: Listed) -> Finding:
    return Finding(Place(task.id, task.context_id))
