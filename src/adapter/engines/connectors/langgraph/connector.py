"""LangGraph's Agent Server: a session is one of its threads, and a turn is a streamed run."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator

from adapter.engines.base import Abilities, Engine, OwnedSession, chosen_session_id
from adapter.engines.connectors.langgraph import client_tools, forking
from adapter.engines.connectors.langgraph.graph_run import GraphRun, KnownGraph
from adapter.engines.connectors.langgraph.interrupts import Resume
from adapter.engines.connectors.langgraph.memories import delete_memories
from adapter.engines.connectors.langgraph.server_thread import ServerThread
from adapter.engines.connectors.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.connectors.langgraph.turn_runs import TurnRuns
from adapter.engines.toolkit.follow_up import resume_and_follow_up, waiting_words
from adapter.engines.transport.link import Link
from adapter.model.events import Done, Event
from adapter.model.turn import Turn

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
        self._known = KnownGraph(settings)

    def run(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        return self._turn(turn, link, is_rejoined=False)

    def rejoin(self, turn: Turn, link: Link) -> AsyncGenerator[Event, None]:
        return self._turn(turn, link, is_rejoined=True)

    async def _turn(self, turn: Turn, link: Link, *, is_rejoined: bool) -> AsyncGenerator[Event, None]:
        runs = turn.notes["runs"] = TurnRuns(turn, self._thread_of(turn, link), is_rejoined=is_rejoined)
        turn.ids.note_session(runs.thread.id)
        if turn.fork and not is_rejoined:
            turn = await forking.forked(self.settings, turn, runs.thread.id, link)

        def run(turn: Turn) -> AsyncGenerator[Event, None]:
            return GraphRun(self.settings, self._known, turn, link, runs).events()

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

    def _thread_of(self, turn: Turn, link: Link) -> ServerThread:
        return ServerThread(self.settings.url, turn.session_id or self.session_for(turn.response_id), link)
