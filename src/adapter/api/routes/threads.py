"""An end user's threads, as an app's sidebar needs them."""

from typing import Any

from adapter.api.call import Call
from adapter.api.query import invalid
from adapter.model.errors import ApiError, not_found
from adapter.model.ids import parse_uuid
from adapter.store.queries import responses, threads
from adapter.store.records import RUNNING, Label, ResponseRef, Thread
from adapter.turns.planning import outputs
from adapter.wire.reading.body import decode_object, typed
from adapter.wire.reading.fields import check_strict_metadata
from adapter.wire.responses.objects import ThreadItems
from adapter.wire.shapes import Deleted, ThreadObject, Threads, ThreadStatus

TITLE_CHARACTERS = 256
# More than the largest title and metadata take as JSON.
BODY_BYTES = 128 * 1024


async def list_threads(call: Call) -> None:
    query, db = call.query, call.services.db
    limit, caller, last_seen = query.limit(), call.caller(), None
    if after := query.text("after"):
        if not (thread_id := parse_uuid(after)):
            raise invalid("after", "the id of a thread from an earlier page")
        if not (last_seen := await db.read(threads.readable, thread_id, caller)):
            raise not_found("thread", "after")
    found = await db.read(threads.newest, caller, last_seen, limit + 1)
    await call.json(Threads.of(await _thread_objects(call, found), limit))


async def retrieve(call: Call) -> None:
    await _reply(call, await _thread(call))


async def items(call: Call) -> None:
    query, turns = call.query, call.services.turns
    newest_first, after, limit = query.newest_first(), query.text("after"), query.limit()
    page = await turns.items(await _thread(call), newest_first=newest_first, after=after, limit=limit)
    if page is None:
        raise invalid("after", "the id of an item in this list")
    found, has_more = page
    await call.json(
        ThreadItems(found, found[0]["id"] if found else "", found[-1]["id"] if found else "", has_more)
    )


async def update(call: Call) -> None:
    if len(raw := await call.body()) > BODY_BYTES:
        raise ApiError(413, "request_too_large", f"This route's body can be at most {BODY_BYTES} bytes.")
    body, _ = decode_object(raw, call.services.loaded.config.limits)
    changes, caller = _changes(body), call.caller(body.get("user"))
    thread = await call.services.db.write(threads.relabel, _thread_id(call), caller, changes)
    if thread is None:
        raise not_found("thread")
    await _reply(call, thread)


async def delete(call: Call) -> None:
    thread = await _thread(call)
    await call.services.turns.delete_thread(thread.id)
    await call.json(Deleted(thread.id, "thread"))


def _changes(body: dict[str, Any]) -> dict[str, Any]:
    """The label's fields that the body has. Here a null clears one, since no other value could."""
    if unknown := sorted(body.keys() - {"title", "metadata", "user"}):
        message = f"Only `title` and `metadata` can be set, not `{unknown[0][:64]}`."
        raise ApiError(400, "unsupported_parameter", message, unknown[0][:64])
    title = typed(body.get("title"), str, "title") or None
    if title and len(title) > TITLE_CHARACTERS:
        raise invalid("title", f"at most {TITLE_CHARACTERS} characters")
    metadata = typed(body.get("metadata"), dict, "metadata", "invalid_metadata") or {}
    check_strict_metadata(metadata)
    return {name: value for name, value in (("title", title), ("metadata", metadata)) if name in body}


def _thread_id(call: Call) -> str:
    if thread_id := parse_uuid(call.path_param("thread_id")):
        return thread_id
    raise not_found("thread")


async def _thread(call: Call) -> Thread:
    if thread := await call.services.db.peek(threads.readable, _thread_id(call), call.caller()):
        return thread
    raise not_found("thread")


async def _reply(call: Call, thread: Thread) -> None:
    await call.json((await _thread_objects(call, [thread]))[0])


async def _thread_objects(call: Call, found: list[Thread]) -> list[ThreadObject]:
    """Makes the threads' objects. A failure is looked up, since a row keeps the status of a deleted turn."""
    failed = [thread.head_id for thread in found if thread.status == "failed"]
    heads = await call.services.db.peek(responses.places, failed) if failed else {}
    return [_thread_object(thread, _status(thread, heads.get(thread.head_id))) for thread in found]


def _status(thread: Thread, head: ResponseRef | None) -> ThreadStatus:
    if thread.status == RUNNING:
        return "running"
    if thread.engine_state.awaits_approval or outputs.waiting(thread):
        return "waiting"
    return "failed" if head and head.status == "failed" else "idle"


def _thread_object(thread: Thread, status: ThreadStatus) -> ThreadObject:
    label = thread.label or Label()
    return ThreadObject(
        id=thread.id,
        agent=thread.agent,
        latest_response_id=thread.latest_id and f"resp_{thread.latest_id}",
        running_response_id=f"resp_{thread.head_id}" if thread.status == RUNNING else None,
        status=status,
        preview=thread.preview,
        updated_at=int(thread.updated_at),
        title=label.title,
        metadata=label.metadata,
        forked_from=thread.parent_id,
    )
