"""Who is asking."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from adapter.config.settings import Config
from adapter.model.errors import ApiError, ConfigError


@dataclass(frozen=True, slots=True)
class Grant:
    """What a request's credentials allow."""

    key: str
    agents: frozenset[str]
    locked_vars: Mapping[str, Any]
    admin: bool = False
    claims: Mapping[str, Any] = field(default_factory=dict)
    user: str | None = None
    """The end user, if the credentials fix one."""


class Keyring:
    def __init__(self, config: Config) -> None:
        self._by_digest: dict[bytes, Grant] = {}
        self.by_name: dict[str, Grant] = {}
        for key in config.keys:
            agents = frozenset(config.agents if key.agents is None else key.agents)
            grant = self.by_name[key.name] = Grant(key.name, agents, key.vars, key.admin)
            if self._by_digest.setdefault(_digest(key.secret.strip()), grant) is not grant:
                raise ConfigError(f"keys: {key.name!r} has the same secret as another key")

    async def grant(self, headers: Mapping[str, str]) -> Grant:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        grant = self._by_digest.get(_digest(secret.strip())) if scheme.lower() == "bearer" else None
        if grant is None:
            message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise ApiError(401, "invalid_api_key", message, headers={"www-authenticate": "Bearer"})
        return grant


def _digest(secret: str) -> bytes:
    """Secrets are looked up by their hash, so the time that it takes says nothing about them."""
    return hashlib.sha256(secret.encode()).digest()
