"""A configured agent: its servers and their connectors, with the pool and the fallback that they share."""

import functools

import httpx

from adapter.config.agent import AgentSettings
from adapter.config.limits import Limits
from adapter.engines.backends import Backends
from adapter.engines.prompt_fallback import PromptFallback
from adapter.engines.registry import connector
from adapter.engines.secrets import Redactor
from adapter.engines.transport.upstream import Upstream
from adapter.engines.yes_or_no import YesOrNo
from adapter.model.errors import ConfigError
from adapter.schemas.pool import Checkers


class Agent:
    def __init__(
        self,
        name: str,
        settings: AgentSettings,
        limits: Limits,
        transport: httpx.AsyncBaseTransport | None = None,
        checkers: Checkers | None = None,
    ) -> None:
        self.name = name
        self.settings = settings
        self.limits = limits
        self.forwarded = [name.lower() for name in settings.forward_headers]
        self.checkers = checkers or Checkers()
        """Of callers' schemas. All of a server's agents share them, across reloads too."""
        try:
            self.backends = Backends(settings, connector(settings.engine), limits)
            self.engine = self.backends.first.engine
            if settings.client_tools and not self.engine.abilities.client_tools:
                raise ConfigError(f"client_tools: {settings.engine} has no way to take a caller's tools")
            self.fallback = PromptFallback(settings, self.engine.abilities)
            self.yes_or_no = YesOrNo(settings.yes_words, settings.no_words)
            self.upstream = Upstream(settings, limits, transport)
        except ConfigError as error:
            raise ConfigError(f"agents.{name}: {error}") from None

    @functools.cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.settings, sent=self.upstream.secrets)
