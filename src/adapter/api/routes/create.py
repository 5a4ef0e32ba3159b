"""POST /responses and POST /chat/completions: one turn, through either front."""

import asyncio
import contextlib
from urllib.parse import quote

from adapter.api.auth.credentials import without_key
from adapter.api.call import WITH_TRACE, Call, Disconnected
from adapter.api.routes.models import model_not_found
from adapter.api.routes.responses import name_response, output_of
from adapter.api.sse import EventStream
from adapter.engines.agent import Agent
from adapter.model.journal import End
from adapter.model.pieces import memory_of
from adapter.model.request import TurnRequest
from adapter.model.room import REQUEST_BYTES
from adapter.turns.attendance import Attendance
from adapter.turns.journal import Journal
from adapter.wire.chat.front import ChatFront
from adapter.wire.errors import turn_error
from adapter.wire.front import Front
from adapter.wire.output import Output
from adapter.wire.reading.body import decode_object
from adapter.wire.reading.fields import read_model, read_request
from adapter.wire.responses.compact import CompactFront
from adapter.wire.responses.front import ResponsesFront

# A larger body is decoded on a thread, so that other streams go on meanwhile.
SMALL_BODY_BYTES = 128 * 1024
# Larger ones are decoded one at a time, since what a body becomes is only known afterwards.
HUGE_BODY_BYTES = 4 << 20
IGNORED_NAMES = 32


async def create_response(call: Call) -> None:
    await create_turn(call, ResponsesFront)


async def create_chat_completion(call: Call) -> None:
    await create_turn(call, ChatFront)


async def compact(call: Call) -> None:
    await create_turn(call, CompactFront)


async def create_turn(call: Call, kind: type[Front]) -> End | None:
    """Returns how the turn ended, unless its client left before that."""
    attendance, front = await _start(call, kind)
    _describe(call, attendance)
    response_id, cancels = attendance.journal.header.id, attendance.cancels_on_leave
    if response_id == call.id or not attendance.journal.end:
        with attendance, call.services.room.hold(call.grant.key, response_id):
            await _reply(call, front, attendance.journal, cancels)
        return attendance.journal.end
    with attendance:  # a retry of an ended turn is one more reader, and keeps no copy of its own
        del attendance
    async with call.services.readers.attend(response_id, call.hold) as journal:
        await _reply(call, front, journal, cancels=False)
        return journal.end


async def _reply(call: Call, front: Front, journal: Journal, cancels: bool) -> None:
    if front.streams:
        await EventStream(call, journal, front.renderer(journal.header)).send()
    else:
        await call.json(front.reply(await _output(call, journal, cancels)))


async def _start(call: Call, kind: type[Front]) -> tuple[Attendance, Front]:
    """Reads the request and starts its turn. The request, which can be large, is dropped on return."""
    request, agent, front = await _read(call, kind)
    services, cancels = call.services, agent.settings.cancel_on_disconnect or not front.resumable
    attendance = await services.turns.start(request, agent, services.loaded.gate, cancel_on_leave=cancels)
    call.hold.set("body", 0, begun=True)
    call.hold.turn_body_bytes = request.body_bytes
    return attendance, front


async def _read(call: Call, kind: type[Front]) -> tuple[TurnRequest, Agent, Front]:
    services, hold, keyring = call.services, call.hold, call.services.loaded.keyring
    if (size := call.declared_size()) > SMALL_BODY_BYTES and not _may_be_a_retry(call, size):
        services.loaded.gate.screen(call.grant.key, call.grant.user)
    hold.set("request", REQUEST_BYTES)
    raw = await call.body()
    if services.loaded.keyring is not keyring:  # a reload may have revoked the key while its body came
        await call.authenticate()
    if len(raw) <= SMALL_BODY_BYTES:
        request, agent, front, size = _decode(call, raw, kind)
    else:
        async with services.decoding if len(raw) > HUGE_BODY_BYTES else contextlib.nullcontext():
            request, agent, front, size = await asyncio.to_thread(_decode, call, raw, kind)
    if not request.inline_files:  # they are read from the body until they are stored
        hold.set("body", 0)
    hold.set("decoded", size)
    return request, agent, front


def _may_be_a_retry(call: Call, size: int) -> bool:
    """A retry joins its turn whatever the limits say, and only its body can show that it is one."""
    return "idempotency-key" in call.headers or any(
        hold.turn_body_bytes == size and hold.key == call.grant.key for hold in call.services.room
    )


def _decode(call: Call, raw: bytearray, kind: type[Front]) -> tuple[TurnRequest, Agent, Front, int]:
    """The request, and last the bytes that it takes in memory."""
    loaded, base = call.services.loaded, call.base
    body = decode_object(raw, loaded.config.limits.json_depth)
    name = call.path_param("agent") if base.agent_in_path else read_model(body, base)
    if name not in call.grant.agents or name not in loaded.agents:
        raise model_not_found()
    request = read_request(
        body,
        without_key(call.headers),
        request_id=call.id,
        caller=call.caller(body.get("user"), name),
        base=base,
        grammar=kind.grammar,
        config=loaded.config,
        client_tools=loaded.agents[name].settings.client_tools,
        trace=call.scope.get(WITH_TRACE),
        body_bytes=len(raw),
        hold=call.hold,
    )
    return request, loaded.agents[name], kind(body, request), memory_of(body)


def _describe(call: Call, attendance: Attendance) -> None:
    """Sets the reply's headers: the turn's ids, what is left of the limits, and what was ignored."""
    header = attendance.journal.header
    name_response(call, header.id, header.thread_id)
    call.reply_headers.update(attendance.limit_headers)
    if names := list(dict.fromkeys(attendance.ignored)):
        listed = [quote(name[:64], safe="")[:128] for name in names[:IGNORED_NAMES]]
        call.reply_headers["x-adapter-ignored"] = ", ".join(listed + ["..."] * (len(names) > IGNORED_NAMES))


async def _output(call: Call, journal: Journal, cancels: bool) -> Output:
    """Waits for the turn's end, or, where that cancels it, for the client to leave."""
    if cancels:
        waits = [asyncio.create_task(journal.ended()), asyncio.create_task(call.disconnected())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in waits:
                task.cancel()
        if journal.end is None:
            raise Disconnected
    end = await journal.ended()
    if end.status == "failed":
        raise turn_error(end)
    return await output_of(journal)
