"""Keeps a journal's text equal to the engine's own answer, as the engine writes, edits and withdraws it."""

import time
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from adapter.config.agent import AgentSettings
from adapter.engines.answer.citations import Citations
from adapter.engines.answer.shown_text import ShownText
from adapter.engines.answer.think_tags import ThinkTags
from adapter.engines.errors import AnswerRewritten, EngineError
from adapter.model.events import (
    Break,
    Citation,
    MessageStart,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    WholeText,
)
from adapter.model.journal import Entry, MessageKind
from adapter.model.outlet import Mark, Outlet, TakeBack
from adapter.model.run_state import RunState


@dataclass(slots=True, eq=False)
class _Passage:
    """One message of the answer."""

    name: str
    index: int
    tags: ThinkTags | None
    step: str = ""
    deltas: list[str] = field(default_factory=list)
    shown: int = 0
    """How many of the deltas are in the journal."""
    shown_characters: int = 0
    start: int = 0
    """The mark that was set when its turn to be shown came."""
    message_kind: MessageKind = field(default_factory=MessageKind)
    held: bool = False
    ended: bool = False
    thought: int = 0
    """The characters of its `<think>` block that are in the journal."""


class AnswerKeeper:
    """Shows messages one after another, each as soon as the agent's `answer` setting allows.

    A message is held, or waits for those before it, or is the head, which is being shown, or is past.
    When the engine changes one that was shown, the text from there on is in doubt: it stands if the engine
    says it again. If not, a streamed turn fails, and any other withdraws that text and goes on.
    """

    def __init__(
        self,
        settings: AgentSettings,
        state: RunState,
        outlet: Outlet,
        streamed: bool,
        most_events: int,
        held_steps: Container[str] = (),
    ) -> None:
        """`most_events` bounds the deltas and citations that rewrites make it go over again.

        `held_steps` have had a message taken back before, so `auto` shows theirs only at the turn's end.
        """
        self._state = state
        self._mode = settings.answer
        self._think_tags = settings.think_tags
        self._streamed = streamed
        self._pass_on = outlet.add
        self._repeats_left = most_events
        self._sent = 0  # how many entries it has passed on, which also names its marks
        self._held_steps = held_steps
        self._steps_in_doubt: dict[str, bool] = {}
        self._passages: list[_Passage] = []
        self._by_name: dict[str, _Passage] = {}
        self._head = 0  # the passage that is being shown
        self._flowing: _Passage | None = None  # the last, while its next delta needs no more than appending
        self._in_doubt: ShownText | None = None
        self._waiting: list[Entry] = []  # they would cut the head in two
        self._apart = True  # whether the journal's next text begins a paragraph of its own
        self._message_kind = MessageKind()  # of the journal's last text
        self._citations: Citations[_Passage] = Citations()
        self._mark()

    @property
    def last_message(self) -> tuple[list[str], MessageKind]:
        """The deltas of the last one that has words. To join a long one would hold up other streams."""
        for passage in reversed(self._passages):
            if any(delta and not delta.isspace() for delta in passage.deltas):
                return passage.deltas, passage.message_kind
        return [], MessageKind()

    def hold_all(self) -> None:
        self._mode = "final"

    def start(self, event: MessageStart) -> None:
        if not event.message:
            self._end_unnamed()
        passage = self._by_name.get(event.message) or self._begin(event.message)
        passage.message_kind = MessageKind(event.phase, event.refusal)

    def cite(self, event: Citation) -> None:
        passage = None if event.message is None else self._by_name.get(event.message)
        self._citations.add(event, passage)
        self._cite(first=len(self._citations.waiting) - 1)

    def add(self, entry: Entry | TakeBack) -> None:
        """Records an entry that has no bearing on the text."""
        self._sent += 1
        self._pass_on(entry)

    def between(self, entry: Break | ToolCall | ToolResult) -> None:
        """Records an entry that belongs between messages."""
        if type(entry) is not ToolResult:
            self._end_unnamed()
        self._waiting.append(entry)
        self._show()

    def text(self, event: Text) -> None:
        passage = self._by_name.get(event.message) or self._begin(event.message)
        if passage is self._flowing and not event.tentative and (delta := event.delta):
            passage.deltas.append(delta)
            passage.shown += 1
            passage.shown_characters += len(delta)
            self._sent += 1
            self._pass_on(delta)
            return
        delta = self._spoken(passage, *passage.tags.split(event.delta)) if passage.tags else event.delta
        passage.step = passage.step or event.step
        passage.held = self._holds(passage, event.tentative)
        if delta:
            if passage.index < self._head:
                self._doubt_from(passage.index, {passage.step: True})
            passage.deltas.append(delta)
        self._show()
        is_shown = delta and passage.shown == len(passage.deltas) and passage is self._passages[-1]
        if is_shown and not (passage.tags or self._in_doubt or self._waiting or self._apart):
            self._flowing = passage

    def growth(self, event: WholeText) -> int:
        """How many bytes the event adds to the turn's output. Text that it repeats counts once."""
        if not event.text:
            return 0
        named = self._by_name.get(event.message or "")
        passages = self._passages if event.message is None else [named] if named else []
        known = sum(len("".join(passage.deltas).encode()) for passage in passages)
        if passages and passages[0].thought:  # it stays in the journal, even if the event leaves it out
            known += min(passages[0].thought, len(ThinkTags().split(event.text)[0]))
        return max(len(event.text.encode()) - known, 1)

    def whole(self, event: WholeText) -> None:
        if event.message is None and event.text is None:
            self._end_all(lambda passage: self._holds(passage, event.tentative))
            return
        passage = self._only_passage() if event.message is None else self._by_name.get(event.message)
        if passage is None and not event.text:
            return
        passage = passage or self._begin(event.message or "")
        passage.step = passage.step or event.step
        if event.text is not None:
            self._replace(passage, event.text)
        passage.held, passage.ended = self._holds(passage, event.tentative), True
        self._show()
        if not self._streamed:  # a stream waits, since a retry may yet say the same words
            self._settle_doubt()

    def finish(self) -> None:
        """Shows all that was held, once the turn has ended well."""
        self._end_all(lambda _: False)
        self._steps_in_doubt = dict.fromkeys(self._steps_in_doubt, True)  # no retry came after all
        self._settle_doubt()
        self._cite(last_chance=True)

    def close(self) -> None:
        """Ends every message's text. What is held stays so."""
        for passage in self._passages:
            self._close_tags(passage)

    def say(self, text: str) -> None:
        """Adds a last message of the adapter's own making."""
        if text:
            self._begin("").deltas.append(text)

    def replace_all(self, text: str) -> None:
        """Makes a text the whole answer, which has been held, as one plain message."""
        kept = next((each for each in reversed(self._passages) if "".join(each.deltas) == text), None)
        self._citations.keep_spans_of(kept)
        passage = kept or _Passage("", 0, None, deltas=[text] if text else [])
        passage.index, passage.start = 0, self._mark()
        passage.tags, passage.message_kind = None, MessageKind()
        self._passages, self._by_name, self._head = [passage], {}, 0

    def abandon(self) -> None:
        """Drops held text and takes back withdrawn text, as the turn has not ended well."""
        self._add_waiting()
        if self._in_doubt and not self._in_doubt.stands:
            self.add(TakeBack(self._in_doubt.start))
        self._in_doubt = None

    def _mark(self) -> int:
        self._pass_on(Mark(self._sent))
        return self._sent

    def _holds(self, passage: _Passage, tentative: bool) -> bool:
        if self._mode == "auto":
            return tentative or passage.step in self._held_steps
        return self._mode == "final"

    def _begin(self, name: str) -> _Passage:
        self._end_unnamed()
        passage = _Passage(name, len(self._passages), ThinkTags() if self._think_tags else None)
        self._passages.append(passage)
        self._by_name[name] = passage
        return passage

    def _end_unnamed(self) -> None:
        if passage := self._by_name.pop("", None):
            self._close_tags(passage)
            passage.ended = True

    def _end_all(self, holds: Callable[[_Passage], bool]) -> None:
        self.close()
        for passage in self._passages:
            passage.held, passage.ended = holds(passage), True
        self._show()

    def _only_passage(self) -> _Passage | None:
        """Makes the answer one unnamed passage, and returns it if there is one."""
        if len(self._passages) > 1:
            self._doubt_from(0, {passage.step: True for passage in self._passages if passage.shown})
            self._citations.keep_spans_of(None)
            del self._passages[1:]
        for passage in self._passages:
            passage.name = ""
            self._by_name = {"": passage}
        return self._by_name.get("")

    def _replace(self, passage: _Passage, text: str) -> None:
        if passage.tags:
            passage.tags = ThinkTags()
            thought, text = passage.tags.split(text)
            self._spoken(passage, thought[passage.thought :], text)
        old = "".join(passage.deltas)
        passed = passage.index < self._head
        if text.strip() == old.strip() and (passed or (passage.shown and len(text) <= len(old))):
            return
        is_extended = text.startswith(old.rstrip())
        if passed or passage.shown:
            # A message that is withdrawn half-way has only broken off, which says nothing of later turns.
            is_finished = bool(text or passage.ended or self._waiting) or passage is not self._passages[-1]
            self._doubt_from(passage.index, {passage.step: is_finished} if passed or not is_extended else {})
        if not is_extended:
            self._citations.drop(passage)
        passage.deltas = [text] if text else []

    def _spoken(self, passage: _Passage, thought: str, text: str) -> str:
        if thought:
            passage.thought += len(thought)
            self.add(Reasoning(thought))
        return text

    def _close_tags(self, passage: _Passage) -> None:
        if passage.tags and (text := self._spoken(passage, *passage.tags.close())):
            passage.deltas.append(text)

    def _show(self) -> None:
        """Adds to the journal all that need not wait."""
        self._flowing = None
        while self._head < len(self._passages):
            passage = self._passages[self._head]
            if passage.deltas and passage.held:
                break
            if passage.shown < len(passage.deltas):
                self._show_delta(passage)
            elif passage.ended and self._head + 1 < len(self._passages):
                self._close_tags(passage)
                if passage.shown == len(passage.deltas):
                    self._next_passage()
            elif passage.name and passage.shown and not passage.ended:
                return
            else:
                break
        if self._waiting:
            self._add_waiting()

    def _cite(self, *, first: int = 0, last_chance: bool = False) -> None:
        """Adds the citations whose text is in the journal, before anything can close its message."""
        if self._citations.waiting and not (self._in_doubt and not self._in_doubt.stands):
            shown = [(passage, passage.shown_characters) for passage in self._passages[: self._head + 1]]
            for cited in self._citations.due(shown, self._sent, first, last_chance=last_chance):
                self.add(cited)

    def _next_passage(self) -> None:
        self._cite()
        self._add_waiting()
        self._head += 1
        if self._in_doubt and self._in_doubt.stands:
            self._in_doubt = None
        if self._in_doubt:
            self._in_doubt.next_message()
        self._passages[self._head].start = self._in_doubt.start if self._in_doubt else self._mark()

    def _show_delta(self, passage: _Passage) -> None:
        delta = passage.deltas[passage.shown]
        passage.shown += 1
        passage.shown_characters += len(delta)
        if self._in_doubt:
            rest = self._in_doubt.beyond(delta)
            if rest is None:
                self._withdraw(self._in_doubt)
            elif self._apart:  # the journal has a break there already
                rest = rest.lstrip()
            if not rest:
                return
            delta, self._in_doubt = rest, None
        elif passage.shown == 1:
            if not self._apart:
                self.add(Break())
            if passage.message_kind != self._message_kind:
                self._message_kind = passage.message_kind
                self.add(passage.message_kind)
        self._apart = False
        if self._state.first_delta_seconds is None:
            self._state.first_delta_seconds = time.monotonic() - self._state.started
        self.add(delta)

    def _add_waiting(self) -> None:
        self._cite()
        for entry in self._waiting:
            self._apart |= type(entry) is not ToolResult
            self.add(entry)
        self._waiting.clear()

    def _doubt_from(self, index: int, steps: dict[str, bool]) -> None:
        """Goes back to a passage. What was shown from there on stands only if it is said again.

        `steps` are those whose messages have changed, each with whether its message was finished.
        """
        passages, earlier = self._passages, self._in_doubt
        while index and passages[index - 1].start == passages[index].start:
            index -= 1
        if earlier and not earlier.stands:
            index, end, tail = min(index, earlier.first_message), earlier.first_message, [earlier.text]
            steps = steps | self._steps_in_doubt
        else:
            end, tail = self._head + 1, []
        said = ["".join(passage.deltas[: passage.shown]) for passage in passages[index:end]]
        text = "\n\n".join(filter(None, said + tail))
        self._in_doubt = ShownText(text, passages[index].start, index) if text else None
        self._steps_in_doubt = steps
        self._go_back(index)

    def _go_back(self, index: int) -> None:
        for passage in self._passages[index : self._head + 1]:
            self._repeat(passage.shown)
            passage.shown = passage.shown_characters = 0
        self._head = index

    def _repeat(self, count: int) -> None:
        """Charges entries that are shown again to the turn, and fails it once they are too many."""
        self._repeats_left -= count
        if self._repeats_left < 0:
            raise EngineError("the engine has rewritten its answer more than limits.output_bytes allows")

    def _settle_doubt(self) -> None:
        if self._in_doubt and not self._in_doubt.stands:
            self._withdraw(self._in_doubt)
            self._show()

    def _withdraw(self, shown: ShownText) -> None:
        self._in_doubt = None
        self.add(TakeBack(shown.start))
        if self._streamed:
            finished = [step for step, is_finished in self._steps_in_doubt.items() if is_finished]
            raise AnswerRewritten(finished if self._mode == "auto" else ())
        self._repeat(self._citations.withdrawn_from(shown.start))
        self._apart = shown.start == 0
        self._go_back(shown.first_message)
        self._passages[self._head].start = self._mark()
