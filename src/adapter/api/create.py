"""POST /responses and POST /chat/completions: two renderings of one turn."""

import asyncio
import contextlib
from collections.abc import Iterator
from urllib.parse import quote

from adapter.api.call import WITH_TRACE, Call, Disconnected
from adapter.api.events import EventStream
from adapter.api.models import model_not_found
from adapter.api.responses import name_response
from adapter.engines.agent import Agent
from adapter.model.errors import ApiError
from adapter.model.request import TurnRequest
from adapter.turns import endings
from adapter.turns.journal import Journal
from adapter.wire.body import decode_object
from adapter.wire.chat import ChatStream, completion_object
from adapter.wire.create import includes_usage, read_model, read_request
from adapter.wire.errors import turn_error
from adapter.wire.output import Output
from adapter.wire.response import Echoed, response_object
from adapter.wire.stream import ResponseStream

# A larger body is decoded on a thread, so that other streams go on meanwhile.
SMALL_BODY_BYTES = 128 * 1024
IGNORED_NAMES = 32


async def create_response(call: Call) -> None:
    request, agent, _ = await _read(call, chat=False)
    journal = await _start(call, request, agent)
    echoed = Echoed(request.instructions, request.caller.user)
    cancels = agent.settings.cancel_on_disconnect
    with _attending(call, journal, cancels):
        if request.stream:
            await EventStream(call, journal, ResponseStream(journal.header, echoed)).send()
        else:
            await call.json(response_object(await _output(call, journal, cancels), echoed))


async def create_chat_completion(call: Call) -> None:
    request, agent, include_usage = await _read(call, chat=True)
    journal = await _start(call, request, agent)
    with _attending(call, journal, cancels=True):
        if request.stream:
            await EventStream(call, journal, ChatStream(journal.header, include_usage=include_usage)).send()
        else:
            await call.json(completion_object(await _output(call, journal, cancels=True)))


async def _read(call: Call, *, chat: bool) -> tuple[TurnRequest, Agent, bool]:
    keyring = call.services.site.keyring
    raw = await call.body()
    if call.services.site.keyring is not keyring:  # a reload may have revoked the key while its body came
        await call.authenticate()
    if len(raw) > SMALL_BODY_BYTES:
        return await asyncio.to_thread(_decode, call, raw, chat)
    return _decode(call, raw, chat)


def _decode(call: Call, raw: bytearray, chat: bool) -> tuple[TurnRequest, Agent, bool]:
    site, base = call.services.site, call.base
    body = decode_object(raw, site.config.limits.json_depth)
    name = call.path_param("agent") if base.agent_in_path else read_model(body, base)
    if name not in call.grant.agents or name not in site.agents:
        raise model_not_found()
    caller = call.caller(body.get("user"), name)
    request = read_request(
        body, call.headers, request_id=call.id, caller=caller, base=base, config=site.config, chat=chat
    )
    if body.get("user") and body["user"] != caller.user:
        request.ignored.append("user")
    request.trace = call.scope.get(WITH_TRACE)
    request.reply_headers = call.reply_headers
    return request, site.agents[name], chat and includes_usage(body)


async def _start(call: Call, request: TurnRequest, agent: Agent) -> Journal:
    services = call.services
    if services.draining:
        headers = {"retry-after": "1", "connection": "close"}
        raise ApiError(503, "shutting_down", "This server is shutting down. Try again.", headers=headers)
    response_id = await services.creator.create(request, agent, services.site.gate)
    request.items.clear()  # a long history need not stay in memory while the turn runs
    journal = await services.responses.journal(response_id)
    name_response(call, journal.header.id, journal.header.thread_id)
    if names := list(dict.fromkeys(request.ignored)):
        listed = [quote(name[:64], safe="")[:128] for name in names[:IGNORED_NAMES]]
        call.reply_headers["x-adapter-ignored"] = ", ".join(listed + ["..."] * (len(names) > IGNORED_NAMES))
    return journal


@contextlib.contextmanager
def _attending(call: Call, journal: Journal, cancels: bool) -> Iterator[None]:
    """Cancels the turn, if it should, when the last request that made or joined it has left."""
    run = call.services.runs.get(journal.header.id) if cancels else None
    if run:
        run.creators += 1
    try:
        yield
    finally:
        if run:
            run.creators -= 1
            if not run.creators:
                run.stop(endings.CANCELLED)


async def _output(call: Call, journal: Journal, cancels: bool) -> Output:
    if cancels:
        journal.readers += 1
        waits = [asyncio.create_task(journal.ended()), asyncio.create_task(call.disconnected())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            journal.readers -= 1
            for task in waits:
                task.cancel()
        if journal.end is None:
            raise Disconnected
    end = await journal.ended()
    if end.status == "failed":
        raise turn_error(end)
    return Output.of(journal.header, journal.entries)
