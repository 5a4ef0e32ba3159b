"""One turn with an agent: a message, and a second one if a pause had no room for the person's words."""

import contextlib
import dataclasses
import time
from collections.abc import AsyncGenerator

from adapter.engines.connectors.a2a.client import Client
from adapter.engines.connectors.a2a.dialects import V0_3
from adapter.engines.connectors.a2a.joining import join
from adapter.engines.connectors.a2a.marker import Marker
from adapter.engines.connectors.a2a.memory import TaskCheck, ThreadMemo
from adapter.engines.connectors.a2a.reader import A2AReader
from adapter.engines.connectors.a2a.request import new_sending, params_of, plain_parts
from adapter.engines.connectors.a2a.servers import known
from adapter.engines.connectors.a2a.servers.base import USERS_TURN, Resumption, Server
from adapter.engines.connectors.a2a.settings import A2ASettings
from adapter.engines.connectors.a2a.shapes import TASK_HAS_ENDED, TASK_NOT_FOUND, Result, RpcError, RpcReply
from adapter.engines.connectors.a2a.trail import Sending, Trail
from adapter.engines.errors import ConnectionLost, EngineError, RunNotFound, SessionLost
from adapter.engines.toolkit.follow_up import resume_and_follow_up
from adapter.model.events import Data, Done, Event, Failure, Pause, Session
from adapter.model.turn import Answer, Turn

LIFE_SECONDS = 10
"""With twice the time that its stream lasted, how long a task that may have crashed has to show life."""


class _NoLongerWaits(Exception):
    """The task in which it was the user's turn has ended meanwhile, and has not taken the message."""


