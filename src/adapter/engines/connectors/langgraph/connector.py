"""LangGraph's Agent Server: a session is one of its threads, and a turn is a streamed run."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

import structlog
from cachetools import TTLCache
from msgspec.structs import replace

from adapter.engines.base import Abilities, Engine, OwnedSession, chosen_session_id
from adapter.engines.connectors.langgraph import client_tools, forking, users_turn
from adapter.engines.connectors.langgraph.graph import Graph, WrongKey, describe, name_the_right_keys
from adapter.engines.connectors.langgraph.inputs import input_of
from adapter.engines.connectors.langgraph.interrupts import Resume
from adapter.engines.connectors.langgraph.memo import UNSURE, ThreadMemo
from adapter.engines.connectors.langgraph.memories import delete_memories
from adapter.engines.connectors.langgraph.reader import LangGraphReader
from adapter.engines.connectors.langgraph.server_run import GAP, NAMED, ServerRun
from adapter.engines.connectors.langgraph.server_thread import ServerThread
from adapter.engines.connectors.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.connectors.langgraph.steps import Steps
from adapter.engines.connectors.langgraph.turn_runs import RunNote, TurnRuns
from adapter.engines.errors import ConnectionLost, EngineError, SessionLost
from adapter.engines.toolkit.follow_up import resume_and_follow_up, waiting_words
from adapter.engines.transport.link import Link, decode
from adapter.model.events import Done, Event, Failure, Session
from adapter.model.turn import Turn

GRAPH_SECONDS = 60
NO_DETAIL = "An internal error occurred"
INVALID = "ValidationError"
UNREADABLE = ("TypeError", "AttributeError", INVALID)
"""What a node raises if it expected an object or a text, and was resumed with `False`."""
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
            forks=True,
            reserved_fields=frozenset({MESSAGES, settings.input_key, *offer_keys}),
            reserved_var_prefixes=(*CONFIG_KEYS, settings.user_var),
        )
        self._graphs: TTLCache[str, Graph] = TTLCache(1, GRAPH_SECONDS)
        self._new_thread = ThreadMemo()

    def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        return self._turn(turn, link, is_rejoined=False)

    def rejoin(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        return self._turn(turn, link, is_rejoined=True)

    async def _turn(self, turn: Turn, link: Link, *, is_rejoined: bool) -> AsyncGenerator[Event, None]:
        runs = turn.notes["runs"] = TurnRuns(turn, self._thread_of(turn, link), is_rejoined=is_rejoined)
        if turn.fork and not is_rejoined:
            turn = await forking.forked(self.settings, turn, runs.thread.id, link)
        run = partial(self._run, link=link, runs=runs)
        if client_tools.resumes(turn):
            events = resume_and_follow_up(
                turn, run, Resume(turn.answers, self.settings.text_on_interrupt).takes_text
            )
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
        await (turn.notes.get("runs") or TurnRuns(turn, self._thread_of(turn, link), is_rejoined=True)).stop()

    def session_for(self, response_id: str) -> str:
        return chosen_session_id(response_id)

    async def delete_session(self, session: OwnedSession, link: Link) -> None:
        await ServerThread(self.settings.url, session.id, link).delete()

    async def delete_memories(self, user: OwnedSession, link: Link) -> None:
        await delete_memories(self.settings.url, user.engine_user, link)

    async def _run(self, turn: Turn, link: Link, runs: TurnRuns) -> AsyncGenerator[Event, None]:
        resume = Resume(turn.answers, self.settings.text_on_interrupt)
        if resume.stays:
            yield _refused(turn, ThreadMemo.of(turn.memo))
            return
        graph = await self._graph(link)
        if turn.tools and graph.drops_tools:
            structlog.get_logger().warning("graph_takes_no_tools", graph=self.settings.name, hint=NO_TOOLS)
        thread, is_new = runs.thread, turn.session_id is None
        thread.may_list_oldest_first = graph.shape.javascript
        before = self._new_thread if is_new else ThreadMemo.of(turn.memo)
        note = await runs.next()
        run = ServerRun(thread, link, self.abilities.rejoin_seconds, note.id if note else "")
        if note is None:
            fields, memo = await input_of(self.settings, turn, thread, graph, before, resume)
            note = RunNote(runs.number, memo, resumes=fields.get("input") is None)
            body = self._body(turn, thread) | fields | {"metadata": runs.send(note)}
            frames = run.start(body, is_new=is_new)
        else:
            frames = run.join()
        memo, is_resume = note.memo, note.resumes
        reader = LangGraphReader(self.settings, graph, turn, runs.names, resumed=is_resume)
        if not is_new:  # the run can stop before any node shows that its input was taken
            system = memo.system if memo.system == before.system else UNSURE
            yield replace(memo, system=system, in_prompt=memo.in_prompt or before.in_prompt).event
        has_begun = False
        steps: Steps | None = None
        readers = {"messages": reader.message, "updates": reader.update, "custom": reader.custom}
        async with contextlib.aclosing(frames):
            async for name, data in frames:
                kind, _, namespace = name.partition("|")
                if (read := readers.get(kind)) or kind == GAP:
                    if not has_begun:  # a node has run, so the thread holds what was sent
                        has_begun = True
                        yield Session(thread.id)
                        yield memo.event
                    if read and not steps:
                        for event in read(namespace, data):
                            yield event
                    elif name in (GAP, "updates"):  # after a gap, events only say when there is more to read
                        steps = steps or Steps(thread, run.id, runs.later, resumes=is_resume)
                        async for step in steps.new(is_over=False):
                            for event in reader.recall(step):
                                yield event
                elif kind == NAMED:
                    yield runs.bookmark(note, run.id)
                elif kind == "error":
                    cause = await _cause(decode(data), thread)
                    if resume.only_says_false and not reader.has_written and cause.startswith(UNREADABLE):
                        structlog.get_logger().warning("graph_cannot_read_refusal", graph=self.settings.name)
                        yield _refused(turn, memo)
                        return
                    if before.after_resume and not (is_resume or has_begun) and cause.startswith(INVALID):
                        turn.remains.discard(thread.id)
                        raise SessionLost(f"the graph refuses the state that a resume has left: {cause}")
                    yield Failure(cause)
                    return
        if steps:
            async for step in steps.new(is_over=True):
                for event in reader.recall(step):
                    yield event
        waits_at = await self._users_turn(reader, runs, graph)
        try:
            result = await thread.result() if (reader.needs_state or steps) and not runs.later else None
            if result and not runs.is_rejoined and self.settings.takes_messages and reader.has_missed(result):
                raise ConnectionLost("the stream ended between two steps of the graph")
            ending = list(reader.end(result, is_users_turn=bool(waits_at)))
        except WrongKey:
            await name_the_right_keys(self.settings, graph, link)
            raise
        seen = reader.observed
        if seen.dropped and is_new and turn.instructions and not turn.history:
            self._new_thread = ThreadMemo(trims=True)  # it trims even a first turn
        memo = replace(
            memo,
            sound=reader.is_sound,
            trims=memo.trims or seen.dropped,
            replaces=memo.replaces or seen.returned,
            workers=memo.workers | (seen.workers & graph.shape.preparing),
            after_resume=is_resume,
            waits_at=waits_at,
        )
        turn.memo = memo.event.value
        for event in (memo.event, *ending):
            yield event

    async def _users_turn(self, reader: LangGraphReader, runs: TurnRuns, graph: Graph) -> str:
        """The id of the run's interrupt, if that only waits for the next message."""
        interrupt = reader.interrupt_after_answer
        if not (interrupt and users_turn.invites_message(interrupt)):
            return ""
        if self.settings.text_on_interrupt == "refuse":
            return ""
        if runs.later:  # the thread has gone on, which no pause would have allowed
            return str(interrupt["id"])
        nodes = (await runs.thread.state()).get("next") or []
        return interrupt["id"] if users_turn.hands_back(interrupt, nodes, graph.shape) else ""

    def _thread_of(self, turn: Turn, link: Link) -> ServerThread:
        return ServerThread(self.settings.url, turn.session_id or self.session_for(turn.response_id), link)

    async def _graph(self, link: Link) -> Graph:
        if (graph := self._graphs.get(self.settings.name)) is None:
            graph = await describe(self.settings, link)
            if graph.shape.nodes:
                self._graphs[self.settings.name] = graph
        return graph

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


def _refused(turn: Turn, memo: ThreadMemo) -> Event:
    """Leaves it to the thread's next run to tell the model."""
    event = replace(memo, refused=True, sound=False).event
    turn.memo = event.value
    return event


async def _cause(error: Any, thread: ServerThread) -> str:
    """An error's cause, with the words that most events leave out. They can tell of a full context."""
    if not isinstance(error, dict):
        return str(error)
    words = error.get("message")
    if words == NO_DETAIL:
        with contextlib.suppress(EngineError):
            words = "; ".join(await thread.errors()) or words
    return f"{error.get('error')}: {words}"
