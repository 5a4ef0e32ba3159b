"""Keeps what an engine must get back unchanged, though the store may hold it only redacted.

That is a connector's memo, and a call that waits: some engines keep nothing, and run the call that is sent
back to them. Each original is stored encrypted, beside its redacted form.
"""

import dataclasses
from typing import Any

import msgspec
import structlog

from adapter.model.events import Done, FunctionCall, Pause, ToolCall, ToolResult
from adapter.model.outlet import Outlet, Settled
from adapter.model.run_state import RunState
from adapter.model.turn import Message, Turn
from adapter.rules.sealing import Seals
from adapter.turns.stage import Stage

log = structlog.get_logger()
Waiting = ToolCall | Pause | FunctionCall
Name = tuple[type, str]
SEALED = "adapter.sealed"
_decode = msgspec.json.Decoder(list[Waiting]).decode


class KeepingOriginals(Outlet):
    """Comes before the rules' outlets, which note in `changed` what they have changed."""

    def __init__(self, onward: Outlet, changed: set[Name], seals: Seals, state: RunState) -> None:
        super().__init__(onward)
        self._changed, self._seals, self._state = changed, seals, state
        self._waiting: dict[Name, Waiting] = {}

    def add(self, entry: Settled) -> None:
        if type(entry) is not str:
            if isinstance(entry, Waiting):
                self._waiting[type(entry), entry.id] = entry
            elif isinstance(entry, ToolResult):
                self._waiting.pop((ToolCall, entry.id), None)
        self.onward.add(entry)

    async def memo_to_store(self, value: Any) -> Any:
        stored = await self.onward.memo_to_store(value)
        return value if stored == value else {SEALED: self._sealed(value), "redacted": stored}

    async def finish(self, done: Done) -> Done:
        done = await self.onward.finish(done)
        if originals := [entry for name, entry in self._waiting.items() if name in self._changed]:
            self._state.sealed = self._sealed(originals)
        return done

    def _sealed(self, value: Any) -> list[str]:
        return self._seals.seal(self._state.key, msgspec.json.encode(value))


class Originals(Stage):
    """Is in force with or without rules, since what a rule has changed can outlast it."""

    def __init__(self, seals: Seals) -> None:
        self._seals = seals

    def restore(self, turn: Turn, sealed: list[str]) -> None:
        turn.memo = self._memo(turn, turn.memo)
        if turn.fork:
            turn.fork = dataclasses.replace(turn.fork, memo=self._memo(turn, turn.fork.memo))
        if sealed and (data := self._open(turn, sealed)):
            _restore_calls(turn, {(type(each), each.id): each for each in _decode(data)})
        elif sealed:  # the action would run with other arguments than it was meant to
            turn.answers = tuple(dataclasses.replace(it, approve=False, is_bare=False) for it in turn.answers)

    def _memo(self, turn: Turn, stored: Any) -> Any:
        if not (isinstance(stored, dict) and SEALED in stored):
            return stored
        data = self._open(turn, stored[SEALED])
        return msgspec.json.decode(data) if data else stored["redacted"]

    def _open(self, turn: Turn, sealed: list[str]) -> bytes | None:
        if (data := self._seals.open(sealed)) is None:
            log.warning("original_unreadable", response_id=turn.response_id)
        return data


def _restore_calls(turn: Turn, originals: dict[Name, Any]) -> None:
    def with_token(call: FunctionCall) -> FunctionCall:
        """The caller has run it with the arguments that it was given."""
        return msgspec.structs.replace(call, token=originals.get((FunctionCall, call.id), call).token)

    def with_calls(message: Message) -> Message:
        """Each original is taken once, from the end, since engines give an id again."""
        steps = [
            originals.pop((ToolCall, step.id), step) if isinstance(step, ToolCall) else step
            for step in reversed(message.steps)
        ]
        return dataclasses.replace(message, steps=tuple(reversed(steps)))

    turn.answers = tuple(
        dataclasses.replace(it, pause=originals.get((Pause, it.pause.id), it.pause)) for it in turn.answers
    )
    turn.results = tuple(dataclasses.replace(it, call=with_token(it.call)) for it in turn.results)
    turn.abandoned = tuple(map(with_token, turn.abandoned))
    if turn.answers:
        turn.history = tuple(reversed([with_calls(message) for message in reversed(turn.history)]))
