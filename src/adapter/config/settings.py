"""The config file as a whole."""

from typing import Any

from adapter.config.agent import AgentSettings
from adapter.config.base import Name, Seconds, Table
from adapter.config.keys import KeySettings
from adapter.config.limits import Limits


class StoreSettings(Table, frozen=True, kw_only=True):
    url: str = "sqlite:///adapter.db"
    retention_days: Seconds | None = None


class ServerSettings(Table, frozen=True, kw_only=True):
    drain_seconds: Seconds = 30
    heartbeat_seconds: Seconds = 15
    reserved_var_prefixes: tuple[Name, ...] = ("x_alien_",)


class Config(Table, frozen=True, kw_only=True):
    store: StoreSettings = StoreSettings()
    server: ServerSettings = ServerSettings()
    limits: Limits = Limits()
    keys: tuple[KeySettings, ...] = ()
    agents: dict[str, Any] = {}
    """Each value is an `AgentSettings` of its engine's own class, once loaded."""

    def agent(self, name: str) -> AgentSettings:
        settings: AgentSettings = self.agents[name]
        return settings
