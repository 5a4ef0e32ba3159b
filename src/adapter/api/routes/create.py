"""POST /responses and POST /chat/completions: one turn, through either front."""

import asyncio
from urllib.parse import quote

from adapter.api.call import WITH_TRACE, Call, Disconnected
from adapter.api.routes.models import model_not_found
from adapter.api.routes.responses import name_response
from adapter.api.sse import EventStream
from adapter.engines.agent import Agent
from adapter.model.request import TurnRequest
from adapter.turns.attendance import Attendance
from adapter.wire.chat.front import ChatFront
from adapter.wire.errors import turn_error
from adapter.wire.front import Front
from adapter.wire.output import Output
from adapter.wire.reading.body import decode_object
from adapter.wire.reading.fields import read_model, read_request
from adapter.wire.responses.front import ResponsesFront

# A larger body is decoded on a thread, so that other streams go on meanwhile.
SMALL_BODY_BYTES = 128 * 1024
IGNORED_NAMES = 32


async def create_response(call: Call) -> None:
    await _create(call, ResponsesFront)


async def create_chat_completion(call: Call) -> None:
    await _create(call, ChatFront)


async def _create(call: Call, kind: type[Front]) -> None:
    attendance, front = await _start(call, kind)
    with attendance:
        _describe(call, attendance)
        journal = attendance.journal
        if front.streams:
            await EventStream(call, journal, front.renderer(journal.header)).send()
        else:
            await call.json(front.reply(await _output(call, attendance)))


async def _start(call: Call, kind: type[Front]) -> tuple[Attendance, Front]:
    """Reads the request and starts its turn. The request, which can be large, is dropped on return."""
    request, agent, front = await _read(call, kind)
    services, cancels = call.services, agent.settings.cancel_on_disconnect or not front.resumable
    return await services.turns.start(request, agent, services.loaded.gate, cancel_on_leave=cancels), front


async def _read(call: Call, kind: type[Front]) -> tuple[TurnRequest, Agent, Front]:
    keyring = call.services.loaded.keyring
    raw = await call.body()
    if call.services.loaded.keyring is not keyring:  # a reload may have revoked the key while its body came
        await call.authenticate()
    if len(raw) > SMALL_BODY_BYTES:
        return await asyncio.to_thread(_decode, call, raw, kind)
    return _decode(call, raw, kind)


def _decode(call: Call, raw: bytearray, kind: type[Front]) -> tuple[TurnRequest, Agent, Front]:
    loaded, base = call.services.loaded, call.base
    body = decode_object(raw, loaded.config.limits.json_depth)
    name = call.path_param("agent") if base.agent_in_path else read_model(body, base)
    if name not in call.grant.agents or name not in loaded.agents:
        raise model_not_found()
    request = read_request(
        body,
        call.headers,
        request_id=call.id,
        caller=call.caller(body.get("user"), name),
        base=base,
        grammar=kind.grammar,
        config=loaded.config,
        trace=call.scope.get(WITH_TRACE),
    )
    return request, loaded.agents[name], kind(body, request)


def _describe(call: Call, attendance: Attendance) -> None:
    """Sets the reply's headers: the turn's ids, what is left of the limits, and what was ignored."""
    header = attendance.journal.header
    name_response(call, header.id, header.thread_id)
    call.reply_headers.update(attendance.limit_headers)
    if names := list(dict.fromkeys(attendance.ignored)):
        listed = [quote(name[:64], safe="")[:128] for name in names[:IGNORED_NAMES]]
        call.reply_headers["x-adapter-ignored"] = ", ".join(listed + ["..."] * (len(names) > IGNORED_NAMES))


async def _output(call: Call, attendance: Attendance) -> Output:
    """Waits for the turn's end, or, where that cancels it, for the client to leave."""
    journal = attendance.journal
    if attendance.cancels_on_leave:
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
    return Output.of(journal.header, journal.entries)
