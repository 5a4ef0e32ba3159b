"""Reading what belongs to a few keys, in a store that other keys may have filled.

Only threads have an index of owners. So a small team's turns and messages are found through its threads,
all in one call. A large team has enough of them in any range of the whole store.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Select, column, func, select, table, text

from adapter.model.pieces import joined
from adapter.store.queries import pages, search
from adapter.store.schema.tables import responses, threads
from adapter.store.sql import Transaction

SMALL = 10_000
"""The most threads, or turns, that a small team has."""
MOST_OWNERS = 1000
MESSAGES_PER_CALL = 100_000
_index = table("search", column("rowid"), column("response_id"), column("message_id"))


def is_small(tx: Transaction, keys: Collection[str]) -> bool:
    return tx.value(select(threads.c.key_name).where(_of(keys)).offset(SMALL).limit(1)) is None


def failed_turns(tx: Transaction, keys: Collection[str], since: float) -> list[str] | None:
    """The ids of the turns that failed in the threads used since then. None if there are too many to walk."""
    used = (_of(keys), threads.c.updated_at >= since)
    own_turns = func.sum(threads.c.head_depth - threads.c.fork_depth)
    if not is_small(tx, keys) or (tx.value(select(own_turns).where(*used)) or 0) > SMALL:
        return None
    link = (responses.c.id, responses.c.parent_id, responses.c.status, responses.c.thread_id)
    heads = select(threads.c.head_id).where(*used)
    walk = select(*link).where(responses.c.id.in_(heads)).cte("walk", recursive=True)
    earlier = select(*link).join(walk, responses.c.id == walk.c.parent_id)
    walk = walk.union_all(earlier.where(responses.c.thread_id == walk.c.thread_id))
    return tx.column(select(walk.c.id).where(walk.c.status == "failed"))


def messages(
    tx: Transaction, words: set[str], keys: Collection[str], limit: int, before: int
) -> tuple[list[search.Hit], int | None]:
    """The team's messages that hold all the words, newest first, and where in the index to go on.

    That place never depends on what others have said, so it cannot tell whether they used the words.
    """
    owners = select(threads.c.key_name, threads.c.end_user, threads.c.agent).where(_of(keys)).distinct()
    few = tx.rows(owners.limit(MOST_OWNERS + 1)) if is_small(tx, keys) else None
    if few == []:
        return [], None
    if few and len(few) <= MOST_OWNERS:
        query, floor = search.query_for(tx, words, few), 0
    else:
        newest = tx.value(select(_index.c.rowid).order_by(_index.c.rowid.desc()).limit(1)) or 0
        query = search.query_for(tx, words, ())
        floor = max(min(before, newest + 1) - MESSAGES_PER_CALL, 0)
    rows = tx.rows(_matching(tx, query, keys).where(_index.c.rowid.between(floor, before - 1)).limit(limit))
    hits, is_cut = pages.first_page(search.if_shown(tx, rows, joined), limit, lambda hit: len(hit[1].text))
    if is_cut:
        return hits, next(rowid for rowid, _, message_id in rows if message_id == hits[-1][1].id)
    return hits, rows[-1][0] if len(rows) == limit else floor or None


def _matching(tx: Transaction, query: str, keys: Collection[str]) -> Select[Any]:
    match = "search MATCH :query" if tx.dialect.name == "sqlite" else "words @@ CAST(:query AS tsquery)"
    its_key = select(responses.c.key_name).where(responses.c.id == _index.c.response_id).scalar_subquery()
    found = select(_index).where(text(match).bindparams(query=query), its_key.in_(sorted(keys)))
    return found.order_by(_index.c.rowid.desc())


def _of(keys: Collection[str]) -> ColumnElement[bool]:
    return threads.c.key_name.in_(sorted(keys))
