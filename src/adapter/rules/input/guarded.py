"""The stage of one rule that asks a guard about a request."""

import dataclasses
from collections.abc import Iterable

from adapter.engines.agent import Agent
from adapter.expressions.language import Scope
from adapter.model.errors import ApiError
from adapter.model.request import Caller
from adapter.model.run_state import RunState
from adapter.rules import facts
from adapter.rules.guards.guard import UNAVAILABLE, Judged, Unavailable
from adapter.rules.guards.protocol import Said, Verdict
from adapter.rules.input import words
from adapter.rules.input.earlier import as_prompts, leave_out, leave_out_outputs
from adapter.rules.rule import Rule
from adapter.turns.aside import aside_if
from adapter.turns.background import Background
from adapter.turns.stage import Draft, PlanAgain, Stage


@dataclasses.dataclass(frozen=True, slots=True)
class _Texts:
    own: list[Said]
    earlier: dict[int, list[Said]]
    """By the place of their message in the history."""
    outputs: list[Said]
    """Those of the caller's tools, if a message follows them."""

    @property
    def all_earlier(self) -> list[Said]:
        return [said for message in (*self.earlier.values(), self.outputs) for said in message]


class Guarded(Stage):
    def __init__(self, rule: Rule, background: Background) -> None:
        assert rule.guard
        self._rule, self._guard = rule, rule.guard
        self._background = background
        self.headers_read = rule.headers_read

    def as_stored(self, text: str, caller: Caller, agent: Agent) -> str:
        return self._guard.memory.rewritten(caller, agent.name, text) if self._rule.enforced else text

    async def consult(self, draft: Draft) -> None:
        rule = self._rule
        if not rule.covers_turn(draft):
            return
        texts = await aside_if(draft.is_large, self._texts, draft)
        if not rule.enforced:
            self._background.start(self._audit(draft, texts, draft.known.setdefault(self, {})))
            return
        is_first_plan, draft.has_waited = self not in draft.known, True
        verdicts = await self._verdicts(draft, texts, draft.known.setdefault(self, {}))
        if any(verdicts[said].blocked for said in texts.own):
            rule.fired(draft, "input")
            raise rule.refusal()
        if refused := [at for at, its in texts.earlier.items() if any(verdicts[it].blocked for it in its)]:
            raise leave_out(draft, dict.fromkeys(refused, rule))
        if any(verdicts[said].blocked for said in texts.outputs):
            raise leave_out_outputs(draft, rule)
        new = {said: text for said, (_, text) in verdicts.items() if text is not None}
        if is_first_plan and not new.keys().isdisjoint(texts.all_earlier):
            raise PlanAgain(())  # `as_stored` knows more now, so the history may be known as a thread's
        if new:
            rule.fired(draft, "input")
            await aside_if(draft.is_large, _rewrite, draft, new, texts.earlier)

    def start(self, draft: Draft, state: RunState) -> None:
        draft.known.pop(self, None)  # it holds the texts as they came

    def _texts(self, draft: Draft) -> _Texts:
        rule, trial, found = self._rule, dataclasses.replace(draft), list[Said]()

        def note(kind: words.Kind, text: str) -> str:
            if kind != "data" and text and not text.isspace():
                found.append(Said(kind, text))
            return text

        holds = rule.holds(draft, "input", Scope(facts.of_the_turn(draft, rule.reads)))
        earlier = {}
        for index in range(len(draft.history)) if holds else as_prompts(rule, draft):
            trial.history = [draft.history[index]]
            words.change_history(trial, note, [0])
            earlier[index], found = found, []
        if holds:
            words.change_turn(trial, note)
        outputs = [said for said in found if said.role == "tool" and draft.has_earlier_outputs]
        return _Texts([said for said in found if not (outputs and said.role == "tool")], earlier, outputs)

    async def _verdicts(self, draft: Draft, texts: _Texts, known: Judged) -> Judged:
        """A request that is planned again asks only about what is new to it."""
        own, earlier = ([it for it in each if it not in known] for each in (texts.own, texts.all_earlier))
        known |= dict.fromkeys([*own, *earlier], Verdict())
        try:
            known |= await self._guard.on_request(draft, own, earlier)
        except Unavailable:
            if self._rule.enforced:
                message = f"The guard of the rule `{self._rule.settings.name}` gave no verdict. Try again."
                raise ApiError(503, UNAVAILABLE, message, headers={"retry-after": "1"}) from None
        return known

    async def _audit(self, draft: Draft, texts: _Texts, known: Judged) -> None:
        if any(verdict != Verdict() for verdict in (await self._verdicts(draft, texts, known)).values()):
            self._rule.fired(draft, "input")


def _rewrite(draft: Draft, new: dict[Said, str], earlier: Iterable[int]) -> None:
    def change(kind: words.Kind, text: str) -> str:
        return text if kind == "data" else new.get(Said(kind, text), text)

    words.change_history(draft, change, earlier)
    words.change_turn(draft, change)
