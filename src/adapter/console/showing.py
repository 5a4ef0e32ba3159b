"""What a text goes through on its way to the page: secrets are hidden, and a long one is cut."""

import msgspec

from adapter.api.services import LoadedConfig
from adapter.config.agent import AgentSettings
from adapter.console.causes import one_line
from adapter.engines.secrets import Redactor
from adapter.store.console.inspection import Brief

SHOWN_CHARACTERS = 100_000
_NO_AGENT = AgentSettings(engine="", url="http://removed.invalid")


def redactor_for(loaded: LoadedConfig, agent: str, key: str) -> Redactor:
    """Knows the secrets of the agent, the key's locked vars, and all keys. Either may have been removed."""
    settings = loaded.agents[agent].settings if agent in loaded.agents else _NO_AGENT
    grant = loaded.keyring.by_name.get(key)
    all_vars = {"of_agent": settings.vars, "locked": dict(grant.locked_vars) if grant else {}}
    return Redactor(
        msgspec.structs.replace(settings, vars=all_vars),
        [secret for key in loaded.config.keys for secret in key.secrets],
        loaded.agents[agent].upstream.secrets if agent in loaded.agents else None,
    )


def failure_views(loaded: LoadedConfig, turns: list[Brief]) -> list[Brief]:
    """The turns with each one's error as a line for a list."""
    owners = {(turn.agent, turn.key_name) for turn in turns}
    redactors = {owner: redactor_for(loaded, *owner) for owner in owners}
    return [
        msgspec.structs.replace(turn, detail=one_line(redactors[turn.agent, turn.key_name].text(turn.detail)))
        for turn in turns
    ]


def cut(text: str) -> str:
    more = len(text) - SHOWN_CHARACTERS
    return f"{text[:SHOWN_CHARACTERS]}\n[{more:,} more characters are not shown]" if more > 0 else text
