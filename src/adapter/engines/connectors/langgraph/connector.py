"""LangGraph's Agent Server: a session is one of its threads, and a turn is a streamed run."""

import contextlib
import dataclasses
import itertools
import uuid
from collections.abc import AsyncGenerator, Iterator
from functools import partial
from typing import Any

import structlog
from cachetools import TTLCache
from msgspec.structs import replace

from adapter.engines.base import Abilities, Engine, OwnedSession
from adapter.engines.connectors.langgraph import client_tools, interrupts, request
from adapter.engines.connectors.langgraph.graph import Graph, WrongKey, describe, name_the_right_keys
from adapter.engines.connectors.langgraph.memo import UNSURE, ThreadMemo
from adapter.engines.connectors.langgraph.messages import messages_in
from adapter.engines.connectors.langgraph.reader import LangGraphReader
from adapter.engines.connectors.langgraph.server_thread import ServerThread
from adapter.engines.connectors.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.errors import EngineError, HttpError
from adapter.engines.toolkit.follow_up import resume_and_follow_up, waiting_words
from adapter.engines.transport.link import Link, decode
from adapter.model.events import Done, Event, Failure, Session
from adapter.model.turn import Turn

GRAPH_SECONDS = 60
NO_DETAIL = "An internal error occurred"
NO_TOOLS = "its input has no `tools` or `copilotkit` key, so it can call only its own headless tools"
# The server copies `context` into the run's config, where these names pick a thread or an identity.
CONFIG_KEYS = ("thread_id", "checkpoint_", "run_id", "assistant_id", "graph_id", "langgraph_", "__")


