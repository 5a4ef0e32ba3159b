"""The routes of one response."""

import time

from adapter.api.call import Call
from adapter.api.events import EventStream
from adapter.api.pages import page
from adapter.api.query import invalid
from adapter.model.errors import ApiError
from adapter.store.records import Place
from adapter.wire.create import read_response_id
from adapter.wire.output import Output
from adapter.wire.response import input_item, response_object
from adapter.wire.stream import ResponseStream

EVENTS_SECONDS = 24 * 3600


def name_response(call: Call, response_id: str, thread_id: str) -> None:
    call.reply_headers["x-response-id"] = f"resp_{response_id}"
    call.reply_headers["x-thread-id"] = thread_id


async def retrieve(call: Call) -> None:
    query = call.query
    after = query.number("starting_after", -1, 1 << 53)
    streams = query.choice("stream", "true", "false") == "true" or after is not None
    journal = await call.services.responses.journal((await _place(call)).id)
    if not streams:
        output = Output.of(journal.header, journal.entries)
        await call.json(
            response_object(output, cancelled_reads_completed=call.base.cancelled_reads_completed)
        )
    elif journal.end and journal.end.at < time.time() - EVENTS_SECONDS:
        message = "A response can be streamed again for 24 hours. Read it without `stream`."
        raise ApiError(410, "events_expired", message, "stream")
    else:
        renderer = ResponseStream(journal.header, starting_after=-1 if after is None else after)
        await EventStream(call, journal, renderer).send()


async def cancel(call: Call) -> None:
    journal, cancelled = await call.services.responses.cancel((await _place(call)).id)
    reads_completed = call.base.cancelled_reads_completed and not cancelled
    response = response_object(
        Output.of(journal.header, journal.entries), cancelled_reads_completed=reads_completed
    )
    await call.json({**response, "cancelled": cancelled} if call.base.cancel_reports_flag else response)


async def delete(call: Call) -> None:
    place = await _place(call)
    await call.services.responses.delete(place)
    await call.json({"id": f"resp_{place.id}", "object": "response", "deleted": True})


async def input_items(call: Call) -> None:
    messages = await call.services.responses.input_items((await _place(call)).id)
    if not call.base.pages_input_items:
        await call.json(page([input_item(message) for message in messages]))
        return
    query = call.query
    if query.newest_first():
        messages.reverse()
    if after := query.text("after"):
        ids = [message.id for message in messages]
        if after not in ids:
            raise invalid("after", "the id of an item in this list")
        del messages[: ids.index(after) + 1]
    limit = query.limit()
    await call.json(page([input_item(message) for message in messages[: limit + 1]], limit))


async def _place(call: Call) -> Place:
    response_id = read_response_id(call.path_param("response_id"), "response_id")
    place = await call.services.responses.place(response_id, call.caller())
    name_response(call, place.id, place.thread_id)
    return place
