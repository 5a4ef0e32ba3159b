"""The body of one run: which of the server's threads it goes to, and what of the conversation it holds."""

import dataclasses
import uuid
from typing import Any

from adapter.engines.connectors.ag_ui import offer, transcript, words
from adapter.engines.connectors.ag_ui.dialects.plain import Dialect, Resume
from adapter.engines.connectors.ag_ui.memory import Memory
from adapter.engines.connectors.ag_ui.settings import AgUiSettings
from adapter.engines.prompt_fallback import inert
from adapter.engines.toolkit.loose_json import Json
from adapter.model.turn import Message, Turn

USER_KEYS = ("end_user_id", "user_id")


class Request:
    def __init__(
        self,
        settings: AgUiSettings,
        dialect: type[Dialect],
        turn: Turn,
        memory: Memory,
        resume: Resume | None,
    ) -> None:
        """`resume` holds the turn's answers."""
        self._settings, self._dialect, self._memory = settings, dialect, memory
        self.turn = turn
        self.kept_thread = _kept_thread(turn, memory)
        """None if the run starts a new one."""
        self.relies_on_history = False
        """The server must read more than the last message."""
        if settings.history_via != "prompt" and settings.instructions_via is None:
            turn = dataclasses.replace(turn, prompt=inert(turn.prompt))
        if memory.users_turn and self.kept_thread and not resume:
            resume = self._next_message(turn, memory.users_turn)
        messages = self._messages(turn, resume)
        self.body: dict[str, Any] = {
            # A replay goes to a new thread, so that a server which does keep messages holds none twice.
            "threadId": self.kept_thread or str(uuid.uuid4()),
            "runId": str(uuid.uuid4()),
            "protocolVersion": "1.0",
            "messages": messages,
            "state": turn.vars if dialect.keeps_state and self.kept_thread else memory.state,
            "tools": offer.tools(turn),
            "context": [],
            "forwardedProps": turn.extra_fields | user_props(turn, memory) | (resume.props if resume else {}),
        }
        if resume and resume.entries:
            self.body["resume"] = resume.entries

    def _next_message(self, turn: Turn, interrupt_id: str) -> Resume | None:
        said = self._instructed(words.with_history_in_prompt(turn) if turn.session_id else turn)
        resume = self._dialect.next_message(interrupt_id, said.prompt, said.attachments)
        if resume is None and not turn.session_id:
            self.kept_thread = None
        return resume

    def _messages(self, turn: Turn, resume: Resume | None) -> list[Json]:
        dialect, is_new = self._dialect, self.kept_thread is None
        if resume and resume.messages is not None:
            return [*resume.messages, *transcript.closing_results(turn)]
        if turn.answers and dialect.ignores_lost_resume:
            turn = words.as_a_message(turn)
        elif turn.answers:
            turn = dataclasses.replace(
                turn, attachments=(), prompt=turn.prompt if turn.history_in_prompt else ""
            )
        in_words = self._takes_history_in_words(is_new)
        if turn.results and is_new and (in_words or dialect.ignores_known_history):
            turn = words.as_a_message(turn)
        is_bare = bool(turn.answers or turn.results) and not (turn.prompt or turn.attachments)
        only_news = bool(turn.session_id)
        recap = []
        if not is_new and not only_news and dialect.ignores_known_history:
            # As one message, since the server remembers the id of each for good.
            if turn.history and not is_bare:
                text, files = words.recap(turn.history), words.files_of(turn.history)
                recap = [transcript.user(Message(f"{turn.response_id}-history", "user", text, files))]
            turn, only_news = dataclasses.replace(turn, history=()), True
        elif in_words and not (is_bare and only_news):
            turn, is_bare = words.with_history_in_prompt(turn), is_bare and not turn.history
        self.relies_on_history = bool(turn.history) and self._settings.history_via is None
        turn = self._instructed(turn)
        return recap + transcript.messages(turn, self._memory.seals, replay=not only_news, bare=is_bare)

    def _takes_history_in_words(self, is_new: bool) -> bool:
        settings, reads = self._settings, self._dialect.reads_history
        if settings.history_via:
            return False
        return (
            reads == "never"
            or settings.replay is False
            or bool(self.turn.session_id)  # a server may take an answer in the request for its own last one
            or (reads == "maybe" and is_new and settings.replay is None)
        )

    def _instructed(self, turn: Turn) -> Turn:
        return turn if self._settings.instructions_via else words.with_instructions_in_prompt(turn)


def user_props(turn: Turn, memory: Memory) -> Json:
    return dict.fromkeys(USER_KEYS[:1] if memory.shares_user else USER_KEYS, turn.engine_user)


def _kept_thread(turn: Turn, memory: Memory) -> str | None:
    if turn.answers:
        thread: str = turn.answers[0].pause.token["thread"]
        return thread
    return turn.session_id or memory.thread
