"""The parts that routes use. `adapter.app` builds them."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

import httpx

from adapter.api.keyring import Keyring
from adapter.api.retired import RetiredPools
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.rules.policy import Ledger
from adapter.store.database import Database
from adapter.turns.chores import Chores
from adapter.turns.create import Creator
from adapter.turns.gate import Gate
from adapter.turns.responses import Responses
from adapter.turns.runs import Runs

if TYPE_CHECKING:
    from adapter.telemetry.metrics import Metrics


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
    ledger: Ledger
    retired: RetiredPools
    transport: httpx.AsyncBaseTransport | None = None
    metrics: "Metrics | None" = None
    """None while nobody could read them."""
    worker: int | None = None
    """This process's number, when several share the port."""
    draining: bool = False

    @property
    def rule_hits(self) -> Counter[str]:
        """By the rule's name, since this process started."""
        return self.ledger.rule_hits
