"""Builds the stages of rules and of schemas. Their libraries are imported only if the config has any."""

from collections import Counter
from collections.abc import Callable

import structlog

from adapter.config.rules import RuleSettings
from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.turns.stage import Draft, Stage

log = structlog.get_logger()
Witness = Callable[[Draft, RuleSettings, str], None]
"""Told of each rule that fires. The text says why, if instead the rule could not be evaluated."""


class RuleHits(Counter[str]):
    """Counts and logs the rules that fire, by name, whichever config is in force."""

    def note(self, draft: Draft, rule: RuleSettings, error: str) -> None:
        request = draft.request
        about = {"rule": rule.name, "mode": rule.mode, "key": request.caller.key, "agent": draft.agent.name}
        if error:
            log.warning("rule_failed", request_id=f"req_{request.id}", **about, detail=error)
            return
        self[rule.name] += 1
        # The others can fire on every turn, and are counted only.
        if rule.reject or rule.redact or rule.mode == "audit":
            log.info("rule_hit", request_id=f"req_{request.id}", **about, action=rule.action)


def rules(config: Config, agents: dict[str, Agent], witness: Witness) -> Stage | None:
    if not config.rules:
        return None
    from adapter.rules.rulebook import Rulebook

    return Rulebook(config, agents, witness)


def schemas(agents: dict[str, Agent]) -> Stage | None:
    if not any(agent.settings.vars_schema or agent.settings.extra_fields_schema for agent in agents.values()):
        return None
    from adapter.rules.schema import Schemas

    return Schemas(agents)
