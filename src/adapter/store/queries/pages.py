"""Pages of messages and slices of changes. One row can be very long, so a count alone bounds nothing."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
PAGE_CHARACTERS = 32 << 20
SLICE_BYTES = 1 << 20
ROW_BYTES = 2048  # what a change costs, however small its row


def first_page(items: Iterable[T], limit: int, size: Callable[[T], int]) -> tuple[list[T], bool]:
    """Up to `limit` items, fewer if their text fills the page, and whether more follow."""
    page: list[T] = []
    characters = 0
    for item in items:
        if len(page) == limit or characters >= PAGE_CHARACTERS:
            return page, True
        page.append(item)
        characters += size(item)
    return page, False


def in_slices(changes: Iterable[Any]) -> Iterator[list[Any]]:
    """Groups changes into as many as one commit may hold. Each is a tuple with its bytes second."""
    some, room = list[Any](), SLICE_BYTES
    for change in changes:
        if (room := room - change[1] - ROW_BYTES) < 0 and some:
            yield some
            some, room = [], SLICE_BYTES - change[1] - ROW_BYTES
        some.append(change)
    if some:
        yield some
