"""What an end user has stored: its usage, and a search of its messages."""

import datetime
import time

from adapter.api.call import Call
from adapter.api.query import invalid
from adapter.model.errors import ApiError
from adapter.model.pieces import text_of
from adapter.model.spending import DAY_SECONDS, date_of, day_of, day_on
from adapter.store.queries import ledger
from adapter.store.queries import search as search_queries
from adapter.wire.shapes import DayOfUsage, SearchHit, SearchHits, UsageObject

SEARCH_WORDS = 64


async def usage(call: Call) -> None:
    first, last = call.query.date("from") or datetime.date.min, call.query.date("to") or datetime.date.max
    if first > last:
        raise invalid("from", "no later than `to`")
    since = day_on(first)
    if kept_days := call.services.loaded.config.store.retention_days:  # the ledger itself keeps everything
        since = max(since, day_of(time.time() - kept_days * DAY_SECONDS))
    days = await call.services.db.read(ledger.shown_to, call.caller(), since, day_on(last))
    data = [DayOfUsage(*_counts(*counts), date_of(day)) for day, *counts in days]
    totals = (sum(day[column] for day in days) for column in (1, 2, 3))
    await call.json(UsageObject(*_counts(*totals), data))


def _counts(responses: int, input_tokens: int, output_tokens: int) -> tuple[int, int, int, int]:
    return responses, input_tokens, output_tokens, input_tokens + output_tokens


async def search(call: Call) -> None:
    query, db = call.query, call.services.db
    text, limit, caller = query.text("q"), query.limit(), call.caller()
    if text is None:
        raise ApiError(400, "missing_required_parameter", "`q` is required: the words to find.", "q")
    words = search_queries.words(text)
    if len(words) > SEARCH_WORDS:
        raise invalid("q", f"at most {SEARCH_WORDS} different words")
    await search_queries.catch_up(db)
    before: int | None = search_queries.NEWEST
    if after := query.text("after"):
        before = await db.read(search_queries.position, after, caller)
    if before is None:
        raise invalid("after", "the id of a message from an earlier page")
    hits, has_more = await db.read(search_queries.find, words, caller, limit, before, text_of)
    found = [
        SearchHit(message.id or "", message.role, message.text, f"resp_{place.id}", place.thread_id)
        for place, message in hits
    ]
    await call.json(SearchHits.of(found, has_more=has_more))
