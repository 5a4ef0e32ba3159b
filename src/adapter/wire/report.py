"""The spending report: what can be asked of it, and its rows as CSV or JSON."""

import csv
import datetime
import io
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec

from adapter.model.spending import Spending, date_of, day_of, day_on, json_number, plain

GROUPS = ("key", "agent", "user", "day")
FIGURES = ("turns", "input_tokens", "output_tokens", "cost", "cached_tokens", "estimated_tokens")
Rows = Sequence[tuple[tuple[Any, ...], Spending]]

# A cell also begins after these, in a spreadsheet that expects another separator than the comma.
_FORMULA = re.compile(r"""(?:\A|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|")*+[-=+@\uff0d\uff1d\uff0b\uff20])""")
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_PART_OF_A_NUMBER = rf"[\d\W]|{_MONTH}|(?<=[\d.])[et](?=[-+\d])|(?<=[\d ])[ap]m"
_VALUE = re.compile(
    rf"\A(?:['#].*|\s*(?:true|false)\s*|(?=.*\d)(?:{_PART_OF_A_NUMBER})++)",
    re.IGNORECASE | re.DOTALL,
)


def groups(text: str) -> tuple[str, ...]:
    """Reads a list such as `key,day`. The `ValueError` says what it must be."""
    names = tuple(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not set(GROUPS).issuperset(names):
        raise ValueError(f"one or more of {', '.join(GROUPS)}, with commas between")
    return names


def days(first: datetime.date | None, last: datetime.date | None, now: float) -> tuple[int, int]:
    """The report's first and last day. It ends today, and begins with the month in which it ends."""
    last_day = day_on(last) if last else day_of(now)
    first_day = day_on(first or date_of(last_day).replace(day=1))
    if first_day > last_day:
        raise ValueError(f"no later than the report's last day, {date_of(last_day)}")
    return first_day, last_day


def figures(spent: Spending) -> dict[str, int | Decimal]:
    return {name: getattr(spent, name) for name in FIGURES}


def as_json(by: Sequence[str], rows: Rows) -> bytes:
    """An array with an object for each row. A user that has no name is null."""
    return msgspec.json.encode(
        [
            {name: value or None for name, value in zip(by, group, strict=True)}
            | {name: json_number(amount) for name, amount in figures(spent).items()}
            for group, spent in rows
        ]
    )


def as_csv(by: Sequence[str], rows: Rows) -> bytes:
    written = io.StringIO()
    writer = csv.writer(written)
    writer.writerow([*by, *FIGURES])
    for group, spent in rows:
        names = (_as_text(value) if isinstance(value, str) else value for value in group)
        writer.writerow([*names, *map(plain, figures(spent).values())])
    return written.getvalue().encode()


def _as_text(name: str) -> str:
    """Puts an apostrophe where a spreadsheet would see a formula, a number, a date or a truth value."""
    marked = _FORMULA.sub("'", name)
    return f"'{marked}" if _VALUE.fullmatch(name) and not _FORMULA.match(name) else marked
