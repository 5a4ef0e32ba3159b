"""Carries instructions and history to an engine that has no field for them: in the prompt, or in a var."""

import dataclasses
import re
from collections.abc import Sequence

from adapter.config.agent import AgentSettings
from adapter.engines.base import Abilities
from adapter.model.errors import ConfigError
from adapter.model.turn import Message, Turn

# Possessive, or two runs of spaces side by side would take quadratic time.
_OUR_TAGS = re.compile(r"<(?=\s*+(?:/\s*+)?(?:instructions|history|user|assistant)\s*+>)", re.IGNORECASE)


class PromptFallback:
    def __init__(self, settings: AgentSettings, abilities: Abilities) -> None:
        self._settings = settings
        self._abilities = abilities
        self._instructions = self._way("instructions", settings.instructions_via, abilities.instructions)
        self._history = self._way("history", settings.history_via, abilities.history)

    @property
    def own_vars(self) -> frozenset[str]:
        """The vars that this fallback fills. A caller's var of the same name does not reach the engine."""
        ways = {
            self._settings.instructions_var: self._instructions,
            self._settings.history_var: self._history,
        }
        return frozenset(name for name, way in ways.items() if way == "var")

    def prepare(self, turn: Turn) -> Turn:
        """The turn as its connector gets it."""
        if self._history == self._instructions == "engine":
            return turn
        preamble = []
        if self._instructions != "engine":
            text, turn = turn.instructions, dataclasses.replace(turn, instructions="")
            if self._instructions == "var":
                turn.vars = {**turn.vars, self._settings.instructions_var: text}
            elif text and not _only_resumes(turn):
                preamble.append(instructions_text(text))
        if self._history != "engine":
            history, turn = turn.history, dataclasses.replace(turn, history=())
            if self._abilities.files:
                earlier = tuple(file for message in history for file in message.attachments)
                turn.attachments = earlier + turn.attachments
            if self._history == "var":
                entries = [{"role": message.role, "text": message.text} for message in history]
                turn.vars = {**turn.vars, self._settings.history_var: entries}
            elif history:
                preamble.append(history_text(history))
                turn.history_in_prompt = True
        if "prompt" in (self._instructions, self._history):
            turn.prompt = "\n\n".join(filter(None, [*preamble, inert(turn.prompt)]))
        return turn

    def _way(self, what: str, chosen: str | None, native: bool) -> str:
        engine = self._settings.engine
        if chosen == "engine" and not native:
            raise ConfigError(f'{what}_via: {engine} has no field for {what}; choose "prompt" or "var"')
        if chosen == "var" and not self._abilities.vars:
            raise ConfigError(f'{what}_via: {engine} takes no vars; choose "prompt"')
        return chosen or ("engine" if native else "prompt")


def _only_resumes(turn: Turn) -> bool:
    """Whether the turn only brings results. Instructions would be a new message to a waiting session."""
    return bool(turn.session_id and turn.results and not (turn.prompt or turn.history))


def instructions_text(instructions: str) -> str:
    return f"<instructions>\n{inert(instructions)}\n</instructions>"


def history_text(history: Sequence[Message]) -> str:
    lines = (f"<{message.role}>{inert(message.text)}</{message.role}>" for message in history)
    return "\n".join(["<history>", *lines, "</history>"])


def inert(text: str) -> str:
    """Escapes our tags, so that a caller's text cannot pose as instructions or as an earlier message."""
    return _OUR_TAGS.sub("&lt;", text)
