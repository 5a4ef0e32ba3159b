"""The parts that routes use. `adapter.app` builds them."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import httpx

from adapter.api.auth.keyring import Keyring
from adapter.api.readers import Readers
from adapter.api.retired import RetiredPools
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.model.room import Room
from adapter.rules.policy import Ledger
from adapter.schemas.pool import Checkers
from adapter.store.database import Database
from adapter.turns.background import Background
from adapter.turns.gate import Gate
from adapter.turns.removing.remover import Remover
from adapter.turns.running.registry import RunRegistry
from adapter.turns.service import Turns

if TYPE_CHECKING:
    from adapter.telemetry.metrics import Metrics


@dataclass(frozen=True, slots=True)
class LoadedConfig:
    """All that follows from the config. A reload replaces it whole."""

    config: Config
    agents: dict[str, Agent]
    keyring: Keyring
    gate: Gate


@dataclass(slots=True, kw_only=True)
class Services:
    loaded: LoadedConfig
    db: Database
    background: Background
    runs: RunRegistry
    """For the drain and for what watches turns. Routes go through `turns`."""
    turns: Turns
    remover: Remover
    room: Room
    readers: Readers
    ledger: Ledger
    retired: RetiredPools
    checkers: Checkers
    decoding: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a very large body is decoded."""
    transport: httpx.AsyncBaseTransport | None = None
    metrics: "Metrics | None" = None
    """None while nobody could read them."""
    worker: int | None = None
    """This process's number, when several share the port."""

    @property
    def rule_hits(self) -> Counter[str]:
        """By the rule's name, since this process started."""
        return self.ledger.rule_hits
