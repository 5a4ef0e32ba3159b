"""One turn's exchange with its engine: which backend and session it goes to, and with what history."""

import asyncio
import dataclasses
import time

import msgspec
import structlog

from adapter.engines.agent import Agent
from adapter.engines.backends import Backend
from adapter.engines.driver import Driver
from adapter.engines.errors import CannotConnect, EngineError, SessionGone, SessionLost
from adapter.model.events import Done, Failure
from adapter.model.pieces import memory_of
from adapter.model.turn import Turn
from adapter.store.database import Database
from adapter.store.queries import flushes
from adapter.store.records import EngineState
from adapter.turns.planning.claim import Prepared
from adapter.turns.running import history
from adapter.turns.running.endings import SessionOutOfReach
from adapter.turns.running.left_in_engine import LeftInEngine
from adapter.turns.running.session_state import Contact

log = structlog.get_logger()
LONG_HISTORY = 500


class _ForeignState(Exception):
    """The thread's session, memo and pauses are those of the connector that the agent had before."""


class Exchange:
    """Gives the driver a turn with all that its session has not seen, and again if the session is lost.

    A turn that could not connect to its backend goes to another. One that may have got there never does.
    """

    def __init__(
        self, db: Database, agent: Agent, prepared: Prepared, driver: Driver, left: LeftInEngine
    ) -> None:
        self.reseed = ""
        """Why the whole history was sent, if it was."""
        self.backend: Backend | None = None
        """The one that the turn is on, or tried last."""
        self.unreachable: list[Backend] = []
        """The listed backends to which it could not connect."""
        self._db = db
        self._agent = agent
        self._prepared = prepared
        self._driver = driver
        self._before = prepared.claim.thread.engine_state
        self._sent_history = False
        self._left_because = ""  # why the thread's session was given up, if it was
        self._left = left
        self._is_bound = bool(self._before.session_id or prepared.pending)  # one server holds its state

    async def run(self) -> Done | Failure:
        backends, driver = self._agent.backends, self._driver
        backend = self._own_backend() or backends.pick(())
        while True:
            self.backend, driver.engine, asked_at = backend, backend.engine, time.monotonic()
            self._left.move_to(backend)
            try:
                return await (self._in_new_session() if self._left_because else self._on_backend())
            except CannotConnect as error:
                if not backends.listed or driver.link.reached or driver.heard:
                    raise
                self._pass_over(backend, error)
                # An approval can be answered only where it was asked for, and stays open until then.
                if len(self.unreachable) == len(backends) or self._prepared.claim.messages.approvals:
                    raise
                if self._is_bound and not self._left_because:
                    self._move_from(backend.name, SessionOutOfReach(f"{backend.name}: {error}"))
            finally:
                if driver.heard and backend.answered(asked_at):
                    log.info("backend_reachable", agent=self._agent.name, backend=backend.name)
            backend = backends.pick(self.unreachable)

    def _own_backend(self) -> Backend | None:
        """The thread's. If it holds the session it is tried even while new threads pass it over."""
        before = self._before
        if not before.has_backend:
            return None
        backend = self._agent.backends.find(before.backend, by_plain_url=before.by_plain_url)
        if backend is None and self._is_bound:
            self._move_from(before.backend, SessionLost(f"the backend {before.backend} has left the config"))
        return backend if backend and (self._is_bound or not backend.passed_over) else None

    def _pass_over(self, backend: Backend, error: CannotConnect) -> None:
        if backend.failed_at is None:
            detail = self._agent.redactor.for_log(str(error))
            log.warning("backend_unreachable", agent=self._agent.name, backend=backend.name, detail=detail)
        backend.pass_over()
        self.unreachable.append(backend)
        self.reseed = ""
        self._driver.forget_session()

    def _move_from(self, backend: str, refusal: SessionLost) -> None:
        """Gives up the session. Its id goes to no other server, where it could be someone else's."""
        if self._agent.settings.on_lost_session == "fail" or self._prepared.claim.messages.approvals:
            raise refusal
        self._left_because = "moved"
        if old := self._left.old_session:
            self._left.old_session = msgspec.structs.replace(old, backend=backend, by_plain_url=False)

    async def _on_backend(self) -> Done | Failure:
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
            if isinstance(error, SessionGone):  # the engine may give its id to someone else's
                self._left.old_session = None
        return await self._in_new_session()

    async def _in_new_session(self) -> Done | Failure:
        self._driver.forget_session()
        if not self._left.begins_session:  # the claim did not say so
            self._left.begins_session = True
            await self._db.write_script(
                [flushes.note_remains(self._prepared.claim.header.id, self._left.so_far())]
            )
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
            backend=self.backend.name if self.backend else "",
            by_plain_url=not self._agent.backends.listed,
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
            remains=self._left.notes,
        )
        return await self._driver.run(turn)


def _in_words(turn: Turn) -> str:
    """The turn's prompt, approvals or results, for a session that has never paused."""
    return "\n".join(filter(None, [turn.replies_in_words, turn.prompt]))
