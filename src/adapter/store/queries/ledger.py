"""The ledger: what turns have spent, by the UTC day on which they ended. Nothing is ever taken out of it.

`ledger` has it by key, end user and agent. `ledger_totals` repeats each key's sums, in the same commit,
so that a key's budget is a read of a few rows however many users it has.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    Table,
    and_,
    bindparam,
    false,
    func,
    select,
    text,
    true,
    tuple_,
    union_all,
)

from adapter.model.events import Usage
from adapter.model.request import Caller
from adapter.model.spending import Spending, date_of, month_of
from adapter.store.queries.person import Person
from adapter.store.records import ResponseRef
from adapter.store.schema.tables import SHOWN, SPENT, ledger, ledger_totals
from adapter.store.sql import Row, Script, Sql, Step, Transaction

ERASED = "erased"
"""The shard of the rows that have lost their user's name. They are not the shared bucket's."""
FOLDED = ""
_UNITS_PER_MILLIONTH = 10**9
_NOT_SHOWN = dict.fromkeys(SHOWN, 0)
_COLUMN_OF = {"key": "key_name", "agent": "agent", "user": "end_user", "day": "day"}


def _adding_to(table: Table, shard: str) -> Sql:
    """Adds to a row's figures. `shard` names the parameter for that column."""
    owner = table.primary_key.columns.keys()
    figures = [name for name in table.columns.keys() if name not in owner]  # noqa: SIM118
    values = [f":{shard if name == 'shard' else name}" for name in (*owner, *figures)]
    sums = [f"{name} = {table.name}.{name} + excluded.{name}" for name in figures]
    return Sql(
        text(
            f"INSERT INTO {table.name} ({', '.join([*owner, *figures])}) VALUES ({', '.join(values)}) "
            f"ON CONFLICT ({', '.join(owner)}) DO UPDATE SET {', '.join(sums)}"
        )
    )


def _sums(table: Table, *by: Any) -> Select[Any]:
    return select(*by, *(func.sum(table.c[name]) for name in SPENT))


_ADD, _ADD_TO_TOTALS = (_adding_to(table, "shard") for table in (ledger, ledger_totals))
_MOVE = {table: _adding_to(table, "into") for table in (ledger, ledger_totals)}
_KEYS_MONTH = (
    _sums(ledger_totals, false(), ledger_totals.c.day == bindparam("today"))
    .where(ledger_totals.c.key_name == bindparam("key"))
    .where(ledger_totals.c.day.between(bindparam("first"), bindparam("last")))
    .group_by(text("2"))
)
_USERS_MONTH = (
    _sums(ledger, true(), ledger.c.day == bindparam("today"))
    .where(ledger.c.key_name == bindparam("key"), ledger.c.end_user == bindparam("user"))
    .where(ledger.c.day.between(bindparam("first"), bindparam("last")), ledger.c.shard != ERASED)
    .group_by(text("2"))
)
_MONTHS = {
    (True, False): Sql(_KEYS_MONTH),
    (False, True): Sql(_USERS_MONTH),
    (True, True): Sql(union_all(_KEYS_MONTH, _USERS_MONTH)),
}


def add(place: ResponseRef, day: int, spent: Spending, reported: Usage) -> Script:
    figures = _figures(spent)
    return [
        _ADD.step(**_whose(place, day), **figures, **_shown(1, reported)),
        _ADD_TO_TOTALS.step(key_name=place.key_name, day=day, **figures),
    ]


def hide_from_user(place: ResponseRef, day: int, reported: Usage) -> Step:
    """Takes a deleted turn out of its end user's `/usage`. What it spent stays."""
    return _ADD.step(**_whose(place, day), **_figures(Spending()), **_shown(-1, reported))


def shown_to(tx: Transaction, caller: Caller, first: int, last: int) -> list[tuple[int, int, int, int]]:
    """An end user's (day, responses, input tokens, output tokens), less what they deleted, oldest first."""
    rows = tx.rows(
        select(ledger.c.day, *(func.sum(ledger.c[name]) for name in SHOWN))
        .where(names(Person(caller.key, caller.bucket)))
        .where(ledger.c.day.between(first, last), ledger.c.agent.in_(sorted(caller.agents)))
        .group_by(ledger.c.day)
        .order_by(ledger.c.day)
    )
    return [(day, int(count), int(read), int(written)) for day, count, read, written in rows if count > 0]


