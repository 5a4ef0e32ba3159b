"""Interrupts as pauses, and answers as the values that resume them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from adapter.engines.connectors.langgraph import reviews
from adapter.engines.toolkit.loose_json import Json, as_object, json_in
from adapter.engines.toolkit.reply_schema import Filled, constrains, fill, offered_words
from adapter.model.events import Pause, ToolCall, arguments_text
from adapter.model.turn import Answer

BREAKPOINT = "breakpoint"
QUESTION_KEYS = ("question", "message", "prompt", "description", "instruction")


def pauses(interrupts: list[Json], waiting: list[ToolCall]) -> list[Pause]:
    """The pauses of the interrupts, or of a breakpoint if there is none. `waiting` calls have no result."""
    if not interrupts:
        return [Pause(BREAKPOINT, "continue", token={"kind": BREAKPOINT, "call_waits": bool(waiting)})]
    found: list[Pause] = []
    unmatched = list(waiting)
    for interrupt in interrupts:
        value, schema = interrupt.get("value"), schema_of(interrupt)
        token = {"interrupt": interrupt["id"], "call_waits": bool(waiting), "kind": None}
        if "reviewConfigs" in as_object(value):
            token["javascript"] = True
        if asked := reviews.reviews_in(value, schema):
            found += (_reviewing(each, number, token, unmatched) for number, each in enumerate(asked))
            continue
        question = question_in(value)
        if schema:
            token["schema"] = schema
        elif words := offered_words(question, as_object(value).get("options")):
            token["yes"] = words[0]
        call = waiting[0] if len(waiting) == len(interrupts) == 1 else None
        if call and _only_asks(call, value):
            token["asks"] = True
        name, call_id = (call.name, call.id) if call else ("interrupt", None)
        found.append(Pause(interrupt["id"], name, arguments_text(value), question, call_id, token))
    return found


def schema_of(interrupt: Json) -> Json | None:
    schema = interrupt.get("response_schema")
    return schema if constrains(schema) else None


def question_in(value: Any) -> str:
    texts = [value.get(key) for key in QUESTION_KEYS] if isinstance(value, dict) else [value]
    return next((text for text in texts if isinstance(text, str)), "")


class Resume:
    """What a turn's answers tell the graph. An interrupt that is given no value asks again."""

    def __init__(self, answers: Sequence[Answer], text_on_interrupt: str | None) -> None:
        self.values: Json = {}
        """By interrupt."""
        self._answers = answers
        self._taken: set[str] = set()
        by_interrupt: defaultdict[str, list[Answer]] = defaultdict(list)
        for answer in answers:
            if answer.pause.token["kind"] != BREAKPOINT:
                by_interrupt[answer.pause.token["interrupt"]].append(answer)
        for interrupt, its_answers in by_interrupt.items():
            self._answer(interrupt, its_answers, text_on_interrupt)

    @property
    def stays(self) -> bool:
        """A pause that cannot be told "no", such as a breakpoint, is refused by not going on."""
        return not self.values and not all(answer.approve for answer in self._answers)

    @property
    def only_says_false(self) -> bool:
        return bool(self.values) and all(value is False for value in self.values.values())

    @property
    def call_waits(self) -> bool:
        return any(answer.pause.token["call_waits"] for answer in self._answers)

    def takes_text(self, answer: Answer) -> bool:
        return answer.pause.id in self._taken

    def _answer(self, interrupt: str, answers: list[Answer], setting: str | None) -> None:
        is_review = answers[0].pause.token["kind"] in reviews.KINDS
        found = [reviews.decision(each) if is_review else _value(each, setting) for each in answers]
        if len(filled := list(filter(None, found))) < len(answers):
            return
        values = [each.value for each in filled]
        self.values[interrupt] = reviews.resume_value(answers, values) if is_review else values[0]
        self._taken.update(a.pause.id for a, each in zip(answers, filled, strict=True) if each.holds_text)


def _value(answer: Answer, setting: str | None) -> Filled | None:
    """The resume value. With no schema a graph may only test it, and to such a graph "no" is true."""
    token = answer.pause.token
    if schema := token.get("schema") or (token["kind"] and {"type": token["kind"]}):
        return fill(schema, answer)
    if (
        answer.approve is None
        and setting != "refuse"
        and isinstance(given := json_in(answer.text), dict | list)
    ):
        return Filled(given, True)
    is_open = answer.approve is None and not setting and (token.get("asks") or not token["call_waits"])
    if answer.typed and answer.text and (is_open or setting == "resume"):
        return Filled(answer.text, True)
    return Filled(token.get("yes", True) if answer.approve else False)


def _only_asks(call: ToolCall, value: Any) -> bool:
    """Whether the call is nothing but a question of the model's, which the interrupt puts to the user."""
    asked = value if isinstance(value, str) else as_object(value).get("question")
    is_question = isinstance(asked, str) and asked.rstrip().endswith(("?", "\uff1f"))
    return is_question and [*as_object(json_in(call.arguments)).values()] == [asked]


def _reviewing(review: reviews.Review, number: int, token: Json, unmatched: list[ToolCall]) -> Pause:
    """A review's pause. Most name no call, so each is matched with the first that is like it."""
    arguments = arguments_text(review.arguments)
    alike = (call for call in unmatched if (call.name, call.arguments) == (review.name, arguments))
    if call := next(alike, None):
        unmatched.remove(call)
    pause_id, call_id = f"{token['interrupt']}-{number}", review.call_id or (call.id if call else None)
    return Pause(pause_id, review.name, arguments, review.question, call_id, token | review.token)
