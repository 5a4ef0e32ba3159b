"""The list of threads: by filters, by words, or by a pasted id."""

import re
from typing import Any

import msgspec

from adapter.api.call import Call
from adapter.api.query import Query, invalid
from adapter.console.reader import LongReads
from adapter.model.errors import ApiError
from adapter.model.ids import parse_item_id, parse_uuid
from adapter.store.console import browse
from adapter.store.queries import responses, search, threads
from adapter.store.records import DELETED
from adapter.store.sql import Transaction

PAGE = 50
QUERY_CHARACTERS = 1000
EXCERPT_CHARACTERS = 160
STATUSES = ("in_progress", "completed", "incomplete", "failed", "cancelled")
_POSITION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,20})?)_([-0-9a-f]{36}|)")


class Finder:
    def __init__(self, reader: LongReads) -> None:
        self._reader = reader

    async def find(self, call: Call) -> None:
        query = call.query
        asked = (_text(query, "q") or "").strip()
        names = (_text(query, name) for name in ("agent", "key", "user"))
        wanted = browse.Filter(*names, status=query.choice("status", *STATUSES))  # type: ignore[misc]
        if pasted := _pasted_id(asked):
            await call.json({"open": await call.services.db.read(_locate, pasted)})
        elif asked:
            await call.json(await self._by_words(asked, wanted, query))
        else:
            await call.json(await self._by_age(wanted, query))

    async def _by_age(self, wanted: browse.Filter, query: Query) -> dict[str, Any]:
        before = None
        if after := query.text("after"):
            if not (parts := _POSITION.fullmatch(after)):
                raise invalid("after", "the `next` of an earlier reply")
            before = (float(parts[1]), parts[2])
        found, position = await self._reader.read(browse.newest, wanted, before, PAGE)
        return {"threads": found, "next": position and f"{position[0]!r}_{position[1]}"}

    async def _by_words(self, asked: str, wanted: browse.Filter, query: Query) -> dict[str, Any]:
        before = query.number("after", 0, search.NEWEST) or search.NEWEST
        words = search.words(asked)
        found, position = await self._reader.read(browse.saying, words, wanted, before, PAGE)
        listed = [
            {**msgspec.structs.asdict(thread), "turn": place.id, "excerpt": _excerpt(said.text, words)}
            for thread, place, said in found
        ]
        return {"threads": listed, "next": position and str(position)}


def _text(query: Query, name: str) -> str | None:
    value = query.text(name)
    if value and (len(value) > QUERY_CHARACTERS or "\0" in value):
        raise invalid(name, f"at most {QUERY_CHARACTERS} characters, with no NUL")
    return value


def _pasted_id(text: str) -> str | None:
    """An id copied from JSON or a log often brings its quotes and comma."""
    text = text.strip("\"'`,. ")
    item = parse_item_id(text)
    return item[0] if item else parse_uuid(text, "resp_", "req_", "chatcmpl-")


def _locate(tx: Transaction, pasted: str) -> dict[str, str]:
    if (place := responses.place(tx, pasted) or browse.revisited(tx, pasted)) and not place.hidden:
        return {"thread": place.thread_id, "turn": place.id}
    if (thread := threads.get(tx, pasted)) and thread.hidden in (None, DELETED):
        return {"thread": pasted}
    message = (
        "No thread or turn has this id. It may have expired. A request that was refused, "
        "or that only read something, is not stored."
    )
    raise ApiError(404, "id_not_found", message, "q")


def _excerpt(text: str, words: set[str]) -> str:
    first = re.search("|".join(map(re.escape, words)), text, re.IGNORECASE)
    start = max(first.start() - EXCERPT_CHARACTERS // 4, 0) if first else 0
    end = start + EXCERPT_CHARACTERS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
