"""The connector. It decides whether a thread can go on in its session, and hands the turn to `AgnoTurn`."""

import contextlib
from collections.abc import AsyncGenerator
from typing import NoReturn
from weakref import WeakKeyDictionary

import msgspec

from adapter.engines.base import Abilities, Engine, OwnedSession, chosen_session_id
from adapter.engines.connectors.agno import waiting
from adapter.engines.connectors.agno.server import Description, Server
from adapter.engines.connectors.agno.session import Handover, Place, Remembered, own_state, place_of
from adapter.engines.connectors.agno.settings import AgnoSettings
from adapter.engines.connectors.agno.tokens import refuse_a_shared_user
from adapter.engines.connectors.agno.turn import AgnoTurn
from adapter.engines.errors import BadAttachment, SessionLost
from adapter.engines.transport.link import Link
from adapter.model.events import Event
from adapter.model.turn import Turn


class Agno(Engine[AgnoSettings]):
    Settings = AgnoSettings
    abilities = Abilities(files=True, vars=True, extra_fields=True, format=True)

    def __init__(self, settings: AgnoSettings) -> None:
        super().__init__(settings)
        self._server = Server(settings)
        # A reseed runs the turn again with nothing of the first try but its link.
        self._handovers: WeakKeyDictionary[Link, Handover] = WeakKeyDictionary()

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        about = await self._server.describe(link)
        if not self.settings.user_from_token:
            await refuse_a_shared_user(link, self._server.url(), about.auth_mode)
        if turn.attachments and about.kind == "workflows":
            raise BadAttachment("This agent is a workflow, which takes no files.")
        remembered, handover = msgspec.convert(turn.memo or {}, Remembered), self._handovers.pop(link, None)
        keeps_sessions = about.remembers and not self.settings.stateless
        place = place_of(turn, remembered, keeps_sessions=keeps_sessions)
        continuation = None
        if turn.answers:
            continuation = waiting.continuation(about.kind, remembered.waiting or [], turn.answers)
        if turn.session_id and about.takes_text:
            is_left = bool(continuation and continuation.form is None)
            why = self._reason_to_move(
                turn, about, remembered, keeps_sessions=keeps_sessions, is_left=is_left
            )
            if why:
                await self._move(why, place, about, link)
            await self._check(turn, place, about, remembered, link)
        elif (
            turn.answers
            and await self._server.run(link, about, place.session_id, remembered.run or "") is None
        ):
            if any(answer.approve and not answer.typed for answer in turn.answers):
                raise SessionLost("AgentOS does not have the run that paused; without a `db` it keeps none")
            continuation = waiting.Continuation(None, frozenset())
        run = AgnoTurn(self.settings, self._server, about, link, place, remembered, handover, continuation)
        turn.notes["run"] = run
        async with contextlib.aclosing(run.events(turn)) as events:
            async for event in events:
                yield event

    async def cancel(self, turn: Turn, link: Link) -> None:
        if run := turn.notes.get("run"):
            await run.cancel()

    def session_for(self, response_id: str) -> str:
        return chosen_session_id(response_id)

    async def delete_memories(self, user: OwnedSession, link: Link) -> None:
        await self._server.delete_memories(link, await self._server.describe(link), user.engine_user)

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        await self._server.delete_session(link, await self._server.describe(link), session.id)

    def _reason_to_move(
        self, turn: Turn, about: Description, remembered: Remembered, *, keeps_sessions: bool, is_left: bool
    ) -> str:
        """Why the thread is better off in a new session, although Agno may still have its own."""
        if self.settings.on_lost_session == "fail":
            return ""
        if turn.answers:
            is_message = all(answer.typed for answer in turn.answers)
            return "the paused run cannot be told of a refusal" if is_left and is_message else ""
        if not keeps_sessions:
            return "the agent does not read its session"
        # A workflow's first step may be code, which history in the input would only mislead.
        return (
            "Agno has left a turn out of its history"
            if remembered.is_behind and about.kind != "workflows"
            else ""
        )

    async def _move(self, why: str, place: Place, about: Description, link: Link) -> NoReturn:
        session = await self._server.session(link, about, place.session_id)
        self._handovers[link] = Handover(own_state(session.get("session_state")), place.session_id)
        raise SessionLost(why)

    async def _check(
        self, turn: Turn, place: Place, about: Description, remembered: Remembered, link: Link
    ) -> None:
        """Asks for the last run, since the whole session grows with every turn."""
        if not remembered.run:
            return
        run = await self._server.run(link, about, place.session_id, remembered.run)
        if run is None and (turn.answers or not await self._server.session(link, about, place.session_id)):
            raise SessionLost("AgentOS does not have the session")
        owner = (run or {}).get("user_id", turn.engine_user)
        if owner != turn.engine_user and not self.settings.user_from_token:
            await self._move("a token's user owns the session", place, about, link)
