"""Reads one run's `messages` and `updates` events, those of its subgraphs too.

Every model call streams its tokens, a router's too. Only those of a node that has the last word are passed
on, and what the graph then keeps confirms, corrects or withdraws them. Other text waits for the end.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from adapter.engines.errors import EngineError
from adapter.engines.finish_reasons import finished
from adapter.engines.langgraph.graph import Graph
from adapter.engines.langgraph.interrupts import pauses
from adapter.engines.langgraph.messages import (
    REMOVE_ALL,
    GraphMessage,
    finish_reason,
    messages_in,
    spoken,
    usage,
)
from adapter.engines.langgraph.request import INSTRUCTIONS_ID
from adapter.engines.langgraph.settings import MESSAGES, LangGraphSettings
from adapter.engines.langgraph.shape import is_harmless_hook
from adapter.engines.langgraph.transcript import STRUCTURED_KEYS, Origin, Transcript
from adapter.engines.link import decode
from adapter.model.events import Done, Event, Failure, Reasoning, Text, ToolCall, WholeText
from adapter.model.turn import Turn

ENDING_CHARACTERS = 64


class _Chunk(msgspec.Struct, gc=False):
    type: str = ""
    id: str | None = None
    content: Any = ""
    additional_kwargs: dict[str, Any] | None = None
    response_metadata: dict[str, Any] | None = None
    usage_metadata: dict[str, Any] | None = None
    tool_call_chunks: msgspec.Raw = msgspec.Raw()
    """JavaScript gives a chunk the type of a whole message, so only this field tells them apart."""


class _Source(msgspec.Struct, gc=False):
    langgraph_node: str = ""
    langgraph_step: int | None = None
    langgraph_path: list[Any] = []
    lc_versions: Any = None
    lc_source: str = ""
    """Set by middleware on a model call of its own."""


@dataclass(slots=True)
class _Call:
    """One model call's stream."""

    is_live: bool
    passage: str = ""
    """Its name in the answer, once it has text there."""
    ending: str = ""
    reason: Any = None


@dataclass(slots=True)
class _Passage:
    name: str
    text: str
    is_aside: bool = False
    """It came with tool calls. It was said, even if the graph later trims it or leaves it in a subgraph."""


_PAIR = msgspec.json.Decoder(tuple[_Chunk, _Source])
_UPDATES = msgspec.json.Decoder(dict[str, Any])


