"""The routes of one response."""

import asyncio
import time

import msgspec

from adapter.api.call import Call
from adapter.api.query import invalid
from adapter.api.sse import EventStream
from adapter.model.errors import ApiError
from adapter.store.records import ResponseRef
from adapter.wire.output import Output
from adapter.wire.reading.fields import read_response_id
from adapter.wire.responses.objects import FlaggedResponse, InputItems
from adapter.wire.responses.render import input_item, response_object
from adapter.wire.responses.stream import ResponseStream
from adapter.wire.shapes import Deleted

EVENTS_SECONDS = 24 * 3600


def name_response(call: Call, response_id: str, thread_id: str) -> None:
    call.reply_headers["x-response-id"] = f"resp_{response_id}"
    call.reply_headers["x-thread-id"] = thread_id


async def retrieve(call: Call) -> None:
    query = call.query
    after = query.number("starting_after", -1, 1 << 53)
    streams = query.choice("stream", "true", "false") == "true" or after is not None
    place = await _place(call)
    if streams:
        await _replay(call, place, -1 if after is None else after)
        return
    journal = await call.services.turns.read(place.id)
    output = Output.of(journal.header, journal.entries)
    await call.json(response_object(output, cancelled_reads_completed=call.base.cancelled_reads_completed))


async def _replay(call: Call, place: ResponseRef, after: int) -> None:
    with await call.services.turns.follow(place.id) as attendance:
        journal = attendance.journal
        if journal.end and journal.end.at < time.time() - EVENTS_SECONDS:
            message = "A response can be streamed again for 24 hours. Read it without `stream`."
            raise ApiError(410, "events_expired", message, "stream")
        await EventStream(call, journal, ResponseStream(journal.header, starting_after=after)).send()


async def cancel(call: Call) -> None:
    journal, cancelled = await call.services.turns.cancel((await _place(call)).id)
    reads_completed = call.base.cancelled_reads_completed and not cancelled
    response = response_object(
        Output.of(journal.header, journal.entries), cancelled_reads_completed=reads_completed
    )
    if call.base.cancel_reports_flag:
        response = FlaggedResponse(**msgspec.structs.asdict(response), cancelled=cancelled)
    await call.json(response)


async def delete(call: Call) -> None:
    place = await _place(call)
    await call.services.turns.delete(place)
    await call.json(Deleted(f"resp_{place.id}", "response"))


async def input_items(call: Call) -> None:
    place, turns, query = await _place(call), call.services.turns, call.query
    if not call.base.pages_input_items:
        messages = await turns.input_items(place) or []
        await call.json(await asyncio.to_thread(lambda: InputItems.of(list(map(input_item, messages)))))
        return
    newest_first, limit = query.newest_first(), query.limit()
    page = await turns.input_items(
        place, newest_first=newest_first, after=query.text("after"), limit=limit + 1
    )
    if page is None:
        raise invalid("after", "the id of an item in this list")
    await call.json(InputItems.of([input_item(message) for message in page], limit))


async def _place(call: Call) -> ResponseRef:
    response_id = read_response_id(call.path_param("response_id"), "response_id")
    place = await call.services.turns.find(response_id, call.caller())
    name_response(call, place.id, place.thread_id)
    return place
