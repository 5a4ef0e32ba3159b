"""Decides where a request's turn goes: a new thread, the end of one, a fork, or a turn that exists."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

from adapter.engines.agent import Agent
from adapter.model.errors import ApiError, not_found
from adapter.model.events import Pause
from adapter.model.ids import response_of_call
from adapter.model.request import Approval, CallOutput, TurnRequest
from adapter.model.transcript import ThreadMessage
from adapter.store.queries import files, responses, summaries, threads
from adapter.store.records import RUNNING, Ancestor, Context, ResponseRef, Thread
from adapter.store.sql import Transaction
from adapter.turns.gate import Gate
from adapter.turns.planning import approvals, outputs, resent
from adapter.turns.planning.inputs import TRAILING_MESSAGES, Inputs, response_of


@dataclass(frozen=True, slots=True)
class Repeat:
    """The request is a retry. Its answer is this response."""

    response_id: str


@dataclass(frozen=True, slots=True)
class Fork:
    at: ResponseRef
    summary: dict[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    source: Thread | None
    """The thread that the turn continues or forks from."""
    fork: Fork | None
    context: Context
    pending: dict[str, Pause]
    previous_id: str | None
    seeds: list[ThreadMessage]
    prompt: ThreadMessage | None
    approvals: list[Approval]
    outputs: tuple[CallOutput, ...]
    ignored: tuple[str, ...]
    """The parts of the input that have no effect."""
    referenced_memory: int = 0


@dataclass(frozen=True, slots=True)
class Target:
    """The thread that a request points at."""

    thread: Thread
    response: ResponseRef | None = None
    """The response that it wants to follow, if it names one."""
    guessed: bool = False
    """The request names no thread, and only repeats this one's transcript."""

    @property
    def is_free(self) -> bool:
        """Whether a turn can go at the thread's end: none runs, and none came after the named response."""
        overtaken = self.response is not None and self.thread.latest_depth > self.response.depth
        return self.thread.status != RUNNING and not overtaken


def thread_busy() -> ApiError:
    message = "This thread is running a turn. Wait for it to end, or cancel it."
    return ApiError(409, "thread_busy", message)


def plan(tx: Transaction, request: TurnRequest, agent: Agent, gate: Gate) -> Plan | Repeat:
    """Decides where the turn goes. It only reads: the claim fails if what it read has changed."""

    def as_stored(text: str) -> str:
        return gate.as_stored(text, request.caller, agent)

    if repeat := _by_idempotency_key(tx, request):
        return repeat

    # Which thread does the request point at? By name, by a call, by an echoed item id, or by its transcript.
    asker = outputs.asker(tx, request)
    if request.outputs and not asker and (repeat := _running_twin(tx, request, None)):
        return repeat
    inputs = Inputs(tx, request, agent.limits.body_bytes, answers_calls=asker is not None)
    target, anchor = _named(tx, request, inputs, asker), None
    if request.follows_echoes:
        inputs.refuse_if_answered(as_stored)
    if inputs.earlier and (inputs.approvals or (request.follows_echoes and target is None)):
        anchor = inputs.take_anchor()
    if target is None and anchor and (thread := threads.get(tx, anchor.thread_id)):
        target = Target(thread, anchor)
    seeds = inputs.history()
    if (
        target is None
        and (thread := _of_last_call(tx, request))
        and resent.is_whole(tx, seeds, thread, as_stored)
    ):
        target = Target(thread, guessed=True)
    recognises = seeds and agent.settings.recognise_history and request.caller.user
    if target is None and recognises and (thread := resent.recognise(tx, seeds, request.caller, as_stored)):
        target = Target(thread, guessed=True)

    # If the turn cannot go at that thread's end, it is a retry, a refusal, a new thread or a fork.
    fork_at = None
    if target and not target.is_free:
        if repeat := _running_twin(tx, request, None if target.response else target.thread):
            return repeat
        if inputs.approvals:
            raise approvals.not_pending()
        if asker:
            raise outputs.not_waiting(request.outputs[-1])
        if target.guessed:
            target = None
        else:
            fork_at = _fork_point(request, target)

    # What does the turn inherit, and which of the request's earlier messages are new to it?
    path: list[Ancestor] = []
    fork, context, pending = None, Context(), {}
    if fork_at:
        path = threads.path(tx, fork_at.id)
        fork, context = Fork(fork_at, summaries.of_path(path)), responses.context(tx, fork_at.id)
    elif target:
        path = threads.path(tx, target.thread.head_id) if seeds else []
        context, pending = target.thread.context, target.thread.engine_state.pauses
    if target and seeds:
        seeds = seeds if anchor else resent.after_transcript(seeds, path, as_stored)
        seeds = seeds and resent.not_held(seeds, path, as_stored)
    approvals.check(pending, inputs.approvals, inputs.stray_approvals)
    if asker:
        outputs.check(outputs.waiting(target.thread) if target else {}, request)

    return Plan(
        source=target.thread if target else None,
        fork=fork,
        context=context,
        pending=pending,
        previous_id=target.response.id if target and target.response else None,
        seeds=[_with_files(tx, request, seed) for seed in seeds],
        prompt=inputs.prompt and _with_files(tx, request, inputs.prompt),
        approvals=inputs.approvals,
        outputs=request.outputs if asker else (),
        ignored=(TRAILING_MESSAGES,) if inputs.has_trailing_messages else (),
        referenced_memory=inputs.referenced_memory,
    )


