"""One turn is one message to the agent, and the task that it starts or resumes."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

from cachetools import TTLCache

from adapter.config.agent import AgentSettings
from adapter.config.checks import check_url
from adapter.engines.base import Abilities, Engine
from adapter.engines.connectors.a2a import adk
from adapter.engines.connectors.a2a.card import Endpoint, discover
from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.reader import A2AReader, WorkingText
from adapter.engines.connectors.a2a.shapes import REPLY, RpcError, RpcReply
from adapter.engines.connectors.adk.pauses import takes_text
from adapter.engines.errors import EngineError, ErrorInStream, HttpError, SessionLost
from adapter.engines.toolkit.follow_up import resume_and_follow_up
from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.link import Link, decode
from adapter.model.events import Data, Done, Event, Failure, Memo, Session
from adapter.model.turn import Turn

USER_KEY = "end_user_id"
CARD_SECONDS = 300
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.02, 1

TASK_NOT_FOUND = -32001
TASK_NOT_CANCELABLE = -32002
OTHER_VERSION = (-32601, -32009)


class A2ASettings(AgentSettings, frozen=True, kw_only=True):
    card_url: str | None = None
    working_text: WorkingText = "hidden"
    replay: bool = False
    check_session: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.card_url is not None:
            check_url("card_url", self.card_url)
        if self.replay and self.check_session:
            raise ValueError("`check_session` has no session to check with `replay = true`")


class A2A(Engine[A2ASettings]):
    Settings = A2ASettings
    abilities = Abilities(files=True, vars=True, extra_fields=True, reserved_var_prefixes=(USER_KEY,))

    def __init__(self, settings: A2ASettings) -> None:
        super().__init__(settings)
        self._endpoints: TTLCache[str, Endpoint] = TTLCache(1, CARD_SECONDS)

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        endpoint = await self._endpoint(link)
        if self.settings.check_session and turn.session_id and turn.memo:
            await _check_remembered(endpoint, turn.memo, link)
        send = partial(self._send, endpoint=endpoint, link=link)
        if any(map(adk.answers_function, turn.answers)):  # ADK refuses text beside a function's response
            events = resume_and_follow_up(turn, send, takes_text)
        else:
            events = send(turn)
        async with contextlib.aclosing(events):
            async for event in events:
                yield event
        if data := turn.notes.get("data"):
            yield data
        yield Done(turn.notes.get("cut_off"))

    async def _send(self, turn: Turn, endpoint: Endpoint, link: Link) -> AsyncGenerator[Event, None]:
        """The events of one message, up to its task's end or pause."""
        paused = turn.answers[0].pause.token if turn.answers else None
        message_id = str(uuid.uuid4())
        limit = link.upstream.limits.output_bytes
        reader = A2AReader(endpoint, self.settings, self.settings.working_text, message_id, paused, limit)
        turn.notes.update(endpoint=endpoint, reader=reader, data=None)
        params = _params(turn, endpoint, message_id, paused)
        heard = False
        if task := await _gone_on(turn, endpoint, link):
            replies = _follow(task, endpoint, params, reader, link)
        else:
            replies = self._replies(endpoint, params, reader, link)
        async with contextlib.aclosing(replies):
            async for reply in replies:
                if reply.result is None:
                    yield self._failure(reply.error, lost=bool(turn.session_id) and not heard)
                    break
                result = reply.result.unwrapped()
                if not heard and result.context_id and not self.settings.replay:
                    yield Session(result.context_id)
                    if self.settings.check_session:
                        yield Memo(result.task_id or result.id or turn.memo)
                heard = True
                for event in reader.read(result):
                    if isinstance(event, Done):
                        turn.notes["cut_off"] = event.reason
                        return
                    if isinstance(event, Data):  # of two tasks, only the last one's is the turn's result
                        turn.notes["data"] = event
                    else:
                        yield event
        raise EngineError("the stream ended before the task did")

    async def cancel(self, turn: Turn, link: Link) -> None:
        reader, endpoint = turn.notes.get("reader"), turn.notes.get("endpoint")
        if reader and endpoint and reader.task_id:
            error = (await _call(endpoint, endpoint.dialect.cancel, {"id": reader.task_id}, link)).error
            if error and error.code not in (TASK_NOT_FOUND, TASK_NOT_CANCELABLE):
                raise EngineError(f"the task was not cancelled: {error}")

    async def _endpoint(self, link: Link) -> Endpoint:
        url = self.settings.url
        if (endpoint := self._endpoints.get(url)) is None:
            endpoint = self._endpoints[url] = await discover(url, self.settings.card_url, link)
        return endpoint

    async def _replies(
        self, endpoint: Endpoint, params: Json, reader: A2AReader, link: Link
    ) -> AsyncGenerator[RpcReply, None]:
        dialect = endpoint.dialect
        body = _envelope(endpoint, dialect.stream if endpoint.streams else dialect.send, params)
        try:
            async with link.open("POST", endpoint.url, json=body, headers=dialect.headers) as reply:
                if reply.framing:
                    async for _, data in reply.frames(reply.framing, only_json=True):
                        if (frame := decode(data, REPLY)).result or frame.error:
                            yield frame
                        elif frame.detail or frame.type in ("error", "ERROR"):
                            raise ErrorInStream(data)
                    return
                whole = await reply.read()
        except HttpError:
            self._endpoints.clear()  # the agent may have moved
            raise
        async with contextlib.aclosing(
            _follow(decode(whole, REPLY), endpoint, params, reader, link)
        ) as polls:
            async for polled in polls:
                yield polled

    def _failure(self, error: RpcError | None, *, lost: bool) -> Failure:
        if error is None:
            raise EngineError("a JSON-RPC reply has neither `result` nor `error`")
        if error.code == TASK_NOT_FOUND and lost:
            raise SessionLost(str(error))
        if error.code in OTHER_VERSION:
            self._endpoints.clear()
        return Failure(str(error))


