"""The list of threads and failed turns: by filters, by words, or by a pasted id."""

import re
from typing import Any

import msgspec

from adapter.api.call import Call
from adapter.api.query import Query, invalid
from adapter.api.services import LoadedConfig
from adapter.console import access
from adapter.console.access import Operator
from adapter.console.reader import LongReads
from adapter.console.showing import failure_views
from adapter.model.ids import parse_item_id, parse_uuid, response_of_call
from adapter.store.console import browse, failures
from adapter.store.console.browse import Filter
from adapter.store.queries import responses, search, threads
from adapter.store.sql import Transaction

PAGE = 50
QUERY_CHARACTERS = 1000
EXCERPT_CHARACTERS = 160
LATEST_TIME = 1 << 37
STATUSES = ("in_progress", "completed", "incomplete", "failed", "cancelled")
FILTERS = ("agent", "key", "user", "no_user", "status", "backend", "since", "until")
_ID = "[-0-9a-f]{36}"
# Where to go on: among threads by age, among failed turns, and in both the index of words and failed turns.
_AMONG_THREADS = re.compile(rf"([0-9]{{1,12}}(?:\.[0-9]{{1,20}})?)_({_ID}|)")
_AMONG_FAILURES = re.compile(f"({_ID})")
_AMONG_WORDS = re.compile(f"([0-9]{{0,18}})~({_ID}|)")
# An id copied from a header, JSON or a log often brings its name, quotes and comma.
_AROUND_AN_ID = re.compile(r"""\A(?:[<>\s]*["']?[\w-]+["']?\s*[:=])?["'`\s]*([\w-]+)["'`,.\s]*""")

Row = dict[str, Any]


async def find(reader: LongReads, call: Call) -> None:
    query, loaded = call.query, call.services.loaded
    operator = await access.operator(call)
    asked, wanted = (filter_text(query, "q") or "").strip(), _filter(query, operator)
    await _audit(call, "search" if asked else "list")
    pasted = _pasted_id(asked)
    if pasted and (found := await call.services.db.read(_locate, pasted, operator)):
        await call.json({"open": found})
        return
    if asked:
        after = _position(query, _AMONG_WORDS)
        await search.catch_up(call.services.db)
        rows, onward = await reader.read(_by_words, loaded, search.words(asked), wanted, after)
    elif wanted.status == "failed":
        rows, onward = await reader.read(_failed, loaded, wanted, _position(query, _AMONG_FAILURES))
    else:
        rows, onward = await reader.read(_by_age, wanted, _position(query, _AMONG_THREADS))
    await call.json({"threads": rows, "next": onward, "unknown_id": bool(pasted)})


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


def _pasted_id(text: str) -> str | None:
    if not (match := _AROUND_AN_ID.fullmatch(text)):
        return None
    if item := parse_item_id(match[1]):
        return item[0]
    return response_of_call(match[1]) or parse_uuid(match[1], "resp_", "req_", "chatcmpl-")


def _locate(tx: Transaction, pasted: str, operator: Operator) -> dict[str, str] | None:
    thread = threads.get(tx, pasted)
    if thread and thread.is_shown_to_operators and operator.sees(thread.key_name):
        return {"thread": pasted}
    place = responses.place(tx, pasted) or browse.revisited(tx, pasted)
    if place and not place.hidden and operator.sees(place.key_name):
        return {"thread": place.thread_id, "turn": place.id}
    return None


def _by_age(tx: Transaction, wanted: Filter, after: tuple[str, ...] | None) -> tuple[list[Row], str | None]:
    found, onward = browse.newest(tx, wanted, (float(after[0]), after[1]) if after else None, PAGE)
    return list(map(msgspec.structs.asdict, found)), f"{onward[0]!r}_{onward[1]}" if onward else None


def _failed(
    tx: Transaction, loaded: LoadedConfig, wanted: Filter, after: tuple[str, ...] | None
) -> tuple[list[Row], str | None]:
    found, onward = failures.newest(tx, wanted, after[0] if after else failures.NEWEST, PAGE)
    return _failure_rows(loaded, list(map(failures.Match, found)), set()), onward


def _by_words(
    tx: Transaction, loaded: LoadedConfig, words: set[str], wanted: Filter, after: tuple[str, ...] | None
) -> tuple[list[Row], str | None]:
    """Goes back through the index and through the failed turns, which are not in it, side by side."""
    if not words:
        return [], None
    in_index: int | None = int(after[0] or 0) if after else search.NEWEST
    in_failures: str | None = after[1] if after else failures.NEWEST
    rows: list[Row] = []
    if in_index and not wanted.needs_turns:
        hits, in_index = browse.saying(tx, words, wanted, in_index, PAGE)
        rows = [
            {**msgspec.structs.asdict(thread), "turn": place.id, "excerpt": _excerpt(said.text, words)}
            for thread, place, said in hits
        ]
    else:
        in_index = None
    if in_failures and wanted.status in (None, "failed"):
        found, in_failures = failures.saying(tx, words, wanted, in_failures, PAGE)
        # Those older than this page's hits wait for a later page, so that the list stays in order.
        oldest = min(row["turn"] for row in rows) if rows and in_index else ""
        if found and found[-1].turn.id < oldest:
            found = [match for match in found if match.turn.id >= oldest]
            in_failures = min(oldest, after[1] if after else oldest)
        failed_threads = {match.turn.thread_id for match in found}
        rows = [row for row in rows if row["id"] not in failed_threads] + _failure_rows(loaded, found, words)
    else:
        in_failures = None
    rows.sort(key=lambda row: row["turn"], reverse=True)
    return rows, f"{in_index or ''}~{in_failures or ''}" if in_index or in_failures else None


def _failure_rows(loaded: LoadedConfig, found: list[failures.Match], words: set[str]) -> list[Row]:
    views = failure_views(loaded, [match.turn for match in found])
    return [
        {
            "id": turn.thread_id,
            "turn": turn.id,
            "status": "failed",
            **{name: getattr(turn, name) for name in ("agent", "key_name", "end_user", "preview", "backend")},
            "head_depth": turn.head_depth,
            "updated_at": turn.created_at,
            "failure": {"depth": turn.depth, "detail": turn.detail},
            "excerpt": _excerpt(match.said, words),
        }
        for turn, match in zip(views, found, strict=True)
    ]


def _excerpt(text: str, words: set[str]) -> str:
    start = max(search.first_of(words, text) - EXCERPT_CHARACTERS // 4, 0)
    end = start + EXCERPT_CHARACTERS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
