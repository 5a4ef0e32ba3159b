"""Carries instructions and history to an engine that has no field for them: in the prompt, or in a var."""

import dataclasses
import re
from collections.abc import Callable, Sequence

from adapter.config.agent import AgentSettings
from adapter.engines.base import Abilities
from adapter.model.errors import ConfigError
from adapter.model.rounds import Use, rounds
from adapter.model.turn import NOT_RUN, Message, Role, Turn

# Possessive, or two runs of spaces side by side would take quadratic time.
_OUR_TAGS = re.compile(
    r"<(?=\s*+(?:/\s*+)?(?:instructions|history|user|assistant|used_tool)\s*+>)", re.IGNORECASE
)
# Engines limit a prompt's length, and nothing limits what a tool gives.
LONGEST_TOOL_VALUE = 8_000
MOST_TOOL_CHARACTERS = 64_000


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
            # A flow may repeat its input, so that gets no tool which callers are not shown.
            agents_tools = "tools" in self._settings.show
            if self._history == "var":
                entries = [{"role": role, "text": text} for role, text in _texts(history, agents_tools, str)]
                turn.vars = {**turn.vars, self._settings.history_var: entries}
            elif history:
                if turn.fork:
                    turn.fork = dataclasses.replace(turn.fork, bare_prompt=_after(preamble, turn.prompt))
                preamble.append(history_text(history, agents_tools=agents_tools))
                turn.history_in_prompt = True
        if "prompt" in (self._instructions, self._history):
            turn.prompt = _after(preamble, turn.prompt)
        return turn

    def _way(self, what: str, chosen: str | None, native: bool) -> str:
        engine = self._settings.engine
        if chosen == "engine" and not native:
            raise ConfigError(f'{what}_via: {engine} has no field for {what}; choose "prompt" or "var"')
        if chosen == "var" and not self._abilities.vars:
            raise ConfigError(f'{what}_via: {engine} takes no vars; choose "prompt"')
        return chosen or ("engine" if native else "prompt")


def _after(preamble: list[str], prompt: str) -> str:
    return "\n\n".join(filter(None, [*preamble, inert(prompt)]))


def _only_resumes(turn: Turn) -> bool:
    """Whether the turn only brings results. Instructions would be a new message to a waiting session."""
    return bool(turn.session_id and turn.results and not (turn.prompt or turn.history))


def instructions_text(instructions: str) -> str:
    return f"<instructions>\n{inert(instructions)}\n</instructions>"


def history_text(history: Sequence[Message], *, agents_tools: bool = False) -> str:
    """The messages, with the calls of the caller's tools, and on request those of the agent's own."""
    lines = (f"<{role}>{text}</{role}>" for role, text in _texts(history, agents_tools, inert))
    return "\n".join(["<history>", *lines, "</history>"])


def _texts(
    history: Sequence[Message], agents_tools: bool, escape: Callable[[str], str]
) -> list[tuple[Role, str]]:
    """Each message's role and text. The newest calls are among that, for as long as there is room."""
    texts, room = [], MOST_TOOL_CHARACTERS
    for message in reversed(history):
        lines, has_calls = [], False
        for each in reversed(rounds(message.steps if room > 0 else ())):
            for use in reversed(each.uses):
                is_told = agents_tools or use.call.id in message.client_calls
                if is_told and use.result.error != NOT_RUN and room > 0:
                    lines.append(_used(use))
                    room, has_calls = room - len(lines[-1]), True
            lines += [escape(each.text)] if each.text else []
        if has_calls or message.text or not message.steps:
            texts.append((message.role, "\n".join(reversed(lines)) if has_calls else escape(message.text)))
    return texts[::-1]


def _used(use: Use) -> str:
    told = f"{_cut(use.call.name)} with {_cut(use.call.arguments)}"
    if use.has_ended:
        told += f" {'gave' if use.result.error is None else 'failed'}: {_cut(use.output)}"
    return f"<used_tool>{inert(told)}</used_tool>"


def _cut(value: str) -> str:
    more = len(value) - LONGEST_TOOL_VALUE
    return f"{value[:LONGEST_TOOL_VALUE]} [and {more} more characters]" if more > 0 else value


def inert(text: str) -> str:
    """Escapes our tags, so that a caller's text cannot pose as instructions or as an earlier message."""
    return _OUR_TAGS.sub("&lt;", text)
