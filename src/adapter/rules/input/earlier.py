"""What a client sends again as history. A rule does to each message what it did when that was the prompt."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from adapter.expressions.language import ExpressionError, Scope
from adapter.model.errors import ApiError
from adapter.model.memory import memory_of
from adapter.model.transcript import ThreadMessage
from adapter.rules import facts
from adapter.rules.hits import LEAVE_OUT
from adapter.rules.rule import Rule
from adapter.turns.stage import Draft, PlanAgain, Stage

# An earlier message is judged with so many of those before it as its history, which keeps the work linear.
HISTORY_SEEN = 8
# The turn's other facts are read again for each message.
MOST_BYTES_REREAD = 256 << 20
_OF_THE_PROMPT = frozenset({"prompt", "attachments"})


class RefusedEarlier(Stage):
    """Finds what was refused before, by running the rules on it again: a refusal stores nothing.

    It comes before the rules' own stages, so that none of them refuses the request for such a message.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules: list[Rule] = []
        changing, follow_prompt = [], set(_OF_THE_PROMPT)
        for rule in (rule for rule in rules if rule.enforced and not rule.guard):
            depends = not follow_prompt.isdisjoint(rule.reads)
            if not rule.settings.reject:
                changing.append(rule)
                follow_prompt |= {"vars", "extra_fields"} if depends and rule.change else set()
            elif depends:
                self._rules += (*changing, rule)
                changing = []
        self._reads = frozenset().union(*(rule.reads for rule in self._rules))

    def __bool__(self) -> bool:
        return bool(self._rules)

    def apply(self, draft: Draft) -> None:
        if not (draft.history or draft.has_earlier_outputs):
            return
        rules = [rule for rule in self._rules if rule.covers_turn(draft)]
        refused: dict[int, Rule] = {}
        for index, trial in _trials(draft, self._reads, refused) if rules else ():
            if rule := self._refusing(rules, trial):
                refused[index] = rule
        if refused:
            raise leave_out(draft, refused)
        if draft.has_earlier_outputs:
            trial = _as_turn(draft, ThreadMessage("user", ""), ())
            trial.outputs = draft.outputs
            if rule := self._refusing(rules, trial):
                raise leave_out_outputs(draft, rule)

    def _refusing(self, rules: list[Rule], trial: Draft) -> Rule | None:
        for rule in rules:
            scope = Scope(facts.of_the_turn(trial, rule.reads))
            try:
                if rule.when and not rule.when.holds(scope):
                    continue
                if rule.redaction:
                    trial.prompt = rule.redaction.text(trial.prompt)
                    trial.outputs = list(map(rule.redaction.text, trial.outputs))
                elif rule.change:
                    rule.change(trial, scope)
                else:
                    return rule
            except ExpressionError:
                return rule if rule.reads & _OF_THE_PROMPT else None
        return None


def as_prompts(rule: Rule, draft: Draft) -> list[int]:
    """Where the history has a user's message for which `when` holds, or fails, if that is the prompt."""
    found = []
    for index, trial in _trials(draft, rule.reads, ()) if rule.reads & _OF_THE_PROMPT else ():
        try:
            if rule.when and rule.when.holds(Scope(facts.of_the_turn(trial, rule.reads))):
                found.append(index)
        except ExpressionError:
            found.append(index)
    return found


def leave_out(draft: Draft, refused: dict[int, Rule]) -> PlanAgain:
    """Has the turn planned without these messages, and without any refusal that a chat UI kept after one."""
    sent, echoes = draft.sent_history, []
    for index, rule in refused.items():
        rule.fired(draft, "input", LEAVE_OUT)
        after = sent[index + 1 : index + 2]
        echoes += [it for it in after if it.role == "assistant" and rule.message and rule.message in it.text]
    return PlanAgain(message.gist for message in (*map(sent.__getitem__, refused), *echoes))


def leave_out_outputs(draft: Draft, rule: Rule) -> PlanAgain:
    """The calls that they answer are then abandoned, as by any message."""
    rule.fired(draft, "input", LEAVE_OUT)
    return PlanAgain((), outputs=True)


def _trials(draft: Draft, reads: frozenset[str], refused: Collection[int]) -> Iterator[tuple[int, Draft]]:
    """Each of the user's earlier messages as a turn. `refused` may grow meanwhile."""
    if not (count := sum(said.role == "user" for said in draft.history)):
        return
    others = facts.of_the_turn(draft, reads - _OF_THE_PROMPT - {"history"})
    if count * memory_of([others.get(name) for name in reads]) > MOST_BYTES_REREAD:
        message = "The history is too long for the rules to check. Send `previous_response_id` in its place."
        raise ApiError(413, "request_too_large", message, "input")
    before: list[ThreadMessage] = []
    for index, said in enumerate(draft.history):
        if said.role == "user":
            yield index, _as_turn(draft, said, before[-HISTORY_SEEN:])
        if index not in refused:
            before.append(replace(said, files=()))


def _as_turn(draft: Draft, said: ThreadMessage, history: Sequence[ThreadMessage]) -> Draft:
    return dataclasses.replace(
        draft,
        prompt=said.text,
        attachments=said.files,
        history=list(history),
        outputs=[],
        reasons=[],
        added_instructions=[],
    )
