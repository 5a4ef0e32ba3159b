"""What an engine's reason for stopping means. Providers each have words of their own."""

import re
from typing import Any

from adapter.model.events import Done, Failure, as_text

_FILTER = re.compile("filter|safety|guardrail|recitation|block|prohibited|sensitive|moderat|toxic|spii")
_LENGTH = re.compile("length|max.{0,12}tokens?|token.?limit|context.?window|error.limit")
_ERROR = re.compile(
    "err(?:or|$)|fail|abort|cancel|time.?out|timed.?out|time.?limit|interrupt|exception|malformed|invalid"
    "|insufficient|overload|unavailable|rate.?limit|incomplete|unexpected|disconnect|crash|kill"
)


def finished(reason: Any) -> Done | Failure:
    """A reason that names neither a limit, a filter nor an error is a good end, known or not."""
    words = as_text(reason or "")[:200]
    if _FILTER.search(lower := words.lower()):
        return Done("content_filter")
    if _LENGTH.search(lower):
        return Done("max_output_tokens")
    if _ERROR.search(lower):
        return Failure(f"the answer is not whole: it ended with the reason {words!r}")
    return Done()
