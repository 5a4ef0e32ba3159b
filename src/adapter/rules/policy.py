"""The gate of a config that has rules, schemas or limits."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import structlog

from adapter.config.rules import RuleSettings
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.model.errors import ConfigError
from adapter.model.request import Caller
from adapter.rules.limiter import Limiter
from adapter.rules.meters import Meters
from adapter.store.database import Database
from adapter.turns.gate import Admission, Allowance, Draft, Gate

if TYPE_CHECKING:
    from adapter.rules.rulebook import Rulebook, Witness
    from adapter.rules.schema import Schema

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Ledger:
    """Where a serving process keeps count, whichever config is in force."""

    db: Database
    meters: Meters = field(default_factory=Meters)
    rule_hits: Counter[str] = field(default_factory=Counter)

    def note(self, draft: Draft, rule: RuleSettings, error: str) -> None:
        request = draft.request
        about = {"rule": rule.name, "mode": rule.mode, "key": request.caller.key, "agent": draft.agent.name}
        if error:
            log.warning("rule_failed", request_id=f"req_{request.id}", **about, detail=error)
            return
        self.rule_hits[rule.name] += 1
        # The others can fire on every turn, and are counted only.
        if rule.reject or rule.redact or rule.mode == "audit":
            log.info("rule_hit", request_id=f"req_{request.id}", **about, action=rule.action)


def build_gate(config: Config, agents: dict[str, Agent], ledger: Ledger | None) -> Gate:
    """Without a ledger nothing is limited or counted."""
    rulebook, schemas, limiter = _rulebook(config, agents), _schemas(agents), None
    limited = [key.limits or key.user_limits for key in config.keys]
    if ledger and any([*limited, *(agent.settings.turns_at_once for agent in agents.values())]):
        limiter = Limiter(config, ledger.db, ledger.meters)
    if not (rulebook or schemas or limiter):
        return Gate()
    return Policy(rulebook, schemas, limiter, ledger.note if ledger else lambda *_: None)


@dataclass(frozen=True)
class Policy(Gate):
    rulebook: "Rulebook | None"
    schemas: "dict[tuple[str, str], Schema]"
    """By agent and field."""
    limiter: Limiter | None
    witness: "Witness"

    @property
    def headers_read(self) -> frozenset[str]:
        return self.rulebook.headers_read if self.rulebook else frozenset()

    def apply(self, draft: Draft) -> None:
        if self.rulebook:
            self.rulebook.run(draft, self.witness)
        for name, value in (("vars", draft.vars), ("extra_fields", draft.extra_fields)):
            if schema := self.schemas.get((draft.agent.name, name)):
                schema.check(value)

    async def admit(self, draft: Draft) -> Admission:
        return await (self.limiter.admit(draft) if self.limiter else super().admit(draft))

    def screen(self, key: str, user: str | None) -> None:
        if self.limiter:
            self.limiter.screen(key, user)

    async def begin_file(self, key: str, user: str | None, file_id: str, least: int) -> Allowance:
        return await self.limiter.begin_file(key, user, file_id, least) if self.limiter else Allowance()

    async def admit_file(self, caller: Caller, file_id: str, size: int) -> None:
        if self.limiter:
            await self.limiter.admit_file(caller, file_id, size)

    def as_stored(self, text: str, caller: Caller, agent: Agent) -> str:
        return self.rulebook.redacted(text, caller, agent.name) if self.rulebook else text


def _rulebook(config: Config, agents: dict[str, Agent]) -> "Rulebook | None":
    if not config.rules:
        return None
    from adapter.rules.rulebook import Rulebook

    return Rulebook(config, agents)


def _schemas(agents: dict[str, Agent]) -> "dict[tuple[str, str], Schema]":
    schemas = {}
    for agent in agents.values():
        paths = {"vars": agent.settings.vars_schema, "extra_fields": agent.settings.extra_fields_schema}
        for name, path in paths.items():
            if path:
                from adapter.rules.schema import Schema

                try:
                    schemas[agent.name, name] = Schema(name, path)
                except ConfigError as error:
                    raise ConfigError(f"agents.{agent.name}.{name}_schema: {error}") from None
    return schemas
