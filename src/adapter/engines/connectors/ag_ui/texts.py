"""The assistant's messages in one run, as its events write them and as a snapshot then has them."""

import itertools
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from adapter.engines.toolkit.same_words import squeezed
from adapter.model.events import Event, Text, WholeText


@dataclass(slots=True)
class _Passage:
    """A message, or a stretch of one: some servers go on under the same id after a tool call."""

    id: str | None
    name: str
    step: str = ""
    tentative: bool = False
    deltas: list[str] = field(default_factory=list)
    repeated: int | None = None
    """Once it has been started anew, how many of its deltas have come a second time."""

    @property
    def text(self) -> str:
        return "".join(self.deltas)

    def more(self, delta: str) -> Text:
        self.deltas.append(delta)
        return Text(delta, self.name, self.tentative, self.step)

    def ended(self) -> WholeText:
        return WholeText(self.name, tentative=self.tentative)


class Texts:
    def __init__(self, run: str, writer: Callable[[], tuple[str, bool]]) -> None:
        """`run` is unique in the turn. `writer` gives a new passage's step, and whether it is tentative."""
        self._writer = writer
        self._names = (f"{run}-{number}" for number in itertools.count())
        self._passages: list[_Passage] = []
        self._open: dict[str | None, _Passage] = {}
        self._newest: _Passage | None = None
        """The last passage, unless a tool call has come since."""
        self._reply_start = 0

    def __len__(self) -> int:
        return len(self._passages)

    def start(self, its_id: str | None) -> None:
        if self._newest and self._newest.id == its_id and its_id not in self._open:
            self._newest.repeated = 0

    def more(self, its_id: str | None, delta: str) -> list[Event]:
        if (passage := self._open.get(its_id)) is None:
            if not (self._newest and self._newest.id == its_id):
                self._newest = _Passage(its_id, next(self._names), *self._writer())
                self._passages.append(self._newest)
            passage = self._open[its_id] = self._newest
        if (count := passage.repeated) is not None:
            if passage.deltas[count : count + 1] == [delta]:
                passage.repeated = count + 1
                return []
            delta = self._no_repeat(passage) + delta
        return [passage.more(delta)]

    def end(self, its_id: str | None) -> list[Event]:
        if (passage := self._open.pop(its_id, None)) is None:
            return []
        if passage.repeated != len(passage.deltas) and (rest := self._no_repeat(passage)):
            return [passage.more(rest), passage.ended()]
        passage.repeated = None
        return [passage.ended()]

    def end_all(self) -> list[Event]:
        return [event for its_id in list(self._open) for event in self.end(its_id)]

    def before_call(self, parent: str | None) -> list[Event]:
        """A call ends its own message. One that names none belongs to the only one that is open."""
        self._newest = None
        return self.end_all() if parent is None and len(self._open) == 1 else self.end(parent)

    def next_reply(self) -> None:
        self._reply_start = len(self._passages)

    def withdraw_reply(self) -> list[Event]:
        """Takes back what has been said since the last tool result."""
        gone, self._passages[self._reply_start :] = self._passages[self._reply_start :], []
        self._open.clear()
        self._newest = None
        return [WholeText(passage.name, "") for passage in gone]

    def withdraw(self, ids: Container[str | None] | None = None) -> list[Event]:
        """Takes back these messages, or all."""
        gone = [passage for passage in self._passages if ids is None or passage.id in ids]
        self._passages = [passage for passage in self._passages if not (ids is None or passage.id in ids)]
        for passage in gone:
            self._open.pop(passage.id, None)
        self._newest = None
        return [WholeText(passage.name, "") for passage in gone]

    def ended(self) -> int:
        """How many passages have certainly ended."""
        return 0 if self._open else len(self._passages)

    def settle(self, kept: dict[str, str], last: str | None, covered: int) -> list[Event]:
        """Makes the first `covered` passages agree with a snapshot, whose messages `kept` holds by id.

        `last` is the id of the snapshot's last message if that is this run's answer. Only then is the
        snapshot known to be up to date, so that a passage which it lacks has been withdrawn.
        """
        passages = self._passages[:covered]
        said, answer = squeezed("".join(passage.text for passage in passages)), kept[last] if last else ""
        bare_answer = squeezed(answer)
        if last and len(said) >= len(bare_answer) and squeezed("".join(kept.values())).endswith(said):
            return []  # a server may store under other ids, and cut in other places, than it streams
        uses = Counter(passage.id for passage in self._passages)
        texts = {squeezed(text) for text in kept.values()}
        events: list[Event] = []
        for passage in passages:
            bare = squeezed(passage.text)
            if passage.id in kept and uses[passage.id] == 1:
                if bare != squeezed(kept[passage.id]):
                    events.append(WholeText(passage.name, kept[passage.id], passage.tentative))
                answer = "" if passage.id == last else answer
            elif last and bare not in texts:
                events.append(WholeText(passage.name, ""))
            elif bare == bare_answer:
                answer = ""
        return events + self.say(answer)

    def say(self, text: str) -> list[Event]:
        """A message that was not streamed."""
        if not text:
            return []
        self._passages.append(passage := _Passage(None, next(self._names), deltas=[text]))
        return [WholeText(passage.name, text)]

    def _no_repeat(self, passage: _Passage) -> str:
        """The deltas that were taken for a repeat, and were none."""
        count, passage.repeated = passage.repeated, None
        return "".join(passage.deltas[: count or 0])
