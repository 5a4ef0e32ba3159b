"""Reads a thread whole, a page at a time."""

import functools
from collections.abc import Callable, Iterator

from adapter.model.errors import not_found
from adapter.model.ids import parse_item_id
from adapter.model.memory import memory_of
from adapter.model.pieces import text_of
from adapter.store.queries import pages, parts, responses, threads
from adapter.store.records import Thread
from adapter.store.sql import Transaction
from adapter.turns.journal import Journal
from adapter.wire.responses.thread_items import Json, Told, items_of

NEIGHBOURS = 4


def page_of_items(
    tx: Transaction,
    thread: Thread,
    running_here: Callable[[str], Journal | None],
    *,
    newest_first: bool,
    after: str | None,
    limit: int,
) -> tuple[list[Json], bool] | None:
    """The items, and whether more follow. None if `after` is not one of the thread's."""
    path = list(threads.back_from(tx, thread.head))[::-1]

    @functools.lru_cache(NEIGHBOURS)
    def turn_at(index: int) -> Told:
        name = path[index]
        said = parts.whole(tx, name, parts.in_row(tx, name), text_of)
        live = running_here(name)  # it is up to a second ahead of the store
        header, entries = (
            (live.header, live.entries[:]) if live else responses.journal(tx, name) or (None, None)
        )
        return Told(name, said.seeds, said.prompt, said.approvals, header, entries)

    def items(indexes: range) -> Iterator[tuple[Json, bool]]:
        for at in indexes:
            earlier, later = map(turn_at, reversed(range(at))), map(turn_at, range(at + 1, len(path)))
            own = items_of(turn_at(at), earlier, later)
            yield from reversed(list(own)) if newest_first else own

    holder, _ = parse_item_id(after) or (None, None)
    if after and holder not in path:
        return None
    first = path.index(holder) if holder else len(path) - 1 if newest_first else 0
    rest = items(range(first, -1, -1) if newest_first else range(first, len(path)))
    if after and not any(item["id"] == after for item, _ in rest):
        return None
    page = pages.first_page((item for item, is_listed in rest if is_listed), limit, memory_of)
    if (now := threads.get(tx, thread.id)) is None or now.kept_depth is not None:  # deleted during the read
        raise not_found("thread")
    return page
