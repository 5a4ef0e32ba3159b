"""Deletes what graphs have put in the server's store under an end user's id."""

import re
from typing import Any

from adapter.engines.toolkit.deleting import listed
from adapter.engines.toolkit.loose_json import as_object, objects
from adapter.engines.transport.link import Link

PAGE = 1000
ITEMS_AT_ONCE = 100
DEEPEST_USER = 3
_USER_ID = re.compile("[0-9a-f]{32}")


async def delete_memories(base_url: str, user: str, link: Link) -> None:
    """Finds them in the two ways that LangChain's guides keep them: the id is in a namespace, or is a key."""
    store = f"{base_url.rstrip('/')}/store"
    for depth in range(DEEPEST_USER):
        for namespace in await _namespaces(link, store, prefix=[*["*"] * depth, user], max_depth=depth + 1):
            if namespace[-1] == user:
                await _empty(link, store, namespace)
    for namespace in await _namespaces(link, store, max_depth=1):
        if not _USER_ID.fullmatch(namespace[0]):
            await link.delete(f"{store}/items", json={"namespace": namespace, "key": user})


async def _namespaces(link: Link, store: str, **wanted: Any) -> list[list[str]]:
    found: list[list[str]] = []
    while True:
        body = wanted | {"limit": PAGE, "offset": len(found)}
        page = as_object(await listed(link, "POST", f"{store}/namespaces", json=body)).get("namespaces") or []
        found += page
        if len(page) < PAGE:
            return found


async def _empty(link: Link, store: str, namespace: list[str]) -> None:
    """Empties a namespace. Each item's own is checked, since a store may match a prefix as text."""
    body = {"namespace_prefix": namespace, "limit": ITEMS_AT_ONCE}
    while True:
        found = objects(as_object(await link.call("POST", f"{store}/items/search", json=body)).get("items"))
        theirs = [item for item in found if item["namespace"][: len(namespace)] == namespace]
        for item in theirs:
            await link.delete(f"{store}/items", json={"namespace": item["namespace"], "key": item["key"]})
        if len(theirs) < ITEMS_AT_ONCE:
            return
