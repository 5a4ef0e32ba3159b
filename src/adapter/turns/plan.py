"""Decides where a request's turn goes: a new thread, the end of one, a fork, or a turn that exists."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

from adapter.engines.agent import Agent
from adapter.model.errors import ApiError, not_found
from adapter.model.events import Pause
from adapter.model.request import Approval, TurnRequest
from adapter.model.transcript import Said
from adapter.store import files, responses, threads
from adapter.store.records import RUNNING, Context, Place, Thread
from adapter.store.sql import Transaction
from adapter.turns import approvals, resent
from adapter.turns.gate import Gate
from adapter.turns.inputs import Inputs, response_of


@dataclass(frozen=True, slots=True)
class Repeat:
    """The request is a retry. Its answer is this response."""

    response_id: str


@dataclass(frozen=True, slots=True)
class Fork:
    at: Place
    summary: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    source: Thread | None
    """The thread that the turn continues or forks from."""
    fork: Fork | None
    context: Context
    pending: dict[str, Pause]
    previous_id: str | None
    seeds: list[Said]
    prompt: Said | None
    approvals: list[Approval]
    has_trailing_messages: bool


def thread_busy() -> ApiError:
    message = "This thread is running a turn. Wait for it to end, or cancel it."
    return ApiError(409, "thread_busy", message)


def plan(tx: Transaction, request: TurnRequest, agent: Agent, gate: Gate) -> Plan | Repeat:
    """Only reads. The claim that follows fails if what was read has changed."""

    def as_stored(text: str) -> str:
        return gate.as_stored(text, request.caller, agent)

    if repeat := _by_idempotency_key(tx, request):
        return repeat
    inputs = Inputs(tx, request)
    source, place = _named(tx, request, inputs)
    anchored = False
    if inputs.earlier and (inputs.approvals or (request.follows_echoes and source is None)):
        anchor = inputs.take_anchor()
        anchored = anchor is not None
        if anchor and source is None:
            source, place = threads.get(tx, anchor.thread_id), anchor
    seeds = inputs.history()

    named = source is not None
    if not named and seeds and agent.settings.recognise_history and request.caller.user:
        source = resent.recognise(tx, seeds, request.caller, as_stored)
    running = source is not None and source.status == RUNNING
    overtaken = source is not None and place is not None and (running or source.latest_depth > place.depth)
    if source and (running or overtaken):
        if repeat := _running_twin(tx, request, None if place else source):
            return repeat
        if inputs.approvals:
            raise approvals.not_pending()
        if not named:
            source = None
        elif running and (request.thread_id or place is None or place.status == RUNNING):
            raise thread_busy()

    fork, context, pending = None, Context(), {}
    if source and place and overtaken:
        steps = threads.path(tx, place.id)
        fork, context = Fork(place, threads.summary(steps)), responses.context(tx, place.id)
    elif source:
        steps = threads.path(tx, source.head_id) if seeds else []
        context, pending = source.context, source.engine_state.pauses
    if source and seeds:
        seeds = seeds if anchored else resent.after_transcript(seeds, steps, as_stored)
        seeds = seeds and resent.not_held(seeds, steps, as_stored)
    approvals.check(pending, inputs.approvals, inputs.stray_approvals)

    return Plan(
        source=source,
        fork=fork,
        context=context,
        pending=pending,
        previous_id=place.id if place else None,
        seeds=[_with_files(tx, request, seed) for seed in seeds],
        prompt=inputs.prompt and _with_files(tx, request, inputs.prompt),
        approvals=inputs.approvals,
        has_trailing_messages=inputs.has_trailing_messages,
    )


def _by_idempotency_key(tx: Transaction, request: TurnRequest) -> Repeat | None:
    key = request.idempotency_key
    first = responses.idempotent(tx, request.caller, key, time.time()) if key else None
    if first is None:
        return None
    if first[1] != request.fingerprint:
        message = "This `Idempotency-Key` was used with another body. Send a new key."
        raise ApiError(409, "idempotency_conflict", message, "Idempotency-Key", {"x-should-retry": "false"})
    return Repeat(first[0])


def _named(tx: Transaction, request: TurnRequest, inputs: Inputs) -> tuple[Thread | None, Place | None]:
    """The thread and the response that the request names outright."""
    thread = place = None
    if request.thread_id and not (thread := threads.readable(tx, request.thread_id, request.caller)):
        raise not_found("thread", "x-thread-id")
    if request.previous_id and not (place := responses.readable(tx, request.previous_id, request.caller)):
        raise not_found("response", "previous_response_id")
    if inputs.approvals and not (thread or place):
        asker = response_of(inputs.approvals[0])
        if not (asker and (place := responses.readable(tx, asker, request.caller))):
            raise approvals.not_pending()
    # A fork whose own turns all failed has its latest response in the thread that it came from.
    if thread and place and place.thread_id != thread.id and place.id != thread.latest_id:
        message = "`previous_response_id` is not in the thread of `x-thread-id`. Send only one of them."
        raise ApiError(400, "thread_mismatch", message, "x-thread-id")
    if place and not thread and not (thread := threads.get(tx, place.thread_id)):
        raise not_found("response", "previous_response_id")
    return thread, place


def _running_twin(tx: Transaction, request: TurnRequest, within: Thread | None) -> Repeat | None:
    """SDKs retry a time-out with the same body. If that names a response, its first try may have forked."""
    for response_id, thread_id in responses.running_alike(tx, request.fingerprint):
        if within is None or thread_id == within.id:
            return Repeat(response_id)
    return None


def _with_files(tx: Transaction, request: TurnRequest, message: Said) -> Said:
    """The message with the name, type and size of each file that it names by id."""
    wanted = {file.id for file in message.files} - request.inline_files.keys()
    if not wanted:
        return message
    found = files.readable(tx, wanted, request.caller)
    if len(found) < len(wanted):
        raise not_found("file", "attachments")
    refs = tuple(found[file.id].ref if file.id in found else file for file in message.files)
    return msgspec.structs.replace(message, files=refs)
