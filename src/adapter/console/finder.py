"""The list of threads and failed turns: by filters, by words, or by a pasted id."""

import re
from typing import Any

from adapter.api.call import Call
from adapter.api.query import Query, invalid
from adapter.console import access, listing, pasted
from adapter.console.access import Operator
from adapter.console.listing import Progress, Row
from adapter.console.reader import LongReads
from adapter.store.console import browse, failures
from adapter.store.console.browse import LATEST_TIME, Filter, Position
from adapter.store.queries import search

QUERY_CHARACTERS = 1000
STATUSES = ("in_progress", "completed", *browse.WAITS, "incomplete", "failed", "cancelled")
FILTERS = ("agent", "key", "user", "no_user", "status", "backend", "since", "until")
_ID = "[-0-9a-f]{36}"
# Where to go on: among threads by age, among failed turns, and in the three sources of a search.
_AMONG_THREADS = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]{{1,20}})?)_({_ID}|)")
_AMONG_FAILURES = re.compile(f"({_ID})")
_AMONG_WORDS = re.compile(f"([0-9]{{0,18}})~({_ID}|)~(?:{_AMONG_THREADS.pattern})?")


async def find(reader: LongReads, call: Call) -> None:
    query, operator = call.query, await access.operator(call)
    asked, wanted = (filter_text(query, "q") or "").strip(), _filter(query, operator)
    await _audit(call, "search" if asked else "list")
    ids = pasted.ids_in(asked)
    if ids and (found := await call.services.db.read(pasted.locate, ids, operator)):
        await call.json({"open": found})
        return
    if asked:
        rows, onward = await _search(reader, call, asked, wanted)
    elif wanted.status == "failed":
        (before,) = _position(query, _AMONG_FAILURES) or (failures.NEWEST,)
        rows, onward = await reader.read(listing.failed, call.services.loaded, wanted, before)
    else:
        time, name = _position(query, _AMONG_THREADS) or browse.NEWEST
        rows, older = await reader.read(listing.by_age, wanted, (float(time), name))
        onward = _written(older)
    await call.json({"threads": rows, "next": onward or None, "unknown_id": bool(ids)})


async def _search(reader: LongReads, call: Call, asked: str, wanted: Filter) -> tuple[list[Row], str | None]:
    after = Progress()
    if given := _position(call.query, _AMONG_WORDS):
        in_index, in_failures, time, name = given
        after = Progress(int(in_index or 0), in_failures, (float(time), name) if time else None)
    await search.catch_up(call.services.db)
    rows, left = await reader.read(listing.by_words, call.services.loaded, search.words(asked), wanted, after)
    onward = f"{left.in_index or ''}~{left.in_failures or ''}~{_written(left.in_titles)}"
    return rows, onward if any(left) else None


def _written(position: Position | None) -> str:
    return f"{position[0]!r}_{position[1]}" if position else ""


async def _audit(call: Call, action: str) -> None:
    """Names the filters, but not their values, which may be a caller's words. One list takes many replies."""
    filters = ",".join(name for name in FILTERS if call.query.text(name))
    await (access.audit_read if call.query.text("after") else access.audit)(call, action, filters=filters)


def _filter(query: Query, operator: Operator) -> Filter:
    status = query.choice("status", *STATUSES)
    of_failures: dict[str, Any] = {
        "backend": filter_text(query, "backend"),
        "since": query.number("since", 0, LATEST_TIME),
        "until": query.number("until", 0, LATEST_TIME),
    }
    for name, value in of_failures.items():
        if value is not None and status != "failed":
            raise invalid(name, "given only with `status=failed`")
    user = "" if query.choice("no_user", "on") else filter_text(query, "user")
    agent, key = filter_text(query, "agent"), filter_text(query, "key")
    return Filter(agent, key, user, status, **of_failures, keys=operator.keys)


def filter_text(query: Query, name: str) -> str | None:
    value = query.text(name)
    if value and (len(value) > QUERY_CHARACTERS or "\0" in value):
        raise invalid(name, f"at most {QUERY_CHARACTERS} characters, with no NUL")
    return value


def _position(query: Query, form: re.Pattern[str]) -> tuple[str, ...] | None:
    if (after := query.text("after")) is None:
        return None
    if not (parts := form.fullmatch(after)):
        raise invalid("after", "the `next` of an earlier reply")
    return parts.groups()