def _fork_point(request: TurnRequest, target: Target) -> ResponseRef:
    """The response to fork at. A request for the running thread or turn itself gets a 409."""
    if target.response is None or target.response.status == RUNNING:
        raise thread_busy()
    if request.thread_id and target.thread.status == RUNNING:
        raise thread_busy()
    return target.response


def _by_idempotency_key(tx: Transaction, request: TurnRequest) -> Repeat | None:
    key = request.idempotency_key
    first = responses.idempotent(tx, request.caller, key, time.time()) if key else None
    if first is None:
        return None
    if first[1] != request.fingerprint:
        message = "This `Idempotency-Key` was used with another body. Send a new key."
        raise ApiError(409, "idempotency_conflict", message, "Idempotency-Key", {"x-should-retry": "false"})
    return Repeat(first[0])


def _named(tx: Transaction, request: TurnRequest, inputs: Inputs, asker: ResponseRef | None) -> Target | None:
    """The thread and the response that the request names outright."""
    thread = place = None
    if request.thread_id and not (thread := threads.readable(tx, request.thread_id, request.caller)):
        raise not_found("thread", "x-thread-id")
    if request.previous_id and not (place := responses.readable(tx, request.previous_id, request.caller)):
        raise not_found("response", "previous_response_id")
    if not (thread or place):
        place = asker
    if inputs.approvals and not (thread or place):
        paused = response_of(inputs.approvals[0])
        if not (paused and (place := responses.readable(tx, paused, request.caller))):
            raise approvals.not_pending()
    # A fork whose own turns all failed has its latest response in the thread that it came from.
    if thread and place and place.thread_id != thread.id and place.id != thread.latest_id:
        message = "`previous_response_id` is not in the thread of `x-thread-id`. Send only one of them."
        raise ApiError(400, "thread_mismatch", message, "x-thread-id")
    if place and not thread and not (thread := threads.get(tx, place.thread_id)):
        raise not_found("response", "previous_response_id")
    return Target(thread, place) if thread else None


def _of_last_call(tx: Transaction, request: TurnRequest) -> Thread | None:
    """The thread of the last call in a resent history, for the clients that resend no other id."""
    response_id = response_of_call(request.last_call_id or "")
    place = responses.readable(tx, response_id, request.caller) if response_id else None
    return threads.get(tx, place.thread_id) if place else None


def _running_twin(tx: Transaction, request: TurnRequest, within: Thread | None) -> Repeat | None:
    """The running turn whose request had this very body, as when an SDK retries a time-out.

    If the body names a response, its first try may have forked, so the twin can be in any thread.
    """
    for response_id, thread_id in responses.running_alike(tx, request.fingerprint):
        if within is None or thread_id == within.id:
            return Repeat(response_id)
    return None


def _with_files(tx: Transaction, request: TurnRequest, message: ThreadMessage) -> ThreadMessage:
    """The message with the name, type and size of each file that it names by id."""
    wanted = {file.id for file in message.files} - request.inline_files.keys()
    if not wanted:
        return message
    found = files.readable(tx, wanted, request.caller)
    if len(found) < len(wanted):
        raise not_found("file", "attachments")
    refs = tuple(found[file.id].ref if file.id in found else file for file in message.files)
    return msgspec.structs.replace(message, files=refs)
