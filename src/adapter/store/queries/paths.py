"""Walks along the tree of responses, and among the threads that share them."""

from typing import Any

from sqlalchemy import Select, bindparam, select

from adapter.store.schema.tables import responses, threads
from adapter.store.sql import Sql, Transaction


def walk(*columns: Any, past: Any = None, most: int | None = None) -> Sql:
    """A response and its ancestors below a depth, in no order. The walk itself reads no blobs.

    With `past`, it goes on only from the responses whose status meets that condition. `most` bounds the
    rows, since PostgreSQL's driver fetches them all at once.
    """
    deep_enough = responses.c.depth > bindparam("below")
    links = select(responses.c.id, responses.c.parent_id, responses.c.status)
    seen = links.where(responses.c.id == bindparam("head"), deep_enough).cte("walk", recursive=True)
    onward = links.join(seen, responses.c.id == seen.c.parent_id).where(deep_enough)
    if most:
        head = responses.alias("head")
        its_depth = select(head.c.depth).where(head.c.id == bindparam("head")).scalar_subquery()
        onward = onward.where(responses.c.depth > its_depth - most)
    seen = seen.union_all(onward if past is None else onward.where(past(seen.c.status)))
    return Sql(select(*columns).select_from(seen.join(responses, responses.c.id == seen.c.id)))


def threads_through() -> Select[Any]:
    """The ids of a `thread` and of all the forks that share its response at a `depth`."""
    found = select(threads.c.id).where(threads.c.id == bindparam("thread"))
    through = found.cte("through", recursive=True, nesting=True)
    forks = select(threads.c.id).join(through, threads.c.parent_id == through.c.id)
    return select(through.union_all(forks.where(threads.c.fork_depth >= bindparam("depth"))).c.id)


def parents(tx: Transaction, head_ids: list[str], below: int = 0) -> dict[str, str | None]:
    """The parent of each response on the paths that end at these, below a depth. The oldest comes first."""
    links = select(responses.c.id, responses.c.parent_id, responses.c.depth).where(responses.c.depth > below)
    tree = links.where(responses.c.id.in_(head_ids)).cte("tree", recursive=True)
    tree = tree.union(links.join(tree, responses.c.id == tree.c.parent_id))
    return dict(tx.rows(select(tree.c.id, tree.c.parent_id).order_by(tree.c.depth)))
