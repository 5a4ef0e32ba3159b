"""Tells an approval from a question by its words, where an engine has one kind of pause for both."""

import re

# A request is at the end of what an agent says.
_CLOSING_CHARACTERS = 400
_APPROVAL = re.compile(
    r"approv|approb|approu|apr[ou]e?[bv]|confirm|conferm|au?t?h?ori[sz](?:e|ar|ation)|permission|consent"
    r"|proceed|go ahead|are you sure|bestätig|genehmig|подтверд|确认|批准|確認|承認"
    r"|\b(?:shall|should|may|can) (?:i|we)\b(?! (?:help|assist|have|ask|get|do for))"
    r"|\by(?:es)? ?(?:/|or) ?no?\b",
    re.IGNORECASE,
)
_OPEN = re.compile(
    r"(?:^|[.:!,] |\n)(?:(?:for|to|in|on|at) )?(?:what|which|when|where|who|whose|why|how)\b"
    r"|\b(?:enter|provide|specify|describe|tell me)\b",
    re.IGNORECASE,
)
_SMALL_TALK = re.compile(r"\b(?:else|help|assist|more|other|next|or)\b", re.IGNORECASE)


def asks_for_approval(words: str) -> bool:
    """Whether words ask for a yes or a no. A closed question counts: an approval takes a message too."""
    last = _last_sentence(words)
    is_closed = last.endswith("?") and not _SMALL_TALK.search(last)
    return bool(is_closed or _APPROVAL.search(words[-_CLOSING_CHARACTERS:])) and not asks_for_words(words)


def asks_for_words(words: str) -> bool:
    """Whether its last sentence is a question that a yes or a no would not answer."""
    last = _last_sentence(words)
    return bool(_OPEN.search(last)) and not re.search(r"approv|confirm|\byes\b", last, re.IGNORECASE)


def _last_sentence(words: str) -> str:
    return re.split(r"(?<=[.?!])\s+", words[-_CLOSING_CHARACTERS:].strip())[-1]
