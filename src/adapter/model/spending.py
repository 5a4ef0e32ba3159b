"""What turns spend: tokens, and money in whole numbers, so that no sum is ever rounded."""

import datetime
import functools
from decimal import Decimal

import msgspec

from adapter.model.events import Usage

DAY_SECONDS = 24 * 3600
CHARACTERS_PER_TOKEN = 4
PRICE_PLACES = 9
# A price is for a million tokens, so one token's cost needs six more places.
COST_PLACES = PRICE_PLACES + 6
# However many tokens an engine reports, the store's sums must not overflow.
DEAREST_TURN = 10 ** (9 + COST_PLACES)
_DAY_ZERO = datetime.date(1970, 1, 1)


class Price(msgspec.Struct, frozen=True):
    """In units of 10 ** -PRICE_PLACES, for a million tokens of each kind, and for a turn."""

    input: int
    cached: int
    output: int
    turn: int


class Spending(msgspec.Struct, frozen=True):
    """Of one turn, or the sum of several."""

    turns: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    """Of the input tokens."""
    output_tokens: int = 0
    estimated_tokens: int = 0
    """Of the input and output tokens, those that no engine reported."""
    cost_units: int = 0
    """In units of 10 ** -COST_PLACES."""

    @classmethod
    def of_turn(cls, reported: Usage, estimated: Usage, price: Price | None) -> "Spending":
        read = reported.input_tokens + estimated.input_tokens
        written = reported.output_tokens + estimated.output_tokens
        cached, cost = min(reported.cached_tokens, reported.input_tokens), 0
        if price:
            cost = (read - cached) * price.input + cached * price.cached + written * price.output
            cost = min(cost + price.turn * 10 ** (COST_PLACES - PRICE_PLACES), DEAREST_TURN)
        return cls(1, read, cached, written, estimated.input_tokens + estimated.output_tokens, cost)

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(*map(sum, zip(*map(msgspec.structs.astuple, (self, other)), strict=True)))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> Decimal:
        whole, fraction = divmod(self.cost_units, 10**COST_PLACES)
        return Decimal(f"{whole}.{fraction:0{COST_PLACES}}".rstrip("0"))


class Budget(msgspec.Struct, frozen=True):
    setting: str
    limit: int | Decimal
    used: int | Decimal
    resets_at: int

    @property
    def left(self) -> int | Decimal:
        return max(self.limit - self.used, 0)


class Account(msgspec.Struct, frozen=True):
    """What a key, or one of its end users, has spent, and its budgets."""

    key: str
    today: Spending
    month: Spending
    budgets: tuple[Budget, ...]


def plain(amount: int | Decimal) -> str:
    """Writes an amount with all its digits and no exponent."""
    return f"{Decimal(amount):f}"


def json_number(amount: int | Decimal) -> msgspec.Raw:
    """Writes an amount as a JSON number with all its digits."""
    return msgspec.Raw(plain(amount).encode())


def day_of(moment: float) -> int:
    """The ledger's name for a UTC day: the days since 1970."""
    return int(moment // DAY_SECONDS)


def day_on(date: datetime.date) -> int:
    return (date - _DAY_ZERO).days


def date_of(day: int) -> datetime.date:
    return _DAY_ZERO + datetime.timedelta(day)


@functools.lru_cache(4)
def month_of(day: int) -> range:
    """The days of the month that this day is in."""
    first = date_of(day).replace(day=1)
    return range(day_on(first), day_on((first + datetime.timedelta(31)).replace(day=1)))
