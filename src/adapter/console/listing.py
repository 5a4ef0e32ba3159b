"""One reply's rows for the list of threads. The page merges those that later replies repeat."""

from typing import Any, NamedTuple

from msgspec.structs import asdict

from adapter.api.services import LoadedConfig
from adapter.console.showing import failure_views
from adapter.store.console import browse, failures, word_search
from adapter.store.console.browse import Filter, Position
from adapter.store.queries import search
from adapter.store.sql import Transaction

PAGE = 50
EXCERPT_CHARACTERS = 160

Row = dict[str, Any]


class Progress(NamedTuple):
    """Where a search goes on in each of its three sources. None is the end of one."""

    in_index: int | None = search.NEWEST
    in_failures: str | None = failures.NEWEST
    in_titles: Position | None = browse.NEWEST


def by_age(tx: Transaction, wanted: Filter, before: Position) -> tuple[list[Row], Position | None]:
    found, onward = browse.newest(tx, wanted, before, PAGE)
    return list(map(asdict, found)), onward


def failed(
    tx: Transaction, loaded: LoadedConfig, wanted: Filter, before: str
) -> tuple[list[Row], str | None]:
    found, onward = failures.newest(tx, wanted, before, PAGE)
    return _failure_rows(tx, loaded, list(map(failures.Match, found)), set(), wanted), onward


def by_words(
    tx: Transaction, loaded: LoadedConfig, words: set[str], wanted: Filter, after: Progress
) -> tuple[list[Row], Progress]:
    """Goes back through the index, and through the failed turns and the titles, which are not in it."""
    in_index, in_failures, in_titles = None, None, None
    rows: list[Row] = []
    titled: list[browse.Listed] = []
    if words and after.in_index and not wanted.needs_turns:
        hits, in_index = word_search.in_messages(tx, words, wanted, after.in_index, PAGE)
        rows = [
            {**asdict(thread), "turn": place.id, "depth": place.depth, "excerpt": _excerpt(said.text, words)}
            for thread, place, said in hits
        ]
    if words and after.in_failures:
        found, in_failures = failures.saying(tx, words, wanted, after.in_failures, PAGE)
        # Those older than this page's hits wait for a later page, so that the list stays in order.
        oldest = min(row["turn"] for row in rows) if rows and in_index else ""
        if found and found[-1].turn.id < oldest:
            found = [match for match in found if match.turn.id >= oldest]
            in_failures = min(oldest, after.in_failures)
        rows += _failure_rows(tx, loaded, found, words, wanted)
    if words and after.in_titles and wanted.status != "failed":  # a failed turn is found by its title
        titled, in_titles = word_search.in_titles(tx, words, wanted, after.in_titles, PAGE)
    rows.sort(key=lambda row: row["turn"], reverse=True)
    return [*map(asdict, titled), *rows], Progress(in_index, in_failures, in_titles)


def _failure_rows(
    tx: Transaction, loaded: LoadedConfig, found: list[failures.Match], words: set[str], wanted: Filter
) -> list[Row]:
    """A row for each failed turn. If another status is wanted, one for each of their threads that has it."""
    views = failure_views(loaded, [match.turn for match in found])
    thread_ids, excerpts = {turn.thread_id for turn in views}, [_excerpt(it.said, words) for it in found]
    if wanted.status not in (None, "failed"):
        listed = browse.among(tx, thread_ids, wanted)
        return [
            {**asdict(thread), "turn": turn.id, "depth": turn.depth, "excerpt": excerpt or turn.detail}
            for turn, excerpt in zip(views, excerpts, strict=True)
            if (thread := listed.pop(turn.thread_id, None))
        ]
    titles = browse.titles(tx, thread_ids)
    return [
        {
            "id": turn.thread_id,
            "turn": turn.id,
            "status": "failed",
            **{name: getattr(turn, name) for name in ("agent", "key_name", "end_user", "preview", "backend")},
            "title": titles.get(turn.thread_id),
            "depth": turn.depth,
            "head_depth": turn.head_depth,
            "updated_at": turn.created_at,
            "failure": {"detail": turn.detail},
            "excerpt": excerpt,
        }
        for turn, excerpt in zip(views, excerpts, strict=True)
    ]


def _excerpt(text: str, words: set[str]) -> str:
    start = max(search.first_of(words, text) - EXCERPT_CHARACTERS // 4, 0)
    end = start + EXCERPT_CHARACTERS
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
