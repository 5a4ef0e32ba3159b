"""An agent's `price`, and the limits of a key or an end user."""

import functools
from decimal import Decimal

from adapter.config.base import Count, Table
from adapter.model.spending import PRICE_PLACES, Price

LARGEST_AMOUNT = 10**12


class PriceSettings(Table, frozen=True, kw_only=True):
    """What a million tokens of each kind cost, and what a turn costs on top."""

    input: Decimal = Decimal(0)
    cached: Decimal | None = None
    """Default: as `input`."""
    output: Decimal = Decimal(0)
    turn: Decimal = Decimal(0)

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            _check_amount(name, getattr(self, name))


class Quota(Table, frozen=True, kw_only=True):
    requests_per_minute: Count | None = None
    turns_at_once: Count | None = None
    tokens_per_day: Count | None = None
    tokens_per_month: Count | None = None
    cost_per_month: Decimal | None = None
    stored_file_bytes: Count | None = None

    def __post_init__(self) -> None:
        _check_amount("cost_per_month", self.cost_per_month)
        if self.cost_per_month == 0:
            raise ValueError("`cost_per_month` must be above 0")


@functools.lru_cache(1024)
def exact_price(price: PriceSettings) -> Price:
    amounts = (price.input, price.input if price.cached is None else price.cached, price.output, price.turn)
    return Price(*(int(amount.scaleb(PRICE_PLACES)) for amount in amounts))


def _check_amount(name: str, amount: Decimal | None) -> None:
    if amount is None:
        return
    if not (amount.is_finite() and 0 <= amount <= LARGEST_AMOUNT):
        raise ValueError(f"`{name}` must be a number from 0 to {LARGEST_AMOUNT}")
    if amount != round(amount, PRICE_PLACES):
        raise ValueError(f"`{name}` can have at most {PRICE_PLACES} decimal places")