class Conversation:
    def __init__(
        self, settings: A2ASettings, client: Client, check: TaskCheck, turn: Turn, *, rejoins: bool
    ) -> None:
        """With `rejoins` it goes the same way, but joins the task of each message that was sent before."""
        self.client = client
        self.error: RpcError | None = None
        self._settings = settings
        self._check = check
        self._turn = turn
        self._rejoins = rejoins
        self._trail = Trail.of(turn)
        self._follows_up = False
        self._last_task: str | None = None
        self._memo = ThreadMemo.of(turn.memo)
        self._had_session = bool(turn.session_id)
        self._renews_task = settings.check_session is not False
        self._resumption: Resumption | None = None
        self._data: Data | None = None
        self._done = Done()

    async def run(self) -> AsyncGenerator[Event, None]:
        if self._turn.session_id and not (self._turn.answers or self._rejoins):
            await self._check_session()
        try:
            async with contextlib.aclosing(self._say(self._turn)) as events:
                async for event in events:
                    yield event
        except _NoLongerWaits:
            async with contextlib.aclosing(self._say(self._turn)) as events:
                async for event in events:
                    yield event
        if self._data:
            yield self._data
        yield self._done

    def _recogniser(self, turn: Turn) -> known.Recogniser:
        return known.Recogniser(self._settings, self.client.endpoint, turn, self._memo)

    def _replays(self, server: Server) -> bool:
        chosen = self._settings.replay
        return bool(server.forgets or self._memo.forgets) if chosen is None else chosen

    async def _check_session(self) -> None:
        """Raises `SessionLost` unless the thread can go on in its context."""
        memo, server = self._memo, self._recogniser(self._turn).server
        must_stay = self._settings.on_lost_session == "fail"
        if self._replays(server) and not must_stay:
            raise SessionLost("the agent keeps no memory")
        if memo.is_stuck or (memo.broke_off and not await server.can_go_on(self.client)):
            raise SessionLost("the context was left at a step from which it cannot go on")
        may_have_expired = time.time() - memo.ended_at > known.by_name(memo.server).task_seconds
        if memo.task and self._renews_task and not (must_stay and may_have_expired):
            has_task = await self._check.has(self.client, memo.task, self._turn.session_id)
            if has_task is False:
                raise SessionLost("the agent does not know the thread's last task")
            self._renews_task = bool(has_task)  # or the next turn asks again

    async def _say(self, turn: Turn) -> AsyncGenerator[Event, None]:
        turn = self._to_waiting_task(turn)
        self._resumption = await self._resumption_of(turn)
        if self._resumption:
            events = resume_and_follow_up(_for_its_task(turn), self._run, self._resumption.takes_text)
        else:
            events = self._send(turn, None)
        async with contextlib.aclosing(events):
            async for event in events:
                yield event

    async def _run(self, turn: Turn) -> AsyncGenerator[Event, None]:
        """The answer to a server's own pause, or the message that follows it."""
        if turn.answers:
            resumption = self._resumption
        else:
            self._follows_up = True
            turn = self._to_waiting_task(self._as_follow_up(turn))
            if (resumption := await self._resumption_of(turn)) and turn.attachments:
                raise EngineError("the engine paused again before it could be sent the files of this turn")
        async with contextlib.aclosing(self._send(turn, resumption)) as events:
            async for event in events:
                yield event

    def _as_follow_up(self, rest: Turn) -> Turn:
        """Where there is no session it starts a new context, which needs the history too."""
        whole = self._turn
        if self._had_session or not whole.history_in_prompt or rest.prompt.endswith(whole.prompt):
            return dataclasses.replace(rest, session_id=whole.session_id)
        return dataclasses.replace(rest, prompt=f"{whole.prompt}\n\n{rest.prompt}")

    def _to_waiting_task(self, turn: Turn) -> Turn:
        pause, self._memo.waits = self._memo.waits, None
        if pause is None or turn.answers:
            return turn
        return dataclasses.replace(turn, answers=(Answer(pause, None, turn.prompt),))

    async def _resumption_of(self, turn: Turn) -> Resumption | None:
        return await self._recogniser(turn).server.resumption(self.client) if turn.answers else None

    async def _send(self, turn: Turn, resumption: Resumption | None) -> AsyncGenerator[Event, None]:
        """The events of one message, up to its task's end or pause."""
        memo, endpoint = self._memo, self.client.endpoint
        if resumption and not resumption.parts:
            for event in self._unanswered(turn):
                yield event
            return
        if memo.is_stuck and turn.session_id:  # a refusal's reason, which the history will bring
            return
        recogniser = self._recogniser(turn)
        sending = self._sending(turn, recogniser.server)
        parts = resumption.parts if resumption else plain_parts(turn, endpoint.dialect)
        params = params_of(turn, recogniser.server, sending, parts)
        recogniser.server.prepare(params["message"])
        replies = await self._joined(sending, recogniser) if self._rejoins else None
        is_joined, began = replies is not None, time.monotonic()
        knows_all_tasks = memo.newest is not None or not (turn.session_id or sending.paused)
        self._data, memo.broke_off, memo.newest = None, True, None
        yield memo.event

        if replies is None:
            task = await self._gone_on(turn)
            replies = self.client.follow(task, params) if task else self.client.send(params)
            self._trail.sent[sending.id] = sending
        lists = endpoint.lists and known.by_name(memo.server).lists
        marker = Marker(self._trail, sending, recogniser, lists=lists)
        limits, lines = self.client.link.upstream.limits, marker.place.lines if marker.place else {}
        reader = A2AReader(endpoint, self._settings, sending.id, sending.paused, limits.output_bytes, lines)
        turn.ids.note_session(reader.context_id or sending.context)
        turn.ids.note_run(reader.task_id)
        heard = False
        try:
            async with contextlib.aclosing(replies):
                async for reply in replies:
                    if reply.result is None:
                        yield self._failure(reply.error, turn, recogniser.server, heard=heard)
                        break
                    heard, result = True, reply.result.unwrapped()
                    turn.ids.note_session(result.context_id)
                    turn.ids.note_run(result.task_id or result.id)
                    if result.context_id and result.context_id != turn.session_id:
                        turn.remains.keep(result.context_id)  # even an agent with no memory keeps its tasks
                    server = recogniser.server if is_joined else recogniser.hear(result)
                    if bookmark := marker.first(result):
                        yield bookmark
                    if result.state in ("completed", "input-required"):
                        await server.study_end(self.client, result)
                    for event in reader.read(result, server):
                        if isinstance(event, Done):
                            self._done, self._last_task = event, reader.task_id
                            memo.newest = reader.task_id if knows_all_tasks else None
                            for last in await self._end(reader, server, is_joined and marker.may_forget):
                                yield last
                            return
                        if not self._keeps(event):
                            yield event
                    if server.forgets is False and self._is_unnamed(result, server):
                        yield Session(reader.context_id or "")
                    if bookmark := marker.again(reader.lines):
                        yield bookmark
        except ConnectionLost:
            if not is_joined:
                self._expect_life(recogniser.server, LIFE_SECONDS + 2 * (time.monotonic() - began))
            raise
        self._expect_life(recogniser.server, limits.silence_seconds)  # most likely a proxy has ended it
        raise ConnectionLost("the stream ended before the task did")

    def _keeps(self, event: Event) -> bool:
        """Takes an event that is not for the caller, or not yet."""
        if isinstance(event, Data):  # of two tasks, only the last one's is the turn's result
            self._data = event
        elif isinstance(event, Pause) and event.name == USERS_TURN:
            self._memo.waits = event
        else:
            return False
        return True

    def _sending(self, turn: Turn, server: Server) -> Sending:
        paused = turn.answers[0].pause.token if turn.answers else None
        its_id = self._trail.message_id(paused, follows_up=self._follows_up)
        if paused:
            return Sending(its_id, paused, follows_up=self._follows_up)
        after = self._last_task or self._memo.newest
        return new_sending(its_id, turn.session_id, server, after, follows_up=self._follows_up)

    async def _joined(
        self, sending: Sending, recogniser: known.Recogniser
    ) -> AsyncGenerator[RpcReply, None] | None:
        """The replies to a message that was sent before. None for a second one that is still to be sent."""
        was_users_turn = sending.paused and not (self._turn.answers or self._follows_up)
        if was_users_turn and self._trail.message_id(None, follows_up=False) in self._trail.known_ids:
            raise _NoLongerWaits
        try:
            replies = await join(self.client, recogniser, self._trail, sending)
            if replies is None and not self._follows_up:
                raise RunNotFound("the agent has not had the turn's message")
        except RunNotFound as error:
            if was_users_turn:
                raise _NoLongerWaits from None
            if self._follows_up:
                raise EngineError(f"the words after the decision may not have been sent: {error}") from None
            raise
        return replies

    def _expect_life(self, server: Server, seconds: float) -> None:
        """When its agent raises, the 0.3 SDK only drops the connection, and leaves the task `working`."""
        is_told = server.tells_of_crashes or known.by_name(self._memo.server).tells_of_crashes
        if self.client.endpoint.dialect is V0_3 and not is_told:
            self._trail.life_expected_by = time.monotonic() + seconds

    def _unanswered(self, turn: Turn) -> list[Event]:
        """A pause that needs more than a yes asks again. One that cannot be told no is left behind."""
        if all(answer.approve for answer in turn.answers):
            return [answer.pause for answer in turn.answers]
        if self._had_session and any(answer.typed and answer.further_words for answer in turn.answers):
            raise SessionLost("the task cannot be told no, so the message needs a new context")
        self._memo.is_stuck = True
        return [self._memo.event]

    def _is_unnamed(self, result: Result, server: Server) -> bool:
        return bool(result.context_id and not self._turn.session_id and not self._replays(server))

    async def _end(self, reader: A2AReader, server: Server, may_forget: bool) -> list[Event]:
        """Gives the memo and the session last, since only a whole task shows that some servers forget.

        If a task that was joined leaves that open, it names no session, so the next turn brings the history.
        """
        memo, task, context = self._memo, reader.task_id, reader.context_id
        memo.broke_off, memo.is_stuck, memo.server = False, False, server.name
        memo.forgets |= bool(server.forgets)
        if self._replays(server) or not context or (may_forget and self._settings.replay is None):
            return [memo.event]
        if task and self._renews_task and await self._check.can_vouch(self.client, task, context):
            memo.task, memo.ended_at = task, time.time()
        return [Session(context), memo.event]

    async def _gone_on(self, turn: Turn) -> RpcReply | None:
        """The task that waited for a sign-in, if it waits no longer. Credentials reach it another way."""
        if not (turn.answers and (pause := turn.answers[0].pause).name == "auth_required"):
            return None
        reply = await self.client.look_up(pause.token["task"], pause.token["context"])
        return reply if reply.result and reply.result.unwrapped().state not in ("", "auth-required") else None

    def _failure(self, error: RpcError | None, turn: Turn, server: Server, *, heard: bool) -> Failure:
        if error is None:
            raise EngineError("a JSON-RPC reply has neither `result` nor `error`")
        server = known.by_name(server.name or self._memo.server)(
            self._settings, self.client.endpoint, turn, self._memo
        )
        is_gone = error.code == TASK_NOT_FOUND and not heard
        if self._had_session and (is_gone or server.is_lost(error)):
            raise SessionLost(str(error))
        was_users_turn = turn.answers and not self._turn.answers
        if was_users_turn and not heard and (is_gone or error.code in TASK_HAS_ENDED):
            raise _NoLongerWaits
        self.error = error
        return Failure(str(error))


def _for_its_task(turn: Turn) -> Turn:
    """A thread with no session brings all its history and files each time, which a paused task has had."""
    if turn.session_id:
        return turn
    has_words = any(answer.further_words for answer in turn.answers)
    files = turn.attachments if has_words else ()
    return dataclasses.replace(turn, history_in_prompt=False, attachments=files)
