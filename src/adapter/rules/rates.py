"""The stage for `requests_per_minute` and `turns_at_once`, of keys, end users and agents."""

from collections.abc import Mapping

from adapter.config.settings import Config
from adapter.model.run_state import RunState
from adapter.rules.meters import Meters, Owner
from adapter.rules.quotas import Limit, Standing, refusal, tightest
from adapter.store.database import Database
from adapter.turns.stage import Draft, Stage


class Rates(Stage):
    def __init__(self, config: Config, db: Database, meters: Meters) -> None:
        self._per_minute = Limit(config, "requests_per_minute")
        self._at_once = Limit(config, "turns_at_once")
        self._of_agents = {name: most for name in config.agents if (most := config.agent(name).turns_at_once)}
        self._meters = meters
        self._admitted: dict[str, list[Owner | str]] = {}

    def __bool__(self) -> bool:
        return bool(self._per_minute or self._at_once or self._of_agents)

    def screen(self, key: str, user: str | None) -> None:
        self.check_requests(key, user)
        for owner, most in self._at_once.of(key, user).items():
            self._check_turns(owner, most)

    async def admit(self, draft: Draft) -> Mapping[str, str]:
        """Awaits nothing, so two requests cannot both take the last place."""
        caller, agent = draft.request.caller, draft.agent.name
        self.screen(caller.key, caller.bucket)
        if most := self._of_agents.get(agent):
            self._check_turns(agent, most)
        self.adopt(draft)
        return self.count_request(caller.key, caller.bucket)

    def adopt(self, draft: Draft) -> None:
        caller, agent = draft.request.caller, draft.agent.name
        holders: list[Owner | str] = [*self._at_once.of(caller.key, caller.bucket)]
        if agent in self._of_agents:
            holders.append(agent)
        self._admitted[draft.request.id] = holders
        self._meters.running.update(holders)

    def end(self, state: RunState) -> None:
        self._meters.end_turn(self._admitted.pop(state.id, ()))

    def check_requests(self, key: str, user: str | None) -> None:
        for owner, most in self._per_minute.of(key, user).items():
            if len(ends := self._meters.requests(owner)) >= most:
                raise refusal(self._standing(owner, most), ends[-most] - self._meters.clock())

    def count_request(self, key: str, user: str) -> dict[str, str]:
        """Returns the headers that say what is left."""
        limits = self._per_minute.of(key, user)
        for owner in limits:
            self._meters.count_request(owner)
        return tightest(self._standing(owner, most) for owner, most in limits.items())

    def _check_turns(self, holder: Owner | str, most: int) -> None:
        if self._meters.running[holder] >= most:
            raise refusal(Standing("turns_at_once", holder, "requests", most, 0, 1), 1)

    def _standing(self, owner: Owner, most: int) -> Standing:
        ends = self._meters.requests(owner)
        reset = ends[-1] - self._meters.clock() if ends else 0
        return Standing("requests_per_minute", owner, "requests", most, most - len(ends), reset)
