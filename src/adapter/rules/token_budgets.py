"""The stage for `tokens_per_day`. What was spent comes from the store, so replicas share it."""

from collections.abc import Mapping

from adapter.config.settings import Config
from adapter.rules.meters import Meters
from adapter.rules.quotas import Limit, Standing, refusal, tightest
from adapter.store.database import Database
from adapter.store.queries import quotas
from adapter.store.queries.usage import DAY_SECONDS, day_of
from adapter.turns.stage import Draft, Stage


class TokenBudgets(Stage):
    def __init__(self, config: Config, db: Database, meters: Meters) -> None:
        self._limit = Limit(config, "tokens_per_day")
        self._db = db
        self._meters = meters

    def __bool__(self) -> bool:
        return bool(self._limit)

    async def admit(self, draft: Draft) -> Mapping[str, str]:
        caller, standings, now = draft.request.caller, [], self._meters.clock()
        for owner, most in self._limit.of(caller.key, caller.bucket).items():
            spent = await self._db.peek(quotas.spent_tokens, owner.key, owner.user, day_of(now))
            standing = Standing("tokens_per_day", owner, "tokens", most, most - spent, -now % DAY_SECONDS)
            if standing.left <= 0:
                raise refusal(standing, standing.reset_seconds, "It starts again at 00:00 UTC.")
            standings.append(standing)
        return tightest(standings)
