"""What one run has added to the graph's state, and which of that is its answer."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import msgspec

from adapter.engines.connectors.langgraph.blocks import inline_file
from adapter.engines.connectors.langgraph.graph import Graph, WrongKey
from adapter.engines.connectors.langgraph.messages import REMOVE_ALL, GraphMessage, messages_in
from adapter.engines.connectors.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.connectors.langgraph.shape import is_hook
from adapter.engines.toolkit.loose_json import objects
from adapter.model.events import Data, as_text

STRUCTURED_KEYS = ("structured_response", "structuredResponse")


@dataclass(slots=True)
class Origin:
    step: Hashable
    node: str | None = None
    """The node of the outermost graph that wrote it last."""
    is_kept: bool = False
    """An update has had it, and not only the `messages` stream."""


class Transcript:
    """Follows the outermost graph's updates. Its final state takes their place where they may fall short."""

    def __init__(self, settings: LangGraphSettings, graph: Graph, prompt_id: str, *, resumed: bool) -> None:
        self.origins: dict[str, Origin] = {}
        """Of each message that was made in this run."""
        self._settings = settings
        self._graph = graph
        self._prompt_id = prompt_id
        self._resumed = resumed
        self._messages: dict[str, GraphMessage] = {}
        self._fields: dict[str, Any] = {}
        self._returned: Any = None
        self._last_said: list[GraphMessage] = []
        """The newest message of any node or task, those of subgraphs too."""
        self._was_answered = False
        """The newest message was an answer. If a guard removes it, no tool's result takes its place."""

    @property
    def messages(self) -> list[GraphMessage]:
        return list(self._messages.values())

    @property
    def last(self) -> GraphMessage | None:
        return next(reversed(self._messages.values()), None)

    @property
    def ends_with_answer(self) -> bool:
        last = self.last
        return last is not None and last.role == "assistant" and not last.fields.get("tool_calls")

    @property
    def has_answered(self) -> bool:
        return bool(self._spoken_in_task()) if self._graph.shape.functional else self.ends_with_answer

    @property
    def structured(self) -> Any:
        return next((self._fields[key] for key in STRUCTURED_KEYS if self._fields.get(key) is not None), None)

    @property
    def data(self) -> Data | None:
        """The answer as a value, unless it is text or a message."""
        value = self.structured if self._output is None and not self._settings.output_field else self._output
        return None if value is None or isinstance(value, str) or _last_reply(value) else Data(value)

    @property
    def _output(self) -> Any:
        return self._fields.get(self._settings.output_field or "", self._returned)

    def write(self, node: str, writes: list[dict[str, Any]], messages: list[GraphMessage]) -> None:
        for message in messages:
            if message.id == REMOVE_ALL:
                self._messages.clear()
            elif message.role == "remove":
                self._messages.pop(message.id, None)
            elif message.id in self.origins and not message.is_plumbing:
                self._keep(node, message)
        wanted = (*STRUCTURED_KEYS, self._settings.output_field)
        self._fields |= {key: value for write in writes for key, value in write.items() if key in wanted}

    def note_spoken(self, new: list[GraphMessage], output: Any) -> None:
        """Notes a `@task`'s messages, which it returns bare. They are in no state while its graph waits."""
        if self._graph.shape.functional:
            self._last_said = (new or messages_in(output) or self._last_said)[-1:]

    def take_state(self, values: Any, *, paused: bool) -> None:
        """Takes the final state, or what a graph in the functional API returned."""
        functional = self._graph.shape.functional
        if paused and functional:  # it has returned nothing yet, so these are an earlier turn's
            return
        if not isinstance(values, dict) or (functional and messages_in(values)):
            self._returned = values
            return
        if not paused:
            self._check_keys(values)
        keys = set(self._fields)  # any other still holds an earlier turn's value
        if self._resumed or functional:
            keys.add(self._settings.output_field or "")
        self._fields = {key: values[key] for key in keys & values.keys()}
        if MESSAGES in values:
            messages = enumerate(self._of_this_turn(messages_in(values[MESSAGES])))
            self._messages = {each.id or f"#{n}": each for n, each in messages if not each.is_plumbing}

    def answer(self, *, paused: bool, is_users_turn: bool) -> list[GraphMessage]:
        """What a caller who waited for the run would take for its answer."""
        if is_users_turn and self._graph.shape.functional:
            return self._spoken_in_task()
        if self._output is not None or self._settings.output_field:
            return _as_answer(self._output)
        messages = self._allowed()
        last = [each for each in messages[-1:] if each.role == "assistant"]
        if (structured := self.structured) is not None:
            return last if last and _holds(last[0], structured) else [_said(as_text(structured))]
        if paused:
            return [each for each in last if each.id in self.origins]
        if results := list(itertools.takewhile(lambda each: each.role == "tool", reversed(messages))):
            return [] if self._was_answered else [_returned_directly(each) for each in reversed(results)]
        return self._last_words(messages)

    def _spoken_in_task(self) -> list[GraphMessage]:
        return [each for each in self._last_said if each.role == "assistant" and each.text and not each.calls]

    def _keep(self, node: str, message: GraphMessage) -> None:
        known = self._messages.get(message.id)
        self._messages[message.id] = message
        if known is None or known.text != message.text:
            self.origins[message.id].node = node
        if known is None:
            self._was_answered = self.ends_with_answer
            if self._was_answered and not is_hook(node):  # a structured result was only a step towards it
                self._fields = {key: v for key, v in self._fields.items() if key not in STRUCTURED_KEYS}

    def _last_words(self, messages: list[GraphMessage]) -> list[GraphMessage]:
        """The last answer, with those of the nodes that ran beside its own."""
        spoken = [each for each in messages if each.role == "assistant" and (each.text.strip() or each.files)]
        answers = [each for each in spoken if not each.calls]
        if not answers:  # some graphs pass a worker's report on as a user's message
            return [each for each in messages[-1:] if each.role == "user"] or spoken[-1:]
        if (last := self.origins.get(answers[-1].id)) is None:
            return answers[-1:]
        return [
            each for each in answers if (origin := self.origins.get(each.id)) and origin.step == last.step
        ]

    def _allowed(self) -> list[GraphMessage]:
        """The messages up to the last answer of a node that `nodes` names, if there is one."""
        messages = self.messages
        if self._settings.nodes:
            for number, message in reversed(list(enumerate(messages))):
                node = origin.node if (origin := self.origins.get(message.id)) else None
                is_answer = message.role == "assistant" and not message.calls
                if is_answer and node and self._graph.speakers.may_answer(node):
                    return messages[: number + 1]
        return messages

    def _of_this_turn(self, messages: list[GraphMessage]) -> list[GraphMessage]:
        has_id = self._settings.takes_messages and not self._resumed
        for number, message in reversed(list(enumerate(messages))):
            is_prompt = message.id.startswith(self._prompt_id) if has_id else message.id not in self.origins
            if message.role == "user" and is_prompt:
                return messages[number + 1 :]
        if self._resumed or self._graph.shape.functional:
            return messages
        texts = {message.text for message in self._messages.values() if message.id.startswith("#")}
        return [each for each in messages if each.id in self.origins or each.text in texts]

    def _check_keys(self, values: dict[str, Any]) -> None:
        settings = self._settings
        if self._graph.keys_checked or not values:
            return
        if settings.input_key not in values and not self._graph.shape.functional:
            raise WrongKey("input_key", settings.input_key, values, are_all=False)
        if settings.output_key not in values and settings.needs_output_key:
            raise WrongKey("output_key", settings.output_key, values, are_all=False)


def _as_answer(value: Any) -> list[GraphMessage]:
    """A key's value as the answer. If it is no text, message or conversation, it is given as JSON."""
    return [] if value is None else [_last_reply(value) or _said(as_text(value))]


def _last_reply(value: Any) -> GraphMessage | None:
    last = value[-1] if isinstance(value, list) and value else value
    found = messages_in(last) if isinstance(last, dict) else []
    return found[0] if found and found[0].role == "assistant" else None


def _returned_directly(result: GraphMessage) -> GraphMessage:
    """A tool's result only names its files. As the answer, it brings them."""
    has_files = any(map(inline_file, objects(result.fields.get("content"))))
    return GraphMessage(result.id, "assistant", result.fields) if has_files else result


def _said(text: str) -> GraphMessage:
    return GraphMessage("", "assistant", {"content": text})


def _holds(message: GraphMessage, value: Any) -> bool:
    try:
        return bool(msgspec.json.decode(message.text) == value)
    except (msgspec.DecodeError, RecursionError):
        return False
