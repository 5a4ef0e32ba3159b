"""The parts that routes use. `adapter.app` builds them."""

from collections import Counter
from dataclasses import dataclass, field

from adapter.api.keyring import Keyring
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.store.database import Database
from adapter.turns.chores import Chores
from adapter.turns.create import Creator
from adapter.turns.gate import Gate
from adapter.turns.responses import Responses
from adapter.turns.runs import Runs


@dataclass(frozen=True, slots=True)
class Site:
    """All that follows from the config. A reload replaces it whole."""

    config: Config
    agents: dict[str, Agent]
    keyring: Keyring
    gate: Gate


@dataclass(slots=True, kw_only=True)
class Services:
    site: Site
    db: Database
    chores: Chores
    runs: Runs
    creator: Creator
    responses: Responses
    draining: bool = False
    rule_hits: Counter[str] = field(default_factory=Counter)
    """By the rule's name, since this process started."""
