"""An approved action runs with its real arguments, though the store and the caller have them redacted.

Some engines keep nothing, and run the call that is sent back to them. So what a rule has changed in a call
that waits is kept with the thread, encrypted, until the next turn.
"""

import dataclasses
from collections.abc import Callable

import msgspec
import structlog

from adapter.model.events import Done, Pause, ToolCall, ToolResult
from adapter.model.outlet import Outlet, Settled
from adapter.model.turn import Message, Turn
from adapter.rules.sealing import Seals
from adapter.turns.stage import Stage

log = structlog.get_logger()
Waiting = ToolCall | Pause
Name = tuple[type, str]
_decode = msgspec.json.Decoder(list[Waiting]).decode


class KeepingOriginals(Outlet):
    """Comes before the rules' outlets, which note in `changed` what they have changed."""

    def __init__(self, onward: Outlet, changed: set[Name], keep: Callable[[list[Waiting]], None]) -> None:
        super().__init__(onward)
        self._changed, self._keep = changed, keep
        self._waiting: dict[Name, Waiting] = {}

    def add(self, entry: Settled) -> None:
        if type(entry) is not str:
            if isinstance(entry, ToolCall | Pause):
                self._waiting[type(entry), entry.id] = entry
            elif isinstance(entry, ToolResult):
                self._waiting.pop((ToolCall, entry.id), None)
        self.onward.add(entry)

    async def finish(self, done: Done) -> Done:
        done = await self.onward.finish(done)
        originals = [entry for name, entry in self._waiting.items() if name in self._changed]
        if originals and any(kind is Pause for kind, _ in self._waiting):
            self._keep(originals)
        return done


class Originals(Stage):
    """Is in force with or without rules, since a pause can outlast the rule that changed it."""

    def __init__(self, seals: Seals) -> None:
        self._seals = seals

    def restore(self, turn: Turn, sealed: list[str]) -> Turn:
        if (data := self._seals.open(sealed)) is None:
            log.warning("approval_unreadable", response_id=turn.response_id)
            refusals = (dataclasses.replace(it, approve=False, is_bare=False) for it in turn.answers)
            return dataclasses.replace(turn, answers=tuple(refusals))
        originals = _decode(data)
        pauses = {each.id: each for each in originals if isinstance(each, Pause)}
        calls = {each.id: each for each in originals if isinstance(each, ToolCall)}
        answers = (dataclasses.replace(it, pause=pauses.get(it.pause.id, it.pause)) for it in turn.answers)
        history = [_with_calls(message, calls) for message in reversed(turn.history)]
        return dataclasses.replace(turn, answers=tuple(answers), history=tuple(reversed(history)))


def _with_calls(message: Message, calls: dict[str, ToolCall]) -> Message:
    """Each original is taken once, from the end, since engines give an id again."""
    steps = [calls.pop(it.id, it) if isinstance(it, ToolCall) else it for it in reversed(message.steps)]
    return dataclasses.replace(message, steps=tuple(reversed(steps)))
