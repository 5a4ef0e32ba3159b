"""Builds the stages of rules and of schemas. Their libraries are imported only if the config has any."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from adapter.config.settings import Config
from adapter.engines.agent import Agent
from adapter.rules.hits import Witness
from adapter.rules.sealing import Seals
from adapter.store.database import Database
from adapter.turns.background import Background
from adapter.turns.stage import Stage

if TYPE_CHECKING:
    from adapter.rules.guards.guard import Guard


class Rules(NamedTuple):
    stages: list[Stage]
    guards: "list[Guard]"


def rules(
    config: Config,
    agents: dict[str, Agent],
    witness: Witness,
    db: Database,
    background: Background,
    seals: Seals,
    earlier_guards: "Iterable[Guard]",
) -> Rules:
    """The rules on input in their order, then those on output."""
    if not config.rules:
        return Rules([], [])
    from adapter.rules.input.earlier import RefusedEarlier
    from adapter.rules.input.guarded import Guarded
    from adapter.rules.input.rulebook import Rulebook
    from adapter.rules.input.text_files import ReadTextFiles, WriteTextFiles
    from adapter.rules.output.stage import OutputRules
    from adapter.rules.rule import compiled_rules

    compiled = compiled_rules(config, agents, witness)
    on_input, on_output = ([it for it in compiled if side in it.settings.on] for side in ("input", "output"))
    stages: list[Stage] = [RefusedEarlier(on_input)]
    for has_guard, group in itertools.groupby(on_input, lambda rule: bool(rule.guard)):
        run = list(group)
        stages += [Guarded(rule, background) for rule in run] if has_guard else [Rulebook(run)]
    if of_files := [rule for rule in on_input if rule.redaction or rule.guard]:
        stages = [ReadTextFiles(of_files, db), *stages, WriteTextFiles()]
    if on_output:
        stages.append(OutputRules(on_output, background, seals))
    guards = [rule.guard for rule in compiled if rule.guard]
    for guard, earlier in itertools.product(guards, earlier_guards):
        guard.follow(earlier)
    return Rules(stages, guards)


def schemas(agents: dict[str, Agent]) -> Stage | None:
    if not any(agent.settings.vars_schema or agent.settings.extra_fields_schema for agent in agents.values()):
        return None
    from adapter.rules.schema import Schemas

    return Schemas(agents)
