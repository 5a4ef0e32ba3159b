"""The routes of one thread, one turn and one file. What an operator may not see does not exist."""

from dataclasses import dataclass
from typing import Any

from adapter.api.call import Call
from adapter.api.routes.files import download
from adapter.api.services import LoadedConfig
from adapter.console import access
from adapter.console.showing import cut, redactor_for
from adapter.console.transcript import turn_view
from adapter.model.errors import ApiError
from adapter.model.events import as_text
from adapter.model.ids import parse_uuid
from adapter.store.console import browse, inspection
from adapter.store.queries import files, responses, system_texts, threads
from adapter.store.records import DELETED, ResponseRef, Thread
from adapter.store.sql import Transaction

TURNS_PER_PAGE = 30
DEEPEST = (1 << 31) - 1


@dataclass(frozen=True, slots=True)
class Window:
    """Which page of a thread's turns to show. By default it is the last."""

    including: str | None
    around_depth: int | None
    first_depth: int
    last_depth: int | None


async def show(call: Call) -> None:
    query = call.query
    around, first, last = (query.number(name, 1, DEEPEST) for name in ("depth", "from", "to"))
    window = Window(parse_uuid(query.text("turn") or ""), around, first or 1, last)
    thread = await _thread(call)
    await access.audit_read(call, "open_thread", thread_id=thread.id)
    await call.json(await call.services.db.read(_thread_view, call.services.loaded, thread, window))


async def delete(call: Call) -> None:
    """Deletes a thread. Turns that a fork stands on stay, with their thread, until its last fork goes."""
    services, thread = call.services, await _thread(call)
    await access.audit(call, "delete_thread", thread_id=thread.id)
    may_go = [thread.id, *await services.db.read(_kept_for_forks, thread.parent_id)]
    await services.turns.delete_thread(thread.id)
    left = await services.db.read(browse.among, may_go, browse.Filter())
    await call.json({"gone": [name for name in may_go if name not in left], "changed": list(left.values())})


async def show_turn(call: Call) -> None:
    place = await _place(call)
    await access.audit_read(call, "open_turn", response_id=f"resp_{place.id}")
    await call.json(await call.services.db.read(_turn_view, call.services.loaded, place))


async def cancel_turn(call: Call) -> None:
    place = await _place(call)
    await access.audit(call, "cancel", response_id=f"resp_{place.id}")
    _, cancelled = await call.services.turns.cancel(place.id)
    await call.json({"cancelled": cancelled})


async def delete_turn(call: Call) -> None:
    place = await _place(call)
    await access.audit(call, "delete_turn", response_id=f"resp_{place.id}")
    await call.services.turns.delete(place)
    await call.json({"changed": await call.services.db.read(browse.through, place)})


async def download_file(call: Call) -> None:
    file = await call.services.db.peek(files.visible, parse_uuid(call.path_param("id"), "file-") or "")
    if file is None or not await _may_see(call, file.key_name):
        raise _gone("file")
    await access.audit(call, "download", file_id=file.id)
    await download(call, file)


async def _thread(call: Call) -> Thread:
    thread = await call.services.db.peek(threads.get, parse_uuid(call.path_param("id")) or "")
    if thread is None or not thread.is_shown_to_operators or not await _may_see(call, thread.key_name):
        raise _gone("thread")
    return thread


async def _place(call: Call) -> ResponseRef:
    place = await call.services.db.peek(responses.place, parse_uuid(call.path_param("id"), "resp_") or "")
    if place is None or place.status == DELETED or place.hidden or not await _may_see(call, place.key_name):
        raise _gone("response")
    return place


async def _may_see(call: Call, key: str) -> bool:
    return (await access.operator(call)).sees(key)


def _kept_for_forks(tx: Transaction, thread_id: str | None) -> list[str]:
    """A deleted thread, and the deleted ones that it stands on."""
    found = []
    while thread_id and (thread := threads.get(tx, thread_id)) and thread.hidden == DELETED:
        found.append(thread_id)
        thread_id = thread.parent_id
    return found


def _thread_view(tx: Transaction, loaded: LoadedConfig, thread: Thread, window: Window) -> dict[str, Any]:
    around = window.around_depth
    sought = responses.place(tx, window.including) if window.including else None
    if sought and inspection.at_depth(tx, thread.head_id, sought.depth) == sought.id:
        around = sought.depth
    last = max(around + TURNS_PER_PAGE // 2, TURNS_PER_PAGE) if around else window.last_depth or DEEPEST
    redactor = redactor_for(loaded, thread.agent, thread.key_name)
    turns: list[dict[str, Any]] = []
    next_id = inspection.at_depth(tx, thread.head_id, min(last, thread.head_depth))
    while next_id and len(turns) < TURNS_PER_PAGE and (record := inspection.record(tx, next_id)):
        turns.append(turn_view(record, redactor))
        next_id = record.parent_id if record.depth > window.first_depth else None
    head, state = responses.place(tx, thread.head_id), thread.engine_state
    return {
        "id": thread.id,
        "agent": thread.agent,
        "key_name": thread.key_name,
        "end_user": thread.end_user,
        "status": head.status if head else DELETED,
        "is_deleted": thread.hidden == DELETED,
        "epoch": thread.epoch,
        "title": thread.label and thread.label.title,
        "preview": thread.preview,
        "created_at": thread.created_at,
        "head_depth": thread.head_depth,
        "parent_id": thread.parent_id,
        "fork_depth": thread.fork_depth,
        "parent_is_deleted": bool(_kept_for_forks(tx, thread.parent_id)),
        "shared_depth": browse.shared_depth(tx, thread.id),
        "session_id": state.session_id,
        "backend": None if state.by_plain_url else state.backend,
        "waits": browse.waits(state),
        "vars": redactor.text(as_text(thread.context.vars)),
        "system": cut(system_texts.read(tx, thread.context)),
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
