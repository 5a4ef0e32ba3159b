"""Tells whether the agent has had a message, and joins the task that took it."""

import asyncio
from collections.abc import AsyncGenerator

from adapter.engines.connectors.a2a.client import Client, task_in
from adapter.engines.connectors.a2a.finding import BRIEF_WAITS, LOOK_WAITS, find
from adapter.engines.connectors.a2a.following import Follower
from adapter.engines.connectors.a2a.servers.known import Recogniser
from adapter.engines.connectors.a2a.shapes import INTERNAL_ERROR, Result, RpcReply
from adapter.engines.connectors.a2a.trail import Place, Sending, Trail
from adapter.engines.errors import EngineError, RunNotFound


async def join(
    client: Client, recogniser: Recogniser, trail: Trail, sending: Sending
) -> AsyncGenerator[RpcReply, None] | None:
    """The replies to a message, or None if it was surely not sent. `RunNotFound` leaves that open."""
    if not recogniser.server.outlives_stream:
        raise RunNotFound("the server ends a task when its stream closes")
    place = trail.places.get(sending.id)
    if place is None and trail.is_whole and sending.id not in trail.sent:
        return None
    is_taken = place is not None or not sending.paused
    if place is None and sending.paused:
        place = Place(sending.paused["task"], sending.paused["context"])
    elif place is None:
        # A first message of another process is looked for again, by the caller of `rejoin`.
        waits = LOOK_WAITS if trail.sent or sending.follows_up else BRIEF_WAITS
        finding = await find(client, sending, trail.began_at, waits)
        if finding.is_absent and sending.id not in trail.sent:
            return None
        if (place := finding.place) is None:
            raise RunNotFound("no task can be found that has the turn's message")
    follower = Follower(client, recogniser, trail, sending, place)
    for seconds in LOOK_WAITS:
        await asyncio.sleep(seconds)
        reply = await follower.look()
        if reply.error and reply.error.code != INTERNAL_ERROR:
            raise RunNotFound(f"the task cannot be followed: {reply.error}")
        task = task_in(reply)
        is_taken = is_taken or any(message.message_id == sending.id for message in task.history or ())
        if not is_taken and _had_ended(task, trail) and not _waited_for_sign_in(sending):
            break
        if is_taken or not await follower.is_as_left(task):
            if await _took_both(client, recogniser, trail, sending, task):
                raise EngineError(
                    "the task has taken both of the turn's messages, and cannot tell them apart"
                )
            trail.places[sending.id] = place
            return follower.replies(task)
    raise RunNotFound("the task that waited has not taken the turn's message")


async def _took_both(
    client: Client, recogniser: Recogniser, trail: Trail, sending: Sending, task: Result
) -> bool:
    """Whether the words after a decision went to the same task, since it was the user's turn there."""
    if sending.follows_up or not sending.paused:
        return False
    second = trail.message_id(sending.paused, follows_up=True)
    is_known = second in trail.known_ids or any(each.message_id == second for each in task.history or ())
    return is_known or await recogniser.server.was_resumed_twice(client, sending.paused)


def _had_ended(task: Result, trail: Trail) -> bool:
    """Whether it ended before the turn began. Not every agent notes a message in the task's history."""
    ended_at = task.status.time if task.status and task.has_stopped and not task.waits else None
    return bool(ended_at and trail.began_at and ended_at < trail.began_at)


def _waited_for_sign_in(sending: Sending) -> bool:
    """Such a task goes on by itself, and its result is the turn's."""
    state = sending.paused["stamp"].partition(" ")[0] if sending.paused else ""
    return state in ("TASK_STATE_AUTH_REQUIRED", "auth-required")
