"""ag-ui-langgraph. Its interrupts are a graph's own, and mean what they do on LangGraph's Agent Server."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from adapter.engines.connectors.ag_ui.dialects.plain import Course, Dialect, Resume, Withdrawal
from adapter.engines.connectors.ag_ui.shapes import Interrupt, Sent
from adapter.engines.connectors.langgraph import interrupts as graph
from adapter.engines.connectors.langgraph.users_turn import invites_message
from adapter.engines.toolkit.loose_json import Json, as_object, json_in, objects, string
from adapter.model.events import Pause, as_text
from adapter.model.turn import Answer, Attachment

_NO_ID = "interrupt"
"""Stands for an interrupt's id where the server sends no raw events. It then takes one value at a time."""


class LangGraph(Dialect):
    name = "langgraph"
    keeps_state = True

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        self._interrupts: dict[str, Json] = {}
        self._at_breakpoint = self._has_stepped = False

    @staticmethod
    def recognises(sent: Sent) -> bool:
        match sent:
            case Sent(type="RAW", event={"event": "on_chain_start", "run_id": _}):
                return True
            case Sent(type="STATE_SNAPSHOT", snapshot={"messages": [{"type": "human"}, *_]}):
                return True
            case Sent(type="RUN_FINISHED", outcome={"interrupts": [{"metadata": {"langgraph": _}}, *_]}):
                return True
        return sent.type == "CUSTOM" and sent.name == "on_interrupt"

    def has_forgotten(self, sent: Sent) -> bool:
        """A resume on a lost thread starts the graph with no messages."""
        match sent.event:
            case {"event": "on_chain_start", "metadata": {"langgraph_node": _}} if not self._has_stepped:
                self._has_stepped = True
                return as_object(as_object(sent.event.get("data")).get("input")).get("messages") == []
        return False

    def translate(self, sent: Sent) -> Iterable[Sent | Withdrawal]:
        match sent:
            case Sent(type="CUSTOM", name="on_interrupt"):
                whole = as_object(json_in(bytes(sent.raw_event).decode()))
                value = json_in(as_text(sent.value))
                guess = {"id": _NO_ID, "value": value if isinstance(value, dict | list) else sent.value}
                interrupt = whole if {"id", "value"} <= whole.keys() else guess
                self._interrupts.setdefault(string(interrupt["id"]), interrupt)
            case Sent(type="RAW", event={"parent_ids": [], "data": {"chunk": [_, {"__interrupt__": []}]}}):
                self._at_breakpoint = True
            case Sent(type="STATE_SNAPSHOT", snapshot={"tools": _, **rest}):
                return (replace(sent, snapshot=rest),)  # the caller's tools hold for one turn only
        return (sent,)

    def writer(self, sent: Sent, step: str) -> tuple[str, bool]:
        """A model that a tool or a middleware calls is streamed like the agent's own."""
        metadata = as_object(as_object(json_in(bytes(sent.raw_event).decode())).get("metadata"))
        path = string(metadata.get("langgraph_checkpoint_ns")) or step
        nodes = [each.partition(":")[0] for each in path.split("|")]
        return "/".join(nodes), any(node == "tools" or "Middleware" in node for node in nodes)

    def pauses(self, interrupts: list[Interrupt]) -> list[Pause]:
        if any("langgraph" not in as_object(each.metadata) for each in interrupts):
            return super().pauses(interrupts)  # a subclass of the server maps them in its own way
        own = self._own(interrupts)
        if not (own or self._at_breakpoint):
            return []
        waiting = self.course.calls.unanswered()
        pauses = graph.pauses(own, waiting)
        if not own and len(waiting) == 1:
            [call] = waiting
            pauses = [replace(pauses[0], name=call.name, arguments=call.arguments, call_id=call.id)]
        return [replace(each, token=each.token | {"command": True}) for each in pauses]

    def users_turn(self, interrupts: list[Interrupt]) -> str | None:
        match self._own(interrupts):
            case [one] if self.course.said and one["value"] and not self.course.calls.unanswered():
                return one["id"] if invites_message(one) else None
        return None

    @classmethod
    def resume(cls, answers: Sequence[Answer]) -> Resume | None:
        if not answers[0].pause.token.get("command"):
            return super().resume(answers)
        decided = graph.Resume([each for answer in answers for each in _described(answer)], None)
        if decided.stays:
            return None
        resume = _command(decided.values)
        resume.taken = {a.pause.id for a in answers if any(map(decided.takes_text, _described(a)))}
        return resume

    @classmethod
    def next_message(cls, interrupt_id: str, text: str, files: Sequence[Attachment]) -> Resume | None:
        return None if files else _command({interrupt_id: text})

    def _own(self, interrupts: list[Interrupt]) -> list[Json]:
        """The interrupts as the graph raised them, from custom events, from the outcome, or from both."""
        told = {
            each.id: {"id": each.id, "value": told.get("raw"), "response_schema": each.response_schema}
            for each in interrupts
            for told in objects([as_object(each.metadata).get("langgraph")])
        }
        found = [self._interrupts.get(name, each) for name, each in told.items()]
        return [_with_schema(each) for each in found or self._interrupts.values()]


def _with_schema(interrupt: Json) -> Json:
    """A graph that is written for AG-UI puts the schema in the interrupt's value."""
    value = as_object(interrupt["value"])
    schema = interrupt.get("response_schema") or value.get("responseSchema") or value.get("response_schema")
    return interrupt | {"response_schema": schema}


def _described(answer: Answer) -> Iterator[Answer]:
    """Gives an answer's pause its kind, as a stored one may hold nothing but its interrupt's value."""
    if "kind" in answer.pause.token:
        yield answer
        return
    for pause in graph.pauses([{"id": _NO_ID, "value": json_in(answer.pause.arguments)}], []):
        yield dataclasses.replace(answer, pause=pause)


def _command(values: Json) -> Resume:
    """Resumes by a command, since the protocol's `resume` gives the graph a wrapper, which is always true."""
    return Resume(props={"command": {"resume": values.get(_NO_ID, values)}}, messages=[])
