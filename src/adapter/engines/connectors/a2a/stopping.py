"""Cancels the tasks that a turn may have going, also where their ids were never learnt."""

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.finding import BRIEF_WAITS, find
from adapter.engines.connectors.a2a.memory import ThreadMemo
from adapter.engines.connectors.a2a.request import new_sending
from adapter.engines.connectors.a2a.servers.base import Server
from adapter.engines.connectors.a2a.shapes import TASK_NOT_CANCELABLE, TASK_NOT_FOUND
from adapter.engines.connectors.a2a.trail import Place, Sending, Trail, own_context
from adapter.engines.errors import EngineError


async def stop_tasks(client: Client, server: Server, trail: Trail) -> None:
    if trail.is_whole:
        sendings = [trail.sent.get(its_id) or Sending(its_id) for its_id in trail.known_ids[-1:]]
    else:
        sendings = _all_possible(server, trail, server.memo)
    # What another process sent has had time to arrive.
    waits = BRIEF_WAITS if trail.sent else (0,)
    errors = []
    for sending in sendings:
        place = trail.places.get(sending.id)
        if place is None and sending.paused:
            place = Place(sending.paused["task"], sending.paused["context"])
        if place := place or (await find(client, sending, trail.began_at, waits)).place:
            errors.append((await client.cancel(place.task, place.context)).error)
    for error in errors:
        if error and error.code not in (TASK_NOT_FOUND, TASK_NOT_CANCELABLE):
            raise EngineError(f"the task was not cancelled: {error}")


def _all_possible(server: Server, trail: Trail, memo: ThreadMemo) -> list[Sending]:
    """The messages that the turn can have come to, in their order."""
    answers, possible = server.turn.answers, []
    pause = answers[0].pause if answers else memo.waits
    if pause:
        possible.append(Sending(trail.message_id(pause.token, follows_up=False), pause.token))
    if not answers:
        its_id = trail.message_id(None, follows_up=False)
        possible.append(new_sending(its_id, trail.session_id, server, memo.newest))
    if pause:
        its_id = trail.message_id(None, follows_up=True)
        possible.append(Sending(its_id, None, pause.token["context"], memo.newest))
        if not (trail.session_id or its_id in trail.places):
            possible.append(Sending(its_id, None, own_context(its_id), ""))
    return possible
