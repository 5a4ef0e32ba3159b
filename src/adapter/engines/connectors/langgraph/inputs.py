"""Chooses how a turn enters its thread: as a resume, as the reply that it waits for, or as new input."""

from msgspec.structs import replace

from adapter.engines.connectors.langgraph import client_tools, instructions, request
from adapter.engines.connectors.langgraph.checkpoints import misread
from adapter.engines.connectors.langgraph.graph import Graph
from adapter.engines.connectors.langgraph.interrupts import Resume
from adapter.engines.connectors.langgraph.memo import ThreadMemo
from adapter.engines.connectors.langgraph.messages import GraphMessage, messages_in
from adapter.engines.connectors.langgraph.server_thread import ServerThread
from adapter.engines.connectors.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.connectors.langgraph.summary import is_summarised
from adapter.engines.errors import SessionLost
from adapter.engines.toolkit.loose_json import Json, as_object, objects
from adapter.model.turn import Turn


async def input_of(
    settings: LangGraphSettings,
    turn: Turn,
    thread: ServerThread,
    graph: Graph,
    memo: ThreadMemo,
    resume: Resume,
) -> request.Request:
    waits_at, waits_in, memo = memo.waits_at, memo.waits_in, replace(memo, waits_at="", waits_in="")
    if client_tools.resumes(turn):
        return request.resuming(turn, memo, resume)
    was_running = turn.session_id is not None and await thread.stop_runs()
    state = await thread.state() if memo.copied and not memo.sound else None
    if state and settings.on_lost_session == "reseed" and (error := misread(state)):
        turn.remains.discard(thread.id)
        raise SessionLost(f"the graph cannot read the state that it was forked with: {error}")
    if (waits_at or waits_in) and not (turn.attachments or turn.history):  # a resume has no room for those
        state = state or await thread.state()
        if waits_in:
            return request.replying(turn, memo, _stored(state), node=waits_in)
        if _still_waits(state, waits_at):
            stored = [] if graph.shape.functional else _stored(state)
            return request.replying(turn, memo, stored, interrupt=waits_at)
    if not settings.takes_messages:
        given = {**turn.extra_fields, settings.input_key: turn.prompt}
        after = ThreadMemo(copied=memo.copied)
        return {"input": turn.prompt if graph.input_type == "string" else given}, after
    if graph.input_type == "array":  # it has no reducer that could replace or remove a message
        fields, _ = request.starting(turn, ThreadMemo(), [], in_prompt=False)
        return {"input": fields["input"][MESSAGES]}, ThreadMemo()
    in_prompt = instructions.belong_in_prompt(turn, memo, graph.shape)
    in_place = turn.instructions and memo.replaces and not in_prompt
    takes_back = memo.in_prompt or (memo.system and not in_place)
    may_need_mending = was_running or takes_back or turn.results or turn.abandoned or not memo.sound
    state = (state or await thread.state()) if turn.session_id and may_need_mending else {}
    if is_summarised(as_object(state.get("values")), instructions.INSTRUCTIONS_ID):
        memo, in_prompt = replace(memo, system="", trims=True), True
    fields, memo = request.starting(turn, memo, _stored(state), in_prompt=in_prompt)
    if settings.client_tools:
        fields["input"] |= client_tools.offer(turn)
    return fields, memo


def _stored(state: Json) -> list[GraphMessage]:
    return messages_in(as_object(state.get("values")).get(MESSAGES))


def _still_waits(state: Json, interrupt: str) -> bool:
    tasks = objects(state.get("tasks"))
    return any(each.get("id") == interrupt for task in tasks for each in objects(task.get("interrupts")))
