"""`[agents.NAME]` for Agno."""

from adapter.config.agent import AgentSettings
from adapter.config.base import Table


class AgnoParams(Table, frozen=True, kw_only=True):
    team: bool = False
    """For a team that has the id of an agent, or that the server will not describe."""


class AgnoSettings(AgentSettings, frozen=True, kw_only=True):
    params: AgnoParams = AgnoParams()
    stateless: bool = False
    """Every turn gets a new session and the whole history, whatever the agent would remember."""
    user_from_token: bool = False
    """Lets a token name Agno's user. All who share the token then share that user's memories."""