async def _gone_on(turn: Turn, endpoint: Endpoint, link: Link) -> RpcReply | None:
    """The task that waited for a sign-in, if it waits no longer. Credentials reach an agent another way."""
    if not (turn.answers and (pause := turn.answers[0].pause).name == "auth_required"):
        return None
    params = {"id": pause.token["task"], "historyLength": 0}
    reply = await _call(endpoint, endpoint.dialect.get, params, link, harmless=True)
    status = reply.result and reply.result.unwrapped().status
    return reply if status and status.plain_state != "auth-required" else None


async def _follow(
    first: RpcReply, endpoint: Endpoint, params: Json, reader: A2AReader, link: Link
) -> AsyncGenerator[RpcReply, None]:
    """A reply, and then polls of its task until the run is closed at its last event."""
    yield first
    wait = FIRST_POLL_SECONDS
    while reader.task_id:
        await asyncio.sleep(wait)
        wait = min(wait * 1.5, LAST_POLL_SECONDS)
        polled = await _call(endpoint, endpoint.dialect.get, {"id": reader.task_id, **_history(params)}, link)
        if polled.error:
            raise EngineError(f"the task cannot be followed: {polled.error}")
        yield polled


async def _check_remembered(endpoint: Endpoint, task_id: str, link: Link) -> None:
    """An unknown context is accepted without a word, but an agent that lost it has lost its tasks too."""
    params = {"id": task_id, "historyLength": 0}
    error = (await _call(endpoint, endpoint.dialect.get, params, link, harmless=True)).error
    if error:
        raise (SessionLost if error.code == TASK_NOT_FOUND else EngineError)(str(error))


async def _call(endpoint: Endpoint, method: str, params: Json, link: Link, **options: Any) -> RpcReply:
    body, headers = _envelope(endpoint, method, params), endpoint.dialect.headers
    async with link.open("POST", endpoint.url, json=body, headers=headers, **options) as reply:
        return decode(await reply.read(), REPLY)


def _envelope(endpoint: Endpoint, method: str, params: Json) -> Json:
    tenant = {"tenant": endpoint.tenant} if endpoint.tenant else {}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**tenant, **params}}


def _history(params: Json) -> Json:
    return {"historyLength": 0} if "historyLength" in params["configuration"] else {}


def _params(turn: Turn, endpoint: Endpoint, message_id: str, paused: Json | None) -> Json:
    dialect = endpoint.dialect
    # The protocol has two maps, and each agent reads the one it likes.
    metadata = dialect.outgoing({**turn.vars, USER_KEY: turn.engine_user})
    message = {"messageId": message_id, **dialect.from_user, "parts": _parts(turn, dialect)}
    message["metadata"] = metadata
    if paused:
        message["taskId"] = paused["task"]
    if context_id := paused["context"] if paused else turn.session_id:
        message["contextId"] = context_id
    configuration = {} if endpoint.streams else dict(dialect.waiting if paused else dialect.hasty)
    if turn.attachments:
        configuration["historyLength"] = 0  # or the files come back in the first event
    return {"message": message, "metadata": metadata, "configuration": configuration}


def _parts(turn: Turn, dialect: Dialect) -> list[Json]:
    if any(map(adk.answers_function, turn.answers)):
        return [adk.function_response(answer, dialect) for answer in turn.answers]
    texts = [turn.prompt]
    if turn.answers and (answer := turn.answers[0]).approve is not None:
        texts += ("yes" if answer.approve else "no", answer.text)
    parts = [dialect.text(text)] if (text := "\n\n".join(filter(None, texts))) else []
    if turn.extra_fields:
        parts.append(dialect.data(turn.extra_fields))
    return [*parts, *map(dialect.file, turn.attachments)]
