"""What a text goes through on its way to the page: secrets are hidden, and a long one is cut."""

import msgspec

from adapter.api.services import LoadedConfig
from adapter.config.agent import AgentSettings
from adapter.engines.redaction import Redactor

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


def cut(text: str) -> str:
    more = len(text) - SHOWN_CHARACTERS
    return f"{text[:SHOWN_CHARACTERS]}\n[{more:,} more characters are not shown]" if more > 0 else text
