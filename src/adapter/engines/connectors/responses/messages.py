"""Finds the message that an event belongs to, and at the end holds the messages against the final output."""

from collections.abc import Iterator
from typing import Any

from adapter.engines.connectors.responses.message import SentMessage, citations_of
from adapter.engines.connectors.responses.prose import Prose
from adapter.engines.connectors.responses.shapes import SentItem, words
from adapter.engines.toolkit.same_words import after, squeezed
from adapter.model.events import Citation, Event, WholeText


class Messages:
    """Servers leave out ids and indexes, change an id with every event, or use one for every message."""

    def __init__(self, *, think_tags: bool) -> None:
        self._think_tags = think_tags
        self._all: list[SentMessage] = []
        self._by_id: dict[str, SentMessage] = {}
        self._by_index: dict[int, SentMessage] = {}
        self._since_call = self._ended = 0

    @property
    def have_text(self) -> bool:
        return any(message.prose.pieces for message in self._all)

    def of(self, id: Any, index: Any) -> SentMessage:
        return self._find(id, index) or self._begin(id, index)

    def of_item(self, item: SentItem, index: Any) -> SentMessage:
        """Where no id tells, another phase is another message."""
        message = self.of(item.id, index)
        if message.done and message.phase and item.phase not in (None, message.phase):
            message = self._begin(item.id, index)
        message.describe(item)
        return message

    def announce(self, id: Any, index: Any) -> SentMessage:
        """Finds or begins a message. An item can be announced after its first delta, and twice."""
        found = self._find(id, index)
        other_id = found and id and found.id and id != found.id
        used_again = found and found.announced and (found.done or found.before_call or other_id or not id)
        if used_again or (other_id and type(index) is not int):
            found = None
        message = found or self._begin(id, index)
        message.announced = True
        return message

    def end_at_call(self) -> Iterator[Event]:
        """Ends the open messages. Not every server does before its next call, which would then wait."""
        for message in self._all[self._since_call :]:
            message.before_call = True
            if not message.done:
                yield from message.more(message.prose.unsure())
                yield from message.end()
        self._since_call = len(self._all)

    def settle(self, items: list[SentItem]) -> list[list[Event]]:
        """Gives the events that make each of the final output's messages so, and then those that remain."""
        finals = [words(item.content) for item in items]
        if not finals:
            return [[event for message in self._all for event in _last_word(message)]]
        whole = squeezed("".join(finals))
        said = [(message, text) for message in self._all if (text := message.prose.text).strip()]
        if len(said) > len(finals):  # an agent's final output often leaves out its words before a call
            said = [(each, text) for each, text in said if not each.before_call or squeezed(text) in whole]
        kept: dict[int, SentItem] = {}
        for at, final in enumerate(finals):
            # A message that was taken for a repeat cannot be put in before those that were shown after it.
            repeats = at and final == finals[at - 1] and len(kept) < len(said)
            if not repeats or said[len(kept)][1].startswith(final):
                kept[at] = items[at]
        *steps, withdrawn = self._reconcile(said, list(kept.values()))
        by_place = dict(zip(kept, steps, strict=True))
        return [*(by_place.get(at, []) for at in range(len(finals))), withdrawn]

    def _reconcile(self, said: list[tuple[SentMessage, str]], finals: list[SentItem]) -> list[list[Event]]:
        withdrawn: list[Event] = []
        whole = squeezed("".join(words(final.content) for final in finals))
        start = squeezed("".join(text for _, text in said))
        if len(said) != len(finals) and whole.startswith(start):  # the same words, divided in another way
            steps = list(self._beyond(len(start), finals, said))
        else:
            steps = [message.become(final) for (message, _), final in zip(said, finals, strict=False)]
            steps += [self._new(final) for final in finals[len(said) :]]
            withdrawn = [WholeText(message.name, "") for message, _ in said[len(finals) :]]
        return [*steps, withdrawn]

    def _beyond(
        self, count: int, finals: list[SentItem], said: list[tuple[SentMessage, str]]
    ) -> Iterator[list[Event]]:
        cited = {source for message, _ in said for source in message.sources}
        for at, final in enumerate(finals):
            text = words(final.content)
            if count <= 0:
                yield self._new(final)
            elif at < len(said) and said[at][1] == text:
                yield said[at][0].become(final)
            else:  # its spans count in a text that no message has
                more = said[-1][0].more(rest) if (rest := after(text, count)).strip() else []
                sources = dict.fromkeys((each.url, each.title) for each in citations_of(final))
                yield [*more, *(Citation(*source) for source in sources if source not in cited)]
            count -= len(squeezed(text))

    def _new(self, final: SentItem) -> list[Event]:
        """Begins a message after all that is open, and ends those."""
        ends = [event for message in self._all[self._ended :] if not message.done for event in message.end()]
        message = self._begin(None, None)
        self._ended = len(self._all)
        return [*ends, *message.become(final)]

    def _find(self, id: Any, index: Any) -> SentMessage | None:
        by_index = self._by_index.get(index) if type(index) is int else None
        if type(id) is str and (by_id := self._by_id.get(id)):
            return by_index if by_index and by_index.id == id else by_id
        found = by_index
        if not found and len(self._all) > self._since_call:
            last = self._all[-1]
            found = last if type(index) is not int or type(last.index) is not int else None
        # After its end, another id is another message. With no id at all, `Prose` tells what is late.
        return None if found and found.done and id and found.id else found

    def _begin(self, id: Any, index: Any) -> SentMessage:
        before = self._all[-1].prose.text if len(self._all) > self._since_call else ""
        message = SentMessage(f"message {len(self._all)}", Prose(before), id, index, self._think_tags)
        self._all.append(message)
        if id and type(id) is str:
            self._by_id[id] = message
        if type(index) is int:
            self._by_index[index] = message
        return message


def _last_word(message: SentMessage) -> list[Event]:
    if message.prose.correction is not None:
        return message.become(message.item or SentItem(content=message.prose.correction))
    return [*message.more(message.prose.unsure()), *message.cite_held()]
