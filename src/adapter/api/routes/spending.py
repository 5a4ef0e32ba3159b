"""GET /spending: what a key has spent, and what is left of its limits."""

import math
import time
from decimal import Decimal

from adapter.api.call import Call
from adapter.config.keys import KeySettings
from adapter.model.errors import ApiError
from adapter.model.spending import Spending, json_number
from adapter.rules import budgets, rates
from adapter.store.queries import quotas
from adapter.store.queries import rates as rate_queries
from adapter.store.sql import Transaction
from adapter.wire.report import figures
from adapter.wire.shapes import KeyLimit, KeySpending, Spent


async def show(call: Call) -> None:
    key = next((key for key in call.services.loaded.config.keys if key.name == call.grant.key), None)
    if key is None or key.jwt or key.user_header:
        message = (
            "This key stands for one end user, so it cannot read the totals of all. GET /usage gives its own."
        )
        raise ApiError(403, "key_totals_forbidden", message)
    await call.json(await call.services.db.read(_spending, key, time.time()))


def _spending(tx: Transaction, key: KeySettings, now: float) -> KeySpending:
    account, limits = budgets.account(tx, key, now), []
    if of_rates := rates.of_key(key):
        for rate, count in zip(of_rates, rate_queries.counts(tx, of_rates), strict=True):
            resets = rate.setting == "requests_per_minute"
            limits.append(
                _limit(
                    rate.setting,
                    rate.most,
                    count.used,
                    math.ceil(now + count.all_free_seconds) if resets else None,
                )
            )
    limits += (_limit(it.setting, it.limit, it.used, it.resets_at) for it in account.budgets)
    if key.limits and (most := key.limits.stored_file_bytes):
        limits.append(_limit("stored_file_bytes", most, quotas.stored_bytes(tx, key.name, None, ()), None))
    return KeySpending(key.name, _spent(account.today), _spent(account.month), limits)


def _spent(spent: Spending) -> Spent:
    return Spent(**{name: json_number(amount) for name, amount in figures(spent).items()})


def _limit(name: str, most: int | Decimal, used: int | Decimal, resets_at: int | None) -> KeyLimit:
    return KeyLimit(name, json_number(most), json_number(used), json_number(max(most - used, 0)), resets_at)
