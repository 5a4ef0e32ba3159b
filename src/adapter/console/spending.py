"""What the overview shows of the ledger. An amount is a string, which a browser cannot round."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from adapter.config.keys import KeySettings
from adapter.model.spending import Account, Budget, Spending, plain

NEARLY_SPENT = Fraction(8, 10)


def view(accounts: Sequence[Account], configured: Sequence[KeySettings]) -> dict[str, Any]:
    """The accounts and their sum. The keys that need attention come first, and then the dearest."""
    names = {key.name for key in configured}
    return {
        "keys": [
            {
                "name": account.key,
                "is_configured": account.key in names,
                "today": _figures(account.today),
                "month": _figures(account.month),
                "budgets": [_budget(budget) for budget in account.budgets],
            }
            for account in sorted(accounts, key=_rank)
        ],
        "today": _figures(sum((account.today for account in accounts), Spending())),
        "month": _figures(sum((account.month for account in accounts), Spending())),
    }


def _rank(account: Account) -> tuple[Fraction | int, int, int, int, str]:
    alarming = [share for share in map(_share, account.budgets) if share >= NEARLY_SPENT]
    month = account.month
    return -max(alarming, default=0), -month.cost_units, -month.tokens, -month.turns, account.key


def _figures(spent: Spending) -> dict[str, Any]:
    return {
        "turns": spent.turns,
        "tokens": spent.tokens,
        "estimated_tokens": spent.estimated_tokens,
        "cost": plain(spent.cost),
    }


def _budget(budget: Budget) -> dict[str, Any]:
    share = _share(budget)
    return {
        "setting": budget.setting,
        "limit": plain(budget.limit),
        "used": plain(budget.used),
        "percent": int(100 * share),  # rounded down, so that 100 means spent
        "state": "spent" if share >= 1 else "nearly_spent" if share >= NEARLY_SPENT else "open",
        "resets_at": budget.resets_at,
    }


def _share(budget: Budget) -> Fraction:
    return Fraction(budget.used) / Fraction(budget.limit)
