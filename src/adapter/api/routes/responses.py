"""The routes of one response."""

import asyncio
import time

import msgspec
import structlog

from adapter.api.call import Call
from adapter.api.channels import Channel, ServerSentEvents
from adapter.api.event_stream import EventStream
from adapter.api.query import invalid
from adapter.model.errors import ApiError
from adapter.model.ids import revisit_id
from adapter.store.queries import parts, threads
from adapter.store.records import ResponseRef
from adapter.turns.journal import Journal
from adapter.wire.output import Output
from adapter.wire.reading.fields import read_response_id
from adapter.wire.responses.objects import FlaggedResponse, InputItems
from adapter.wire.responses.render import input_item, response_object
from adapter.wire.responses.stream import ResponseStream
from adapter.wire.shapes import Deleted

log = structlog.get_logger()
EVENTS_SECONDS = 24 * 3600
ENTRIES_AT_ONCE = 2048


def name_response(call: Call, response_id: str, thread_id: str) -> None:
    """Puts a turn's ids in the reply. A retry or a read takes a request id that leads to that turn."""
    if call.id != response_id:
        call.id = revisit_id(response_id, call.id)
        call.reply_headers["x-request-id"] = f"req_{call.id}"
        log.info("turn_revisited", request_id=f"req_{call.id}", response_id=f"resp_{response_id}")
    call.reply_headers["x-response-id"] = f"resp_{response_id}"
    call.reply_headers["x-thread-id"] = thread_id


async def output_of(journal: Journal) -> Output:
    """A journal's items so far. Other streams go on while a long one is read."""
    output, entries = Output(journal.header), journal.entries[:]
    for start in range(0, len(entries), ENTRIES_AT_ONCE):
        if start:
            await asyncio.sleep(0)
        output.feed(entries[start : start + ENTRIES_AT_ONCE])
    return output


async def retrieve(call: Call, channel: Channel | None = None) -> None:
    query = call.query
    after = query.number("starting_after", -1, 1 << 53)
    streams = query.choice("stream", "true", "false") == "true" or after is not None
    place = await _place(call)
    if streams:
        await call.services.turns.resumed(place.id)
        await _replay(call, place, -1 if after is None else after, channel or ServerSentEvents(call))
        return
    async with call.services.readers.read(place.id, call.reservation) as journal:
        reads_completed = call.base.cancelled_reads_completed
        await call.json(response_object(await output_of(journal), cancelled_reads_completed=reads_completed))


async def _replay(call: Call, place: ResponseRef, after: int, channel: Channel) -> None:
    async with call.services.readers.read(place.id, call.reservation) as journal:
        if journal.end and journal.end.at < time.time() - EVENTS_SECONDS:
            message = "A response can be streamed again for 24 hours. Read it without `stream`."
            raise ApiError(410, "events_expired", message, "stream")
        await EventStream(call, journal, ResponseStream(journal.header, starting_after=after), channel).send()


async def cancel(call: Call) -> None:
    place = await _place(call)
    journal, cancelled = await call.services.turns.cancel(place.id)
    if parts.all_fit(journal.entries):
        await _reply_cancelled(call, journal, cancelled)
        return
    del journal  # a client that is slow to read a long one shares it with the other readers
    async with call.services.readers.read(place.id, call.reservation) as shared:
        await _reply_cancelled(call, shared, cancelled)


async def _reply_cancelled(call: Call, journal: Journal, cancelled: bool) -> None:
    reads_completed = call.base.cancelled_reads_completed and not cancelled
    response = response_object(await output_of(journal), cancelled_reads_completed=reads_completed)
    if call.base.cancel_reports_flag:
        response = FlaggedResponse(**msgspec.structs.asdict(response), cancelled=cancelled)
    await call.json(response)


async def delete(call: Call) -> None:
    place = await _place(call)
    await call.services.turns.delete(place)
    await call.json(Deleted(f"resp_{place.id}", "response"))


async def input_items(call: Call) -> None:
    place, read, query = await _place(call), call.services.db.read, call.query
    if not call.base.pages_input_items:
        whole = await read(threads.input_items, place)
        messages = whole[0] if whole else []
        await call.json(await asyncio.to_thread(lambda: InputItems.of(list(map(input_item, messages)))))
        return
    newest_first, limit = query.newest_first(), query.limit()
    page = await read(threads.input_items, place, query.text("after"), limit, newest_first)
    if page is None:
        raise invalid("after", "the id of an item in this list")
    messages, has_more = page
    await call.json(InputItems.of(list(map(input_item, messages)), has_more=has_more))


async def _place(call: Call) -> ResponseRef:
    response_id = read_response_id(call.path_param("response_id"), "response_id")
    place = await call.services.turns.find(response_id, call.caller())
    name_response(call, place.id, place.thread_id)
    return place