def this_month(
    tx: Transaction, key: str, users: Collection[str | None], today: int
) -> dict[str | None, tuple[Spending, Spending]]:
    """What was spent today and this month, in one read. `users` has None for the key, one user, or both."""
    month, user = month_of(today), next((it for it in users if it is not None), None)
    query = _MONTHS[None in users, user is not None]
    found = {
        (user if is_users else None, bool(is_today)): spending(sums)
        for is_users, is_today, *sums in tx.rows(
            query, key=key, user=user, today=today, first=month[0], last=month[-1]
        )
    }
    of_today = {whose: found.get((whose, True), Spending()) for whose in users}
    return {
        whose: (spent, spent + found.get((whose, False), Spending())) for whose, spent in of_today.items()
    }


def report(
    tx: Transaction, by: Sequence[str], first: int, last: int, keys: Collection[str] | None = None
) -> list[tuple[Row, Spending]]:
    """The spending of those days, grouped and sorted by some of key, agent, user and day, which is a date.

    `keys` narrows it. The shared bucket and erased users have "" for a name.
    """
    table = ledger_totals if {"key", "day"}.issuperset(by) else ledger
    columns = [table.c[_COLUMN_OF[name]] for name in by]
    query = _sums(table, *columns).where(table.c.day.between(first, last)).group_by(*columns)
    if keys is not None:
        query = query.where(table.c.key_name.in_(sorted(keys)))
    found = []
    for row in tx.large_rows(query):
        if any(sums := row[len(by) :]):
            group = zip(by, row, strict=False)
            found.append((tuple(date_of(it) if name == "day" else it for name, it in group), spending(sums)))
    return sorted(found, key=lambda line: line[0])


def names(person: Person) -> ColumnElement[bool]:
    """Whether a row has this person's name."""
    return and_(person.owns(ledger), ledger.c.shard != ERASED)


def take_name_from(tx: Transaction, *conditions: Any, limit: int) -> int:
    """Moves the figures of up to `limit` rows to rows with no name. Returns how many."""
    kept = ("key_name", "day", "agent")
    return _merge(tx, ledger, conditions, limit, kept, into=ERASED, end_user="", **_NOT_SHOWN)


def fold_totals(tx: Transaction, before: int, limit: int) -> int:
    """Joins the shards of the days that are over, so that a month is a few rows. Returns how many went."""
    is_over = (ledger_totals.c.day.between(before - 62, before - 1), ledger_totals.c.shard != FOLDED)
    return _merge(tx, ledger_totals, is_over, limit, ("key_name", "day"), into=FOLDED)


def spending(sums: Sequence[Any]) -> Spending:
    """Reads the columns `SPENT`, or their sums."""
    turns, read, cached, written, estimated, millionths, rest = map(int, sums)
    return Spending(turns, read, cached, written, estimated, millionths * _UNITS_PER_MILLIONTH + rest)


def _merge(
    tx: Transaction, table: Table, conditions: Sequence[Any], limit: int, kept: Sequence[str], **fixed: Any
) -> int:
    """Deletes rows, and adds their figures to the row that has the same `kept` columns and the `fixed`."""
    batch = select(*table.primary_key).where(*conditions).limit(limit)
    taken = table.delete().where(tuple_(*table.primary_key).in_(batch))
    rows = tx.rows(taken.returning(*(table.c[name] for name in (*kept, *SPENT))))
    merged: defaultdict[Row, Spending] = defaultdict(Spending)
    for row in rows:
        merged[row[: len(kept)]] += spending(row[len(kept) :])
    tx.run_all(
        _MOVE[table].step(**dict(zip(kept, group, strict=True)), **_figures(merged[group]), **fixed)
        for group in sorted(merged)  # in one order, so that two such writes cannot wait for each other
    )
    return len(rows)


def _whose(place: ResponseRef, day: int) -> dict[str, Any]:
    return {"key_name": place.key_name, "end_user": place.end_user, "day": day, "agent": place.agent}


def _figures(spent: Spending) -> dict[str, int]:
    millionths, rest = divmod(spent.cost_units, _UNITS_PER_MILLIONTH)
    return {
        "turns": spent.turns,
        "input_tokens": spent.input_tokens,
        "cached_tokens": spent.cached_tokens,
        "output_tokens": spent.output_tokens,
        "estimated_tokens": spent.estimated_tokens,
        "cost_millionths": millionths,
        "cost_rest": rest,
    }


def _shown(sign: int, reported: Usage) -> dict[str, int]:
    return {
        "shown_responses": sign,
        "shown_input": sign * reported.input_tokens,
        "shown_output": sign * reported.output_tokens,
    }
