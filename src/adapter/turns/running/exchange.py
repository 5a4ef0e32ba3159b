"""One turn's exchange with its engine: which session it goes to, with what history, and a reseed."""

import asyncio
import dataclasses

import msgspec

from adapter.engines.agent import Agent
from adapter.engines.driver import Driver
from adapter.engines.errors import EngineError, SessionLost
from adapter.model.events import Done, Failure
from adapter.model.pieces import memory_of
from adapter.model.turn import Turn
from adapter.store.database import Database
from adapter.store.records import EngineState
from adapter.turns.planning.claim import Prepared
from adapter.turns.running import history
from adapter.turns.running.session_state import Contact

LONG_HISTORY = 500


class _ForeignState(Exception):
    """The thread's session, memo and pauses are those of the connector that the agent had before."""


class Exchange:
    """Gives the driver a turn with all that its session has not seen, and again if the session is lost."""

    def __init__(self, db: Database, agent: Agent, prepared: Prepared, driver: Driver) -> None:
        self.reseed = ""
        """Why the whole history was sent, if it was."""
        self._db = db
        self._agent = agent
        self._prepared = prepared
        self._driver = driver
        self._before = prepared.claim.thread.engine_state
        self._sent_history = False
        self._left_because = ""  # why the thread's session was given up, if it was

    async def run(self) -> Done | Failure:
        try:
            return await self._in_own_session()
        except _ForeignState:
            if self._agent.settings.on_lost_session == "fail":
                raise SessionLost("the thread waits for an approval in the agent's former engine") from None
            self._left_because = "engine_changed"
        except SessionLost as error:
            if self._before.session_id is None or self._driver.heard:
                raise EngineError(str(error)) from error
            # A new session would know nothing of the call that was approved.
            if self._agent.settings.on_lost_session == "fail" or self._prepared.claim.messages.approvals:
                raise
            self._left_because = "lost_session"
        self._driver.forget_session()
        try:
            return await self._attempt(EngineState())
        except SessionLost as error:
            raise EngineError(str(error)) from error

    def contact(self) -> Contact:
        """What has passed so far."""
        driver = self._driver
        return Contact(
            before=self._before,
            engine=self._agent.settings.engine,
            depth=self._prepared.claim.thread.head_depth,
            answered=self._prepared.pending,
            took_calls=self._prepared.took_calls,
            session_per_turn=self._agent.engine.abilities.session_per_turn,
            sent_history=self._sent_history,
            reached=driver.link.reached,
            heard=driver.heard,
            lost=bool(self._left_because),
            named=driver.session_id,
            memo=driver.memo,
        )

    async def _in_own_session(self) -> Done | Failure:
        before, settings = self._before, self._agent.settings
        paused = bool(self._prepared.pending or self._prepared.turn.results)
        changed = before.engine not in ("", settings.engine)
        # Two connectors may front one server, so where a reseed is forbidden the session is worth a try.
        if changed and (paused or settings.on_lost_session == "reseed"):
            raise _ForeignState
        try:
            return await self._attempt(before)
        except (LookupError, TypeError, AttributeError, msgspec.ValidationError) as error:
            # A state of format 0002 names no engine. A connector that trips on its pause did not write it.
            if paused and not before.engine and not self._driver.link.reached:
                raise _ForeignState from error
            raise

    async def _attempt(self, state: EngineState) -> Done | Failure:
        claim, asked = self._prepared.claim, self._prepared.turn
        left = bool(self._left_because)
        results = () if left else asked.results
        unseen = await history.unseen(self._db, claim, state.seen_depth if state.session_id else 0, results)
        if stored := unseen[: len(unseen) - len(claim.messages.seeds)]:  # the seeds count as the request's
            is_long = len(stored) >= LONG_HISTORY
            size = await asyncio.to_thread(memory_of, stored) if is_long else memory_of(stored)
            self._driver.hold.set("history", size, begun=True)
        self._sent_history = bool(unseen)
        if self._left_because:
            self.reseed = self._left_because
        elif state.session_id is None and len(unseen) > len(claim.messages.seeds):
            self.reseed = "delete" if state.dropped else "no_session" if claim.continues else "fork"
        prompt = claim.messages.prompt
        turn = dataclasses.replace(
            asked,
            prompt=_in_words(asked) if left else asked.prompt,
            session_id=state.session_id,
            history=unseen,
            memo=state.memo,
            attachments=history.attachments(self._db, prompt.files) if prompt and prompt.files else (),
            answers=() if left else asked.answers,
            results=results,
            abandoned=asked.abandoned if state.session_id else (),
            notes={},
        )
        return await self._driver.run(turn)


def _in_words(turn: Turn) -> str:
    """The turn's prompt, approvals or results, for a session that has never paused."""
    verdicts = (
        f"I {'approve' if answer.approve else 'do not approve'} {answer.pause.name} "
        f"with {answer.pause.arguments}. {answer.text}".strip()
        for answer in turn.answers
        if answer.approve is not None
    )
    results = (result.in_words for result in turn.results)
    return "\n".join(filter(None, [*results, *verdicts, turn.prompt]))
