"""One turn: a run, a second one if words must follow a decision, and a new thread if the old one is lost."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator

from adapter.engines.connectors.ag_ui import dialects, words
from adapter.engines.connectors.ag_ui.dialects.plain import Address, Dialect, Resume
from adapter.engines.connectors.ag_ui.memory import Memory
from adapter.engines.connectors.ag_ui.request import Request, user_props
from adapter.engines.connectors.ag_ui.run import Run
from adapter.engines.connectors.ag_ui.said import Said
from adapter.engines.connectors.ag_ui.server import Server
from adapter.engines.errors import SessionLost
from adapter.engines.toolkit.follow_up import resume_and_follow_up, waiting_words
from adapter.engines.transport.link import Link
from adapter.model.events import Done, Event, Memo
from adapter.model.rounds import rounds
from adapter.model.turn import Turn


class Exchange:
    def __init__(self, server: Server, turn: Turn, link: Link) -> None:
        self._server, self._turn, self._link = server, turn, link
        self._may_reseed = server.settings.on_lost_session == "reseed"
        self._memory = Memory.recall(turn.memo, turn.vars)
        self._dialect = Dialect
        self._ending = Done()
        self._resume: Resume | None = None
        self._said = Said()

    async def events(self) -> AsyncGenerator[Event, None]:
        turn, server = self._turn, self._server
        self._dialect = await server.dialect_for(turn, self._memory, self._link)
        self._check_thread()
        props = user_props(turn, self._memory)
        address = Address(server.settings.url, self._link, server.headers(turn), props)
        await self._dialect.check(turn, address, server.learnt)
        try:
            async with contextlib.aclosing(self._first_try()) as events:
                async for event in events:
                    yield event
        except SessionLost:
            # A session is reseeded by the adapter. A new thread would know nothing of an approved call.
            approves = any(answer.approve and not answer.typed for answer in turn.answers)
            if turn.session_id or approves or not self._may_reseed:
                raise
            self._memory.thread = self._memory.users_turn = None
            async with contextlib.aclosing(
                self._run(_with_waiting_words(words.as_a_message(turn), turn))
            ) as events:
                async for event in events:
                    yield event
        yield self._ending

    def _check_thread(self) -> None:
        """Gives up a thread that may wait for what nobody can answer, or that has missed messages."""
        turn, memory = self._turn, self._memory
        is_stuck = memory.waits and not (turn.answers or turn.results or turn.abandoned)
        if turn.session_id:
            memory.shares_user |= memory.server is None
            mixes_users = memory.shares_user and self._dialect.reads_history == "never"
            if self._may_reseed and (is_stuck or (mixes_users and not (turn.answers or turn.results))):
                raise SessionLost("the session cannot take a new message as it is")
        elif is_stuck or len(turn.history) > memory.seen or (turn.abandoned and self._dialect is Dialect):
            memory.thread = memory.users_turn = None
        has_prompt = bool(turn.prompt or turn.attachments)
        memory.seen = len(turn.history) + (2 if has_prompt else 0 if _goes_on_with_answer(turn) else 1)

    def _first_try(self) -> AsyncGenerator[Event, None]:
        turn = self._turn
        if not turn.answers:
            return self._run(_with_waiting_words(turn, turn))
        self._resume = dialects.of_pause(turn.answers[0].pause).resume(turn.answers)
        taken = self._resume.taken if self._resume else ()
        # The history does not follow the decision, unless it is news to a session.
        if turn.session_id:
            own = words.with_history_in_prompt(turn)
        else:
            typed = next((answer.text for answer in turn.answers if answer.typed), "")
            own = dataclasses.replace(turn, prompt=typed, history=(), history_in_prompt=False)
        return resume_and_follow_up(own, self._resume_or_follow, lambda answer: answer.pause.id in taken)

    async def _resume_or_follow(self, part: Turn) -> AsyncGenerator[Event, None]:
        turn, memory = self._turn, self._memory
        if part.answers and self._resume is None:
            memory.thread = None
            yield Memo(memory.memo(turn.vars))
            return
        if part.answers:
            events = self._run(turn, self._resume)
        elif part.session_id and self._resume is None:
            raise SessionLost("the session still waits at a pause that cannot be told no")
        else:
            events = self._run(self._following(part))
        async with contextlib.aclosing(events):
            async for event in events:
                self._said.add(event)
                yield event

    def _following(self, part: Turn) -> Turn:
        """The second run of a thread that is no session needs what the first has done, too."""
        turn = self._turn
        if part.session_id:
            return part
        said = self._said.as_history(f"{turn.response_id}-resumed")
        part = dataclasses.replace(part, response_id=f"{turn.response_id}-words")
        if turn.history_in_prompt:
            rest = "" if any(answer.typed for answer in turn.answers) else part.prompt
            return dataclasses.replace(part, prompt=words.joined(turn.prompt, words.recap(said), rest))
        return dataclasses.replace(part, history=(*turn.history, *said))

    async def _run(self, turn: Turn, resume: Resume | None = None) -> AsyncGenerator[Event, None]:
        dialect = dialects.named(self._memory.server) or self._dialect
        request = Request(self._server.settings, dialect, turn, self._memory, resume)
        run = Run(self._server, request, dialect, self._memory, self._link)
        async with contextlib.aclosing(run.events()) as events:
            async for event in events:
                yield event
        self._ending = run.ending


def _goes_on_with_answer(turn: Turn) -> bool:
    """Whether the history will have this turn's answer as the rest of its last message."""
    last = rounds(turn.history[-1].steps if turn.answers and turn.history else ())
    return bool(turn.results) or any(use.recorded is None for each in last for use in each.uses)


def _with_waiting_words(turn: Turn, original: Turn) -> Turn:
    """Adds the words that were held at a pause. With no session, the history has them already."""
    held = waiting_words(original) if turn.session_id else []
    return dataclasses.replace(turn, prompt=words.joined(*held, turn.prompt)) if held else turn
