"""Pages of messages. One message can be as long as a request's body, so a count alone bounds nothing."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
PAGE_CHARACTERS = 32 << 20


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
