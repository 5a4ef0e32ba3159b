"""Changes to a text that say where they are, so that offsets into it can follow them."""

import difflib
import itertools
import operator
import re
from collections.abc import Iterable
from typing import NamedTuple

_WORD = re.compile(r"\w+|.", re.DOTALL)
# Comparing takes quadratic time, so more words than these count as one change.
MOST_WORDS_COMPARED = 8000


class Edit(NamedTuple):
    """Puts `text` in the place of at least one character."""

    start: int
    end: int
    text: str


def applied(text: str, edits: Iterable[Edit]) -> str:
    """The edits are in order, and do not overlap."""
    pieces, at = list[str](), 0
    for start, end, new in edits:
        pieces += (text[at:start], new)
        at = end
    return "".join([*pieces, text[at:]]) if pieces else text


def shifted(edits: Iterable[Edit], by: int) -> list[Edit]:
    return [Edit(start + by, end + by, text) for start, end, text in edits]


def one_edit(old: str, new: str) -> Edit:
    """The shortest edit that turns a text into another. `old` is not empty."""
    head = min(_shared(old, new), len(old) - 1)
    tail = _shared(old[:head:-1], new[head:][::-1])
    return Edit(head, len(old) - tail, new[head : len(new) - tail])


def _shared(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def edits_between(old: str, new: str) -> list[Edit]:
    """What was changed, word by word, in a text that came back rewritten."""
    if old == new:
        return []
    if len(old) + len(new) > 8 * MOST_WORDS_COMPARED:
        return [one_edit(old, new)]
    before, after = _WORD.findall(old), _WORD.findall(new)
    if max(len(before), len(after)) > MOST_WORDS_COMPARED:
        return [one_edit(old, new)]
    starts = [0, *itertools.accumulate(map(len, before))]
    edits: list[Edit] = []
    for kind, first, last, new_first, new_last in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if kind == "equal":
            continue
        start, end, text = starts[first], starts[last], "".join(after[new_first:new_last])
        if start == end:  # an insertion takes a neighbour with it
            start, end, text = (start - 1, end, old[start - 1] + text) if start else (0, 1, text + old[0])
        if edits and edits[-1].end > start:
            earlier = edits.pop()
            start, text = earlier.start, earlier.text + text[1:]
        edits.append(Edit(start, end, text))
    return edits
