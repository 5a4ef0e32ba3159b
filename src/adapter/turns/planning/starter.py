"""Starts a turn: plan, apply the gate, claim, run. A refused request leaves nothing behind."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping

import msgspec

from adapter.engines.agent import Agent
from adapter.engines.answer.structured import refuse_unusable
from adapter.model.errors import ApiError
from adapter.model.request import TurnRequest
from adapter.store import saving
from adapter.store.database import Database
from adapter.store.errors import Conflict, StoreError
from adapter.store.queries import files, parts
from adapter.store.queries.lifecycle import Claim
from adapter.turns.background import Background, until_stored
from adapter.turns.gate import Admission, Draft, Gate
from adapter.turns.planning.claim import Prepared, prepare
from adapter.turns.planning.draft import check_abilities, draft_of
from adapter.turns.planning.plan import InTheWay, Plan, Repeat, plan, thread_busy
from adapter.turns.running.registry import RunRegistry

ATTEMPTS = 5
# Rules and schemas take time in step with the request, so a larger one meets them on a thread.
LARGE_DRAFT_BYTES = 128 * 1024


class Started(msgspec.Struct, frozen=True):
    response_id: str
    """The request's own, or that of the turn which it repeats."""
    ignored: tuple[str, ...]
    limit_headers: Mapping[str, str] = {}


class Starter:
    """Takes a request to a running turn. If its thread changes between plan and claim, it plans again."""

    def __init__(
        self,
        db: Database,
        runs: RunRegistry,
        background: Background,
        cancel: Callable[[str], Awaitable[object]],
    ) -> None:
        self._db = db
        self._runs = runs
        self._background = background
        self._cancel = cancel

    async def repeated(self, request: TurnRequest, agent: Agent, gate: Gate) -> str | None:
        """The turn that the request names and repeats, if there is one. It starts and refuses nothing."""
        try:
            planned = await self._plan(request, agent, gate)
        except ApiError:
            return None
        return planned.response_id if isinstance(planned, Repeat) else None

    async def start(self, request: TurnRequest, agent: Agent, gate: Gate) -> Started:
        ignored = ignored_in(request, agent)
        await refuse_unusable(request.format, agent.checkers, request.caller.key)
        staged: set[str] = set()
        admission: Admission | None = None
        prepared: Prepared | None = None
        self._runs.starting.add(request.id)
        try:
            for _ in range(ATTEMPTS):
                planned = await self._plan(request, agent, gate)
                if isinstance(planned, InTheWay):
                    await self._cancel(planned.response_id)
                    continue
                if isinstance(planned, Repeat):
                    if planned.response_id != request.id:
                        return Started(planned.response_id, ignored)
                    break  # the claim went through, though the store reported otherwise
                ignored += planned.ignored
                draft = draft_of(request, agent, planned)
                if planned.referenced_memory:
                    request.hold.set("references", planned.referenced_memory)
                if request.body_bytes + planned.referenced_memory > LARGE_DRAFT_BYTES:
                    await asyncio.to_thread(gate.apply, draft)
                else:
                    gate.apply(draft)
                admission = admission or await gate.admit(draft)
                prepared = await self._prepare(draft, planned)
                if request.inline_files:
                    await self._stage_inline_files(request, prepared.claim, staged)
                if await self._claim(prepared.claim):
                    break
            else:
                raise thread_busy()
            assert prepared and admission
            self._runs.start(request, agent, prepared, admission)
            started, admission = Started(request.id, ignored, admission.headers), None
            staged -= files.refs(prepared.claim.messages.asked).keys()
            return started
        except ApiError as refusal:
            if admission:  # the request has counted all the same
                refusal.headers = {**admission.headers, **refusal.headers}
            raise
        finally:
            self._runs.starting.discard(request.id)
            if admission:
                admission.release()
            if staged:
                self._background.start(
                    until_stored(functools.partial(saving.discard_files, self._db, staged))
                )

    async def _plan(self, request: TurnRequest, agent: Agent, gate: Gate) -> Plan | Repeat | InTheWay:
        read = self._db.peek if _is_small(request) else self._db.read
        return await read(plan, request, agent, gate)

    async def _prepare(self, draft: Draft, planned: Plan) -> Prepared:
        if parts.is_large(draft.history):
            return await asyncio.to_thread(prepare, draft, planned, self._db.runner_id)
        return prepare(draft, planned, self._db.runner_id)

    async def _claim(self, claim: Claim) -> bool:
        """Whether the thread was still as the plan saw it, and is now this turn's."""
        try:
            try:
                await saving.claim(self._db, claim)
            except Conflict:
                if claim.is_large:  # the next plan may seed other messages
                    await saving.withdraw(self._db, claim.header.id)
                return False
        except StoreError:
            if claim.is_large:
                withdraw = functools.partial(saving.withdraw, self._db, claim.header.id)
                self._background.start(until_stored(withdraw))
            if self._db.dbms.shared:  # only a network can lose the answer to a commit
                self._runs.fail_orphan(claim.header.id, claim.idempotency_key)
            raise
        return True

    async def _stage_inline_files(self, request: TurnRequest, claim: Claim, staged: set[str]) -> None:
        staging = files.Staging.of_thread(claim.thread, claim.runner_id)
        for file_id in (files.refs(claim.messages.asked).keys() & request.inline_files.keys()) - staged:
            staged.add(file_id)
            await saving.stage_file(self._db, staging, file_id, request.inline_files[file_id])


def ignored_in(request: TurnRequest, agent: Agent) -> tuple[str, ...]:
    return (*request.ignored, *check_abilities(request, agent))


def _is_small(request: TurnRequest) -> bool:
    """Whether planning is likely to read only a few rows. It moves to a reader if it must read more."""
    return len(request.items) == 1
