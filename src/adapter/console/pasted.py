"""The thread or the turn that an id names, in whatever text an operator has pasted it."""

import re

from adapter.console.access import Operator
from adapter.model.ids import parse_uuid
from adapter.store.console import browse
from adapter.store.queries import responses, threads
from adapter.store.sql import Transaction

# Every id of ours holds the UUID of its thread or its response. An item's and a call's go on after it.
_UUID = re.compile("(?<![0-9a-f])[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def ids_in(text: str) -> list[str]:
    return list(filter(None, map(parse_uuid, _UUID.findall(text.lower()))))


def locate(tx: Transaction, ids: list[str], operator: Operator) -> dict[str, str] | None:
    """A turn comes before a thread, since a log line or a reply's headers name both."""
    for name in ids:
        place = responses.place(tx, name) or browse.revisited(tx, name)
        if place and not place.hidden and operator.sees(place.key_name):
            return {"thread": place.thread_id, "turn": place.id}
    for name in ids:
        thread = threads.get(tx, name)
        if thread and thread.is_shown_to_operators and operator.sees(thread.key_name):
            return {"thread": name}
    return None
