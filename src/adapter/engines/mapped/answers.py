"""A person's replies to a turn's pauses, as a mapping's templates see them."""

from collections.abc import Sequence
from typing import Any

from adapter.model.turn import Answer

MEMBERS = ("id", "approve", "text", "typed", "further_words", "token")
OWN_TOKEN = "mapping"
"""The key of a pause's token that holds what the rule gave."""


def values(answers: Sequence[Answer]) -> dict[str, Any]:
    each = [
        {
            "id": answer.pause.id,
            "approve": answer.approve,
            "text": answer.text,
            "typed": answer.typed,
            "further_words": answer.further_words,
            "token": (answer.pause.token or {}).get(OWN_TOKEN),
        }
        for answer in answers
    ]
    # A refusal comes first, so that a mapping which sends one answer for all runs nothing refused.
    return {"answers": each, "answer": min(each, key=lambda one: one["approve"] is True, default=None)}
