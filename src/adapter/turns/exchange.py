"""One turn's exchange with its engine: the session, the history, a reseed, and what the session now knows."""

import asyncio
import contextlib
import dataclasses

import msgspec
import structlog

from adapter.engines.agent import Agent
from adapter.engines.errors import EngineError, SessionLost
from adapter.engines.link import Link
from adapter.model.events import Done, Failure, Pause
from adapter.model.journal import Status
from adapter.store.database import Database
from adapter.store.records import EngineState
from adapter.turns import history
from adapter.turns.prepare import Prepared
from adapter.turns.recorder import Recorder

log = structlog.get_logger()
CANCEL_SECONDS = 5


class Exchange:
    def __init__(
        self, db: Database, agent: Agent, prepared: Prepared, link: Link, recorder: Recorder
    ) -> None:
        self.link = link
        self.recorder = recorder
        self.reseed = ""
        self._db = db
        self._agent = agent
        self._prepared = prepared
        self._before = prepared.claim.thread.engine_state
        self._turn = prepared.turn
        self._sent_history = False
        self._lost = False

    @property
    def session_id(self) -> str | None:
        return self.recorder.session_id or (None if self._lost else self._before.session_id)

    @property
    def new_session_id(self) -> str | None:
        return None if self.recorder.session_id == self._before.session_id else self.recorder.session_id

    async def hold(self) -> Done | Failure:
        try:
            return await self._attempt(self._before)
        except SessionLost as error:
            if self._before.session_id is None or self.recorder.heard:
                raise EngineError(str(error)) from error
            # A new session would know nothing of the call that was approved.
            if self._agent.settings.on_lost_session == "fail" or self._prepared.claim.messages.approvals:
                raise
        self._lost = True
        self.recorder.session_id = self.recorder.memo = None
        try:
            return await self._attempt(EngineState())
        except SessionLost as error:
            raise EngineError(str(error)) from error

    async def stop_engine(self) -> None:
        if not self.link.reached:
            return
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                await self._agent.engine.cancel(self._turn, self.link)
        except Exception as error:  # the turn must end whatever a connector does
            log.warning("engine_cancel_failed", response_id=self._turn.response_id, detail=repr(error))

    def state_after(self, status: Status, pauses: dict[str, Pause]) -> EngineState:
        """What the thread should remember if the turn ends so. In doubt, history is sent again, not lost."""
        before, named = self._before, self.recorder.session_id
        per_turn = self._agent.engine.abilities.session_per_turn
        if status != "completed" and not self.link.reached:
            return msgspec.structs.replace(
                before, pauses=self._prepared.pending if status == "failed" else {}
            )
        took_history = status == "completed" or self.recorder.heard or not self._sent_history
        keeps_session = self.session_id and not self._lost and not per_turn
        if not took_history or (status == "failed" and not keeps_session):
            return before
        memo = self.recorder.memo.value if self.recorder.memo else None if self._lost else before.memo
        if not self.session_id:
            return EngineState(memo=memo, pauses=pauses)
        seen_depth = before.seen_depth if per_turn and not named else self._depth
        return EngineState(self.session_id, seen_depth, memo, pauses)

    @property
    def _depth(self) -> int:
        return self._prepared.claim.thread.head_depth

    async def _attempt(self, state: EngineState) -> Done | Failure:
        claim, asked = self._prepared.claim, self._prepared.turn
        unseen = await history.unseen(self._db, claim, state.seen_depth if state.session_id else 0)
        self._sent_history = bool(unseen)
        if self._lost:
            self.reseed = "lost_session"
        elif state.session_id is None and len(unseen) > len(claim.messages.seeds):
            self.reseed = "delete" if state.dropped else "no_session" if claim.continues else "fork"
        prompt = claim.messages.prompt
        turn = dataclasses.replace(
            asked,
            session_id=state.session_id,
            history=unseen,
            memo=state.memo,
            attachments=history.attachments(self._db, prompt.files) if prompt and prompt.files else (),
            answers=() if self._lost else asked.answers,
            notes={},
        )
        self._turn = self._agent.carrier.prepare(turn)
        async with contextlib.aclosing(self._agent.engine.run(self._turn, self.link)) as events:
            return await self.recorder.record(events, self._turn)
