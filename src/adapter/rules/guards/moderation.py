"""OpenAI's `POST /moderations`, which other servers speak too. It blocks, and never rewrites."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from adapter.config.guards import ModerationSettings
from adapter.rules.guards.protocol import Protocol, Question, Unclear, Verdict, decoded, endpoint

Value = TypeVar("Value")


class _Result(msgspec.Struct):
    """Mistral sends no `flagged`, and OpenAI sends null for a category that the model does not judge."""

    flagged: bool | None = None
    categories: dict[str, bool | None] | None = None
    category_scores: dict[str, float | None] | None = None


class _Reply(msgspec.Struct):
    results: list[_Result]


class Moderation(Protocol):
    judges_together = False
    most_texts = 32
    longest_text = 2000  # OpenAI has advised pieces of this size, as a longer text is judged less well

    def __init__(self, settings: ModerationSettings) -> None:
        self.url = endpoint(settings.url, "/moderations")
        self._settings = settings

    def body(self, question: Question) -> dict[str, Any]:
        body: dict[str, Any] = {"input": [said.text for said in question.texts]}
        if self._settings.model:
            body["model"] = self._settings.model
        return body

    def verdicts(self, question: Question, reply: bytes) -> list[Verdict]:
        results = decoded(reply, _Reply).results
        if len(results) != len(question.texts):
            raise Unclear(f"the reply has {len(results)} results for {len(question.texts)} texts")
        return [Verdict(blocked=self._blocks(result)) for result in results]

    def _blocks(self, result: _Result) -> bool:
        """Looks up every named category, so that a misspelt one shows at the first call."""
        categories, thresholds = self._settings.categories, self._settings.thresholds
        if not categories and not thresholds:
            return _is_flagged(result)
        hits = [_named(result.category_scores, name, "score") >= least for name, least in thresholds.items()]
        if categories:
            hits += [_named(result.categories, name, "flag") for name in categories if name not in thresholds]
        else:
            raised = {name for name, flag in (result.categories or {}).items() if flag}
            # A flag that no category accounts for is not one that a threshold replaces.
            hits.append(bool(raised - thresholds.keys()) if raised else _is_flagged(result))
        return any(hits)


def _is_flagged(result: _Result) -> bool:
    if result.flagged is not None:
        return result.flagged
    flags = [flag for flag in (result.categories or {}).values() if flag is not None]
    if not flags:
        raise Unclear("a result has no flags")
    return any(flags)


def _named(values: Mapping[str, Value | None] | None, category: str, what: str) -> Value:
    value = (values or {}).get(category)
    if value is None:
        raise Unclear(f"a result has no {what} for the category `{category}`")
    return value
