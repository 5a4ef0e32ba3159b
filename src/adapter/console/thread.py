"""The routes of one thread and of one turn, whoever they belong to."""

from dataclasses import dataclass
from typing import Any

from adapter.api.call import Call
from adapter.api.services import LoadedConfig
from adapter.console import access
from adapter.console.showing import cut, redactor_for
from adapter.console.transcript import turn_view
from adapter.model.errors import ApiError
from adapter.model.events import as_text
from adapter.model.ids import parse_uuid
from adapter.store.console import browse, inspection
from adapter.store.queries import responses, threads
from adapter.store.records import DELETED, ResponseRef, Thread
from adapter.store.sql import Transaction

TURNS_PER_PAGE = 30


@dataclass(frozen=True, slots=True)
class Window:
    """Which page of a thread's turns to show. By default it is the last."""

    until: str | None
    including: str | None
    from_depth: int


async def show(call: Call) -> None:
    query = call.query
    until, turn = (parse_uuid(query.text(name) or "") for name in ("until", "turn"))
    window = Window(until, turn, query.number("from", 1, 1 << 31) or 1)
    await call.json(
        await call.services.db.read(_thread_view, call.services.loaded, await _thread(call), window)
    )


async def delete(call: Call) -> None:
    """Turns that a fork stands on stay, and so does the thread that holds them."""
    services, thread = call.services, await _thread(call)
    await access.audit(call, "delete_thread", thread_id=thread.id)
    await services.turns.delete_thread(thread.id)
    await call.json({"gone": await services.db.peek(threads.get, thread.id) is None})


async def show_turn(call: Call) -> None:
    await call.json(await call.services.db.read(_turn_view, call.services.loaded, await _place(call)))


async def cancel_turn(call: Call) -> None:
    place = await _place(call)
    await access.audit(call, "cancel", response_id=f"resp_{place.id}")
    _, cancelled = await call.services.turns.cancel(place.id)
    await call.json({"cancelled": cancelled})


async def delete_turn(call: Call) -> None:
    place = await _place(call)
    await access.audit(call, "delete_turn", response_id=f"resp_{place.id}")
    await call.services.turns.delete(place)
    await call.json({})


async def _thread(call: Call) -> Thread:
    thread = await call.services.db.peek(threads.get, parse_uuid(call.path_param("id")) or "")
    if thread is None or thread.hidden not in (None, DELETED):
        raise _gone("thread")
    return thread


async def _place(call: Call) -> ResponseRef:
    place = await call.services.db.peek(responses.place, parse_uuid(call.path_param("id"), "resp_") or "")
    if place is None or place.status == DELETED or place.hidden:
        raise _gone("response")
    return place


def _thread_view(tx: Transaction, loaded: LoadedConfig, thread: Thread, window: Window) -> dict[str, Any]:
    until = window.until
    sought = responses.place(tx, window.including) if window.including else None
    if sought and sought.thread_id == thread.id and sought.depth <= thread.head_depth - TURNS_PER_PAGE:
        until = sought.id
    redactor = redactor_for(loaded, thread.agent, thread.key_name)
    turns: list[dict[str, Any]] = []
    next_id: str | None = until or thread.head_id
    while next_id and len(turns) < TURNS_PER_PAGE and (record := inspection.record(tx, next_id)):
        turns.append(turn_view(record, redactor))
        next_id = record.parent_id if record.depth > window.from_depth else None
    return {
        "id": thread.id,
        "agent": thread.agent,
        "key_name": thread.key_name,
        "end_user": thread.end_user,
        "status": thread.status,
        "preview": thread.preview,
        "created_at": thread.created_at,
        "head_depth": thread.head_depth,
        "parent_id": thread.parent_id,
        "fork_depth": thread.fork_depth,
        "session_id": thread.engine_state.session_id,
        "awaits_approval": bool(thread.engine_state.pauses),
        "vars": redactor.text(as_text(thread.context.vars)),
        "system": cut(thread.context.system),
        "forks": browse.forks(tx, thread.id),
        "turns": turns[::-1],
    }


def _turn_view(tx: Transaction, loaded: LoadedConfig, place: ResponseRef) -> dict[str, Any]:
    record = inspection.record(tx, place.id)
    if record is None:
        raise _gone("response")
    return turn_view(record, redactor_for(loaded, place.agent, place.key_name))


def _gone(kind: str) -> ApiError:
    return ApiError(404, f"{kind}_not_found", f"No such {kind}. It may have been deleted, or have expired.")