class LangGraph(Engine[LangGraphSettings]):
    Settings = LangGraphSettings

    def __init__(self, settings: LangGraphSettings) -> None:
        super().__init__(settings)
        offer_keys = client_tools.OFFER_KEYS if settings.client_tools else ()
        self.abilities = Abilities(
            instructions=settings.takes_messages,
            history=settings.takes_messages,
            files=settings.takes_messages,
            vars=True,
            extra_fields=True,
            client_tools=settings.takes_messages,
            reserved_fields=frozenset({MESSAGES, settings.input_key, *offer_keys}),
            reserved_var_prefixes=(*CONFIG_KEYS, settings.user_var),
        )
        self._graphs: TTLCache[str, Graph] = TTLCache(1, GRAPH_SECONDS)

    async def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        run = partial(self._run, link=link, names=map(str, itertools.count(1)))
        takes_text = partial(interrupts.takes_text, setting=self.settings.text_on_interrupt)
        if client_tools.resumes(turn):
            events = resume_and_follow_up(turn, run, takes_text)
        elif words := waiting_words(turn):
            events = run(dataclasses.replace(turn, prompt="\n\n".join(filter(None, [*words, turn.prompt]))))
        else:
            events = run(turn)
        done = Done()
        async with contextlib.aclosing(events):
            async for event in events:
                if type(event) is Done:  # a second run may follow
                    done = event
                else:
                    yield event
        yield done

    async def cancel(self, turn: Turn, link: Link) -> None:
        if thread := turn.notes.get("thread"):
            await thread.stop()
        await _drop_unnamed_thread(turn, link)

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        await ServerThread(self.settings.url, session.id, link).delete()

    async def _run(self, turn: Turn, link: Link, names: Iterator[str]) -> AsyncGenerator[Event, None]:
        if turn.answers and interrupts.stays_at_breakpoint(turn.answers):
            return
        graph = await self._graph(link)
        if turn.tools and graph.drops_tools:
            structlog.get_logger().warning("graph_takes_no_tools", graph=self.settings.name, hint=NO_TOOLS)
        thread = turn.notes["thread"] = ServerThread(
            self.settings.url, turn.session_id or str(uuid.uuid4()), link
        )
        is_new = turn.notes["unnamed"] = turn.session_id is None
        before = ThreadMemo() if is_new else ThreadMemo.of(turn.memo)
        fields, memo = await self._input(turn, thread, graph, before)
        reader = LangGraphReader(self.settings, graph, turn, names)
        if not is_new:  # the run can stop before any node shows that its input was taken
            system = memo.system if memo.system == before.system else UNSURE
            yield replace(memo, system=system, in_prompt=memo.in_prompt or before.in_prompt).event
        has_begun = False
        readers = {"messages": reader.message, "updates": reader.update, "custom": reader.custom}
        body = self._body(turn, thread) | fields
        async with contextlib.aclosing(thread.run(body, is_new=is_new)) as frames:
            async for name, data in frames:
                kind, _, namespace = name.partition("|")
                if kind == "error":
                    cause = await _cause(decode(data), thread)
                    await _drop_unnamed_thread(turn, link)
                    yield Failure(cause)
                    return
                if read := readers.get(kind):
                    if not has_begun:  # a node has run, so the thread holds what was sent
                        has_begun, turn.notes["unnamed"] = True, False
                        yield Session(thread.id)
                        yield memo.event
                    for event in read(namespace, data):
                        yield event
        try:
            ending = list(reader.end(await thread.result() if reader.needs_state else None))
        except WrongKey:
            await name_the_right_keys(self.settings, graph, link)
            raise
        memo = replace(memo, sound=reader.is_sound, trims=memo.trims or reader.dropped_instructions)
        turn.memo = memo.event.value
        for event in (memo.event, *ending):
            yield event

    async def _graph(self, link: Link) -> Graph:
        if (graph := self._graphs.get(self.settings.name)) is None:
            graph = await describe(self.settings, link)
            if graph.shape.nodes:
                self._graphs[self.settings.name] = graph
        return graph

    async def _input(
        self, turn: Turn, thread: ServerThread, graph: Graph, memo: ThreadMemo
    ) -> request.Request:
        if client_tools.resumes(turn):
            return request.resuming(turn, memo, self.settings.text_on_interrupt)
        was_running = turn.session_id is not None and await thread.stop_others("running")
        if not self.settings.takes_messages:
            given = {**turn.extra_fields, self.settings.input_key: turn.prompt}
            return {"input": turn.prompt if graph.input_type == "string" else given}, ThreadMemo()
        if graph.input_type == "array":  # it has no reducer that could replace or remove a message
            fields, _ = request.starting(turn, ThreadMemo(), [], trims=False)
            return {"input": fields["input"][MESSAGES]}, ThreadMemo()
        trims = graph.shape.trims or memo.trims
        takes_back = memo.in_prompt or (memo.system and (trims or not turn.instructions))
        may_need_mending = was_running or takes_back or turn.results or turn.abandoned or not memo.sound
        values = await thread.values() if turn.session_id and may_need_mending else None
        stored = messages_in(values.get(MESSAGES)) if isinstance(values, dict) else []
        fields, memo = request.starting(turn, memo, stored, trims=trims)
        if self.settings.client_tools:
            fields["input"] |= client_tools.offer(turn)
        return fields, memo

    def _body(self, turn: Turn, thread: ServerThread) -> dict[str, Any]:
        # Callers who name no user must not share one id, under which a graph would keep memories.
        user = thread.id if turn.user is None else turn.engine_user
        return {
            "assistant_id": self.settings.name,
            "context": {self.settings.user_var: user, **turn.vars},
            "stream_mode": [
                "messages-tuple",
                "updates",
                *(["custom"] if "progress" in self.settings.show else []),
            ],
            "stream_subgraphs": True,
        }


async def _drop_unnamed_thread(turn: Turn, link: Link) -> None:
    """Nobody else knows the id of a thread whose first run got nowhere, yet it holds the prompt."""
    if turn.notes.pop("unnamed", False) and link.reached:
        with contextlib.suppress(HttpError):
            await turn.notes["thread"].delete()


async def _cause(error: Any, thread: ServerThread) -> str:
    """For most exceptions the event has only the name. Their words can tell of a full context."""
    if not isinstance(error, dict):
        return str(error)
    words = error.get("message")
    if words == NO_DETAIL:
        with contextlib.suppress(EngineError):
            words = "; ".join(await thread.errors()) or words
    return f"{error.get('error')}: {words}"
