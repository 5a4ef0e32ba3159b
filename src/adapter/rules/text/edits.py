"""Changes to a text that say where they are, so that offsets into it can follow them."""

import difflib
import itertools
import operator
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_CLAUSE = re.compile(r"[^\n.,;!?\u3002\uff0c]+.?|.", re.DOTALL)
_WORD = re.compile(r"\w+|.", re.DOTALL)
# Comparing takes quadratic time or worse, so more clauses or words than these count as one change.
MOST_CLAUSES, MOST_WORDS = 5000, 300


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


def edits_between(old: str, new: str) -> list[Edit]:
    """What was changed in a text that came back rewritten: first clause by clause, then word by word."""
    before, after = _CLAUSE.findall(old), _CLAUSE.findall(new)
    if len(before) == len(after):
        starts = itertools.accumulate(map(len, before), initial=0)
        changed = [
            Edit(at, at + len(it), now)
            for at, it, now in zip(starts, before, after, strict=False)
            if it != now
        ]
    else:
        changed = _differences(before, after, MOST_CLAUSES)
    return [edit for clauses in changed for edit in _by_words(old, clauses)]


def _by_words(old: str, edit: Edit) -> Iterator[Edit]:
    before, after = _WORD.findall(old[edit.start : edit.end]), _WORD.findall(edit.text)
    yield from shifted(_differences(before, after, MOST_WORDS), edit.start)


def _differences(before: list[str], after: list[str], most: int) -> list[Edit]:
    """The edits between two texts, each given as its pieces."""
    old = "".join(before)
    if max(len(before), len(after)) > most:
        return [one_edit(old, "".join(after))]
    starts = [0, *itertools.accumulate(map(len, before))]
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=len(after) > MOST_WORDS)
    edits: list[Edit] = []
    for kind, first, last, new_first, new_last in matcher.get_opcodes():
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


def _shared(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))
