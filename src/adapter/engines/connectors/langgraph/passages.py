"""The graph's messages that are in the answer, and the events that keep it in step with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from adapter.engines.connectors.langgraph.messages import GraphMessage
from adapter.model.events import Citation, Event, Reasoning, WholeText


@dataclass(slots=True)
class _Shown:
    name: str
    text: str
    is_aside: bool = False
    """It came with tool calls. It was said, even if the graph later trims it or leaves it in a subgraph."""
    cited: set[Citation] = field(default_factory=set)

    def cite(self, message: GraphMessage) -> list[Citation]:
        """The message's citations that have not been given yet."""
        new = [each for each in dict.fromkeys(message.citations(self.name)) if each not in self.cited]
        self.cited.update(new)
        return new


class Passages:
    """By the id of the graph's message. Each has a name in the answer, from `names`, which count upwards."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self._shown: dict[str, _Shown] = {}

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._shown

    @property
    def has_answer(self) -> bool:
        return not all(passage.is_aside for passage in self._shown.values())

    def adopt(self, message: GraphMessage, name: str) -> None:
        """Notes that the text streamed under this name is the message's."""
        self._shown[message.id] = _Shown(name, "", bool(message.calls))

    def say(self, message: GraphMessage, name: str, step: str) -> list[Event]:
        """Says a message whole. With a `name`, it takes the place of the text that has it."""
        passage = _Shown(name or next(self.names), message.text, bool(message.calls))
        self._shown[message.id] = passage
        return [WholeText(passage.name, passage.text, step=step), *passage.cite(message)]

    def correct(self, message: GraphMessage) -> Iterator[Event]:
        """Follows a write to a message, if it has been shown."""
        if (passage := self._shown.get(message.id)) is None:
            return
        if message.role == "remove":
            if not passage.is_aside:
                del self._shown[message.id]
                yield WholeText(passage.name, "")
            return
        if message.text != passage.text or not passage.text:
            if not message.text.startswith(passage.text.rstrip()):  # its citations go with the old text
                passage.cited.clear()
            passage.text = message.text
            yield WholeText(passage.name, passage.text)
        yield from passage.cite(message)

    def follow(self, kept: dict[str, GraphMessage], *, paused: bool) -> tuple[list[Event], list[str]]:
        """The events that make each agree with what the graph has kept, and the names of those it has not."""
        events: list[Event] = []
        gone = []
        copies = {each.text: each for each in kept.values() if each.id not in self._shown}
        for message_id, passage in list(self._shown.items()):
            if message := kept.get(message_id):
                events += self.correct(message)
            elif copy := copies.pop(passage.text, None):
                self._shown[copy.id] = self._shown.pop(message_id)
                events += passage.cite(copy)
            elif not (passage.is_aside or paused):
                gone.append(self._shown.pop(message_id).name)
        return events, gone

    def is_last(self, name: str) -> bool:
        """Whether no message that still stands comes after that text."""
        return all(int(passage.name) <= int(name) for passage in self._shown.values())


def thoughts(message: GraphMessage) -> Iterator[Reasoning]:
    return (event for event in message.spoken if type(event) is Reasoning)
