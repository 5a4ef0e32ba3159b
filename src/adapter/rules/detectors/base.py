"""What a detector is: a pattern that picks stretches of text, and a function that judges each."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

CONTEXT = 64  # how many characters before a stretch a detector may read

Span = tuple[int, int]


class Detector(NamedTuple):
    stretch: str
    """An RE2 pattern for UTF-8 bytes, which never matches the empty text.

    It includes whatever `find` must see to the right. A stream holds back all that could still grow
    into a match, so it must soon give up on prose.
    """

    find: Callable[[str, str], Iterable[Span]]
    """Takes a stretch and up to CONTEXT characters before it, and depends on nothing else.

    It gives the spans to redact, in characters of the stretch, in order and without overlaps.
    """


def merged(spans: Iterable[Span], offset: int = 0) -> Iterator[Span]:
    """Joins the spans that overlap, and counts them from `offset`. They must come in order of start.

    Where a text can be read in two ways both readings go, since to pick the wrong one leaks a part.
    """
    first = last = offset
    for start, end in spans:
        if start > last:
            if last > first:
                yield first - offset, last - offset
            first = start
        last = max(last, end)
    if last > first:
        yield first - offset, last - offset
