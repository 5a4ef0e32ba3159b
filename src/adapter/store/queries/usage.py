"""Tokens and responses, counted by the UTC day on which a turn ended."""

from sqlalchemy import func, select, text

from adapter.model.events import Usage
from adapter.model.request import Caller
from adapter.store.records import ResponseRef
from adapter.store.schema.tables import usage
from adapter.store.sql import Script, Sql, Step, Transaction

DAY_SECONDS = 24 * 3600

_COUNT = Sql(
    text(
        "INSERT INTO usage "
        "VALUES (:key_name, :end_user, :day, :agent, :shard, :responses, :input, :output, :spent) "
        "ON CONFLICT (key_name, end_user, day, agent, shard) DO UPDATE SET "
        "responses = usage.responses + excluded.responses, "
        "input_tokens = usage.input_tokens + excluded.input_tokens, "
        "output_tokens = usage.output_tokens + excluded.output_tokens, "
        "spent_tokens = usage.spent_tokens + excluded.spent_tokens"
    )
)
_SPEND = Sql(
    text(
        "INSERT INTO key_spending VALUES (:key_name, :day, :shard, :spent) "
        "ON CONFLICT (key_name, day, shard) DO UPDATE SET "
        "spent_tokens = key_spending.spent_tokens + excluded.spent_tokens"
    )
)


def day_of(moment: float) -> int:
    return int(moment // DAY_SECONDS)


def add(place: ResponseRef, ended_at: float, tokens: Usage, estimated: int = 0) -> Script:
    spent = tokens.input_tokens + tokens.output_tokens + estimated
    script = [_count(place, ended_at, tokens, 1, spent)]
    if spent:
        script.append(_SPEND.step(key_name=place.key_name, day=day_of(ended_at), spent=spent))
    return script


def take_back(place: ResponseRef, ended_at: float, tokens: Usage) -> Step:
    """Takes a deleted turn out of what callers are shown. Budgets are not refunded."""
    return _count(place, ended_at, tokens, -1, 0)


def by_day(tx: Transaction, caller: Caller, first: int, last: int) -> list[tuple[int, int, int, int]]:
    """(day, responses, input tokens, output tokens), oldest first."""
    sums = [func.sum(usage.c[name]) for name in ("responses", "input_tokens", "output_tokens")]
    rows = tx.rows(
        select(usage.c.day, *sums)
        .where(usage.c.key_name == caller.key, usage.c.end_user == caller.bucket)
        .where(usage.c.day.between(first, last), usage.c.agent.in_(sorted(caller.agents)))
        .group_by(usage.c.day)
        .order_by(usage.c.day)
    )
    return [(day, int(count), int(read), int(written)) for day, count, read, written in rows if count > 0]


def _count(place: ResponseRef, at: float, tokens: Usage, sign: int, spent: int) -> Step:
    return _COUNT.step(
        key_name=place.key_name,
        end_user=place.end_user,
        day=day_of(at),
        agent=place.agent,
        responses=sign,
        input=sign * tokens.input_tokens,
        output=sign * tokens.output_tokens,
        spent=spent,
    )