class RunReader:
    def __init__(self, settings: LangGraphSettings, graph: Graph, turn: Turn, names: Iterator[str]) -> None:
        """`names` are for the answer's messages, and must not repeat within a turn."""
        self.dropped_instructions = False
        self._settings = settings
        self._speakers = graph.speakers
        self._resumed = bool(turn.answers)
        self._transcript = Transcript(settings, graph, turn.response_id, resumed=self._resumed)
        self._names = names
        self._numbers = itertools.count()
        self._calls: dict[str, _Call] = {}
        self._streaming: defaultdict[tuple[str, str], dict[str, _Call]] = defaultdict(dict)
        """The live calls of each node whose update is still to come, by its namespace and its name."""
        self._shown: dict[str, _Passage] = {}
        self._outside_messages: list[str] = []
        """Passages that their nodes did not put in `messages`."""
        self._waiting: dict[str, ToolCall] = {}
        self._interrupts: dict[str, dict[str, Any]] | None = None
        self._speaker_was_last = False

    @property
    def is_sound(self) -> bool:
        return not self._waiting and self._interrupts is None

    @property
    def needs_state(self) -> bool:
        """Whether the updates may not tell all: a node can change a message without returning it."""
        if self._settings.output_field or self._transcript.structured is not None:
            return True
        return not (self._speaker_was_last and (self._transcript.ends_with_answer or self._interrupts))

    def message(self, namespace: str, data: bytes) -> list[Event]:
        chunk, source = decode(data, _PAIR)
        is_chunk = chunk.type == "AIMessageChunk" or bool(chunk.tool_call_chunks)
        message_id = chunk.id or f"{namespace}|{source.langgraph_node}|{source.langgraph_step}"
        if (call := self._calls.get(message_id)) is None:
            call = self._begin(message_id, namespace, source, is_chunk=is_chunk)
        elif not is_chunk:
            return []
        events: list[Event] = []
        for event in spoken(chunk.content, chunk.additional_kwargs) if is_chunk else ():
            if type(event) is Text:
                call.is_live = call.is_live and (bool(call.ending) or not self._may_be_data(event.delta))
                call.ending = (call.ending + event.delta)[-ENDING_CHARACTERS:].lstrip()
                if call.is_live:
                    call.passage = call.passage or next(self._names)
                    events.append(Text(event.delta, call.passage))
            elif call.is_live:
                events.append(event)
        if chunk.response_metadata:
            call.reason = finish_reason(chunk.response_metadata) or call.reason
        if chunk.usage_metadata:
            events.append(usage(chunk.usage_metadata))
        return events

    def update(self, namespace: str, data: bytes) -> list[Event]:
        outputs = decode(data, _UPDATES)
        if (outputs.pop("__metadata__", None) or {}).get("cached") and self._resumed:
            return []  # the work of a node that ended before the pause
        if (interrupts := outputs.pop("__interrupt__", None)) is not None:
            self._interrupts = (self._interrupts or {}) | {each["id"]: each for each in interrupts}
        return [event for node, output in outputs.items() for event in self._step(namespace, node, output)]

    def end(self, thread: dict[str, Any] | None) -> Iterator[Event]:
        """`thread` is the server's own record of it, if that was needed and could be read."""
        paused = self._interrupts is not None
        if thread and thread.get("status") == "interrupted" and not paused:
            raise EngineError("the stream ended before it told of the graph's interrupt")
        if thread:
            self._transcript.take_state(thread.get("values"), paused=paused)
        answer = self._transcript.answer(paused=paused)
        yield from self._settle(answer, paused=paused)
        if self._interrupts is not None:
            yield from pauses(list(self._interrupts.values()), list(self._waiting.values()))
        yield Done() if paused else self._outcome(answer)

    def _begin(self, message_id: str, namespace: str, source: _Source, *, is_chunk: bool) -> _Call:
        # Nothing tells which of a node's parallel tasks an update is from.
        is_doubtful = source.langgraph_path[:1] == ["__pregel_push"] and self._speakers.cautious
        is_live = is_chunk and not (is_doubtful or source.lc_source)
        call = _Call(is_live and self._speaks(_path(namespace, source.langgraph_node), source.lc_versions))
        self._calls[message_id] = call
        step = source.langgraph_node if source.langgraph_step is None else source.langgraph_step
        self._transcript.origins.setdefault(message_id, Origin((namespace, step)))
        if call.is_live:
            self._streaming[namespace, source.langgraph_node][message_id] = call
        return call

    def _speaks(self, path: str, versions: Any = None) -> bool:
        return self._speakers.speaks(path, versions, after_answer=self._transcript.ends_with_answer)

    def _may_be_data(self, text: str) -> bool:
        """JSON is a router's verdict, or a structured result that the graph has yet to parse and fill in."""
        return self._speakers.cautious and text.lstrip().startswith("{")

    def _step(self, namespace: str, node: str, output: Any) -> Iterator[Event]:
        path = _path(namespace, node)
        if self._speakers.is_inside_tool(path):
            return
        writes = [
            each for each in (output if isinstance(output, list) else [output]) if isinstance(each, dict)
        ]
        lists = [messages_in(write.get(MESSAGES)) for write in writes]
        messages = [message for each in lists for message in each]
        step = next(self._numbers)
        new = [message for each in lists for message in self._new(each, step)]
        is_structured = any(write.get(key) is not None for write in writes for key in STRUCTURED_KEYS)
        speaks = self._speaks(path) and not is_structured

        streamed = self._streaming.pop((namespace, node), {})
        for message in messages:
            if (call := streamed.get(message.id)) and call.passage:
                self._shown[message.id] = _Passage(call.passage, "", bool(message.calls))
        unsaid = {each.id for each in new if speaks and each.id not in self._shown and self._is_speech(each)}
        unkept = [call for key, call in streamed.items() if call.passage and key not in self._shown]
        spare = unkept.pop(0).passage if unkept and unsaid else ""  # most likely the message is its copy
        has_spoken = any(each.role == "assistant" for each in new)
        yield from self._withdraw(unkept, None if has_spoken else self._kept_elsewhere(unkept, path, writes))
        for message in messages:
            yield from self._correct(message)
        for message in new:
            if speaks and not streamed:
                yield from (event for event in message.spoken if type(event) is Reasoning)
            if message.id in unsaid:
                yield self._say(message, spare)
                spare = ""
            yield from self._tool_events(message)

        if not namespace:
            self._transcript.write(node, writes, messages)
        if not (is_harmless_hook(path) or self._speakers.holds_nodes(path)):
            self._speaker_was_last = speaks and bool(new)
        elif new or (not namespace and messages and messages[-1].id not in self._shown):
            self._speaker_was_last = False

    def _is_speech(self, message: GraphMessage) -> bool:
        text = message.text if message.role == "assistant" else ""
        return bool(text) and not self._may_be_data(text)

    def _new(self, messages: list[GraphMessage], step: int) -> Iterator[GraphMessage]:
        """A subgraph, or a node that returns its whole state, repeats the messages of earlier turns."""
        origins = self._transcript.origins
        prompts = [n for n, each in enumerate(messages) if each.role == "user" and each.id not in origins]
        for number, message in enumerate(messages):
            # The `messages` stream announces a new message, unless it is a dict or comes in a `Command`.
            if prompts:
                is_new = number > prompts[-1] and (not self._resumed or "role" in message.fields)
            else:
                is_new = message.made_by_hand or message.role == "tool"
            if is_new and message.role != "remove":
                message.id = message.id or f"#{step}.{number}"
                origins.setdefault(message.id, Origin(step))
            origin = origins.get(message.id)
            if origin and not origin.is_kept and not message.is_plumbing:
                origin.is_kept = True
                yield message

    def _correct(self, message: GraphMessage) -> Iterator[Event]:
        """Follows a write to a message that has been shown."""
        removes = message.role == "remove"
        self.dropped_instructions |= removes and message.id in (REMOVE_ALL, INSTRUCTIONS_ID)
        passage = self._shown.get(message.id)
        if passage and removes and not passage.is_aside:
            del self._shown[message.id]
            yield WholeText(passage.name, "")
        elif passage and not removes and (message.text != passage.text or not passage.text):
            passage.text = message.text
            yield WholeText(passage.name, passage.text)

    def _kept_elsewhere(self, calls: list[_Call], path: str, writes: list[dict[str, Any]]) -> _Call | None:
        """A node that adds no message may have put a call's text under another key."""
        values = [value for write in writes for value in write.values() if isinstance(value, str)]
        written = [call for call in calls if any(_ends_as(value, call) for value in values)]
        return next(reversed(written or (calls if self._speakers.is_named(path) else [])), None)

    def _withdraw(self, calls: list[_Call], but: _Call | None) -> Iterator[Event]:
        """The last goes first: the end of one passage lets out the next."""
        yield from (WholeText(call.passage, "") for call in reversed(calls) if call is not but)
        if but:
            self._outside_messages.append(but.passage)
            yield WholeText(but.passage)

    def _say(self, message: GraphMessage, name: str) -> WholeText:
        passage = self._shown[message.id] = _Passage(
            name or next(self._names), message.text, bool(message.calls)
        )
        return WholeText(passage.name, passage.text)

    def _tool_events(self, message: GraphMessage) -> Iterator[Event]:
        if message.role == "tool":
            self._waiting.pop((result := message.result).id, None)
            yield result
        for call in message.calls:
            self._waiting[call.id] = call
            yield call

    def _settle(self, answer: list[GraphMessage], *, paused: bool) -> Iterator[Event]:
        """Makes what was shown agree with what the graph has kept, and adds the rest of the answer."""
        is_message = not self._settings.output_field and self._transcript.structured is None
        has_answered = not all(passage.is_aside for passage in self._shown.values())
        if self._settings.nodes and self._outside_messages and is_message and not has_answered:
            return
        kept = {each.id: each for each in (*self._transcript.messages, *answer) if each.role != "user"}
        copies = {each.text: each for each in kept.values() if each.id not in self._shown}
        gone = self._outside_messages if answer else []
        for message_id, passage in list(self._shown.items()):
            if message := kept.get(message_id):
                yield from self._correct(message)
            elif copy := copies.pop(passage.text, None):
                self._shown[copy.id] = self._shown.pop(message_id)
            elif not (passage.is_aside or paused):
                gone.append(self._shown.pop(message_id).name)
        if not paused:
            gone += [
                call.passage for calls in self._streaming.values() for call in calls.values() if call.passage
            ]
        unsaid = [message for message in answer if message.id not in self._shown and message.text]
        latest = max((*gone, *(passage.name for passage in self._shown.values())), key=int, default="")
        spare = latest if unsaid and latest in gone else ""
        yield from (WholeText(name, "") for name in reversed(gone) if name != spare)
        for message in unsaid:
            if not (spare or self._calls.get(message.id, _Call(False)).is_live):
                yield from (event for event in message.spoken if type(event) is Reasoning)
            yield WholeText(spare or next(self._names), message.text)
            spare = ""

    def _outcome(self, answer: list[GraphMessage]) -> Done | Failure:
        """A node that copies a model's text leaves its finish reason behind, so the streams are asked too."""
        last = self._transcript.last
        for message in (*([last] if last and not self._settings.output_field else []), *answer[-1:]):
            if reason := finish_reason(message.metadata):
                return finished(reason)
        text = answer[-1].text if answer else ""
        return finished(next((c.reason for c in reversed(self._calls.values()) if _ends_as(text, c)), None))


def _ends_as(text: str, call: _Call) -> bool:
    return bool(call.ending) and text.rstrip().endswith(call.ending.rstrip())


def _path(namespace: str, node: str) -> str:
    """A namespace is `node:task|node:task`, with a number where a node calls its subgraph again."""
    return ":".join([*(part.partition(":")[0] for part in namespace.split("|") if ":" in part), node])
