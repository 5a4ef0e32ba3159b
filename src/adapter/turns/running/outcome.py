"""From a turn's journal and state to what its second commit stores."""

import structlog
from msgspec.structs import replace

from adapter.engines.agent import Agent
from adapter.model import transcript
from adapter.model.events import FunctionCall, Pause, Usage
from adapter.model.ids import call_id
from adapter.model.journal import Entry, total_usage
from adapter.model.spending import Spending
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.store.queries.lifecycle import Outcome
from adapter.store.records import HISTORY, Diagnosis, Offer
from adapter.turns.planning.prepared import Prepared
from adapter.turns.running import forks
from adapter.turns.running.endings import Ending
from adapter.turns.running.left_in_engine import LeftInEngine
from adapter.turns.running.session_state import session_of, state_after
from adapter.wire.output import Output

log = structlog.get_logger()


def outcome_of(
    prepared: Prepared,
    entries: list[Entry],
    ending: Ending,
    left_in_engine: LeftInEngine,
    *,
    agent: Agent,
    stopping_until: float | None,
    made_files: tuple[FileRef, ...],
    estimated: Usage,
    flushed: int | None,
) -> Outcome:
    claim, run = prepared.claim, prepared.claim.state
    end = ending.entry(expose_errors=agent.settings.expose_errors)
    output = Output.of(claim.header, [*entries, end])
    if output.is_empty_reply:
        log.warning("empty_reply", response_id=f"resp_{run.id}", agent=run.agent)
    answer, pauses, calls = [], {}, {}
    for item in output.items:
        if item.kind == "message":
            answer.append(ThreadMessage("assistant", item.text, id=item.id))
        elif isinstance(item.call, Pause):
            pauses[item.id] = item.call
        elif isinstance(item.call, FunctionCall):
            calls[call_id(item.id)] = item.call
    if end.cut_off:  # a rule has withheld these, but the engine waits all the same
        pauses = {f"withheld-{it.id}": it for it in entries if isinstance(it, Pause)}
        calls = {f"withheld-{it.id}": it for it in entries if isinstance(it, FunctionCall)}
    messages, before = replace(claim.messages, answer=tuple(answer)), claim.thread.engine_state
    never_began = end.status == "failed" and not run.reached
    if prepared.purpose != "answer":
        state = before
    else:  # if the engine knows nothing of a failed turn, what that took can still be answered
        state = prepared.found if never_began else state_after(run, before, end.status, pauses, calls)
    thread = replace(claim.thread, engine_state=state, stopping_until=stopping_until)
    # A turn that adds nothing stands for the one before it, so either can be continued.
    if end.status in HISTORY and (prepared.purpose == "answer" or messages.seeds):
        digest = transcript.digest(messages.exchange, thread.digest)
        thread = replace(thread, latest_id=thread.head_id, latest_depth=thread.head_depth, digest=digest)
    left = left_in_engine.at_end(state, broke_off=ending.engine_may_run)
    offer = Offer.of(prepared.turn.tools, prepared.turn.format)
    unreached = not (ending.is_good or run.reached)
    after = forks.to_remember(state, run) if agent.engine.abilities.forks else None
    reported = total_usage(entries)
    return Outcome(
        place=claim.place,
        holder=claim.runner_id,
        thread=thread,
        messages=messages,
        entries=entries,
        end=end,
        diagnosis=Diagnosis(
            session_of(run, before), run.reseed, ending.detail, offer, unreached, after, run.unreachable
        ),
        backend=run.listed_backend or None,
        reported=reported,
        estimated=estimated,
        spent=Spending.of_turn(reported, estimated, run.price if run.reached else None),
        first_delta_seconds=run.first_delta_seconds,
        made_files=made_files,
        flushed=flushed,
        unused_key=claim.idempotency_key if never_began else None,
        kept=tuple([what for what, lasts in left.items() if lasts]),
        discarded=tuple([what for what, lasts in left.items() if not lasts]),
    )
