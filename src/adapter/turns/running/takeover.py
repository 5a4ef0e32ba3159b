"""Finds the turns that no process runs. It takes over those that can be joined, and fails the rest."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping

import structlog

from adapter.engines.agent import Agent
from adapter.model.ids import log_ids
from adapter.model.journal import Seam
from adapter.model.memory import REQUEST_BYTES, MemoryBudget, memory_of
from adapter.store.database import Database
from adapter.store.queries import leases, takeovers, unanswered
from adapter.store.queries.takeovers import NOBODY
from adapter.turns.background import Background, logged
from adapter.turns.planning.brief import draft_again, prepared_again
from adapter.turns.retries import LONGEST_PATIENCE_SECONDS
from adapter.turns.running import endings, orphans
from adapter.turns.running.registry import RunRegistry
from adapter.turns.stage import Stages

log = structlog.get_logger()
TURNS_AT_ONCE = 16
# A turn may be what kills its processes.
MOST_CRASHES = 20
InForce = Callable[[], tuple[Mapping[str, Agent], Stages]]


class Takeovers:
    def __init__(
        self, db: Database, runs: RunRegistry, background: Background, memory: MemoryBudget, in_force: InForce
    ) -> None:
        """`in_force` gives the agents and the stages of the config of the moment."""
        self.lost: Counter[str] = Counter()
        """The turns that it has failed since their process was gone, by agent."""
        self.taken: Counter[tuple[str, str]] = Counter()
        """Those that it has taken over, by agent, and by whether that followed a handover or a crash."""
        self._db = db
        self._runs = runs
        self._background = background
        self._memory = memory
        self._in_force = in_force
        self._strays: set[str] = set()

    async def settle_orphans(self, *, only_handed_over: bool = False) -> None:
        found = await self._db.peek(leases.orphans)
        await self._settle_all([each for each in found if each[1] == NOBODY or not only_handed_over])

    async def settle_strays(self) -> None:
        """Settles the claims in this process's name that no task runs, as when a commit arrives too late.

        A turn can end while the claims are read, so only one that is found twice is a stray.
        A turn that runs here and has no such claim was taken away, which a quiet one would not notice.
        """
        own, running = self._db.runner_id, list(self._runs)
        held = set(await self._db.read(leases.held_by, own))
        for run in running:
            if run.state.id not in held:
                run.lose_lease()
        unattended = {claim for claim in held if self._runs.get(claim) is None} - self._runs.starting
        before, self._strays = self._strays, unattended
        await self._settle_all([(response_id, own) for response_id in before & unattended])

    async def _settle_all(self, turns: list[tuple[str, str]]) -> None:
        for start in range(0, len(turns), TURNS_AT_ONCE):
            await asyncio.gather(*(self._settle(*each) for each in turns[start : start + TURNS_AT_ONCE]))

    async def _settle(self, response_id: str, holder: str) -> None:
        db, runs = self._db, self._runs
        if holder not in (NOBODY, db.runner_id):  # its client was told nothing, so a retry gets this turn
            await db.write_script(unanswered.first_is_cut_off(response_id, time.time()))
        state, (agents, stages) = await db.peek(takeovers.state_if_joinable, response_id), self._in_force()
        if not (state and (agent := orphans.able_agent(state, agents))) or state.crashes > MOST_CRASHES:
            await self._fail(response_id, holder, stages)
        elif not (runs.draining or runs.get(response_id) or response_id in runs.starting):
            runs.starting.add(response_id)
            try:
                await db.write(takeovers.take, response_id, holder, db.runner_id)
                # If this fails the turn is a stray, and is tried again.
                await logged(self._run(response_id, agent, stages, was_handed_over=holder == NOBODY))
            finally:
                runs.starting.discard(response_id)

    async def _fail(self, response_id: str, holder: str, stages: Stages) -> None:
        """Only the process whose commit ends the turn reports it, so all replicas together count it once."""
        if state := await orphans.fail(self._db, response_id, holder):
            log.warning("turn_interrupted", **log_ids(response_id), key=state.key, agent=state.agent)
            if holder != self._db.runner_id:  # a stray was reported by its request or its task
                self.lost[state.agent] += 1
                stages.end(state)

    async def _run(self, response_id: str, agent: Agent, stages: Stages, *, was_handed_over: bool) -> None:
        if (taken := await self._db.read(takeovers.taken, response_id, self._db.runner_id)) is None:
            return
        state, after = taken.state, "handover" if was_handed_over else "crash"
        log.info("turn_taken_over", **log_ids(state.id), key=state.key, agent=state.agent, after=after)
        self.taken[state.agent, after] += 1
        with self._memory.reservation(state.key, state.id) as reservation:
            reservation.set("request", REQUEST_BYTES + memory_of((taken.messages, taken.brief)), always=True)
            draft = draft_again(taken, agent, reservation)
            stages.adopt(draft)
            prepared = prepared_again(taken, draft, self._db.runner_id)
            run = self._runs.start(draft, prepared, stages, taken.entries)
        if not was_handed_over:
            run.journal.add(Seam(after_crash=True))
        if taken.is_unwanted:
            run.stop(endings.CANCELLED)
        elif state.crashes == MOST_CRASHES:
            run.stop(endings.cut_short(f"{MOST_CRASHES} processes have died while they ran the turn"))
        elif draft.sealed and (taken.brief.answers or taken.brief.results):  # a second run would lack them
            run.stop(endings.cut_short("the key that sealed the turn's vars and headers has left the config"))
        elif taken.awaits_retry:
            asyncio.get_running_loop().call_later(
                LONGEST_PATIENCE_SECONDS, lambda: self._background.start(self._cancel_if_left(state.id))
            )

    async def _cancel_if_left(self, response_id: str) -> None:
        if await self._db.peek(unanswered.only_awaits_a_retry, response_id):
            await self._db.write(leases.ask_to_cancel, response_id)
