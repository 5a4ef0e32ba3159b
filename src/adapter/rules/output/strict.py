"""Keeps the promise of a strict schema after rules have changed the answer."""

from adapter.engines.answer.structured import json_answer
from adapter.model.events import Done, Pause
from adapter.model.offer import Format
from adapter.model.outlet import Outlet, Settled
from adapter.rules.output.holding import messages_in
from adapter.rules.text.json_text import is_json
from adapter.turns.stage import Draft


class StillStrict(Outlet):
    """Checks the result again: a redacted number is a string, and a redacted value may fit no pattern.

    Such an answer comes whole at the turn's end, so this delays nothing.
    """

    def __init__(self, onward: Outlet, wanted: Format, draft: Draft) -> None:
        super().__init__(onward)
        self._wanted, self._draft = wanted, draft
        self._is_paused = False
        self._held: list[Settled] = []

    def add(self, entry: Settled) -> None:
        self._is_paused |= type(entry) is Pause
        if self._held or type(entry) is str:
            self._held.append(entry)
        else:
            self.onward.add(entry)

    async def finish(self, done: Done) -> Done:
        draft, text = self._draft, "".join(messages_in(self._held))
        if is_json(text) and not (done.reason or self._is_paused):
            await json_answer(self._wanted, text, draft.agent.checkers, draft.request.caller.key)
        for entry in self._held:
            self.onward.add(entry)
        return await self.onward.finish(done)
