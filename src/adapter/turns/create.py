"""Starts a turn: plan, police, claim, run. A refused request leaves nothing behind."""

import functools
import time
from collections.abc import Callable

from adapter.engines.agent import Agent
from adapter.model.request import TurnRequest
from adapter.model.transcript import Said
from adapter.store import files
from adapter.store import turns as turn_queries
from adapter.store.database import Database
from adapter.store.errors import Conflict, StoreError
from adapter.turns.chores import Chores, until_stored
from adapter.turns.gate import Gate
from adapter.turns.plan import Repeat, plan, thread_busy
from adapter.turns.prepare import Prepared, check_abilities, draft_of, prepare
from adapter.turns.runs import Runs

ATTEMPTS = 5


class Creator:
    def __init__(self, db: Database, runs: Runs, chores: Chores) -> None:
        self._db = db
        self._runs = runs
        self._chores = chores

    async def create(self, request: TurnRequest, agent: Agent, gate: Gate) -> str:
        """The id of the response that answers the request: its own, or that of the turn it repeats."""
        check_abilities(request, agent)
        staged: set[str] = set()
        release: Callable[[], None] | None = None
        prepared: Prepared | None = None
        self._runs.starting += 1
        try:
            for _ in range(ATTEMPTS):
                read = self._db.peek if _is_small(request) else self._db.read
                planned = await read(plan, request, agent, gate)
                if isinstance(planned, Repeat):
                    if planned.response_id != request.id:
                        return planned.response_id
                    break  # the claim went through, though the store reported otherwise
                draft = draft_of(request, agent, planned)
                gate.police(draft)
                release = release or await gate.admit(draft)
                prepared = prepare(draft, planned, self._db.runner_id)
                if request.inline_files:
                    await self._stage(request, prepared.claim.messages.asked, staged)
                if await self._claim(prepared):
                    break
            else:
                raise thread_busy()
            assert prepared and release
            self._runs.start(request, agent, prepared, release)
            release = None
            staged -= files.refs(prepared.claim.messages.asked).keys()
            return request.id
        finally:
            self._runs.starting -= 1
            request.inline_files = {}
            if release:
                release()
            for file_id in staged:
                self._chores.start(until_stored(functools.partial(self._db.write, files.discard, file_id)))

    async def _claim(self, prepared: Prepared) -> bool:
        try:
            await self._db.write(turn_queries.begin, prepared.claim)
        except Conflict:
            return False
        except StoreError:
            if self._db.backend.shared:  # only a network can lose the answer to a commit
                self._runs.fail_unclaimed(prepared.claim.header.id, prepared.claim.idempotency_key)
            raise
        return True

    async def _stage(self, request: TurnRequest, messages: tuple[Said, ...], staged: set[str]) -> None:
        """A chunk at a time, so that other turns' commits get in between."""
        for file_id in (files.refs(messages).keys() & request.inline_files.keys()) - staged:
            staged.add(file_id)
            for position, chunk in enumerate(request.inline_files[file_id]):
                await self._db.write(files.stage, file_id, position, chunk, time.time())


def _is_small(request: TurnRequest) -> bool:
    """Whether planning reads only a few rows, unless it forks."""
    return len(request.items) == 1
