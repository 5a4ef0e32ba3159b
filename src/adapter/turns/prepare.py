"""From a plan to what is stored and what the engine is asked, by way of the gate's draft."""

import time
from dataclasses import dataclass

import msgspec

from adapter.engines.agent import Agent
from adapter.model import transcript
from adapter.model.errors import ApiError
from adapter.model.events import Pause, as_text
from adapter.model.ids import item_id, new_id
from adapter.model.journal import Header
from adapter.model.request import Approval, TurnRequest
from adapter.model.transcript import Said
from adapter.model.turn import Turn
from adapter.store.records import RUNNING, Context, EngineState, Messages, Thread
from adapter.store.turns import Claim
from adapter.turns import approvals
from adapter.turns.gate import Draft
from adapter.turns.inputs import TRAILING_MESSAGES
from adapter.turns.plan import Plan

RESERVED_FIELDS = frozenset({"user_prompt", "session_id", "model"})


@dataclass(frozen=True, slots=True)
class Prepared:
    claim: Claim
    turn: Turn
    """Still without its session, history and files."""
    pending: dict[str, Pause]
    """The pauses that the claim took from the thread."""


def check_abilities(request: TurnRequest, agent: Agent) -> None:
    """Nothing is dropped without a word: what the engine cannot take is refused or named."""
    abilities = agent.engine.abilities
    for name in request.extra_fields:
        if name in RESERVED_FIELDS or name in abilities.reserved_fields:
            message = f"`extra_fields` cannot hold `{name}`: the adapter fills it. Use another name."
            raise ApiError(400, "invalid_extra_fields", message, f"extra_fields.{name}")
    for name in request.vars or ():
        if name.startswith(abilities.reserved_var_prefixes):
            message = f"This agent's engine shares a var named `{name[:64]}` beyond one thread. Rename it."
            raise ApiError(400, "invalid_vars", message, "vars")
        if name in agent.carrier.own_vars:
            request.ignored.append(f"vars.{name}")
    if request.vars and not abilities.vars:
        request.ignored += request.vars_from
    if request.extra_fields and not abilities.extra_fields:
        request.ignored.append("extra_fields")


def draft_of(request: TurnRequest, agent: Agent, plan: Plan) -> Draft:
    attachments = plan.prompt.files if plan.prompt else ()
    if not agent.engine.abilities.files and (attachments or any(seed.files for seed in plan.seeds)):
        message = "This agent's engine takes no files. Send the content as text."
        raise ApiError(400, "attachments_not_supported", message, "attachments")
    if plan.has_trailing_messages:
        request.ignored.append(TRAILING_MESSAGES)
    thread_vars = plan.context.vars if request.vars is None else request.vars
    system = plan.context.system if request.system is None else request.system
    return Draft(
        request=request,
        agent=agent,
        prompt=plan.prompt.text if plan.prompt else "",
        reasons=[approval.reason for approval in plan.approvals],
        history=list(plan.seeds),
        instructions=_joined(request.instructions, system),
        vars={**agent.settings.vars, **thread_vars, **request.caller.locked_vars},
        extra_fields=dict(request.extra_fields),
        attachments=attachments,
    )


def prepare(draft: Draft, plan: Plan, runner_id: str) -> Prepared:
    request, settings = draft.request, draft.agent.settings
    messages = _messages(draft, plan)
    holds = request.system_holds and request.system is not None
    context = Context(
        plan.context.vars if request.vars is None else request.vars,
        request.system or "" if holds else plan.context.system,
    )
    thread = _claimed_thread(draft, plan, messages, context)
    shown = context.vars if request.metadata is None else request.metadata
    header = Header(
        id=request.id,
        thread_id=thread.id,
        created_at=thread.updated_at,
        model=request.model,
        empty_reply=settings.empty_reply,
        previous_id=plan.previous_id,
        metadata={name: as_text(value) for name, value in shown.items()},
        show_reasoning="reasoning" in settings.show,
        show_tools="tools" in settings.show,
    )
    source = plan.source
    claim = Claim(
        header=header,
        thread=thread,
        parent_id=plan.fork.at.id if plan.fork else source.head_id if source else None,
        continues=source is not None and plan.fork is None,
        source_epoch=source.epoch if source else 0,
        messages=messages,
        fingerprint=request.fingerprint,
        idempotency_key=request.idempotency_key,
        runner_id=runner_id,
    )
    turn = Turn(
        response_id=f"resp_{request.id}",
        thread_id=thread.id,
        key=request.caller.key,
        user=request.caller.user,
        model=request.model,
        prompt=draft.prompt,
        instructions=_joined(settings.instructions, draft.instructions, *draft.added_instructions),
        vars=draft.vars,
        extra_fields=draft.extra_fields,
        answers=approvals.answers(plan.pending, messages.approvals, draft.prompt),
    )
    return Prepared(claim, turn, plan.pending)


def _messages(draft: Draft, plan: Plan) -> Messages:
    def numbered(message: Said, text: str, index: int) -> Said:
        own_id = item_id("msg", draft.request.id, f"in{index}")
        return Said(message.role, text, message.files, own_id, alias=message.id)

    return Messages(
        seeds=tuple(numbered(seed, seed.text, index) for index, seed in enumerate(draft.history)),
        prompt=plan.prompt and numbered(plan.prompt, draft.prompt, len(draft.history)),
        approvals=tuple(
            Approval(approval.request_id, approval.approve, reason)
            for approval, reason in zip(plan.approvals, draft.reasons, strict=True)
        ),
    )


def _claimed_thread(draft: Draft, plan: Plan, messages: Messages, context: Context) -> Thread:
    request, source, now = draft.request, plan.source, time.time()
    if source and not plan.fork:
        return msgspec.structs.replace(
            source,
            head_id=request.id,
            head_depth=source.head_depth + 1,
            status=RUNNING,
            digest=transcript.digest(messages.seeds, source.digest),
            updated_at=now,
            preview=source.preview or transcript.preview(messages.asked),
            context=context,
            engine_state=msgspec.structs.replace(source.engine_state, pauses={}),
        )
    inherited = plan.fork.summary if plan.fork else {}
    depth = plan.fork.at.depth if plan.fork else 0
    return Thread(
        id=new_id(),
        key_name=request.caller.key,
        end_user=request.caller.bucket,
        agent=draft.agent.name,
        parent_id=plan.fork.at.thread_id if plan.fork else None,
        fork_depth=depth,
        head_id=request.id,
        head_depth=depth + 1,
        status=RUNNING,
        latest_id=inherited.get("latest_id"),
        latest_depth=inherited.get("latest_depth", 0),
        epoch=0,
        digest=transcript.digest(messages.seeds, inherited.get("digest", 0)),
        created_at=now,
        updated_at=now,
        preview=inherited.get("preview") or transcript.preview(messages.asked),
        context=context,
        engine_state=EngineState(),
    )


def _joined(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))
