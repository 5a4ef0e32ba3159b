"""Remembers the steps whose streamed messages were withdrawn, so that an agent fails that way only once."""

from collections import defaultdict
from collections.abc import Iterable

from adapter.store.database import Database
from adapter.store.queries import held_steps
from adapter.turns.background import logged

NAME_CHARACTERS = 200
# An agent with more probably names its steps anew in each run, so all its text is held.
MOST_STEPS = 16


class StepsOfAgent:
    """The steps of one agent that `answer = "auto"` holds."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def __contains__(self, step: object) -> bool:
        return bool(self.names) and (len(self.names) > MOST_STEPS or _stored_name(str(step)) in self.names)


class HeldSteps:
    """This process's copy of the store's list. A turn reads only the copy."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._by_agent: defaultdict[str, StepsOfAgent] = defaultdict(StepsOfAgent)

    def of(self, agent: str) -> StepsOfAgent:
        return self._by_agent[agent]

    async def add(self, agent: str, steps: Iterable[str]) -> None:
        """Holds the steps here at once, and on every replica and after a restart if the store takes them."""
        names = sorted(set(map(_stored_name, steps)))[: MOST_STEPS + 1]
        self.of(agent).names.update(names)
        await logged(self._db.write(held_steps.add, agent, names))

    async def refresh(self) -> None:
        for agent, step in await self._db.read(held_steps.of_all_agents):
            self.of(agent).names.add(step)


def _stored_name(step: str) -> str:
    return step[:NAME_CHARACTERS].replace("\0", "")
