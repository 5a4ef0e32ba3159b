"""POST /responses and POST /chat/completions: one turn, through either front."""

import asyncio
import contextlib
from urllib.parse import quote

from adapter.api.auth.credentials import without_key
from adapter.api.call import WITH_TRACE, Call, Disconnected
from adapter.api.routes.bodies import SMALL_BODY_BYTES, admit_body
from adapter.api.routes.models import model_not_found
from adapter.api.routes.responses import name_response, output_of
from adapter.api.sse import EventStream
from adapter.engines.agent import Agent
from adapter.model.journal import End
from adapter.model.pieces import memory_of
from adapter.model.request import TurnRequest
from adapter.model.room import REQUEST_BYTES, Part
from adapter.turns.attendance import Attendance
from adapter.turns.journal import Journal
from adapter.turns.retries import Client
from adapter.wire.chat.front import ChatFront
from adapter.wire.errors import turn_error
from adapter.wire.front import Front
from adapter.wire.reading.body import decode_object
from adapter.wire.reading.fields import read_model, read_request
from adapter.wire.responses.compact import CompactFront
from adapter.wire.responses.front import ResponsesFront

# Bodies past this size are decoded one at a time, since what a body becomes is only known afterwards.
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
    with contextlib.ExitStack() as until_replied:
        client, attendance, front = await _start(call, kind, until_replied)
        _describe(call, attendance)
        response_id = attendance.journal.header.id
        if client.is_first or not attendance.journal.end:
            with attendance, call.services.room.hold(call.grant.key, response_id):
                await _reply(call, client, front, attendance.journal)
            return attendance.journal.end
        with attendance:  # a retry of an ended turn is one more reader, and keeps no copy of its own
            del attendance
        async with call.services.readers.attend(response_id, call.hold) as journal:
            await _reply(call, client, front, journal)
            return journal.end


async def _reply(call: Call, client: Client, front: Front, journal: Journal) -> None:
    if front.streams:
        if client.cancels and await call.has_left():
            raise Disconnected
        client.patience = 0  # whoever closes a stream that has begun has pressed Stop
        await EventStream(call, journal, front.renderer(journal.header)).send()
    elif (end := await _end(call, journal)).status == "failed":
        client.answered = True
        raise turn_error(end)
    else:
        await call.json(front.reply(await output_of(journal)))
    client.answered = call.ended


async def _start(
    call: Call, kind: type[Front], until_replied: contextlib.ExitStack
) -> tuple[Client, Attendance, Front]:
    """Reads the request, and joins or starts its turn. The request, which can be large, goes on return."""
    services, sent_bytes = call.services, call.declared_size()
    rejoins = admit_body(call, until_replied)
    request, agent, front, sizes = await _read(call, kind)
    cancels = agent.settings.cancel_on_disconnect or not front.resumable
    client = until_replied.enter_context(services.turns.client(request, cancel_on_leave=cancels))
    attendance = (
        await services.turns.rejoin(client, request, agent, services.loaded.gate) if rejoins else None
    )
    if attendance is None:
        if request.retry_count and await call.has_left():  # its next try may be here already
            raise Disconnected
        for part in call.credit:
            call.hold.set(part, sizes.get(part, 0))
        attendance = await services.turns.start(client, request, agent, services.loaded.gate)
    call.hold.set("body", 0, begun=True)
    call.hold.turn_body_bytes = sent_bytes if client.is_first else 0
    return client, attendance, front


async def _read(call: Call, kind: type[Front]) -> tuple[TurnRequest, Agent, Front, dict[Part, int]]:
    """The request, and last what it keeps in memory."""
    services, keyring = call.services, call.services.loaded.keyring
    call.count("request", REQUEST_BYTES)
    raw = await call.body()
    if services.loaded.keyring is not keyring:  # a reload may have revoked the key while its body came
        await call.authenticate()
    if len(raw) <= SMALL_BODY_BYTES:
        request, agent, front, size = _decode(call, raw, kind)
    else:
        async with services.decoding if len(raw) > HUGE_BODY_BYTES else contextlib.nullcontext():
            request, agent, front, size = await asyncio.to_thread(_decode, call, raw, kind)
    kept = len(raw) if request.inline_files else 0  # they are read from the body until they are stored
    call.count("body", kept)
    call.count("decoded", size)
    return request, agent, front, {"request": REQUEST_BYTES, "body": kept, "decoded": size}


def _decode(call: Call, raw: bytearray, kind: type[Front]) -> tuple[TurnRequest, Agent, Front, int]:
    """The request, and last the bytes that it takes in memory."""
    loaded, base = call.services.loaded, call.base
    body = decode_object(raw, loaded.config.limits.json_depth)
    name = call.path_param("agent") if base.agent_in_path else read_model(body, base)
    if name not in call.grant.agents or name not in loaded.agents:
        raise model_not_found()
    agent = loaded.agents[name]
    request = read_request(
        body,
        without_key(call.headers),
        request_id=call.id,
        caller=call.caller(body.get("user"), name, body.get("safety_identifier")),
        base=base,
        grammar=kind.grammar,
        config=loaded.config,
        client_tools=agent.settings.client_tools,
        headers_in_use=[*map(str.lower, agent.settings.forward_headers), *loaded.gate.headers_read],
        trace=call.scope.get(WITH_TRACE),
        body_bytes=len(raw),
        hold=call.hold,
    )
    return request, agent, kind(body, request), memory_of(body)


def _describe(call: Call, attendance: Attendance) -> None:
    """Sets the reply's headers: the turn's ids, what is left of the limits, and what was ignored."""
    header = attendance.journal.header
    name_response(call, header.id, header.thread_id)
    call.reply_headers.update(attendance.limit_headers)
    if names := list(dict.fromkeys(attendance.ignored)):
        listed = [quote(name[:64], safe="")[:128] for name in names[:IGNORED_NAMES]]
        call.reply_headers["x-adapter-ignored"] = ", ".join(listed + ["..."] * (len(names) > IGNORED_NAMES))


async def _end(call: Call, journal: Journal) -> End:
    """Waits for the turn's end, unless the client leaves first."""
    ended, left = asyncio.create_task(journal.ended()), asyncio.create_task(call.disconnected())
    try:
        await asyncio.wait([ended, left], return_when=asyncio.FIRST_COMPLETED)
        if left.done():
            raise Disconnected
        return ended.result()
    finally:
        ended.cancel()
        left.cancel()
